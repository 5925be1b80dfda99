"""Weight files: inference weights with their config and class names, and fitting weights to a model."""

import copy
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
from mmengine import Config
from mmengine.logging import print_log
from torch import Tensor, nn

from morcnn.engine.config import dataset_configs, drop_pretrained, nested_dicts
from morcnn.errors import WeightsError
from morcnn.files import replacing

FORMAT_VERSION = 2
"""Of checkpoints and weight files. Every release reads all earlier versions."""
_TRAINING_ONLY = "supervision"
_OPTIONAL = ("num_batches_tracked", ".offset.gain")
"""Tensors that a file may lack, and their modules supply."""


def measure_inputs(dataset: Any) -> dict[str, Any]:
    """The sizes that a model meets in training, in the images' own pixels, from up to 2,000 samples."""
    if not hasattr(dataset, "get_data_info"):
        return {}
    samples = [dataset.get_data_info(i) for i in range(0, len(dataset), len(dataset) // 2000 + 1)]
    if "annotations" not in samples[0]:
        return {}
    sizes = sorted({(s["width"], s["height"]) for s in samples}, key=lambda size: (max(size), size))
    lengths = np.concatenate(
        [[0], *(x.boxes[:, 2] for s in samples for x in s["annotations"].values())]
    )
    return {
        "usual_size": sizes[len(sizes) // 2],
        "long_sides": (max(sizes[0]), max(sizes[-1])),
        "object_length": float(np.percentile(lengths, 99)),
    }


def describe_model(
    cfg: Config, classes: Sequence[str], measures: Mapping[str, Any]
) -> dict[str, Any]:
    """All that inference needs besides the weights, as plain JSON."""
    model = copy.deepcopy(cfg.to_dict()["model"])
    drop_pretrained(model)
    model["train_cfg"] = None
    model.pop("precision", None)  # the choice belongs to the machine that runs the weights
    loaders = "test_dataloader", "val_dataloader"
    dataset = next(iter(dataset_configs(cfg, loaders)), {})
    resize: dict[str, Any] = next(
        (step for step in dataset.get("pipeline", ()) if "Resize" in str(step["type"])), {}
    )
    reading = {key: dataset.get(key) for key in ("frame", "infrared_range")}
    inputs = {
        "scale": resize.get("scale"),
        "keep_ratio": resize.get("keep_ratio", True),
        **reading,
        **measures,
    }
    description = {
        "format_version": FORMAT_VERSION,
        "classes": classes,
        "model": model,
        "input": inputs,
    }
    return json.loads(json.dumps(description, default=str))


def stored_description(checkpoint: Mapping[str, Any], source: object) -> dict[str, Any] | None:
    """What :func:`describe_model` gave when the file was written; None for another tool's file."""
    text = (checkpoint.get("header") or checkpoint.get("meta") or {}).get("morcnn")
    if text is None:
        return None
    try:
        description = json.loads(text)
        newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, TypeError, KeyError):
        raise WeightsError(f"{source}: its description is damaged.") from None
    if newer:
        raise WeightsError(
            f"{source} was written by a later release of morcnn; upgrade to read it."
        )
    return description


def stored_classes(checkpoint: Mapping[str, Any], source: object) -> tuple[str, ...] | None:
    about = (
        stored_description(checkpoint, source)
        or checkpoint.get("meta", {}).get("dataset_meta")
        or {}
    )
    return tuple(about["classes"]) if "classes" in about else None


def check_same_meaning(
    checkpoint: Mapping[str, Any], source: object, model: Mapping[str, Any]
) -> None:
    """Some settings change what the weights mean without changing their shapes."""
    if description := stored_description(checkpoint, source):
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
    modules = list(dict.fromkeys(name.rpartition(".")[0] for name in names))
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
    theirs = stored_classes(checkpoint, source)
    other_classes = bool(classes and theirs and tuple(classes) != theirs)
    if other_classes and not fine_tune:
        raise WeightsError(
            f"{source} was trained on the classes {theirs}, but the data set has {classes}."
        )
    taken = {k: state[k] for k, v in wanted.items() if k in state and state[k].shape == v.shape}
    if other_classes:  # the same count of classes would fit, and mean something else
        taken = {k: v for k, v in taken.items() if ".fc_cls." not in k}
    missing = [k for k in wanted if k not in taken and not k.endswith(_OPTIONAL)]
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
