"""Score a model. Prints the table and writes metrics.json, by default in the run's own folder."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from morcnn.cli import options
from morcnn.errors import ConfigError

if TYPE_CHECKING:
    from mmengine import Config

_SETS_SCALE = re.compile(r"test_dataloader[^=]*\.(scale|keep_ratio)=")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run_arguments(parser)
    options.add_fold_argument(parser)
    parser.add_argument("checkpoint", help="a checkpoint or model.safetensors")
    parser.add_argument(
        "--split", help="score this split in place of the config's test split; all, for no holdout"
    )
    parser.add_argument(
        "--scale", type=int, nargs=2, metavar=("W", "H"), help="default: the weights'"
    )
    parser.add_argument(
        "--label-set", choices=["infrared", "visible", "cmlf"], help="score against these labels"
    )
    parser.add_argument(
        "--show-dir", metavar="DIR", help="draw the detections here, within the work folder"
    )
    parser.add_argument("--tta", action="store_true", help="let mirrored and resized views vote")
    options.add_import_argument(parser)
    parser.add_argument("--out", metavar="FILE.pkl", help="dump the predictions, as MMRotate does")
    parser.add_argument(
        "--submission", metavar="FILE.zip", help="write the results for DOTA's server"
    )


def _config(args: argparse.Namespace) -> "Config":
    """A data file says nothing of the model, so that is the weights' own."""
    options.load_framework(args)
    from morcnn.data.data_file import is_data_file
    from morcnn.inference.loading import stored_model

    model = stored_model(args.checkpoint) if is_data_file(args.config) else None
    return options.config_from(args, split=args.split, label_set=args.label_set, network=model)


def _results_folder(weights: Path, default: Path) -> Path:
    """Scores belong with the run that made the weights, and never replace another run's."""
    from morcnn.engine.hooks import TrainingCurves
    from morcnn.engine.runs import WEIGHTS_NAME

    if (weights.parent / TrainingCurves.FILE).exists():
        return weights.parent
    holds_a_run = (default / WEIGHTS_NAME).exists()
    if holds_a_run and default.resolve() != weights.parent.resolve():
        return default / weights.stem
    return default


def run(args: argparse.Namespace) -> None:
    if args.scale and not 32 <= min(args.scale) <= max(args.scale) <= 8192:
        raise ConfigError("--scale must be 32 to 8192 pixels a side.")
    if args.out and not args.out.endswith((".pkl", ".pickle")):
        raise ConfigError("--out must name a .pkl file.")
    cfg = _config(args)
    from morcnn.engine.augmented_test import AugmentedTestLoop
    from morcnn.engine.config import default_work_dir
    from morcnn.engine.hooks import DrawDetections
    from morcnn.engine.inputs import set_test_scale
    from morcnn.engine.nodes import nested_dicts
    from morcnn.engine.runs import test
    from morcnn.weights.reading import local_copy

    if not args.work_dir and Path(cfg.work_dir) == default_work_dir(args.config):
        cfg.work_dir = str(_results_folder(local_copy(args.checkpoint), Path(cfg.work_dir)))
    if args.tta:
        cfg.test_cfg = {"type": AugmentedTestLoop.__name__}
    if args.submission:
        ours = [
            own for own in nested_dicts(cfg.test_evaluator) if own.get("type") == "RotatedAPMetric"
        ]
        if not ours:
            raise ConfigError("--submission needs RotatedAPMetric as the test_evaluator.")
        ours[0]["submission"] = args.submission
    hooks = [DrawDetections(Path(cfg.work_dir, args.show_dir))] if args.show_dir else []
    if args.scale:
        set_test_scale(cfg, tuple(args.scale))
    own_scale = bool(args.scale) or any(map(_SETS_SCALE.match, args.cfg_options))
    test(
        cfg,
        args.checkpoint,
        dump=args.out,
        hooks=hooks,
        own_scale=own_scale,
        trained_images=bool(args.split),
    )
