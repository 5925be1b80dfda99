"""Cut large images or pairs, and their labels, into tiles. Run it again to continue."""

import argparse
from pathlib import Path

from morcnn.extension.toolchain import check_opencv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, help="a folder with images and labels, or with train, val and test"
    )
    parser.add_argument("out", type=Path, help="where the tiles go, in the same layout")
    parser.add_argument("--size", type=int, default=1024, metavar="PX", help="default: 1024")
    parser.add_argument("--overlap", type=int, default=200, metavar="PX", help="default: 200")
    parser.add_argument(
        "--scales", type=float, nargs="+", default=[1.0], metavar="S", help="such as 0.5 1 1.5"
    )
    parser.add_argument(
        "--images", nargs="+", metavar="NAME", help="default: images, or visible infrared"
    )
    parser.add_argument(
        "--labels", nargs="*", metavar="NAME", help="DOTA text; default: labelTxt or labels"
    )
    parser.add_argument(
        "--format", choices=["png", "jpg", "tif", "bmp"], default="png", help="default: png"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="default: one per core")


def run(args: argparse.Namespace) -> None:
    check_opencv()
    from morcnn.data.folders import locate_folder
    from morcnn.data.splitting import Splitter

    parts = [name for name in ("train", "val", "test") if locate_folder(args.source, name)]
    for part in parts or [""]:
        source = locate_folder(args.source, part) or args.source
        images = args.images or (
            ["visible", "infrared"] if locate_folder(source, "visible") else ["images"]
        )
        present = [
            name for name in args.labels or ("labelTxt", "labels") if locate_folder(source, name)
        ]
        labels = (
            present[:1] if args.labels is None else args.labels if part != "test" or present else []
        )
        settings = args.size, args.overlap, tuple(args.scales), f".{args.format}"
        count, tiles = Splitter(args.out / part, tuple(images), tuple(labels), *settings).split(
            source, args.workers
        )
        note = "" if labels else " (no labels)"
        print(f"{source}: {count:,} images, {tiles:,} tiles in {args.out / part}{note}")
