"""Find where a camera pair's infrared image lies in its visible one. Writes rig.json and an overlay."""

import argparse
from pathlib import Path

from morcnn.errors import ConfigError
from morcnn.extension.toolchain import check_opencv


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "an image, a folder, a video, or a pattern in quotes, such as 'flight/*_W.JPG'"
    parser.add_argument("visible", type=Path, help=text)
    parser.add_argument("infrared", type=Path, help="its partner")
    parser.add_argument(
        "--points",
        type=Path,
        metavar="FILE",
        help="fit to these rows of visible x, visible y, infrared x, infrared y",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("rig.json"), metavar="FILE.json", help="default: rig.json"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result")


def run(args: argparse.Namespace) -> None:
    check_opencv()
    from morcnn.data.images import write_image
    from morcnn.registration import rigs
    from morcnn.registration.samples import read_pairs

    overlay = args.out.with_name(f"{args.out.stem}-overlay.jpg")
    if args.out.suffix != ".json":
        raise ConfigError("--out must name a .json file.")
    if not args.overwrite and (taken := next(filter(Path.exists, (args.out, overlay)), None)):
        raise ConfigError(f"{taken} exists. Choose another --out, or add --overwrite.")
    pairs = read_pairs(args.visible, args.infrared)
    rig, fit = rigs.from_points(args.points, pairs) if args.points else rigs.from_pairs(pairs)
    rig.write(args.out)
    write_image(overlay, rigs.draw_overlay(rig, pairs))
    print(f"The infrared camera sees {rig.share_of_width:.0%} of the visible one's width ({fit}).")
    print(f"Wrote {args.out}. In {overlay}, the yellow edges should follow the picture's own.")
