"""Find the parts of a config, however deep they lie."""

from collections.abc import Iterator
from typing import Any

from mmengine import Config
from mmrotate.registry import MODELS

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def nested_dicts(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list | tuple):
        for child in list(node.values() if isinstance(node, dict) else node):
            yield from nested_dicts(child)


def part_class(node: dict[str, Any]) -> Any:
    """The class that a model's part will have; None if it names none."""
    kind = node.get("type")
    return MODELS.get(kind) if isinstance(kind, str) else kind


def dataset_configs(cfg: Config, loaders: tuple[str, ...] = LOADERS) -> list[dict[str, Any]]:
    """The loaders' data sets, also those inside wrappers such as RepeatDataset."""
    nodes = nested_dicts([cfg.get(loader) for loader in loaders])
    return [node for node in nodes if "type" in node and "data_root" in node]


def resize_steps(cfg: Config, loader: str) -> Iterator[dict[str, Any]]:
    for node in nested_dicts(cfg.get(loader)):
        if "Resize" in str(node.get("type")) and node.get("scale"):
            yield node
