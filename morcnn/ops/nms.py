"""Greedy non-maximum suppression."""

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import nms as horizontal_nms

from morcnn.ops.device import kernels_for, precise
from morcnn.ops.iou import check_boxes, rotated_iou

_BLOCK = 256
_MOST_FOR_BITMASK = 1 << 15  # the GPU kernel keeps a bit for every pair


def rotated_nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None
) -> Tensor:
    """Indices of the boxes kept, best first. Boxes with different labels never compete."""
    check_boxes(boxes, "boxes")
    if labels is None:
        labels = torch.zeros_like(scores, dtype=torch.long)
    if not scores.shape == labels.shape == boxes.shape[:1]:
        raise ValueError(f"scores and labels must hold one value for each of {len(boxes)} boxes")
    order = scores.argsort(descending=True, stable=True)
    valid = torch.ones_like(order, dtype=torch.bool)
    ranked = precise(boxes)[order]
    return order[survivors(ranked[None], labels[order][None], valid[None], iou_threshold)[0]]


@torch.no_grad()
def survivors(boxes: Tensor, labels: Tensor, valid: Tensor, iou_threshold: float) -> Tensor:
    """Which valid boxes NMS keeps, (B, N), given each image's boxes best first.

    ``boxes`` is (B, N, 5), or (B, N, 4) for horizontal ``(x1, y1, x2, y2)``.
    """
    if kernels_for(boxes) == "triton" and 0 < boxes.shape[1] <= _MOST_FOR_BITMASK:
        from morcnn.ops import triton_kernels

        return triton_kernels.survivors(boxes, labels, valid, iou_threshold)
    keep = torch.zeros_like(valid)
    for image, candidates in enumerate(boxes):
        for label in labels[image].unique():
            group = (valid[image] & (labels[image] == label)).nonzero()[:, 0]
            if boxes.shape[-1] == 4:
                kept = horizontal_nms(candidates[group], -group.to(boxes.dtype), iou_threshold)
            else:
                kept = _greedy(candidates[group], iou_threshold)
            keep[image, group[kept]] = True
    return keep


def _greedy(boxes: Tensor, iou_threshold: float) -> Tensor:
    """Settle a block of the best boxes, let its winners thin out the rest, and repeat."""
    waiting = torch.arange(len(boxes), device=boxes.device)
    kept = [waiting[:0]]
    while len(waiting):
        block, waiting = waiting[:_BLOCK], waiting[_BLOCK:]
        beats = (rotated_iou(boxes[block], boxes[block]) > iou_threshold).triu(1).cpu().numpy()
        alive = np.ones(len(block), bool)
        for i in np.flatnonzero(beats.any(1)):
            if alive[i]:
                alive &= ~beats[i]
        kept.append(block[torch.from_numpy(alive)])
        if len(waiting):
            waiting = waiting[rotated_iou(boxes[kept[-1]], boxes[waiting]).amax(0) <= iou_threshold]
    return torch.cat(kept)
