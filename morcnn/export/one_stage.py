"""A one-stage detector's candidates.

MMRotate's heads filter by score as they decode, which leaves no fixed shape, so their steps are
taken here without the filter.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import RetinaHead
from mmdet.structures.bbox import get_box_tensor
from mmrotate.models import dense_heads as stock
from torch import Tensor

from morcnn.fast.batches import take
from morcnn.fast.operators import check_nms
from morcnn.fast.takeover import require, require_unchanged, require_values
from morcnn.models.heads.grid import cell_rows
from morcnn.models.heads.swift import SwiftHead

_OUTPUTS = {
    RetinaHead: ("logits", "deltas"),
    stock.RotatedRetinaHead: ("logits", "deltas"),
    stock.RotatedATSSHead: ("logits", "deltas", "centreness"),
    stock.RotatedFCOSHead: ("logits", "deltas", "angles", "centreness"),
    stock.RotatedRTMDetHead: ("logits", "deltas", "angles"),
    stock.RotatedRTMDetSepBNHead: ("logits", "deltas", "angles"),
}


def check(model: Any) -> None:
    require(hasattr(model, "bbox_head"), "it refines its boxes")
    head = model.bbox_head
    require_unchanged(head, [SwiftHead, *_OUTPUTS])
    if type(head) is not SwiftHead:
        require_values(head, use_sigmoid_cls=True)
        require_values(head.loss_cls, custom_cls_channels=False)
        check_nms(model.test_cfg.nms, "nms_rotated")


def _level_candidates(
    head: Any, maps: dict[str, Tensor], priors: Any, size: tuple[int, int], most: int
) -> tuple[Tensor, Tensor, Tensor]:
    def chosen(name: str, index: Tensor) -> Tensor:
        return take(cell_rows([maps[name]]).reshape(len(index), len(priors), -1), index)

    scores = cell_rows([maps["logits"]]).flatten(1).sigmoid()
    scores, best = scores.topk(min(most, scores.shape[1]))
    index, labels = best // head.cls_out_channels, best % head.cls_out_channels
    if "centreness" in maps:
        scores = scores * chosen("centreness", index)[..., 0].sigmoid()
    deltas = chosen("deltas", index).flatten(0, 1)
    if "angles" in maps:
        angles = head.angle_coder.decode(chosen("angles", index).flatten(0, 1), keepdim=True)
        deltas = torch.cat([deltas, angles], 1)
    with torch.autocast("cpu", enabled=False):
        boxes = head.bbox_coder.decode(priors[index.flatten()], deltas, max_shape=size[::-1])
    return get_box_tensor(boxes).reshape(*index.shape, 5), scores, labels


def candidates(
    model: Any, pyramid: Sequence[Tensor], size: tuple[int, int], most: int
) -> tuple[Tensor, Tensor, Tensor]:
    head, cfg = model.bbox_head, model.test_cfg
    nms_pre = cfg.nms_pre if 0 < cfg.get("nms_pre", 0) < most else most
    if isinstance(head, SwiftHead):
        logits, codes = head(pyramid)
        return head.candidates(logits, codes, nms_pre)
    names = next(own for kind, own in _OUTPUTS.items() if isinstance(head, kind))
    priors = head.prior_generator.grid_priors([x.shape[2:] for x in pyramid], device="cpu")
    levels = [
        _level_candidates(head, dict(zip(names, maps, strict=True)), own, size, nms_pre)
        for own, *maps in zip(priors, *head(pyramid), strict=True)
    ]
    boxes, scores, labels = (torch.cat(parts, 1) for parts in zip(*levels, strict=True))
    scores = scores * (boxes[..., 2:4].amin(-1) > cfg.get("min_bbox_size", -torch.inf))
    ranked, order = scores.topk(min(most, scores.shape[1]))
    return take(boxes, order), ranked, labels.gather(1, order)
