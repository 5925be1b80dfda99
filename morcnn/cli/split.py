"""Cut large images or pairs, and their labels, into tiles. Run it again to continue."""

import argparse
import sys
from pathlib import Path

from morcnn.data.folders import locate_folder
from morcnn.data.modalities import MODALITIES
from morcnn.extension.toolchain import check_opencv

_IMAGE_FOLDERS = (MODALITIES, ("images",), ("JPEGImages",))
_LABEL_FOLDERS = ("labelTxt", "labels", "Annotations")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        help="a folder with images and labels, or with such a folder for each split",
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
        "--labels", nargs="*", metavar="NAME", help="default: labelTxt, labels or Annotations"
    )
    parser.add_argument("--label-format", metavar="NAME", help="default: as the content shows")
    parser.add_argument(
        "--frame", choices=MODALITIES, help="whose size a pair of unequal sizes takes"
    )
    parser.add_argument(
        "--format", choices=["png", "jpg", "tif", "bmp"], help="default: png; tif for floats"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="default: one per core")


def _image_folders(source: Path, given: list[str] | None) -> tuple[str, ...] | None:
    choices = [tuple(given)] if given else _IMAGE_FOLDERS
    return next((names for names in choices if locate_folder(source, names[0])), None)


def _label_folders(source: Path, part: str, given: list[str] | None) -> list[str]:
    """A split's own, or else those beside the splits' folders. A test split may have none."""
    for above in ("", "../") if part else ("",):
        names = [above + name for name in (_LABEL_FOLDERS if given is None else given)]
        if present := [name for name in names if locate_folder(source, name)]:
            return present[:1] if given is None else names
    return [] if given is None or part.casefold() == "test" else given


def _parts(args: argparse.Namespace) -> dict[str, Path]:
    """The splits' folders by name, or the source itself."""
    folders = sorted(args.source.iterdir()) if args.source.is_dir() else []
    names = [f.name for f in folders if f.is_dir() and f.resolve() != args.out.resolve()]
    found = {name: locate_folder(args.source, name) or args.source / name for name in names}
    parts = {
        name: folder
        for name, folder in found.items()
        if _image_folders(folder, args.images) and not (folder / "whole").is_dir()
    }
    own_images = _image_folders(args.source, args.images)
    return ({"": args.source} if own_images or not parts else {}) | parts


def run(args: argparse.Namespace) -> None:
    check_opencv()
    from morcnn.data.splitting import Splitter

    for part, source in _parts(args).items():
        images = _image_folders(source, args.images) or tuple(args.images or ["images"])
        labels = _label_folders(source, part, args.labels)
        out, suffix = args.out / part, args.format and f".{args.format}"
        cutting = args.size, args.overlap, tuple(args.scales)
        splitter = Splitter(
            out, images, tuple(labels), *cutting, suffix, args.frame, args.label_format
        )
        done = splitter.split(source, args.workers)
        for path in done.passed_over:
            print(f"{path}: left out, not a kind of image that is read", file=sys.stderr)
        note = "" if labels else " (no labels)"
        print(f"{source}: {done.images:,} images, {done.tiles:,} tiles in {out}{note}")
