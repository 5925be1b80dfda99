"""Proposals and loss for mmdet's RPNHead and MMRotate's OrientedRPNHead."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads import RPNHead
from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.models.heads import coding
from morcnn.models.heads.batches import Boxes, take
from morcnn.models.heads.losses import box_loss, class_loss
from morcnn.models.heads.sampling import assign, check_sampling, draw
from morcnn.ops.boxes import from_upright, hull
from morcnn.ops.device import EXPORTING, constant
from morcnn.ops.gather import weighted_rows
from morcnn.ops.nms import survivors
from morcnn.ops.roi_align import FeatureTable


def check_rpn(head: Any) -> None:
    if not (
        isinstance(head, RPNHead) and isinstance(head.rpn_conv, nn.Conv2d) and head.use_sigmoid_cls
    ):
        raise ConfigError(
            "This detector takes RPNHead or OrientedRPNHead with one convolution and a sigmoid. "
            "For others, use mmdet.FasterRCNN."
        )
    coding.check_coder(head.bbox_coder)
    if head.train_cfg:
        check_sampling(head.assigner, head.sampler)


class RegionProposer:
    """One batch's pass through a stock RPN head. N counts an image's anchors over all levels."""

    def __init__(self, head: Any, pyramid: Sequence[Tensor], limits: Tensor) -> None:
        self.head, self.pyramid, self.limits = head, pyramid, limits
        generator, device = head.prior_generator, limits.device
        levels = []
        for x, (sx, sy), base in zip(
            pyramid, generator.strides, generator.base_anchors, strict=True
        ):
            xs = torch.arange(0, x.shape[3] * sx, sx, device=device, dtype=torch.float32)
            ys = torch.arange(0, x.shape[2] * sy, sy, device=device, dtype=torch.float32)
            grid_x, grid_y = torch.meshgrid(xs, ys, indexing="xy")
            shifts = torch.stack([grid_x, grid_y, grid_x, grid_y], -1).view(-1, 1, 4)
            shapes = base if EXPORTING.get() else constant(tuple(map(tuple, base.tolist())), device)
            levels.append((shifts + shapes).flatten(0, 1))
        self.anchors = torch.cat(levels)  # (N, 4)
        self.starts = [sum(map(len, levels[:i])) for i in range(len(levels))]

    def _level(self, index: Tensor) -> Tensor:
        return (index[..., None] >= constant(tuple(self.starts), index.device)).sum(-1) - 1

    @torch.no_grad()
    def propose(self, cfg: Any) -> Boxes:
        """The best ``max_per_img`` boxes after NMS within each level, best first.

        ``nms_pre`` candidates come from each level; ``nms_pre_total`` limits them over all levels.
        """
        batch, candidates = len(self.limits), []
        for x, start in zip(self.pyramid, self.starts, strict=True):
            logits, deltas = (y.permute(0, 2, 3, 1) for y in self.head.forward_single(x))
            logits = logits.reshape(batch, -1).float()
            count = cfg.nms_pre if 0 < cfg.nms_pre < logits.shape[1] else logits.shape[1]
            logits, index = logits.topk(count, sorted=False)
            deltas = deltas.reshape(batch, -1, self.head.bbox_coder.encode_size)
            candidates.append((logits, index + start, take(deltas, index)))
        logits, index, deltas = (torch.cat(parts, 1) for parts in zip(*candidates, strict=True))
        order = logits.argsort(dim=1, descending=True)[:, : cfg.get("nms_pre_total")]
        index, deltas = index.gather(1, order), take(deltas, order)
        priors = from_upright(self.anchors[index])
        boxes = coding.decode(self.head.bbox_coder, priors, deltas, self.limits)
        large = boxes[..., 2:4].amin(-1) > max(cfg.get("min_bbox_size", 0), 1e-3)
        keep = survivors(hull(boxes), self._level(index), large, cfg.nms.iou_threshold)
        count = keep.shape[1]
        rank = keep * float(count) - torch.arange(
            count, device=keep.device
        )  # the kept first, in order
        best = rank.topk(min(count, cfg.max_per_img)).indices
        return Boxes.masked(take(boxes, best), keep.gather(1, best))

    def usable_anchors(self) -> Tensor:
        """(B, N): the anchors that training may sample."""
        low, high = self.anchors[:, :2], self.anchors[:, 2:]
        usable = (low + high) / 2 < self.limits
        if (border := self.head.train_cfg["allowed_border"]) >= 0:
            usable = usable & (low >= -border) & (high < self.limits + border)
        return usable.all(-1)

    def loss(self, objects: Boxes) -> dict[str, Tensor]:
        head, anchors = self.head, self.anchors.expand(len(self.limits), -1, -1)
        assigned = assign(head.assigner, anchors, self.usable_anchors(), objects)
        samples = draw(head.sampler, assigned, objects)
        logits, deltas = self._predict_at(samples.priors)
        priors = from_upright(self.anchors[samples.priors])
        return {
            "loss_rpn_cls": class_loss(head, logits, samples.positive[..., None].long(), samples),
            "loss_rpn_bbox": box_loss(head, priors, deltas, samples),
        }

    def _predict_at(self, index: Tensor) -> tuple[Tensor, Tensor]:
        """The head's outputs for (B, K) anchors alone.

        Only these few hundred carry a gradient, so their 3x3 patches are run through the head's
        weights again, and the backward pass over the whole pyramid is saved.
        """
        head, device, shapes = self.head, index.device, self.head.num_base_priors
        table = FeatureTable(self.pyramid, [stride for stride, _ in head.prior_generator.strides])
        level, images = self._level(index), torch.arange(len(index), device=device)[:, None]
        pixel = (index - constant(tuple(self.starts), device)[level]) // shapes
        first_row, height, width = (v[..., None, None] for v in table.locate(images, level))
        step = constant((-1, 0, 1), device)
        y = pixel[..., None, None] // width + step[:, None]
        x = pixel[..., None, None] % width + step
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)  # (B, K, 3, 3)
        rows = torch.where(inside, first_row + y * width + x, 0)
        patches = weighted_rows(table.rows, rows.view(-1, 1), inside.view(-1, 1).float())

        def apply(conv: Any, features: Tensor) -> Tensor:
            return F.linear(features, conv.weight.permute(0, 2, 3, 1).flatten(1), conv.bias)

        hidden = apply(head.rpn_conv, patches.view(index.numel(), -1)).relu()
        shape = (index % shapes).view(-1, 1)
        logits, deltas = (
            take(apply(conv, hidden).unflatten(1, (shapes, -1)), shape).view(*index.shape, -1)
            for conv in (head.rpn_cls, head.rpn_reg)
        )
        return logits, deltas
