"""Find objects in an image or a pair, in folders of them, or in videos.

Exits with 1 if any input could not be read; the others are still done.
"""

import argparse
import sys
from pathlib import Path

from morcnn.cli import options
from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "weights", help="model.safetensors, a checkpoint, model.onnx, or thermal-drone"
    )
    parser.add_argument(
        "visible",
        help="an image, a folder, a pattern in quotes or a video; - if that sensor failed",
    )
    parser.add_argument("infrared", nargs="?", help="its partner, for a two-stream model")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace earlier results in that folder"
    )
    parser.add_argument(
        "--format", choices=["json", "csv", "dota", "geojson"], default="json", help="default: json"
    )
    parser.add_argument(
        "--least-score", type=float, metavar="S", help="default: 0.25, or an ONNX file's own"
    )
    parser.add_argument("--classes", nargs="+", metavar="NAME", help="report only these")
    parser.add_argument(
        "--agnostic-nms",
        action="store_true",
        help="let boxes of different classes suppress each other",
    )
    parser.add_argument(
        "--rig",
        metavar="FILE",
        help="from morcnn register; none, for aligned pairs; default: as in training",
    )
    options.add_bands_arguments(parser)
    parser.add_argument("--no-pictures", action="store_true")
    parser.add_argument("--fusion-maps", action="store_true", help="also draw SMFF's maps")
    parser.add_argument(
        "--frame",
        choices=["visible", "infrared"],
        help="in whose pixels the results are, if they differ",
    )
    for name in MODALITIES:
        parser.add_argument(
            f"--{name}-range",
            type=float,
            nargs=2,
            metavar=("LOW", "HIGH"),
            help="the stored values for black and white; default: as in training",
        )
    parser.add_argument(
        "--auto-range",
        action="store_true",
        help="stretch each deep image over its own values, whatever range the weights store",
    )
    parser.add_argument(
        "--border", type=int, metavar="PX", help="crop this; default: the training files', if there"
    )
    parser.add_argument(
        "--zoom", type=float, metavar="Z", help="resize inputs by this; default: as in training"
    )
    parser.add_argument(
        "--tile", type=int, metavar="PX", help="windows' side; default: the training images' size"
    )
    parser.add_argument(
        "--overlap", type=int, metavar="PX", help="default: enough for the training objects"
    )
    parser.add_argument(
        "--device",
        help="cpu, cuda or a GPU's number; default: the GPU, if there is one; for ONNX, cpu",
    )
    parser.add_argument("--config", help="for a checkpoint that another tool wrote")
    options.add_speed_arguments(parser)
    options.add_import_argument(parser)


def run(args: argparse.Namespace) -> int:
    from morcnn.inference.detector import Detector
    from morcnn.inference.jobs import Job
    from morcnn.inference.network import is_onnx

    if not is_onnx(args.weights):
        options.load_framework(args)
        from morcnn.engine.process import tune_process

        tune_process()
    elif args.imports or args.fusion_maps:
        raise ConfigError("--import and --fusion-maps are for weights, not for an ONNX file.")
    keys = (
        *("device", "precision", "least_score", "classes", "agnostic_nms", "rig", "frame"),
        *("visible_bands", "infrared_bands", "border", "zoom", "tile", "overlap"),
    )
    ranges = [f"{name}_range" for name in MODALITIES]
    chosen = {key: vars(args)[key] for key in (*keys, *ranges) if vars(args)[key] is not None}
    if args.auto_range:
        chosen = dict.fromkeys(ranges, "auto") | chosen
    detector = Detector(args.weights, config=args.config, fast=not args.no_fast, **chosen)
    for line in detector.log:
        print(line)
    out = args.out or options.new_folder("predict")
    job = Job(detector, out, args.format, not args.no_pictures, args.fusion_maps, args.overwrite)
    given = {
        name: Path(vars(args)[name]) for name in MODALITIES if vars(args)[name] not in (None, "-")
    }
    try:
        job.run(given)
    finally:  # also after Ctrl-C
        for problem in job.problems:
            print(f"morcnn: error: {problem}", file=sys.stderr)
        if job.done:
            print(
                f"{job.found:,} objects in {job.done:,} of {job.inputs:,} inputs. The results are in {out}"
            )
    return int(bool(job.problems))
