"""A whole detector, from pixels to boxes after NMS, as ONNX with standard operators only."""

import json
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
import torch.nn.functional as F
from onnxscript import opset18 as op
from torch import Tensor, nn

from morcnn.data.inputs.description import InputDescription
from morcnn.errors import ConfigError
from morcnn.files import replacing
from morcnn.inference.onnx_nms import nms_nodes
from morcnn.modalities import MODALITIES
from morcnn.models.backbones.two_stream import TwoStreamBackbone
from morcnn.models.detector import BatchedDetector
from morcnn.ops.device import EXPORTING

_MOST_LEVELS = 8


@torch.library.custom_op("morcnn::upright_survivors", mutates_args=())
def _upright_survivors(
    boxes: Tensor, labels: Tensor, valid: Tensor, iou_threshold: float
) -> Tensor:
    raise RuntimeError("This operator stands for ONNX's NonMaxSuppression while a model is traced.")


_upright_survivors.register_fake(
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


class _Candidates(nn.Module):
    """RGB images, each (1, H, W, 3), to every RoI's box and score for every class, best first."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, *images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        preprocessor, (height, width) = self.model.data_preprocessor, images[0].shape[1:3]
        pixels = torch.stack(images, 3)
        pixels = (
            (pixels if preprocessor.bgr_to_rgb else pixels.flip(4)) - preprocessor.mean
        ) / preprocessor.std
        step = preprocessor.pad_size_divisor
        batch = F.pad(pixels.flatten(3).permute(0, 3, 1, 2), (0, -width % step, 0, -height % step))
        boxes, scores = self.model.candidates(
            batch, torch.tensor([[[float(width), float(height)]]])
        )
        ranked, order = scores.flatten().topk(scores.numel())
        return boxes.reshape(-1, 5)[order], ranked, order % scores.shape[2]


def export_onnx(
    model: Any,
    description: Mapping[str, Any],
    path: Path,
    size: Sequence[int] | None,
    least_score: float,
) -> tuple[int, int]:
    """Returns the input's width and height."""
    if not isinstance(model, BatchedDetector):
        raise ConfigError(f"ONNX export is for MORCNN and MOON, not {type(model).__name__}.")
    trained = InputDescription.from_dict(description["input"])
    width, height = size or trained.network_size(trained.usual)
    if not 32 <= min(width, height) <= max(width, height) <= 8192:
        raise ConfigError("--size must be 32 to 8192 pixels a side.")
    names = MODALITIES if isinstance(model.backbone, TwoStreamBackbone) else ("image",)
    model.precision, outputs = (
        "float32",
        ["candidate_boxes", "candidate_scores", "candidate_labels"],
    )
    exporting, logger = EXPORTING.set(True), logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            examples = tuple(torch.zeros(1, height, width, 3) for _ in names)
            traced = torch.export.export(_Candidates(model).eval(), examples, strict=False)
            program = torch.onnx.export(
                traced,
                input_names=names,
                output_names=outputs,
                opset_version=18,
                dynamo=True,
                verbose=False,
                custom_translation_table={
                    torch.ops.morcnn.upright_survivors.default: _onnx_survivors
                },
            )
    finally:
        EXPORTING.reset(exporting)
        logger.setLevel(level)
    assert program
    proto, cfg = program.model_proto, model.test_cfg.rcnn
    most = cfg.max_per_img if cfg.max_per_img > 0 else 1 << 30
    nodes, results = nms_nodes(
        outputs[0], outputs[1], outputs[2], least_score, cfg.nms.iou_threshold, most
    )
    for node in proto.graph.node:  # stack traces, with the exporting user's paths
        del node.metadata_props[:]
    proto.graph.node.extend(nodes)
    del proto.graph.output[:]
    proto.graph.output.extend(results)
    about = {
        "classes": json.dumps(description["classes"]),
        "input": json.dumps(description["input"]),
    }
    onnx.helper.set_model_props(proto, about)
    onnx.checker.check_model(proto)
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())
    return width, height
