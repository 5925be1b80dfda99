"""A whole detector, from pixels to boxes, as ONNX with standard operators only."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morcnn.data.inputs.description import InputDescription
from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError
from morcnn.export import one_stage, two_stage
from morcnn.export.int8 import calibration_files, quantised
from morcnn.export.onnx_nms import CANDIDATES, append_nms
from morcnn.export.tracing import trace
from morcnn.fast.detector import DETECTORS
from morcnn.fast.takeover import Unsupported, require, require_unchanged, require_values
from morcnn.inference.onnx_network import Usage
from morcnn.inference.torch_network import sensors_of
from morcnn.models.heads.swift import SwiftHead
from morcnn.system.files import replacing

_OUTPUTS = "boxes", "scores", "labels"
_MOST_FOR_TENSORRT = 3839
"""Its limit on TopK."""
_NO_LIMIT = 1 << 30


def _stages(model: Any) -> Any:
    return two_stage if hasattr(model, "roi_head") else one_stage


def _takes_rgb(preprocessor: Any) -> bool:
    ours = hasattr(preprocessor, "bgr_to_rgb")
    return preprocessor.bgr_to_rgb if ours else preprocessor._channel_conversion


class _Candidates(nn.Module):
    """RGB images, each (B, H, W, 3), to at most ``most`` boxes, scores and labels, best first."""

    def __init__(self, model: Any, most: int, batched: bool, half: bool) -> None:
        super().__init__()
        self.model, self.most, self.batched, self.in_half = model, most, batched, half

    def forward(self, *images: Tensor) -> tuple[Tensor, ...]:
        model, (height, width) = self.model, images[0].shape[1:3]
        preprocessor = model.data_preprocessor
        planes = [image.permute(0, 3, 1, 2) for image in images]
        planes = planes if _takes_rgb(preprocessor) else [x.flip(1) for x in planes]
        mean, std = (x.view(-1, 3, 1, 1) for x in (preprocessor.mean, preprocessor.std))
        batch = ((torch.stack(planes, 1) - mean) / std).flatten(1, 2)
        step = preprocessor.pad_size_divisor
        batch = F.pad(batch, (0, -width % step, 0, -height % step))
        with torch.autocast("cpu", torch.float16, enabled=self.in_half):
            pyramid = model.extract_feat(batch)
            found = _stages(model).candidates(model, pyramid, (width, height), self.most)
        return found if self.batched else tuple(x[0] for x in found)


def _check_exportable(model: Any) -> None:
    try:
        _stages(model).check(model)
        require_unchanged(model, DETECTORS)
        require(hasattr(model.data_preprocessor, "mean"), "its preprocessor has no mean")
        require_values(model.data_preprocessor, pad_value=0)
    except Unsupported as reason:
        raise ConfigError(
            f"ONNX export does not support this model, because {reason}. It takes the swift models, "
            "MORCNN, MOON, Oriented R-CNN, RoI Transformer, and rotated RetinaNet, ATSS, FCOS and "
            "RTMDet, with any backbone and neck."
        ) from None


def _usage(model: Any, least_score: float | None) -> Usage:
    cfg, preprocessor = model.test_cfg.get("rcnn", model.test_cfg), model.data_preprocessor
    sensors = sensors_of(model)
    mean = preprocessor.mean.view(-1, 3).expand(2 if sensors.two_streams else 1, 3)
    return Usage(
        *sensors,
        padding=(mean if _takes_rgb(preprocessor) else mean.flip(1)).tolist(),
        least_score=least_score,
        iou_threshold=cfg.nms.iou_threshold,
        max_per_img=cfg.max_per_img if cfg.max_per_img > 0 else _NO_LIMIT,
    )


def export_onnx(
    model: Any,
    description: Mapping[str, Any],
    path: Path,
    size: Sequence[int] | None,
    least_score: float | None,
    *,
    batch: int = 1,
    half: bool = False,
    int8: Sequence[Path] = (),
) -> tuple[int, int]:
    """Returns the input's width and height.

    Args:
        least_score: without it, the graph ends before NMS.
        int8: quantise it, on the images in this folder or pair of folders.
    """
    _check_exportable(model)
    trained = InputDescription.from_dict(description["input"])
    width, height = size or trained.network_size(trained.usual)
    if not 32 <= min(width, height) <= max(width, height) <= 8192:
        raise ConfigError("--size must be 32 to 8192 pixels a side.")
    usage = _usage(model, least_score)
    names = MODALITIES if usage.two_streams else ("image",)
    if int8 and not isinstance(getattr(model, "bbox_head", None), SwiftHead):
        raise ConfigError("--int8 is for the swift models.")
    calibration = calibration_files(int8, len(names)) if int8 else None
    examples = tuple(torch.zeros(batch, height, width, 3) for _ in names)
    if least_score is None:
        network, outputs = _Candidates(model, _MOST_FOR_TENSORRT, batched=True, half=half), _OUTPUTS
    else:
        network, outputs = _Candidates(model, _NO_LIMIT, batched=False, half=half), CANDIDATES
    proto = trace(network, examples, names, outputs, translations=two_stage.TRANSLATIONS)
    about = {key: json.dumps(description[key]) for key in ("classes", "input")}
    onnx.helper.set_model_props(proto, about | {"usage": usage.to_json()})
    if calibration:  # before NMS is added, since the quantiser puts a Loop ahead of its inputs
        proto = quantised(proto, calibration)
    if least_score is not None:
        append_nms(proto.graph, least_score, usage.iou_threshold, usage.max_per_img)
    onnx.checker.check_model(proto)
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())
    return width, height
