"""Train and then score: one config, or one for each fold."""

import json
from collections.abc import Mapping
from pathlib import Path

from mmengine import Config
from mmengine.dist import is_main_process

from morcnn.engine.runs import test, train
from morcnn.evaluation.folds import summarise_folds
from morcnn.evaluation.report import Report
from morcnn.system.files import write_json


def train_and_test(cfg: Config, *, overwrite: bool = False) -> Report:
    """With ``cfg.resume``, a run that has its score is not repeated."""
    scores = Path(cfg.work_dir, "metrics.json")
    if cfg.get("resume") and scores.exists():
        return json.loads(scores.read_bytes())
    if overwrite:
        scores.unlink(missing_ok=True)
    return test(cfg, train(cfg, overwrite=overwrite))


def cross_validate(configs: Mapping[str, Config], *, overwrite: bool = False) -> Report:
    """Each fold runs in ``fold-NAME`` within the work folder, where the summary goes."""
    reports, root = {}, Path(next(iter(configs.values())).work_dir)
    for fold, cfg in configs.items():
        folder = root / f"fold-{fold}"
        cfg.work_dir, cfg.experiment_name = str(folder), folder.name
        reports[fold] = train_and_test(cfg, overwrite=overwrite)
    summary = summarise_folds(reports)
    if is_main_process():
        write_json(root / "metrics.json", summary)
    return summary
