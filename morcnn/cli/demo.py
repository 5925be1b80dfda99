"""Generate scenes, train a small model on them and score it. Needs no download."""

import argparse
import time
from pathlib import Path

import morcnn
from morcnn.cli.options import config_from, new_folder
from morcnn.errors import ConfigError

_SCENES = {"train": 800, "test": 100}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method", choices=["morcnn", "moon"], default="morcnn", help="default: morcnn"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier demo in that folder"
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="for training; the scenes are fixed"
    )
    parser.add_argument(
        "--cfg-options", nargs="+", default=[], metavar="KEY=VALUE", help="override settings"
    )


def _output_folder(args: argparse.Namespace) -> Path:
    out = args.out or new_folder("demo")
    taken = [
        name for name in ("data", "model.safetensors", "metrics.json") if (out / name).exists()
    ]
    if taken and not args.overwrite:
        raise ConfigError(f"{out / taken[0]} exists. Choose another --out, or add --overwrite.")
    return out


def run(args: argparse.Namespace) -> None:
    out = _output_folder(args)
    morcnn.register()
    from moon.scenes import write_dota
    from morcnn.data.scenes import write_dronevehicle
    from morcnn.engine.hooks import DrawDetections, ProgressBar
    from morcnn.engine.runs import test, train
    from morcnn.evaluation.report import format_report

    start = time.monotonic()
    args.config, args.data_root, args.work_dir = (
        f"{args.method}_tiny_demo",
        str(out / "data"),
        str(out),
    )
    cfg = config_from(args)
    cfg.quiet = True
    print(f"Generating {sum(_SCENES.values())} scenes in {args.data_root}", flush=True)
    for seed, (split, count) in enumerate(_SCENES.items()):
        (write_dota if args.method == "moon" else write_dronevehicle)(
            out / "data", split, count, seed
        )
    weights = train(cfg, overwrite=args.overwrite, hooks=[ProgressBar()])
    print("Scoring the held-out scenes", flush=True)
    print(format_report(test(cfg, weights, hooks=[DrawDetections(out / "pictures", most=12)])))
    print(f"Done in {time.monotonic() - start:.0f} s, on generated scenes.")
    print(f"See {out / 'pictures'}, {out / 'metrics.json'} and {weights}")
