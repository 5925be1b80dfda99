"""Cut large images, pairs or a map, and their labels, into tiles. Run it again to continue."""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from morcnn.cli import options
from morcnn.data.folders import locate_folder
from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError, DataError
from morcnn.extension.toolchain import check_opencv

_IMAGE_FOLDERS = (MODALITIES, ("images",), ("JPEGImages",))
_LABEL_FOLDERS = ("labelTxt", "labels", "Annotations")
_FOR_A_MAP = ("infrared", "holdout", "class_field", "layer")
_FOR_FOLDERS = ("images", "label_format", "workers")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        help="a folder with images and labels, or with such a folder for each split; or one map",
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
        "--labels",
        nargs="*",
        metavar="NAME",
        help="default: labelTxt, labels or Annotations; for a map, its .geojson, .shp or .gpkg file",
    )
    parser.add_argument("--label-format", metavar="NAME", help="default: as the content shows")
    parser.add_argument(
        "--frame", choices=MODALITIES, help="whose size a pair of unequal sizes takes"
    )
    parser.add_argument(
        "--format", choices=["png", "jpg", "tif", "bmp"], help="default: png; tif for floats"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="default: one per core")
    options.add_bands_arguments(parser)
    for_map = parser.add_argument_group("for one map")
    for_map.add_argument(
        "--infrared", type=Path, metavar="FILE", help="a second map, of the same ground"
    )
    for_map.add_argument(
        "--holdout",
        type=float,
        metavar="SHARE",
        help="of the objects, for validation; default: 0.2",
    )
    for_map.add_argument(
        "--class-field",
        metavar="NAME",
        help="default: class, label or category; none, for one class",
    )
    for_map.add_argument("--layer", metavar="NAME", help="of a GeoPackage that has several")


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


def _cutting(args: argparse.Namespace) -> dict[str, Any]:
    keys = "size", "overlap", "frame", "visible_bands", "infrared_bands"
    own = {"scales": tuple(args.scales), "suffix": args.format and f".{args.format}"}
    return own | {key: vars(args)[key] for key in keys}


def _split_folders(args: argparse.Namespace) -> None:
    from morcnn.data.splitting import Splitter

    for part, source in _parts(args).items():
        images = _image_folders(source, args.images) or tuple(args.images or ["images"])
        labels, out = tuple(_label_folders(source, part, args.labels)), args.out / part
        splitter = Splitter(out, images, labels, label_format=args.label_format, **_cutting(args))
        done = splitter.split(source, args.workers)
        for path in done.passed_over:
            print(f"{path}: left out, not a kind of image that is read", file=sys.stderr)
        note = "" if labels else " (no labels)"
        print(f"{source}: {done.images:,} images, {done.tiles:,} tiles in {out}{note}")


def _split_map(args: argparse.Namespace) -> None:
    from morcnn.data.formats.vectors import read_vectors
    from morcnn.data.map_splitting import LABELS, AreaSplitter, divide, write_data_file
    from morcnn.data.splitting import Splitter

    if len(args.labels or ()) != 1:
        raise ConfigError("Give the map's labels: --labels with one .geojson, .shp or .gpkg file.")
    images, notes = [args.source, *filter(None, [args.infrared])], Counter[str]()
    folders = MODALITIES if args.infrared else ("images",), (LABELS,)
    whole = Splitter(args.out, *folders, **_cutting(args))
    with whole.open(images) as scene:
        rows = read_vectors(Path(args.labels[0]), scene, notes, args.class_field, args.layer)
    for note, count in (+notes).items():
        print(f"{args.labels[0]}: {count:,} {note}", file=sys.stderr)
    parts = divide(scene.size, rows, 0.2 if args.holdout is None else args.holdout)
    for split in "train", "val":
        out, name = args.out / split, f"{args.source.stem}_{split}"
        if split in parts:
            area, own = parts[split]
            splitter = AreaSplitter(out, *folders, area=area, rows=own, **_cutting(args))
            tiles = splitter.split_area(name, images)
            print(
                f"{split}: {area[2]}x{area[3]} px, {len(own):,} objects, {tiles:,} tiles in {out}"
            )
        elif out.is_dir():  # an earlier holdout's tiles are now training images
            Splitter(out, *folders, **_cutting(args)).cut([], args.source, "dota")
    print(f"To train: morcnn train {write_data_file(args.out, whole.tile_folders, args.size)}")


def run(args: argparse.Namespace) -> None:
    check_opencv()
    if not args.source.exists():
        raise DataError(f"{args.source}: no such folder or file")
    is_map = args.source.is_file()
    for key in _FOR_FOLDERS if is_map else _FOR_A_MAP:
        if vars(args)[key] is not None:
            kind = "folders of images" if is_map else "one map"
            raise ConfigError(f"--{key.replace('_', '-')} is for {kind}, and {args.source} is not.")
    if is_map:
        _split_map(args)
    else:
        _split_folders(args)
