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

from morcnn.data.inputs.measure import measure_inputs
from morcnn.engine.config import class_names
from morcnn.engine.describing import check_same_meaning, describe_model
from morcnn.engine.inputs import with_network_scale
from morcnn.engine.resuming import Resumption
from morcnn.engine.splits import check_objects, fingerprints_in
from morcnn.errors import ConfigError, MissingFolder, TrainingError
from morcnn.system.files import remove_abandoned, replacing
from morcnn.weights.fitting import load_weights
from morcnn.weights.reading import plain_state, read_checkpoint

_NOISE = re.compile(
    '^(Failed to search registry with scope|"FileClient" will|"HardDiskBackend" is)'
)
"""Warnings that mmengine gives about itself in every run."""


class SafeRunner(Runner):
    """Checkpoints hold tensors and plain values only, so stock tools and ``torch.load`` read them too."""

    _has_loaded: bool
    resumption: Resumption | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.logger.handlers[0].setLevel(self._console_level)
        self.classes = class_names(self.cfg)
        self.trained_on: set[str] = set()
        """The fingerprints of this run's training images, and of those of the weights that it starts from."""
        self.loaded: dict[str, dict[str, Any]] = {}
        """Files that have been read already."""

    @property
    def bare_model(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    @functools.cached_property
    def description(self) -> dict[str, Any]:
        """A resumed run keeps the input that it started with."""
        inputs = self.resumption and self.resumption.trained_input
        inputs = inputs or with_network_scale(
            measure_inputs(self.train_dataloader.dataset), self.cfg
        )
        return describe_model(self.cfg, self.classes, inputs, "".join(sorted(self.trained_on)))

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """The pages of environment and config that open a log go to its file alone."""
        logger = super().build_logger(*args, **kwargs)
        console = logger.handlers[0]
        self._console_level = max(console.level, logging.WARNING if self.cfg.get("quiet") else 0)
        console.setLevel(max(console.level, logging.WARNING))
        console.addFilter(lambda record: not _NOISE.search(record.getMessage()))
        for handler in logger.handlers[1:]:  # for file names that are no UTF-8
            handler.stream.reconfigure(errors="backslashreplace")
        return logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Visualizers are kept by name; a second run in this process must not get the first one's."""
        if isinstance(visualizer, dict):
            visualizer = {**visualizer, "name": self.log_dir}
        return super().build_visualizer(visualizer)

    @staticmethod
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        built = Runner.build_dataloader(dataloader, *args, **kwargs)
        check_objects(built.dataset)
        return built

    def build_val_loop(self, loop: Any) -> Any:
        try:
            return super().build_val_loop(loop)
        except MissingFolder as error:
            self.logger.warning(f"Training without validation. {error}")
            return None

    def dump_config(self) -> None:
        if self._train_loop is not None:  # a test must not replace the training run's record
            super().dump_config()

    def build_model(self, model: Any) -> Any:
        built = super().build_model(model)
        for layer in built.neck.modules() if getattr(built, "with_neck", False) else ():
            if hasattr(layer, "losses"):
                raise ConfigError(
                    f"{type(layer).__name__} has losses, which no detector trains in a neck. "
                    "Give it as model.fusion of MORCNN or TwoStreamSingleStageDetector."
                )
        return built

    def wrap_model(self, model_wrapper_cfg: Any, model: Any) -> Any:
        if self.distributed and not torch.cuda.is_available():  # mmengine insists on a device
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(
                module=model, broadcast_buffers=False, find_unused_parameters=unused
            )
        return super().wrap_model(model_wrapper_cfg, model)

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
            "steps_per_epoch": len(self.train_dataloader),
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
            checkpoint["param_schedulers"] = [
                plain_state(s.state_dict()) for s in self.param_schedulers
            ]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        remove_abandoned(Path(out_dir))
        path = Path(out_dir, filename)
        try:
            with replacing(path, durable=True) as temporary, temporary.open("wb") as file:
                torch.save(checkpoint, file)
        except (OSError, RuntimeError) as error:
            raise TrainingError(
                f"Could not write {path} ({error.__context__ or error}). Earlier checkpoints are "
                "whole: make room, then run the same command with --resume."
            ) from error

    def load_checkpoint(
        self,
        filename: str,
        map_location: str | Callable[..., Any] = "cpu",
        strict: bool = False,
        revise_keys: Any = None,
    ) -> dict[str, Any]:
        checkpoint = self.loaded.pop(filename, None) or read_checkpoint(filename)
        checkpoint.get("meta", {}).pop("config", None)  # mmengine would execute it
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        fine_tune = self._train_loop is not None and filename == self._load_from
        load_weights(self.bare_model, checkpoint, filename, self.classes, fine_tune=fine_tune)
        self.trained_on |= fingerprints_in((checkpoint["description"] or {}).get("trained_on", ""))
        if not fine_tune:
            check_same_meaning(checkpoint, filename, self.cfg.model)
        if states := checkpoint.get("param_schedulers"):
            checkpoint["param_schedulers"] = list(map(plain_state, states))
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
        if resumption := self.resumption:
            resumption.check_epoch_length(len(self.train_dataloader))
            resumption.follow_schedule(self)
            self.loaded[str(resumption.path)] = resumption.checkpoint
            self.resume(str(resumption.path), map_location="cpu")
            resumption.checkpoint = {"description": resumption.checkpoint["description"]}
            return
        if self._resume:
            self.logger.warning(
                f"{self.work_dir} has no checkpoint yet, so training starts afresh."
            )
        if self._load_from:
            self.load_checkpoint(self._load_from)
