"""Put a data file's data under a model's config, and change a config's length, size and batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine import Config
from mmrotate.registry import DATASETS

from morcnn.data.data_file import DataFile
from morcnn.data.datasets.base import CheckedDataset
from morcnn.data.inputs.source import Size
from morcnn.engine.nodes import LOADERS, dataset_configs, resize_steps
from morcnn.errors import ConfigError

DEFAULT_MODEL = "swift-s"
MODELS = {
    "swift-n": ("swift-n_own", "swift-n_own-pairs"),
    "swift-s": ("swift-s_own", "swift-s_own-pairs"),
    "swift-m": ("swift-m_own", "swift-m_own-pairs"),
    "morcnn": (None, "morcnn_lsk-s_3x_own"),
    "moon": ("moon_r50_1x_dota", None),
}
"""Each one's config for single images, and for pairs."""
_OF_THE_RECIPE = ("pipeline", "filter_cfg", "test_mode")
_SIDES = (32, 8192)


def _kind_error(model: str, data: DataFile) -> ConfigError:
    kind = "pairs" if data.paired else "single images"
    suited = ", ".join(name for name, configs in MODELS.items() if configs[data.paired])
    return ConfigError(f"{data.path} has {kind}, which {model} does not take. These do: {suited}.")


def config_for(data: DataFile, model: str | None) -> str:
    """``model`` is one of ``MODELS``, or any config."""
    model = model or DEFAULT_MODEL
    if name := MODELS[model][data.paired] if model in MODELS else model:
        return name
    raise _kind_error(model, data)


def use_data(cfg: Config, data: DataFile, model: str, tested: str | None = None) -> None:
    """The config keeps its pipelines, and any wrapper around its data sets.

    ``tested`` is the split for the test loader.
    """
    for split, loader in zip(("train", "val", tested or "test"), LOADERS, strict=True):
        if not cfg.get(loader):
            continue
        nodes = dataset_configs(cfg, (loader,))
        before = len(nodes) == 1 and DATASETS.build({**nodes[0], "lazy_init": True, "pipeline": []})
        if not isinstance(before, CheckedDataset):
            raise ConfigError(f"{model} needs one of morcnn's data sets in its {loader}.")
        if before.paired != data.paired:
            raise _kind_error(model, data)
        node = nodes[0]
        kept = {key: node[key] for key in _OF_THE_RECIPE if key in node}
        own = [kept | dataset for dataset in data.datasets(split)]
        node.clear()
        node.update(own[0] if len(own) == 1 else {"type": "ConcatDataset", "datasets": own})
    if first := next(resize_steps(cfg, LOADERS[-1]), None):
        set_size(cfg, [data.size or int(np.max(first["scale"]))])


def checked_size(size: Sequence[int]) -> Size:
    """From a width and a height, or one length for both."""
    if len(size) > 2 or not _SIDES[0] <= min(size) <= max(size) <= _SIDES[1]:
        raise ConfigError(f"The size is one or two numbers, of {_SIDES[0]} to {_SIDES[1]} pixels.")
    return size[0], size[-1]


def set_size(cfg: Config, size: Sequence[int]) -> None:
    """Images are resized to fit it."""
    for loader in filter(cfg.get, LOADERS):
        steps = list(resize_steps(cfg, loader))
        if len(steps) != len(dataset_configs(cfg, (loader,))) or any(
            "Random" in s["type"] for s in steps
        ):
            raise ConfigError(f"--size needs one fixed resize in the {loader}'s pipeline.")
        for step in steps:
            step["scale"] = checked_size(size)


def set_batch(cfg: Config, size: int) -> None:
    if size < 1:
        raise ConfigError("--batch must be 1 or more.")
    cfg.train_dataloader.batch_size = size


def _stretch(scheduler: dict[str, Any], factor: float) -> None:
    for key in "begin", "end", "T_max", "step_size":
        if scheduler.get(key):
            scheduler[key] = math.ceil(scheduler[key] * factor)
    if "milestones" in scheduler:
        scheduler["milestones"] = [math.ceil(own * factor) for own in scheduler["milestones"]]
    if scheduler.get("end") and scheduler["end"] <= scheduler.get("begin", 0):
        scheduler["end"] = scheduler["begin"] + 1


def set_epochs(cfg: Config, epochs: int) -> None:
    """Whatever the schedule counts in epochs is stretched in proportion."""
    if epochs < 1:
        raise ConfigError("--epochs must be 1 or more.")
    if not (before := (cfg.get("train_cfg") or {}).get("max_epochs")):
        raise ConfigError("--epochs needs a config that trains by epochs.")
    schedulers = cfg.get("param_scheduler") or []
    for scheduler in schedulers if isinstance(schedulers, list) else [schedulers]:
        if scheduler.get("by_epoch", True):
            _stretch(scheduler, epochs / before)
    cfg.train_cfg.max_epochs = epochs
