"""mmdet's MaxIoUAssigner and RandomSampler for a padded batch, in bounded memory."""

from typing import Any, NamedTuple

import torch
from mmdet.models.task_modules import MaxIoUAssigner, RandomSampler
from mmrotate.models.task_modules.assigners import RBbox2HBboxOverlaps2D, RBboxOverlaps2D
from torch import Tensor

from morcnn.fast.batches import Boxes, take
from morcnn.fast.operators import OurOverlaps
from morcnn.fast.takeover import require, require_unchanged, require_values
from morcnn.ops.boxes import enclosing
from morcnn.ops.iou import batch_iou

BACKGROUND, UNUSED = -1, -2
_PAIRS_AT_ONCE = {"cpu": 1 << 21, "cuda": 1 << 25}


class Samples(NamedTuple):
    """The priors chosen for a loss, (B, K), positives first."""

    priors: Tensor
    """Their indices."""
    targets: Tensor
    """(B, K, 5): a positive's object."""
    labels: Tensor
    """A positive's class, else BACKGROUND or UNUSED."""

    @property
    def positive(self) -> Tensor:
        return self.labels >= 0

    @property
    def used(self) -> Tensor:
        return self.labels != UNUSED


def check_sampling(assigner: Any, sampler: Any, *, horizontal: bool) -> None:
    """``horizontal`` is whether the priors are."""
    require_unchanged(assigner, [MaxIoUAssigner])
    require_values(assigner, gt_max_assign_all=True, perm_repeat_gt_cfg=None)
    require(assigner.ignore_iof_thr <= 0, "its assigner has an ignore_iof_thr")
    threshold = assigner.neg_iou_thr
    require(isinstance(threshold, float) and threshold > 0, f"its neg_iou_thr is {threshold}")
    overlaps = [RBbox2HBboxOverlaps2D] if horizontal else [RBboxOverlaps2D, OurOverlaps]
    require_unchanged(assigner.iou_calculator, overlaps)
    require_values(assigner.iou_calculator, dtype=None)
    require_unchanged(sampler, [RandomSampler])
    require(sampler.neg_pos_ub < 0, "its sampler has a neg_pos_ub")


@torch.no_grad()
def assign(assigner: Any, priors: Tensor, valid: Tensor, objects: Boxes) -> Tensor:
    """Each prior's object, or BACKGROUND or UNUSED: (B, N).

    Priors are (B, N, 5), or (B, N, 4) to be compared with the objects' enclosing boxes.
    """
    boxes = enclosing(objects.boxes) if priors.shape[-1] == 4 else objects.boxes
    best = priors.new_full(valid.shape, -1)
    nearest = torch.zeros_like(valid, dtype=torch.long)
    rescued = torch.full_like(nearest, -1)
    step = max(1, _PAIRS_AT_ONCE.get(priors.device.type, 1 << 23) // valid.numel())
    for start in range(0, boxes.shape[1], step):
        iou = batch_iou(boxes[:, start : start + step], priors)  # (B, objects, N)
        iou *= valid[:, None]
        value, index = iou.max(1)
        nearest = torch.where(value > best, index + start, nearest)
        best = torch.maximum(best, value)
        if assigner.match_low_quality:
            # An object also gets its best priors; the last object wins a shared one.
            own_best = iou.amax(2, keepdim=True)
            eligible = (own_best >= assigner.min_pos_iou) & objects.valid[
                :, start : start + step, None
            ]
            claims = iou == torch.where(eligible, own_best, -1)
            order = torch.arange(1, iou.shape[1] + 1, device=iou.device, dtype=torch.int32)
            last = (claims * order[:, None]).amax(1)
            rescued = torch.where(last > 0, last + (start - 1), rescued)
    assigned = torch.where(best < assigner.neg_iou_thr, BACKGROUND, UNUSED)
    assigned = torch.where(best >= assigner.pos_iou_thr, nearest, assigned)
    return torch.where(valid, torch.where(rescued >= 0, rescued, assigned), UNUSED)


@torch.no_grad()
def draw(sampler: Any, assigned: Tensor, objects: Boxes) -> Samples:
    """Up to ``num · pos_fraction`` positives at random, then background up to ``num``."""
    count = min(sampler.num, assigned.shape[1])
    luck = torch.rand(assigned.shape, device=assigned.device)
    most = min(int(sampler.num * sampler.pos_fraction), count)
    drawn, index = torch.where(assigned >= 0, luck + 2, -1).topk(most)
    rank = torch.where(assigned == BACKGROUND, luck, -1)
    rank, index = rank.scatter(1, index, torch.maximum(drawn, rank.gather(1, index))).topk(count)
    chosen = assigned.gather(1, index)
    matched = chosen.clamp(min=0)
    labels = torch.where(chosen >= 0, objects.labels.gather(1, matched), BACKGROUND)
    return Samples(index, take(objects.boxes, matched), torch.where(rank >= 0, labels, UNUSED))
