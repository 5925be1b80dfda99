"""A two-stage detector's candidates, by the fast path's batched stages."""

from collections.abc import Sequence
from typing import Any

import onnx
import torch
from mmengine import ConfigDict
from onnxscript import opset18 as op
from torch import Tensor

from morcnn.fast.batches import take
from morcnn.fast.roi import ROI_HEADS, check_final_nms, check_roi_head, stages_of
from morcnn.fast.rpn import RegionProposer, check_proposal_settings, check_rpn
from morcnn.fast.takeover import require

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
    """``morcnn.ops.nms.survivors``. Each pyramid level is a class to ONNX."""
    count = boxes.shape[1]

    def numbers(start: int, end: int, step: int) -> Any:
        return op.Range(*(op.Constant(value_int=value) for value in (start, end, step)))

    levels = op.Unsqueeze(numbers(0, _MOST_LEVELS, 1), [1])
    own = op.And(op.Equal(levels, op.Unsqueeze(labels, [1])), op.Unsqueeze(valid, [1]))
    rank = op.Mul(
        op.Cast(own, to=onnx.TensorProto.FLOAT),
        op.Cast(numbers(count, 0, -1), to=onnx.TensorProto.FLOAT),
    )
    limits = (
        op.Constant(value_ints=[count]),
        op.Constant(value_floats=[iou_threshold]),
        op.Constant(value_floats=[0.5]),
    )
    images_and_boxes = op.Gather(op.NonMaxSuppression(boxes, rank, *limits), [0, 2], axis=1)
    none = op.And(valid, op.Not(valid))
    return op.ScatterND(none, images_and_boxes, op.GatherND(valid, images_and_boxes))


TRANSLATIONS = {torch.ops.morcnn.horizontal_survivors.default: _onnx_survivors}


def check(model: Any) -> None:
    """The batched stages must compute what the model's own do."""
    check_rpn(model.rpn_head)
    check_proposal_settings(model.rpn_head, model.test_cfg.rpn)
    check_roi_head(model.roi_head)
    for stage in stages_of(model.roi_head):
        ratio = stage.extractor.roi_layers[0].sampling_ratio
        require(ratio, "sampling_ratio=0 gives RoI align no fixed shape (2 is usual)")
    check_final_nms(model.test_cfg.rcnn)


def candidates(
    model: Any, pyramid: Sequence[Tensor], size: tuple[int, int], most: int
) -> tuple[Tensor, Tensor, Tensor]:
    cfg, batch = ConfigDict(model.test_cfg.rpn), len(pyramid[0])
    for key in "nms_pre", "nms_pre_total":
        cfg[key] = cfg[key] if 0 < (cfg.get(key) or 0) < most else most
    limits = torch.tensor([[size]] * batch, dtype=torch.float32)
    rpn = RegionProposer(model.rpn_head, pyramid, limits)
    proposals = rpn.propose(cfg, _horizontal_survivors).padded
    roi_pass = ROI_HEADS[type(model.roi_head)](model.roi_head, pyramid, limits)
    boxes, scores = roi_pass.candidates(proposals)
    ranked, order = scores.flatten(1).topk(min(most, scores[0].numel()))
    return take(boxes.flatten(1, 2), order), ranked, order % scores.shape[2]
