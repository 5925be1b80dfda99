"""Settings that a config leaves as ``"auto"``, to be found from the training labels.

A part's class offers them as ``fitted_keys``: by key, a function of the training data sets.
"""

from collections.abc import Callable, Iterator
from typing import Any

from mmengine import Config
from mmengine.logging import print_log

from morcnn.engine.config import build_datasets
from morcnn.engine.nodes import nested_dicts, part_class


def _left_open(model: Any) -> Iterator[tuple[dict[str, Any], str, Callable[..., Any]]]:
    for node in nested_dicts(model):
        for key in [
            key for key, value in node.items() if isinstance(value, str) and value == "auto"
        ]:
            if fit := getattr(part_class(node), "fitted_keys", {}).get(key):
                yield node, key, fit


def fit_to_labels(cfg: Config) -> None:
    for node, key, fit in _left_open(cfg.model):
        node[key] = fit(build_datasets(cfg, "train_dataloader"))
        print_log(f"From the training labels, {key} = {node[key]}", "current")


def take_from_weights(model: Any, stored_model: Any) -> None:
    for node, key, _ in _left_open(model):
        node[key] = next((own[key] for own in nested_dicts(stored_model) if key in own), node[key])
