"""A whole training run, and a whole test."""

import copy
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import barrier, is_main_process
from mmengine.evaluator import DumpResults
from mmengine.hooks import EMAHook, Hook

from morcnn.checkpoints import local_copy, read_checkpoint
from morcnn.engine.config import drop_pretrained
from morcnn.engine.hooks import TrainingCurves
from morcnn.engine.infrared import fit_infrared_range, use_infrared_range
from morcnn.engine.loop import ResumableTrainLoop
from morcnn.engine.optimizer import GuardedOptimWrapper
from morcnn.engine.process import fit_to_machine
from morcnn.engine.runner import SafeRunner, saved_checkpoints
from morcnn.engine.weights import save_weights, stored_description
from morcnn.errors import ConfigError, WeightsError
from morcnn.evaluation.plots import draw_test
from morcnn.evaluation.report import Report
from morcnn.files import write_json

WEIGHTS_NAME = "model.safetensors"
_runs_in_this_process = itertools.count()


def _without(cfg: Config, *keys: str) -> Config:
    cfg = copy.deepcopy(cfg)
    fit_to_machine(cfg)
    for key in keys:
        cfg[key] = None
    return cfg


def _build_runner(cfg: Config) -> SafeRunner:
    # mmengine would give two runs that start within one second the same logger and message hub.
    if earlier := next(_runs_in_this_process):
        cfg.experiment_name = f"{cfg.get('experiment_name') or 'run'}-{earlier + 1}"
    try:
        return SafeRunner.from_cfg(cfg)
    except (ValueError, TypeError, KeyError, AssertionError) as error:
        raise ConfigError(f"{cfg.filename or 'The config'}: {str(error)[:500]}") from error


def _choose_start(cfg: Config, overwrite: bool) -> list[Path]:
    """Settle which weights the run starts from. Returns the files that it may replace."""
    checkpoints = saved_checkpoints(cfg.work_dir)
    earlier = [*checkpoints, *Path(cfg.work_dir).glob(WEIGHTS_NAME)]
    resuming = bool(checkpoints and cfg.get("resume"))
    if earlier and not (resuming or overwrite):
        raise ConfigError(
            f"{cfg.work_dir} holds another run's {earlier[0].name}. Continue that run with "
            "--resume, choose another --work-dir, or replace it with --overwrite."
        )
    if resuming:
        cfg.load_from = None
    elif cfg.get("load_from") and not local_copy(cfg.load_from).is_file():
        raise WeightsError(
            f"This config fine-tunes {cfg.load_from}, which does not exist. Train that model first, "
            "or give other weights (--cfg-options load_from=FILE), or start from the pretrained "
            "backbone (--cfg-options load_from=None) or from nothing (--from-scratch)."
        )
    if resuming or cfg.get("load_from"):
        drop_pretrained(cfg.model)
    return [] if resuming else earlier


class _RemoveOnStart(Hook):
    """An earlier run's files go only once this one is sure to start."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files

    def before_train(self, runner: Any) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)


def train(cfg: Config, *, overwrite: bool = False, hooks: Sequence[Hook] = ()) -> Path:
    """Train in ``cfg.work_dir``, and return the path of the inference weights."""
    cfg = _without(cfg)
    replaced = _choose_start(cfg, overwrite)
    fit_infrared_range(cfg)
    if cfg.train_cfg.get("type") == "EpochBasedTrainLoop":
        cfg.train_cfg.type = ResumableTrainLoop.__name__
    if cfg.optim_wrapper.get("type", "OptimWrapper") == "OptimWrapper":
        cfg.optim_wrapper.type = GuardedOptimWrapper.__name__
    if cfg.optim_wrapper.optimizer.type in ("Adam", "AdamW", "SGD"):
        cfg.optim_wrapper.optimizer.setdefault("fused", True)
    runner = _build_runner(cfg)
    for hook in (_RemoveOnStart(replaced), TrainingCurves(), *hooks):
        runner.register_hook(hook)
    runner.train()
    path = Path(cfg.work_dir, WEIGHTS_NAME)
    if is_main_process():
        averages = (hook.ema_model.module for hook in runner.hooks if isinstance(hook, EMAHook))
        save_weights(path, next(averages, runner.bare_model).state_dict(), runner.description)
        runner.logger.info(f"The inference weights are in {path}")
    barrier()
    return path


def test(
    cfg: Config, weights: str | Path, *, dump: str | None = None, hooks: Sequence[Hook] = ()
) -> Report:
    """Score ``weights`` on the test set, and write the report to ``cfg.work_dir/metrics.json``."""
    description = stored_description(read_checkpoint(weights), weights) or {}
    training = "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler"
    cfg = _without(cfg, *training, "val_dataloader", "val_cfg", "val_evaluator")
    cfg.load_from, cfg.resume = str(weights), False
    use_infrared_range(cfg, description.get("input", {}).get("infrared_range"))
    runner = _build_runner(cfg)
    for hook in hooks:
        runner.register_hook(hook)
    metrics = runner.test_evaluator.metrics
    if dump:
        metrics.append(DumpResults(dump))
    scores = runner.test()
    report = next(filter(None, (getattr(metric, "report", None) for metric in metrics)), scores)
    if is_main_process() and report:
        for folder in cfg.work_dir, runner.log_dir:  # the log's folder keeps every test's scores
            write_json(Path(folder, "metrics.json"), {**report, "weights": str(weights)})
        for metric in metrics:
            if getattr(metric, "report", None):
                draw_test(metric, Path(cfg.work_dir))
    barrier()
    return report
