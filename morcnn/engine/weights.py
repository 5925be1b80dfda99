"""Weight files: inference weights with their config and class names, and fitting weights to a model."""

import copy
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from mmengine import Config
from mmengine.logging import print_log
from torch import Tensor, nn

from morcnn.data.inputs.description import InputDescription
from morcnn.engine.config import drop_pretrained, nested_dicts
from morcnn.errors import WeightsError
from morcnn.files import replacing
from morcnn.weights.migrations import FORMAT_VERSION

_TRAINING_ONLY = "supervision"


def describe_model(
    cfg: Config, classes: Sequence[str], inputs: InputDescription, trained_on: str = ""
) -> dict[str, Any]:
    """All that inference needs besides the weights, as plain JSON.

    ``trained_on`` holds the training images' fingerprints, so that a test can tell them.
    """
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


def check_same_meaning(
    checkpoint: Mapping[str, Any], source: object, model: Mapping[str, Any]
) -> None:
    """Some settings change what the weights mean without changing their shapes."""
    if description := checkpoint["description"]:
        for key in "modality", "subspaces":
            theirs, ours = (
                json.dumps([node[key] for node in nested_dicts(cfg) if node.get(key)])
                for cfg in (description.get("model"), model)
            )
            if theirs != ours:
                raise WeightsError(
                    f"{source} was trained with {key} {theirs[1:-1] or None}, "
                    f"but the config has {ours[1:-1] or None}."
                )


def save_weights(path: Path, state: Mapping[str, Tensor], description: Mapping[str, Any]) -> None:
    tensors = {
        k: v.detach().cpu().contiguous() for k, v in state.items() if _TRAINING_ONLY not in k
    }
    with replacing(path, durable=True) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {"morcnn": json.dumps(description)}))


def _summary(names: Sequence[str]) -> str:
    modules = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    return ", ".join(modules[:8]) + (f" and {len(modules) - 8} more" if len(modules) > 8 else "")


def load_weights(
    model: nn.Module,
    checkpoint: Mapping[str, Any],
    source: object,
    classes: Sequence[str] | None = None,
    *,
    fine_tune: bool = False,
) -> None:
    """Load all of the model's inference weights, or raise.

    To ``fine_tune``, only the backbone must fit; what is left out is logged.
    """
    state, wanted = checkpoint["state_dict"], model.state_dict()
    theirs = checkpoint["classes"]
    other_classes = bool(classes and theirs and tuple(classes) != theirs)
    if other_classes and not fine_tune:
        raise WeightsError(
            f"{source} was trained on the classes {theirs}, but the data set has {classes}."
        )
    taken = {k: state[k] for k, v in wanted.items() if k in state and state[k].shape == v.shape}
    if other_classes:  # the same count of classes would fit, and mean something else
        taken = {k: v for k, v in taken.items() if ".fc_cls." not in k}
    missing = [k for k in wanted if k not in taken and not k.endswith("num_batches_tracked")]
    unused = [k for k in state if k not in wanted and _TRAINING_ONLY not in k]
    if fine_tune:
        needed = [k for k in missing if k.startswith("backbone.") and ".efg." not in k]
    else:
        needed = [k for k in missing if _TRAINING_ONLY not in k]
    if needed or (unused and not fine_tune):
        cause = (
            f"it does not fit {_summary(needed)}" if needed else f"it also has {_summary(unused)}"
        )
        raise WeightsError(f"{source} holds the weights of another model: {cause}.")
    if broken := [k for k, v in taken.items() if not v.isfinite().all()]:
        raise WeightsError(f"{source} holds NaN or infinite values in {_summary(broken)}.")
    model.load_state_dict(taken, strict=False)
    if fine_tune:
        left_out = f"; left out and started afresh: {_summary(missing)}" if missing else ""
        print_log(f"Took {len(taken)} of {len(wanted)} tensors from {source}{left_out}", "current")
