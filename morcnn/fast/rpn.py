"""Proposals and loss for mmdet's RPNHead and MMRotate's OrientedRPNHead."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads import RPNHead
from mmdet.models.task_modules import AnchorGenerator
from mmdet.structures import DetDataSample
from mmrotate.models.dense_heads import OrientedRPNHead
from torch import Tensor, nn

from morcnn.fast import coding
from morcnn.fast.batches import Boxes, image_limits, take
from morcnn.fast.losses import box_loss, check_losses, class_loss
from morcnn.fast.operators import check_nms
from morcnn.fast.proposals import Proposals
from morcnn.fast.sampling import BACKGROUND, assign, check_sampling, draw
from morcnn.fast.takeover import MapReader, require, require_keys, require_unchanged, require_values
from morcnn.models.heads import proposal_limit
from morcnn.ops.boxes import enclosing, from_horizontal
from morcnn.ops.device import constant, is_traced
from morcnn.ops.gather import weighted_rows
from morcnn.ops.nms import survivors
from morcnn.ops.roi_align import FeatureTable

_PROPOSALS_STEP = 64
"""Their number is rounded up to this, because each new shape has its kernels compiled."""
_CODERS = {RPNHead: coding.HORIZONTAL, OrientedRPNHead: coding.MIDPOINT}


def check_rpn(head: Any) -> None:
    require_unchanged(head, _CODERS)
    require_values(head, use_sigmoid_cls=True)
    coding.check_coder(head.bbox_coder, [_CODERS[type(head)]])
    require_unchanged(head.prior_generator, [AnchorGenerator])
    require_values(head.prior_generator, centers=None, center_offset=0, use_box_type=True)
    for conv, size in (head.rpn_conv, 3), (head.rpn_cls, 1), (head.rpn_reg, 1):
        require_unchanged(conv, [nn.Conv2d])
        require_values(conv, kernel_size=(size, size), padding=(size // 2,) * 2, groups=1)
        require_values(conv, stride=(1, 1), dilation=(1, 1), padding_mode="zeros")


def check_proposal_settings(head: Any, cfg: Any) -> None:
    require(cfg, "it has no settings for its proposals")
    limited = isinstance(vars(head).get("_bbox_post_process"), proposal_limit.ProposalLimit)
    keys = "nms_pre", "max_per_img", "nms", "min_bbox_size", *proposal_limit.KEYS * limited
    require_keys(cfg, "the proposals' config", *keys)
    require(cfg.get("min_bbox_size", -1) >= 0, "the proposals have no min_bbox_size")
    require((cfg.get("max_per_img") or 0) > 0, "the proposals have no max_per_img")
    check_nms(cfg.get("nms"), "nms")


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
            shapes = base if is_traced() else constant(tuple(map(tuple, base.tolist())), device)
            levels.append((shifts + shapes).flatten(0, 1))
        self.anchors = torch.cat(levels)  # (N, 4)
        self.starts = [sum(map(len, levels[:i])) for i in range(len(levels))]

    def _level(self, index: Tensor) -> Tensor:
        return (index[..., None] >= constant(tuple(self.starts), index.device)).sum(-1) - 1

    @torch.no_grad()
    def propose(self, cfg: Any, nms: Callable[..., Tensor] = survivors) -> Proposals:
        """The best ``max_per_img`` boxes after NMS within each level, best first.

        ``nms_pre`` candidates come from each level; ``nms_pre_total`` limits them over all levels.
        """
        batch, candidates = len(self.limits), []
        for x, start in zip(self.pyramid, self.starts, strict=True):
            logits, deltas = (y.permute(0, 2, 3, 1) for y in self.head.forward_single(x))
            logits = logits.reshape(batch, -1).float()
            count = cfg.nms_pre if 0 < cfg.get("nms_pre", -1) < logits.shape[1] else logits.shape[1]
            logits, index = logits.topk(count, sorted=is_traced())  # as TensorRT needs
            deltas = deltas.reshape(batch, -1, self.head.bbox_coder.encode_size)
            candidates.append((logits, index + start, take(deltas, index)))
        logits, index, deltas = (torch.cat(parts, 1) for parts in zip(*candidates, strict=True))
        total = min(cfg.get("nms_pre_total") or logits.shape[1], logits.shape[1])
        logits, order = logits.topk(total)
        index, deltas = index.gather(1, order), take(deltas, order)
        priors = from_horizontal(self.anchors[index])
        boxes = coding.decode(self.head.bbox_coder, priors, deltas, self.limits)
        usable = boxes[..., 2:4].amin(-1) > max(cfg.min_bbox_size, 1e-3)
        if least := cfg.get("least_objectness"):
            usable = usable & (logits.sigmoid() > least)
        keep = nms(enclosing(boxes), self._level(index), usable, cfg.nms.iou_threshold)
        most = min(total, cfg.max_per_img)
        if least and not (keep.is_cuda or is_traced()):  # on a GPU, counting them would wait for it
            most = min(most, (int(keep.sum(1).max()) // _PROPOSALS_STEP + 1) * _PROPOSALS_STEP)
        kept_first = keep * float(total) - torch.arange(total, device=keep.device)
        best = kept_first.topk(most).indices
        kept = Boxes.masked(take(boxes, best), keep.gather(1, best))
        horizontal = type(self.head.bbox_coder) is coding.HORIZONTAL
        return Proposals.of(kept, logits.gather(1, best), horizontal)

    def usable_anchors(self, padded_limits: Tensor) -> Tensor:
        """(B, N): the anchors that training may sample."""
        low, high = self.anchors[:, :2], self.anchors[:, 2:]
        usable = ((low + high) / 2).round() < padded_limits
        if (border := self.head.train_cfg["allowed_border"]) >= 0:
            usable = usable & (low >= -border) & (high < self.limits + border)
        return usable.all(-1)

    def loss(self, objects: Boxes, padded_limits: Tensor) -> dict[str, Tensor]:
        head, anchors = self.head, self.anchors.expand(len(self.limits), -1, -1)
        assigned = assign(head.assigner, anchors, self.usable_anchors(padded_limits), objects)
        samples = draw(head.sampler, assigned, objects)
        logits, deltas = self._predict_at(samples.priors)
        priors = from_horizontal(self.anchors[samples.priors])
        # mmdet counts at least one positive and one negative in each image.
        kinds = torch.stack([samples.positive, samples.labels == BACKGROUND])
        count = kinds.sum(2).clamp(min=1).sum()
        targets = samples.positive[..., None].long()
        return {
            "loss_rpn_cls": class_loss(head, logits, targets, samples, count),
            "loss_rpn_bbox": box_loss(head, priors, deltas, samples, count),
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


class BatchedRPNLoss(MapReader):
    method, label = "loss_and_predict", "the RPN"

    def check(self) -> None:
        head = self.part
        check_rpn(head)
        if cfg := head.train_cfg:
            keys = "assigner", "sampler", "allowed_border", "pos_weight", "debug"
            require_keys(cfg, "train_cfg.rpn", *keys)
            require(cfg.get("pos_weight", 1) <= 0, "train_cfg.rpn has a pos_weight")
            check_sampling(head.assigner, head.sampler, horizontal=True)
            require_values(head.sampler, add_gt_as_proposals=False)
            check_losses(head, sigmoid=True)

    def fast(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], proposal_cfg: Any = None
    ) -> tuple[dict[str, Tensor], Proposals]:
        cfg, samples, device = proposal_cfg or self.part.test_cfg, batch_data_samples, x[0].device
        check_proposal_settings(self.part, cfg)
        objects = Boxes.from_instances([sample.gt_instances for sample in samples])
        with self.path.computing(device):
            rpn = RegionProposer(self.part, x, image_limits(samples, device))
            return rpn.loss(objects, image_limits(samples, device, "pad_shape")), rpn.propose(cfg)


class BatchedRPNPrediction(MapReader):
    method, label = "predict", "the RPN"

    def check(self) -> None:
        check_rpn(self.part)
        check_proposal_settings(self.part, self.part.test_cfg)

    def fast(
        self, x: Sequence[Tensor], batch_data_samples: list[DetDataSample], rescale: bool = False
    ) -> Proposals:
        require(not rescale, "its proposals are to be rescaled")
        limits = image_limits(batch_data_samples, x[0].device)
        with self.path.computing(x[0].device):
            return RegionProposer(self.part, x, limits).propose(self.part.test_cfg)
