"""Put the scores of several runs in one table and one plot."""

import argparse
from pathlib import Path

from morcnn.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "work folders in which morcnn test has run, or metrics.json files"
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help=text)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("work_dirs/compare.png"),
        metavar="FILE.png",
        help="default: work_dirs/compare.png",
    )


def run(args: argparse.Namespace) -> None:
    from morcnn.evaluation import comparison
    from morcnn.evaluation.tables import format_table

    if args.out.suffix.casefold() not in (".png", ".pdf", ".svg"):
        raise ConfigError("--out must name a .png, .pdf or .svg file.")
    rows = comparison.read_runs(args.runs)
    print(format_table(comparison.table(rows)))
    if not comparison.on_the_same_data(rows):
        print("These were scored on different images or labels, so they do not compare.")
    comparison.draw(rows, args.out)
    print(f"The plot is {args.out}")
