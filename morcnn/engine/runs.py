"""A whole training run, and a whole test."""

import copy
import itertools
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import barrier, is_main_process
from mmengine.evaluator import DumpResults
from mmengine.hooks import EMAHook, Hook

from morcnn.data.inputs.description import InputDescription
from morcnn.engine import inputs
from morcnn.engine.augmented_test import AugmentedTestLoop
from morcnn.engine.checkpointing import CheckpointFiles, SafeCheckpointHook, use_safe_hook
from morcnn.engine.config import drop_pretrained
from morcnn.engine.fitted_settings import fit_to_labels, take_from_weights
from morcnn.engine.hooks import TrainingCurves
from morcnn.engine.loop import ResumableTrainLoop
from morcnn.engine.nodes import LOADERS
from morcnn.engine.optimizer import GuardedOptimWrapper
from morcnn.engine.process import fit_to_machine, is_first_process
from morcnn.engine.resuming import Resumption
from morcnn.engine.runner import SafeRunner
from morcnn.engine.splits import (
    SCORING_LOADERS,
    images_trained_on,
    separate_splits,
    validates_apart,
)
from morcnn.engine.stock_configs import fit_amp_to_machine
from morcnn.errors import ConfigError, DataError, WeightsError
from morcnn.evaluation.coco import coco_scores, format_coco
from morcnn.evaluation.metric import RotatedAPMetric
from morcnn.evaluation.plots import draw_test
from morcnn.evaluation.report import Report
from morcnn.evaluation.summary import format_summary, summarise
from morcnn.system.files import exclusive, write_json
from morcnn.weights.fitting import load_weights
from morcnn.weights.reading import local_copy, read_checkpoint
from morcnn.weights.writing import save_weights

WEIGHTS_NAME = "model.safetensors"
_runs_in_this_process = itertools.count()


def _without(cfg: Config, *keys: str) -> Config:
    cfg = copy.deepcopy(cfg)
    fit_to_machine(cfg)
    for key in keys:
        cfg[key] = None
    for part in "val", "test":  # mmengine wants all three, or none
        if not cfg.get(f"{part}_dataloader"):
            cfg[f"{part}_cfg"] = cfg[f"{part}_evaluator"] = None
    return cfg


def _build_runner(cfg: Config) -> SafeRunner:
    # mmengine would give two runs that start within one second the same logger and message hub.
    if earlier := next(_runs_in_this_process):
        cfg.experiment_name = f"{cfg.get('experiment_name') or 'run'}-{earlier + 1}"
    try:
        return SafeRunner.from_cfg(cfg)
    except (ValueError, TypeError, KeyError, AssertionError) as error:
        raise ConfigError(f"{cfg.filename or 'The config'}: {str(error)[:500]}") from error


