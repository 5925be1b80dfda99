"""The description that is stored with weights: all that inference needs besides them."""

import copy
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.logging import print_log
from mmrotate.registry import MODELS

from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.measure import measure_inputs
from morcnn.engine import recipes
from morcnn.engine.config import build_dataset, class_names, drop_pretrained, load_config
from morcnn.engine.fitted_settings import take_from_weights
from morcnn.engine.inputs import stated_input, with_network_scale
from morcnn.engine.nodes import nested_dicts
from morcnn.errors import ConfigError, MissingFolder, WeightsError
from morcnn.weights.migrations import FORMAT_VERSION
from morcnn.weights.reading import read_checkpoint


def describe_model(
    cfg: Config, classes: Sequence[str], inputs: InputDescription, trained_on: str = ""
) -> dict[str, Any]:
    """As plain JSON. ``trained_on`` holds the training images' fingerprints, so that a test can tell them."""
    model = copy.deepcopy(cfg.to_dict()["model"])
    drop_pretrained(model)
    model["train_cfg"] = None
    model.pop("precision", None)  # the choice belongs to the machine that runs the weights
    description = {
        "format_version": FORMAT_VERSION,
        "classes": classes,
        "model": model,
        "input": inputs.to_dict(),
        "trained_on": trained_on,
    }
    return json.loads(json.dumps(description, default=str))


def describe_by_config(
    weights: str | Path, config: str | Path, data_root: str | None = None
) -> dict[str, Any]:
    """The config gives the model. The input and classes are those that the weights store, if they do."""
    cfg, checkpoint = load_config(config, data_root=data_root), read_checkpoint(weights)
    if stored := checkpoint["description"]:
        take_from_weights(cfg.model, stored["model"])
        trained = InputDescription.from_dict(stored["input"])
        return describe_model(cfg, class_names(cfg), trained, stored["trained_on"])
    try:
        inputs = with_network_scale(measure_inputs(build_dataset(cfg, "train_dataloader")), cfg)
    except (MissingFolder, ConfigError, OSError, AssertionError):  # stock data sets assert
        if data_root:
            raise
        print_log(
            "The training images are not at hand (--data-root), so their size is taken to be the scale.",
            "current",
        )
        inputs = stated_input(cfg)
    return describe_model(cfg, class_names(cfg), inputs)


def model_of(weights: str | Path) -> str:
    """The name, among ``recipes.MODELS``, of the model with these weights' backbone and neck."""
    stored = (read_checkpoint(weights)["description"] or {}).get("model", {})
    for name, configs in recipes.MODELS.items():
        for config in filter(None, configs):
            own = describe_model(load_config(config), (), InputDescription())["model"]
            if all(own[part] == stored.get(part) for part in ("backbone", "neck")):
                return name
    raise ConfigError(
        f"{weights} is not for one of the usual models. Give its config with --model."
    )


def check_same_meaning(
    checkpoint: Mapping[str, Any], source: object, cfg: Mapping[str, Any]
) -> None:
    """A part's ``meaning_keys`` are its settings that change what weights mean, but not their shapes.

    Every registered part's count, since the weights may have had a part that this config lacks.
    """
    if description := checkpoint["description"]:
        parts = MODELS.module_dict.values()
        for key in {key for part in parts for key in getattr(part, "meaning_keys", ())}:
            theirs, ours = (
                json.dumps([node[key] for node in nested_dicts(own) if node.get(key)])
                for own in (description.get("model"), cfg)
            )
            if theirs != ours:
                raise WeightsError(
                    f"{source} was trained with {key} {theirs[1:-1] or None}, "
                    f"but the config has {ours[1:-1] or None}."
                )
