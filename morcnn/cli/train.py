"""Train a model. Leaves checkpoints, a log and model.safetensors in the work folder."""

import argparse
import sys

from morcnn.cli import options
from morcnn.errors import ConfigError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    options.add_fold_argument(parser)
    options.add_recipe_arguments(parser)
    parser.add_argument("--epochs", type=int, metavar="N", help="the schedule is stretched to fit")
    parser.add_argument("--batch", type=int, metavar="N", help="images in a step, on each device")
    parser.add_argument("--weights", metavar="FILE", help="fine-tune these, such as thermal-drone")


def run(args: argparse.Namespace) -> None:
    if args.weights and args.from_scratch:
        raise ConfigError("Give --weights or --from-scratch, not both.")
    options.load_framework(args)
    from morcnn.data.data_file import is_data_file
    from morcnn.engine.describing import model_of
    from morcnn.engine.hooks import ProgressBar
    from morcnn.engine.process import is_first_process
    from morcnn.engine.runs import train

    if args.weights and not args.model and is_data_file(args.config):
        args.model = model_of(args.weights)
    cfg, watched = options.config_from(args), sys.stderr.isatty() and is_first_process()
    train(cfg, overwrite=args.overwrite, hooks=[ProgressBar()] if watched else [])
