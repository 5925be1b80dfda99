"""Train and score VEDAI's ten folds, and summarise them. With --resume, finished folds are kept."""

import argparse

from morcnn.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    options.add_folds_argument(parser)


def run(args: argparse.Namespace) -> None:
    configs = {fold: options.config_from(args, fold=fold) for fold in args.folds}
    from mmengine.dist import is_main_process

    from morcnn.engine.experiments import cross_validate
    from morcnn.evaluation.folds import format_folds

    summary = cross_validate(configs, overwrite=args.overwrite)
    if is_main_process():
        print(format_folds(summary))
