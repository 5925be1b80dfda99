"""mmengine's Runner, with checkpoints that are safe to write and to read."""

import functools
import json
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.runner import Runner

from morcnn.checkpoints import read_checkpoint
from morcnn.engine.config import class_names
from morcnn.engine.weights import check_same_meaning, describe_model, load_weights, measure_inputs
from morcnn.errors import MissingFolder, TrainingError, WeightsError
from morcnn.files import replacing

_NOISE = re.compile(
    '^(Failed to search registry with scope|"FileClient" will|"HardDiskBackend" is)'
)
"""Warnings that mmengine gives about itself in every run."""


def saved_checkpoints(work_dir: str | Path, steps_per_epoch: int = 1) -> list[Path]:
    """A run's checkpoints, the latest first."""
    steps = {}
    for path in Path(work_dir).glob("*.pth"):
        if match := re.fullmatch(r"(epoch|iter)_(\d+)", path.stem):
            by_epoch = match[1] == "epoch"
            steps[path] = int(match[2]) * (steps_per_epoch if by_epoch else 1), by_epoch
    return sorted(steps, key=steps.__getitem__, reverse=True)


class SafeRunner(Runner):
    """Checkpoints hold tensors and plain values only, so stock tools and ``torch.load`` read them too."""

    _has_loaded: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.logger.handlers[0].setLevel(self._console_level)
        self.classes = class_names(self.cfg)

    @property
    def bare_model(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    @functools.cached_property
    def description(self) -> dict[str, Any]:
        return describe_model(self.cfg, self.classes, measure_inputs(self.train_dataloader.dataset))

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """The pages of environment and config that open a log go to its file alone."""
        logger = super().build_logger(*args, **kwargs)
        console = logger.handlers[0]
        self._console_level = max(console.level, logging.WARNING if self.cfg.get("quiet") else 0)
        console.setLevel(max(console.level, logging.WARNING))
        console.addFilter(lambda record: not _NOISE.search(record.getMessage()))
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Visualizers are kept by name; a second run in this process must not get the first one's."""
        if isinstance(visualizer, dict):
            visualizer = {**visualizer, "name": self.log_dir}
        return super().build_visualizer(visualizer)

    def build_val_loop(self, loop: Any) -> Any:
        try:
            return super().build_val_loop(loop)
        except MissingFolder as error:
            self.logger.warning(f"Training without validation. {error}")
            return None

    def dump_config(self) -> None:
        if self._train_loop is not None:  # a test must not replace the training run's record
            super().dump_config()

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        if self.distributed and not torch.cuda.is_available():  # mmengine insists on a device
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(
                module=model, broadcast_buffers=False, find_unused_parameters=unused
            )
        return super().wrap_model(model_wrapper_cfg, model)

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        """The stock hook deletes an old checkpoint before writing the new one; here that comes after."""
        hooks = dict(hooks or {})
        self._most_checkpoints = (hooks.get("checkpoint") or {}).get("max_keep_ckpts", -1)
        if self._most_checkpoints > 0:
            hooks["checkpoint"] = {**hooks["checkpoint"], "max_keep_ckpts": -1}
        super().register_default_hooks(hooks)

    def _checkpoints(self, folder: str) -> list[Path]:
        return saved_checkpoints(folder, len(self.train_dataloader))

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict[str, Any] | None = None,
        by_epoch: bool = True,
        backend_args: Any = None,
    ) -> None:
        state = self.bare_model.state_dict()
        if not all(value.isfinite().all() for value in state.values()):
            raise TrainingError("The weights are not finite, so no checkpoint was written.")
        progress = {
            "epoch": self.epoch + by_epoch,
            "iter": self.iter + (not by_epoch),
            **(meta or {}),
        }
        about = {
            "seed": self.seed,
            "cfg": self.cfg.pretty_text,
            "dataset_meta": {"classes": self.classes},
            "morcnn": json.dumps(self.description),
        }
        best = {k: v for k, v in self.message_hub.runtime_info.items() if k.startswith("best_")}
        hub = {"log_scalars": {}, "runtime_info": best, "resumed_keys": dict.fromkeys(best, True)}
        checkpoint = {"meta": progress | about, "state_dict": state, "message_hub": hub}
        if save_optimizer:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
        if save_param_scheduler and self.param_schedulers:
            checkpoint["param_schedulers"] = [s.state_dict() for s in self.param_schedulers]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        for abandoned in Path(out_dir).glob(".partial-*.pth"):
            abandoned.unlink()
        path = Path(out_dir, filename)
        try:
            with replacing(path, durable=True) as temporary, temporary.open("wb") as file:
                torch.save(checkpoint, file)
        except (OSError, RuntimeError) as error:
            raise TrainingError(
                f"Could not write {path} ({error.__context__ or error}). Earlier checkpoints are "
                "whole: make room, then run the same command with --resume."
            ) from error
        if self._most_checkpoints > 0:
            for old in set(self._checkpoints(out_dir)[self._most_checkpoints :]) - {path}:
                old.unlink()

    def load_checkpoint(
        self,
        filename: str,
        map_location: str | Callable[..., Any] = "cpu",
        strict: bool = False,
        revise_keys: Any = None,
    ) -> dict[str, Any]:
        checkpoint = read_checkpoint(filename)
        checkpoint.get("meta", {}).pop("config", None)  # mmengine would execute it
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        fine_tune = self._train_loop is not None and filename == self._load_from
        load_weights(self.bare_model, checkpoint, filename, self.classes, fine_tune=fine_tune)
        if not fine_tune:
            check_same_meaning(checkpoint, filename, self.cfg.model)
        if "message_hub" in checkpoint:
            checkpoint["message_hub"]["log_scalars"] = {}
        if self._train_loop is not None and "dataset_meta" in checkpoint.get("meta", {}):
            # The classes were compared above; mmengine compares pickles, which differ for no reason.
            checkpoint["meta"]["dataset_meta"] = self.train_dataloader.dataset.metainfo
        self._has_loaded = True
        return checkpoint

    def load_or_resume(self) -> None:
        """A run's own progress comes before ``load_from``."""
        if self._has_loaded:
            return
        checkpoints = self._checkpoints(self.work_dir) if self._resume else []
        for path in checkpoints:
            try:
                read_checkpoint(path)
            except WeightsError as error:
                self.logger.warning(f"{error} Trying an earlier checkpoint.")
                continue
            self.resume(str(path), map_location="cpu")
            return
        if checkpoints:
            raise WeightsError(f"None of the checkpoints in {self.work_dir} can be read.")
        if self._resume:
            self.logger.warning(
                f"{self.work_dir} has no checkpoint yet, so training starts afresh."
            )
        if self._load_from:
            self.load_checkpoint(self._load_from)
