"""Train and score VEDAI's ten folds, and summarise them. With --resume, finished folds are kept."""

import argparse
import json
from pathlib import Path

from morcnn.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    every = [str(fold) for fold in range(1, 11)]
    parser.add_argument(
        "--folds", nargs="+", default=every, metavar="FOLD", help="default: 1 to 10"
    )


def run(args: argparse.Namespace) -> None:
    configs = {fold: options.config_from(args, fold=fold) for fold in args.folds}
    from mmengine.dist import is_main_process

    from morcnn.engine.runs import test, train
    from morcnn.evaluation.folds import format_folds, summarise_folds
    from morcnn.files import write_json

    reports, root = {}, Path(configs[args.folds[0]].work_dir)
    for fold, cfg in configs.items():
        folder = root / f"fold-{fold}"
        cfg.work_dir, cfg.experiment_name = str(folder), folder.name
        if args.resume and (folder / "metrics.json").exists():
            reports[fold] = json.loads((folder / "metrics.json").read_bytes())
            continue
        if args.overwrite:
            (folder / "metrics.json").unlink(missing_ok=True)
        weights = train(cfg, overwrite=args.overwrite)
        reports[fold] = test(cfg, weights)
    if is_main_process():
        summary = summarise_folds(reports)
        write_json(root / "metrics.json", summary)
        print(format_folds(summary))