def _choose_start(cfg: Config, overwrite: bool) -> tuple[Resumption | None, list[Path]]:
    """Settle which weights the run starts from. Also returns the files that it may replace."""
    files = CheckpointFiles.of(cfg)
    checkpoints = [saved.path for saved in files.saved()]
    earlier = [*checkpoints, *files.best(), *Path(cfg.work_dir).glob(WEIGHTS_NAME)]
    resuming = bool(checkpoints and cfg.get("resume"))
    if earlier and cfg.get("resume") and not resuming:
        raise ConfigError(
            f"{earlier[0]} is from an earlier run, but {files.folder} has no checkpoint to resume "
            "from. Give that run's checkpoint settings (out_dir, filename_tmpl), or another --work-dir."
        )
    if earlier and not (resuming or overwrite):
        raise ConfigError(
            f"{earlier[0].parent} holds another run's {earlier[0].name}. Continue that run with "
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
    return (Resumption.latest(files), []) if resuming else (None, earlier)


def _settle_input(cfg: Config, resumption: Resumption | None) -> None:
    if resumption and resumption.trained_input:
        inputs.read_as(cfg, resumption.trained_input, *LOADERS)
        resumption.check_input(cfg)
    else:
        inputs.read_as(cfg, inputs.stated_input(cfg), *SCORING_LOADERS)


class _RemoveOnStart(Hook):
    """An earlier run's files go only once this one is sure to start."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files

    def before_train(self, runner: Any) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)


def train(cfg: Config, *, overwrite: bool = False, hooks: Sequence[Hook] = ()) -> Path:
    """Train in ``cfg.work_dir``, and return the path of the inference weights."""
    with exclusive(Path(cfg.work_dir), "another run") if is_first_process() else nullcontext():
        return _train(_without(cfg), overwrite, hooks)


def _train(cfg: Config, overwrite: bool, hooks: Sequence[Hook]) -> Path:
    resumption, replaced = _choose_start(cfg, overwrite)
    _settle_input(cfg, resumption)
    trained_on = separate_splits(cfg)
    if resumption:
        resumption.check_settings(cfg)
    fit_to_labels(cfg)
    use_safe_hook(cfg)
    fit_amp_to_machine(cfg)
    if cfg.train_cfg.get("type") == "EpochBasedTrainLoop":
        cfg.train_cfg.type = ResumableTrainLoop.__name__
    if cfg.optim_wrapper.get("type", "OptimWrapper") == "OptimWrapper":
        cfg.optim_wrapper.type = GuardedOptimWrapper.__name__
    if cfg.optim_wrapper.optimizer.type in ("Adam", "AdamW", "SGD"):
        cfg.optim_wrapper.optimizer.setdefault("fused", True)
    runner = _build_runner(cfg)
    runner.resumption, runner.trained_on = resumption, trained_on
    for hook in (_RemoveOnStart(replaced), TrainingCurves(), *hooks):
        runner.register_hook(hook)
    runner.train()
    path = Path(cfg.work_dir, WEIGHTS_NAME)
    if is_main_process():
        save_weights(path, _chosen_model(runner), runner.description)
        runner.logger.info(f"The inference weights are in {path}")
    barrier()
    return path


def _chosen_model(runner: SafeRunner) -> Any:
    """The best checkpoint, where one was kept and may be chosen; else the last or averaged weights."""
    kept = (hook.best_checkpoint for hook in runner.hooks if isinstance(hook, SafeCheckpointHook))
    if (best := next(kept, None)) and Path(best).is_file() and validates_apart(runner.cfg):
        runner.logger.info(f"Validation chose {best}")
        load_weights(runner.bare_model, read_checkpoint(best), best)
        return runner.bare_model
    averages = (hook.ema_model.module for hook in runner.hooks if isinstance(hook, EMAHook))
    return next(averages, runner.bare_model)


def _further_scores(metric: RotatedAPMetric, logger: Any) -> Report:
    """Those that validation has no time for."""
    classes = metric.dataset_meta["classes"]
    scores: Report = {"summary": summarise(metric.matches, classes)}
    logger.info("\n" + format_summary(scores["summary"]))
    if coco := coco_scores(metric.scored, len(classes)):
        scores["coco"] = coco
        logger.info("\n" + format_coco(coco))
    return scores


def test(
    cfg: Config,
    weights: str | Path,
    *,
    dump: str | None = None,
    hooks: Sequence[Hook] = (),
    own_scale: bool = False,
    trained_images: bool = False,
) -> Report:
    """Score ``weights`` on the test set, and write the report to ``cfg.work_dir/metrics.json``.

    Args:
        own_scale: keep the config's scale, in place of the weights'.
        trained_images: score even images that the weights were trained on, and count them.
    """
    checkpoint, cfg = read_checkpoint(weights), copy.deepcopy(cfg)
    description = checkpoint["description"]
    trained = (
        InputDescription.from_dict(description["input"])
        if description
        else inputs.stated_input(cfg)
    )
    inputs.read_as(cfg, trained, "test_dataloader")
    take_from_weights(cfg.model, description["model"] if description else {})
    if not own_scale:
        inputs.test_at_trained_scale(cfg, trained)
    seen = images_trained_on(cfg, description["trained_on"]) if description else []
    if seen and not trained_images:
        raise DataError(
            f"{weights} was trained on {len(seen):,} of the test images, such as {seen[0]}. Divide "
            "the images as in training or, to score these all the same, name their split: --split test"
        )
    cfg = _without(
        cfg, "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "val_dataloader"
    )
    cfg.load_from, cfg.resume = str(weights), False
    runner = _build_runner(cfg)
    runner.loaded[str(weights)] = checkpoint
    for hook in hooks:
        runner.register_hook(hook)
    metrics = runner.test_evaluator.metrics
    if dump:
        metrics.append(DumpResults(dump))
    scores = runner.test()
    report = next(filter(None, (getattr(metric, "report", None) for metric in metrics)), scores)
    if scored := next((metric for metric in metrics if getattr(metric, "report", None)), None):
        report = {**report, **_further_scores(scored, runner.logger)}
    if isinstance(runner.test_loop, AugmentedTestLoop) and report:
        report = {**report, "tta": True}
    if seen and report:
        report = {**report, "trained_on": len(seen)}
        runner.logger.warning(f"The weights were trained on {len(seen):,} of these images.")
    if is_main_process() and report:
        for folder in cfg.work_dir, runner.log_dir:  # the log's folder keeps every test's scores
            write_json(Path(folder, "metrics.json"), {**report, "weights": str(weights)})
        for metric in metrics:
            if getattr(metric, "report", None):
                draw_test(metric, Path(cfg.work_dir))
    barrier()
    return report
