"""Where a run's checkpoints lie, and which of them are kept."""

import re
import string
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config
from mmengine.hooks import CheckpointHook
from mmengine.registry import HOOKS

from morcnn.engine.nodes import nested_dicts
from morcnn.errors import ConfigError
from morcnn.evaluation.metric import RotatedAPMetric

STOP_TEMPLATE = "iter_{}.pth"
"""For the checkpoint that a stopped run writes."""


class Saved(NamedTuple):
    path: Path
    number: int
    by_epoch: bool


class CheckpointFiles(NamedTuple):
    folder: Path
    template: str = "epoch_{}.pth"
    by_epoch: bool = True

    @classmethod
    def of(cls, cfg: Config) -> "CheckpointFiles":
        """As mmengine's CheckpointHook will name them."""
        hook, work_dir = next(iter(hook_configs(cfg)), {}), Path(cfg.work_dir).absolute()
        out_dir, by_epoch = str(hook.get("out_dir") or work_dir), hook.get("by_epoch", True)
        template = hook.get("filename_tmpl") or ("epoch_{}.pth" if by_epoch else STOP_TEMPLATE)
        if "://" in out_dir:
            raise ConfigError(f"The checkpoints' out_dir is {out_dir}; it must be a local folder.")
        if sum(part[1] is not None for part in string.Formatter().parse(template)) != 1:
            raise ConfigError(f"filename_tmpl is '{template}'; it needs one {{}} for the number.")
        return cls(
            work_dir if out_dir == str(work_dir) else Path(out_dir, work_dir.name),
            template,
            by_epoch,
        )

    def saved(self) -> list[Saved]:
        found = {}
        kinds = {"epoch_{}.pth": True, STOP_TEMPLATE: False, self.template: self.by_epoch}
        for template, by_epoch in kinds.items():
            before, after = re.split(r"\{.*\}", template)
            pattern = re.compile(rf"{re.escape(before)} *(\d+){re.escape(after)}")
            for path in self.folder.glob("*/" * template.count("/") + "*"):
                if match := pattern.fullmatch(path.relative_to(self.folder).as_posix()):
                    found[path] = Saved(path, int(match[1]), by_epoch)
        return list(found.values())

    def best(self) -> list[Path]:
        return list(self.folder.glob(f"best_*{Path(self.template).suffix}"))


def hook_configs(cfg: Config) -> list[dict[str, Any]]:
    nodes = nested_dicts([cfg.get("default_hooks"), cfg.get("custom_hooks")])
    return [node for node in nodes if str(node.get("type")).endswith("CheckpointHook")]


def use_safe_hook(cfg: Config) -> None:
    for hook in hook_configs(cfg):
        if hook["type"] == CheckpointHook.__name__:
            hook["type"] = SafeCheckpointHook.__name__


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """The stock hook deletes an old checkpoint before writing the new one; here that comes after.

    ``save_best`` may name a score under any prefix, such as ``DOTAMetric``'s ``dota/mAP``.
    ``auto`` is the first score, if the run has any.
    """

    _default_greater_keys = [*CheckpointHook._default_greater_keys, "AP"]

    def __init__(self, *, max_keep_ckpts: int = -1, **options: Any) -> None:
        super().__init__(**options)
        self.most = max_keep_ckpts

    def before_train(self, runner: Any) -> None:
        self.files = CheckpointFiles.of(runner.cfg)
        self.out_dir = runner.work_dir  # so that the stock hook adds nothing to it
        super().before_train(runner)
        self.out_dir = str(self.files.folder)
        validates = runner._val_loop is not None
        if self.save_best and self.key_indicators != ["auto"] and not validates:
            raise ConfigError("save_best needs a validation split.")
        metrics = runner.val_evaluator.metrics if self.save_best and validates else []
        if metrics and all(isinstance(metric, RotatedAPMetric) for metric in metrics):
            known = [name for metric in metrics for name in metric.score_names()]
            for key in set(self.key_indicators) - {"auto"}:
                if not any(_names_score(key, name) for name in known):
                    raise ConfigError(f"save_best is '{key}'; the scores are {', '.join(known)}.")

    @property
    def best_checkpoint(self) -> str | None:
        """By the first score that ``save_best`` names."""
        if paths := getattr(self, "best_ckpt_path_dict", None):
            return paths.get(self.key_indicators[0])
        return getattr(self, "best_ckpt_path", None)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float]) -> None:
        scores: dict[str, float | None] = dict(metrics)
        for key in set(self.key_indicators if self.save_best and metrics else ()) - {
            "auto",
            *metrics,
        }:
            # None for a class without objects in the validation split.
            scores[key] = next((x for name, x in metrics.items() if _names_score(key, name)), None)
        super().after_val_epoch(runner, scores)

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, Any]) -> None:
        super()._save_checkpoint_with_step(runner, step, meta)
        if self.most > 0 and runner.rank == 0:
            epoch = len(runner.train_dataloader)
            saved = self.files.saved()
            saved.sort(key=lambda own: (own.number * (epoch if own.by_epoch else 1), own.by_epoch))
            for old in {own.path for own in saved[: -self.most]} - {Path(self.last_ckpt)}:
                old.unlink()


def _names_score(key: str, name: str) -> bool:
    """Whether they are the same from ``mAP`` or ``AP50`` on."""
    ends = [re.search(r"(?:^|/)(mAP|AP[\d.]+(?:/.*)?)$", text) for text in (key, name)]
    return bool(ends[0] and ends[1] and ends[0][1] == ends[1][1])
