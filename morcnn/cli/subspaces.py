"""Divide a data set's classes into MOON's subspaces, from its training labels."""

import argparse
from pathlib import Path

from morcnn.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config_arguments(parser)
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument(
        "--groups", type=int, metavar="N", help="how many; default: by the number of classes"
    )
    rule.add_argument(
        "--aps",
        type=Path,
        metavar="CSV",
        help="divide by Eq. 4: a row per detector, a column per class",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: work_dirs/CONFIG")


def run(args: argparse.Namespace) -> None:
    cfg = options.config_from(args)
    from moon.subspaces import division, report, statistics
    from moon.subspaces.ap_table import read_ap_table
    from moon.subspaces.files import write_subspaces
    from morcnn.engine.config import build_datasets

    table = statistics.of_datasets(build_datasets(cfg, "train_dataloader"))
    if args.aps:
        groups = division.by_accuracy(table.index, read_ap_table(args.aps, table.classes))
    else:
        groups = division.by_index(table.index, args.groups)
    out = args.out or Path(cfg.work_dir)
    write_subspaces(out / "subspaces.json", [[table.classes[i] for i in group] for group in groups])
    report.draw(table, groups, out / "subspaces.png")
    print(report.describe(table, groups))
    print(f"Wrote subspaces.json and subspaces.png in {out}. In a config's SubspaceBBoxHead, set")
    print(f"  subspaces={str(out / 'subspaces.json')!r}")
