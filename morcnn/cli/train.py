"""Train a model. Leaves checkpoints, a log and model.safetensors in the work folder."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from morcnn.cli import options
from morcnn.errors import ConfigError, DataError

if TYPE_CHECKING:
    from mmengine import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    options.add_fold_argument(parser)
    options.add_recipe_arguments(parser)
    parser.add_argument("--epochs", type=int, metavar="N", help="the schedule is stretched to fit")
    parser.add_argument("--batch", type=int, metavar="N", help="images in a step, on each device")
    parser.add_argument("--weights", metavar="FILE", help="fine-tune these, such as thermal-drone")


def _require_registered(cfg: "Config") -> None:
    from morcnn.engine.config import build_datasets
    from morcnn.engine.nodes import dataset_configs
    from morcnn.registration.distance import measure_distance

    if dataset_configs(cfg)[0].get("rig") == "none":
        return
    for dataset in build_datasets(cfg, "train_dataloader"):
        if (distance := measure_distance(dataset)) and distance.too_far:
            raise DataError(
                f"The two images of a pair lie {distance.pixels:.0f} px apart. Run morcnn register on "
                "them, and give its file as rig. To train on them as they are, set rig: none"
            )


def run(args: argparse.Namespace) -> None:
    if args.weights and args.from_scratch:
        raise ConfigError("Give --weights or --from-scratch, not both.")
    options.load_framework(args)
    from morcnn.data.data_file import DataFile, is_data_file
    from morcnn.engine.describing import model_of
    from morcnn.engine.hooks import ProgressBar
    from morcnn.engine.process import is_first_process
    from morcnn.engine.runs import train

    if args.weights and not args.model and is_data_file(args.config):
        args.model = model_of(args.weights)
    cfg, watched = options.config_from(args), sys.stderr.isatty() and is_first_process()
    if is_data_file(args.config):
        data = DataFile(Path(args.config), args.data_root)
        data.check_training_images()
        if data.paired:
            _require_registered(cfg)
    train(cfg, overwrite=args.overwrite, hooks=[ProgressBar()] if watched else [])
