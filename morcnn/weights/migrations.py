"""Bring whatever an earlier release or another tool wrote to today's form, as it is read.

| format | what changed after it |
|---|---|
| 1 | SMFF's offsets gained their ``gain`` |
| 2 | ``input`` became an ``InputDescription``; ``trained_on`` was added |
| 3 | ``input`` gained ``rig``, ``one_file``, ``horizontal`` and ``bands``, all off by default |
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import torch

from morcnn.data.inputs.description import InputDescription, Stream
from morcnn.errors import WeightsError

FORMAT_VERSION = 4
"""Of checkpoints and weight files. Every release reads all earlier versions."""


def _add_offset_gains(state: dict[str, Any]) -> None:
    """Format 1's offsets count in full. MMRotate's own checkpoints of that time have no version."""
    for name in list(state):
        if found := re.fullmatch(r"(.*\.align_(visible|infrared)\.offset)\.weight", name):
            state.setdefault(f"{found[1]}.gain", torch.tensor(1.0))


def _drop_average_buffers(state: dict[str, Any]) -> None:
    """mmcv 1's EMA hook keeps a second copy of each tensor, as ``ema_backbone_conv1_weight``."""
    for name in list(state):
        state.pop(f"ema_{name.replace('.', '_')}", None)


def _input_of_format_2(
    old: Mapping[str, Any], paired: bool, classes: list[str]
) -> InputDescription:
    """It did not tell frames from tiles, but only a square size can be a tile's.

    Nor did it store a border. Of the shipped data sets only DroneVehicle has one.
    """
    usual = old.get("usual_size") and tuple(old["usual_size"])
    scale, infrared_range = old.get("scale"), old.get("infrared_range") if paired else None
    least, most = old.get("long_sides") or (0, 0)
    by_type = Stream(wide_16_bits_unstretched=True)
    return InputDescription(
        visible=by_type,
        infrared=by_type.with_range(infrared_range, "infrared"),
        frame=old.get("frame"),
        border=100 if classes == ["car", "truck", "bus", "van", "freight-car"] else 0,
        scale=(scale, scale) if isinstance(scale, int) else scale and tuple(scale),
        keep_ratio=old.get("keep_ratio", True),
        usual_size=usual,
        frame_shapes=(usual,) if usual and usual[0] != usual[1] else (),
        long_sides=(least, most) if least < most else None,
        object_length=old.get("object_length"),
    )


def _current_description(text: str, state: Mapping[str, Any], source: object) -> dict[str, Any]:
    description = json.loads(text)
    if description["format_version"] > FORMAT_VERSION:
        raise WeightsError(
            f"{source} was written by a later release of morcnn; upgrade to read it."
        )
    classes = list(map(str, description["classes"]))
    if description["format_version"] < 3:
        half_of_pair = (description["model"].get("data_preprocessor") or {}).get("modality")
        paired = half_of_pair or any(name.startswith("backbone.infrared.") for name in state)
        description["input"] = _input_of_format_2(description["input"], paired, classes).to_dict()
        description["trained_on"] = ""
    InputDescription.from_dict(description["input"])
    return description | {"format_version": FORMAT_VERSION, "classes": classes}


def migrate(checkpoint: dict[str, Any], source: object) -> dict[str, Any]:
    """Also adds ``description``, which is None for another tool's file, and ``classes``, if known."""
    state, meta = checkpoint["state_dict"], checkpoint.get("header") or checkpoint.get("meta")
    meta = meta if isinstance(meta, dict) else {}
    for own in state, checkpoint.get("ema_state_dict", {}):
        _add_offset_gains(own)
    _drop_average_buffers(state)
    try:
        description = (
            _current_description(meta["morcnn"], state, source) if "morcnn" in meta else None
        )
    except WeightsError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError):
        raise WeightsError(f"{source}: its description is damaged.") from None
    places = description or {}, meta.get("dataset_meta") or {}, meta  # the last is MMRotate 0.x's
    names = next((own[key] for own in places for key in ("classes", "CLASSES") if own.get(key)), ())
    classes = (names,) if isinstance(names, str) else tuple(names)
    return checkpoint | {"description": description, "classes": classes}
