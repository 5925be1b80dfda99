"""Find the checkpoint to go on from, and make sure that every setting of the config still holds."""

import ast
import json
import logging
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.logging import print_log

from morcnn.data.inputs.description import InputDescription
from morcnn.data.modalities import MODALITIES
from morcnn.engine.checkpointing import CheckpointFiles
from morcnn.engine.inputs import stated_input
from morcnn.errors import ConfigError, WeightsError
from morcnn.weights.reading import read_checkpoint

_FIXED = (
    "train_dataloader.batch_size",
    "train_dataloader.dataset.fold",
    "train_dataloader.dataset.border",
    "optim_wrapper.optimizer",
    "optim_wrapper.paramwise_cfg",
    "optim_wrapper.accumulative_counts",
    "auto_scale_lr.enable",
)
"""Settings that the checkpoint's own state would overrule, or contradict."""
_OF_THE_MACHINE = ("fused", "foreach", "_scope_")


class _DictCalls(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        keys: list[Any] = [ast.Constant(word.arg) for word in node.keywords]
        return ast.Dict(keys, [self.visit(word.value) for word in node.keywords])


def _stored_settings(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The config that a checkpoint holds as text, read as plain values and never run."""
    settings = {}
    with suppress(SyntaxError, ValueError):
        for line in ast.parse(checkpoint["meta"].get("cfg", "")).body:
            if isinstance(line, ast.Assign) and isinstance(name := line.targets[0], ast.Name):
                with suppress(ValueError):
                    settings[name.id] = ast.literal_eval(_DictCalls().visit(line.value))
    return settings


def _flattened(key: str, value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        return {key: json.dumps(value, sort_keys=True, default=str)} if value else {}
    flat: dict[str, str] = {}
    for name in value:
        if name not in _OF_THE_MACHINE:
            flat |= _flattened(f"{key}.{name}", value[name])
    return flat


def _values(settings: Any, key: str) -> dict[str, str]:
    """What lies under a dotted key, by dotted key, in a form that compares."""
    for part in key.split("."):
        settings = settings.get(part) if isinstance(settings, dict) else None
    return _flattened(key, settings)


@dataclass
class Resumption:
    path: Path
    checkpoint: dict[str, Any]

    @classmethod
    def latest(cls, files: CheckpointFiles) -> "Resumption":
        """The furthest checkpoint that reads."""
        found = []
        for by_epoch in True, False:
            own = [saved for saved in files.saved() if saved.by_epoch == by_epoch]
            for saved in sorted(own, key=lambda saved: -saved.number):
                try:
                    found.append(cls(saved.path, read_checkpoint(saved.path)))
                    break
                except WeightsError as error:
                    print_log(f"{error} Trying an earlier checkpoint.", "current", logging.WARNING)
        found = [own for own in found if "iter" in own.checkpoint.get("meta", {})]
        if not found:
            raise WeightsError(f"None of the checkpoints in {files.folder} can be read.")
        return max(found, key=lambda own: own.checkpoint["meta"]["iter"])

    @property
    def trained_input(self) -> InputDescription | None:
        description = self.checkpoint["description"]
        return description and InputDescription.from_dict(description["input"])

    def _refuse(self, setting: str, before: object, now: object) -> None:
        raise ConfigError(
            f"{self.path} was trained with {setting} {before}, and cannot resume with {now}. Set it "
            "back, or start a new run from these weights, in another --work-dir and without "
            f"--resume: --cfg-options load_from={self.path}"
        )

    def check_settings(self, cfg: Config) -> None:
        stored, own = _stored_settings(self.checkpoint), cfg.to_dict()
        for key in (key for key in _FIXED if key.partition(".")[0] in stored):
            before, now = _values(stored, key), _values(own, key)
            for name in before | now:
                if before.get(name) != now.get(name):
                    self._refuse(name, before.get(name), now.get(name))
        seed, own_seed = (
            self.checkpoint["meta"].get("seed"),
            (cfg.get("randomness") or {}).get("seed"),
        )
        if None not in (seed, own_seed) and seed != own_seed:
            self._refuse("the seed", seed, own_seed)
        if (done := self.checkpoint["meta"]["epoch"]) > cfg.train_cfg.get("max_epochs", done):
            raise ConfigError(f"{self.path} has {done} epochs already; max_epochs cannot be less.")
        if "optimizer" not in self.checkpoint:
            print_log(
                f"{self.path} has no optimiser state, so that starts afresh.",
                "current",
                logging.WARNING,
            )

    def check_input(self, cfg: Config) -> None:
        """Call it once the data sets have the trained input, so that only their own options differ."""
        trained, stated = self.trained_input, stated_input(cfg)
        assert trained
        for name in MODALITIES:
            before, now = (own.stream(name).value_range for own in (trained, stated))
            if before != now:
                self._refuse(f"{name}_range", before or "auto", now or "auto")
            bands = [own.stream(name).bands for own in (trained, stated)]
            if bands[0] != bands[1]:
                self._refuse(f"{name}_bands", *bands)
        for key in "frame", "rig":
            if getattr(trained, key) != getattr(stated, key):
                self._refuse(key, getattr(trained, key), getattr(stated, key))
        if trained.scale not in (None, stated.scale):
            self._refuse("the scale", trained.scale, stated.scale)

    def check_epoch_length(self, steps: int) -> None:
        meta = self.checkpoint["meta"]
        within = 0 <= meta["iter"] - meta["epoch"] * steps <= steps
        if not within or meta.get("steps_per_epoch", steps) != steps:
            before = meta.get("steps_per_epoch", "another number of")
            cause = "(the images, batch_size or the number of processes differ)"
            self._refuse("epochs of", f"{before} steps", f"{steps} {cause}")

    def follow_schedule(self, runner: Any) -> None:
        """Where the schedule is not the checkpoint's, put the new one at the checkpoint's step."""
        stored, own, checkpoint = (
            _stored_settings(self.checkpoint),
            runner.cfg.to_dict(),
            self.checkpoint,
        )
        keys = "param_scheduler", "train_cfg.max_epochs", "train_cfg.max_iters"
        same = all(_values(stored, key) == _values(own, key) for key in keys)
        if same and "param_schedulers" in checkpoint:
            return
        checkpoint.pop("param_schedulers", None)
        schedulers = [
            s for s in runner.param_schedulers or () if not getattr(s, "need_val_args", False)
        ]
        epoch = len(runner.train_dataloader)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that the optimiser has not stepped
            for step in range(1, checkpoint["meta"]["iter"] + 1):
                ends_epoch = step % epoch == 0 and step // epoch <= checkpoint["meta"]["epoch"]
                for by_epoch in (False, True) if ends_epoch else (False,):
                    for scheduler in schedulers:
                        if scheduler.by_epoch == by_epoch:
                            scheduler.step()
        if "optimizer" in checkpoint:
            rates = runner.optim_wrapper.state_dict()
            checkpoint["optimizer"] = rates | {"state": checkpoint["optimizer"]["state"]}
