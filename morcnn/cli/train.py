"""Train a model. Leaves checkpoints, a log and model.safetensors in the work folder."""

import argparse

from morcnn.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    options.add_fold_argument(parser)


def run(args: argparse.Namespace) -> None:
    cfg = options.config_from(args)
    from morcnn.engine.runs import train

    train(cfg, overwrite=args.overwrite)
