"""A whole detector, from pixels to boxes after NMS, as ONNX with standard operators only."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from onnxscript import opset18 as op
from torch import Tensor, nn

from morcnn.data.inputs.description import InputDescription
from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError
from morcnn.export.onnx_nms import nms_graph
from morcnn.export.tracing import trace
from morcnn.fast.detector import DETECTORS
from morcnn.fast.roi import ROI_HEADS, check_final_nms, check_roi_head, stages_of
from morcnn.fast.rpn import RegionProposer, check_proposal_settings, check_rpn
from morcnn.fast.takeover import Unsupported, require, require_unchanged, require_values
from morcnn.models.backbones.two_stream import TwoStreamBackbone
from morcnn.models.heads.swift import SwiftHead
from morcnn.system.files import replacing

_MOST_LEVELS = 8


@torch.library.custom_op("morcnn::horizontal_survivors", mutates_args=())
def _horizontal_survivors(
    boxes: Tensor, labels: Tensor, valid: Tensor, iou_threshold: float
) -> Tensor:
    raise RuntimeError("This operator stands for ONNX's NonMaxSuppression while a model is traced.")


_horizontal_survivors.register_fake(
    lambda boxes, labels, valid, iou_threshold: torch.empty_like(valid)
)


def _onnx_survivors(boxes: Any, labels: Any, valid: Any, iou_threshold: float) -> Any:
    """``morcnn.ops.nms.survivors`` for one image. Each pyramid level is a class to ONNX."""
    count = boxes.shape[1]

    def numbers(start: int, end: int, step: int) -> Any:
        return op.Range(*(op.Constant(value_int=value) for value in (start, end, step)))

    own = op.And(op.Equal(op.Unsqueeze(numbers(0, _MOST_LEVELS, 1), [1]), labels), valid)
    rank = op.Mul(
        op.Cast(own, to=onnx.TensorProto.FLOAT),
        op.Cast(numbers(count, 0, -1), to=onnx.TensorProto.FLOAT),
    )
    limits = (
        op.Constant(value_ints=[count]),
        op.Constant(value_floats=[iou_threshold]),
        op.Constant(value_floats=[0.5]),
    )
    kept = op.Gather(op.NonMaxSuppression(boxes, op.Unsqueeze(rank, [0]), *limits), [2], axis=1)
    kept = op.Transpose(kept)
    return op.ScatterElements(
        op.And(valid, op.Not(valid)), kept, op.GatherElements(valid, kept, axis=1), axis=1
    )


def _is_swift(model: Any) -> bool:
    return type(getattr(model, "bbox_head", None)) is SwiftHead


class _Candidates(nn.Module):
    """RGB images, each (1, H, W, 3), to the boxes, scores and labels before NMS, best first."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        model, (height, width) = self.model, images[0].shape[1:3]
        preprocessor, pixels = model.data_preprocessor, torch.stack(images, 3)
        ours = hasattr(preprocessor, "bgr_to_rgb")
        takes_rgb = preprocessor.bgr_to_rgb if ours else preprocessor._channel_conversion
        mean, std = preprocessor.mean.view(-1, 3), preprocessor.std.view(-1, 3)
        pixels = ((pixels if takes_rgb else pixels.flip(4)) - mean) / std
        step = preprocessor.pad_size_divisor
        batch = F.pad(pixels.flatten(3).permute(0, 3, 1, 2), (0, -width % step, 0, -height % step))
        pyramid = model.extract_feat(batch)
        if _is_swift(model):
            found = model.bbox_head.candidates(*model.bbox_head(pyramid), model.test_cfg.nms_pre)
            return found[0][0], found[1][0], found[2][0]
        limits = torch.tensor([[[float(width), float(height)]]])
        rpn = RegionProposer(model.rpn_head, pyramid, limits)
        proposals = rpn.propose(model.test_cfg.rpn, _horizontal_survivors).padded
        roi_pass = ROI_HEADS[type(model.roi_head)](model.roi_head, pyramid, limits)
        boxes, scores = roi_pass.candidates(proposals)
        ranked, order = scores.flatten().topk(scores.numel())
        return boxes.reshape(-1, 5)[order], ranked, order % scores.shape[2]


def _check_two_stages(model: Any) -> None:
    """The graph is that of the batched stages, so these must compute what the model's own do."""
    require(hasattr(model, "roi_head"), "it has one stage, and no SwiftHead")
    check_rpn(model.rpn_head)
    check_proposal_settings(model.rpn_head, model.test_cfg.rpn)
    check_roi_head(model.roi_head)
    for stage in stages_of(model.roi_head):
        ratio = stage.extractor.roi_layers[0].sampling_ratio
        require(ratio, "sampling_ratio=0 gives RoI align no fixed shape (2 is usual)")
    check_final_nms(model.test_cfg.rcnn)


def _check_exportable(model: Any) -> None:
    try:
        if not _is_swift(model):
            _check_two_stages(model)
        require_unchanged(model, DETECTORS)
        require(hasattr(model.data_preprocessor, "mean"), "its preprocessor has no mean")
        require_values(model.data_preprocessor, pad_value=0)
    except Unsupported as reason:
        raise ConfigError(
            f"ONNX export does not support this model, because {reason}. It takes the swift models, "
            "MORCNN, MOON, Oriented R-CNN and RoI Transformer, with any backbone and neck."
        ) from None


def export_onnx(
    model: Any,
    description: Mapping[str, Any],
    path: Path,
    size: Sequence[int] | None,
    least_score: float,
) -> tuple[int, int]:
    """Returns the input's width and height."""
    _check_exportable(model)
    trained = InputDescription.from_dict(description["input"])
    width, height = size or trained.network_size(trained.usual)
    if not 32 <= min(width, height) <= max(width, height) <= 8192:
        raise ConfigError("--size must be 32 to 8192 pixels a side.")
    names = MODALITIES if isinstance(model.backbone, TwoStreamBackbone) else ("image",)
    cfg = model.test_cfg.get("rcnn", model.test_cfg)
    most = cfg.max_per_img if cfg.max_per_img > 0 else 1 << 30
    nms = nms_graph(least_score, cfg.nms.iou_threshold, most)
    proto = trace(
        _Candidates(model),
        tuple(torch.zeros(1, height, width, 3) for _ in names),
        names,
        [candidates.name for candidates in nms.input],
        translations={torch.ops.morcnn.horizontal_survivors.default: _onnx_survivors},
    )
    proto.graph.node.extend(nms.node)
    proto.graph.initializer.extend(nms.initializer)
    del proto.graph.output[:]
    proto.graph.output.extend(nms.output)
    about = {
        "classes": json.dumps(description["classes"]),
        "input": json.dumps(description["input"]),
    }
    onnx.helper.set_model_props(proto, about)
    onnx.checker.check_model(proto)
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())
    return width, height
