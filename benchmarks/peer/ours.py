"""Train a config for a given time, with its schedule stretched to fit."""

import contextlib
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.hooks import ParamSchedulerHook

from benchmarks.peer.clock import Clock
from benchmarks.peer.data import Split
from morcnn import Detector
from morcnn.engine import runs
from morcnn.evaluation.detections import Detections
from morcnn.weights.writing import save_weights

SUFFIX = ".safetensors"
NMS_IOUS = (None,)
"""The config's own."""
_NEVER = 10**9


class _TimeIsUp(Exception):
    pass


class _ScheduleByClock(ParamSchedulerHook):
    """Steps the config's schedulers as the time passes, and not as the batches do."""

    clock: Clock

    def before_train(self, runner: Any) -> None:
        self.planned, self.done, self.description = runner.max_iters, 0, runner.description
        runner.train_loop._max_epochs = _NEVER
        self.clock.start()

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        while self.done < min(self.clock.progress, 1) * self.planned:
            super().after_train_iter(runner, batch_idx)
            self.done += 1
        self.clock.after_step(
            len(data_batch["inputs"]),
            lambda path: save_weights(path, runner.bare_model, self.description),
        )
        if self.clock.over:
            raise _TimeIsUp


def train(cfg: Config, _: str, clock: Clock, workers: int) -> None:
    cfg.work_dir, cfg.randomness = str(clock.folder), {"seed": 0}
    cfg.train_dataloader.num_workers = workers
    cfg.train_cfg.val_interval = _NEVER
    cfg.default_hooks.param_scheduler = None
    cfg.default_hooks.checkpoint = {"type": "CheckpointHook", "save_last": False}
    schedule = _ScheduleByClock()
    schedule.clock = clock
    with contextlib.suppress(_TimeIsUp):
        runs.train(cfg, overwrite=True, hooks=[schedule])


def detect(cfg: Config, weights: Path, split: Split, _: None) -> list[Detections]:
    detector = Detector(weights, least_score=cfg.model.test_cfg.score_thr)
    results = (detector(*split.paths(i)) for i in range(len(split.samples)))
    return [Detections(own.boxes, own.scores, own.labels) for own in results]
