"""The head of the swift models: one stage, no anchors, and the whole batch at once."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.models.heads.assignment import Objects, assign, iou_with_own
from morcnn.models.heads.box_code import CODE_SIZE, PIXEL, UPRIGHT_SQUARE, decode, encode, in_pixels
from morcnn.models.heads.grid import Grid, cell_rows
from morcnn.models.heads.voting import vote
from morcnn.ops.boxes import to_le90
from morcnn.ops.device import constant
from morcnn.ops.nms import survivors

_FIRST_SCORE = 0.002
"""What an untrained head gives everywhere: about the share of cells that hold an object."""
_TEST_KEYS = "nms_pre", "score_thr", "nms.iou_threshold", "max_per_img"


class _Tower(nn.Module):
    """The levels share its convolutions. Each has its own BatchNorm, as in RTMDet."""

    def __init__(self, width: int, depth: int, levels: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=1, bias=False) for _ in range(depth)
        )
        self.norms: Any = nn.ModuleList(
            nn.ModuleList(nn.BatchNorm2d(width) for _ in range(depth)) for _ in range(levels)
        )

    def forward(self, x: Tensor, level: int) -> Tensor:
        for conv, norm in zip(self.convs, self.norms[level], strict=True):
            x = F.relu(norm(conv(x)), inplace=True)
        return x


@MODELS.register_module()
class SwiftHead(BaseDenseHead):
    """Every cell gives a box and, for each class, a score that estimates the box's IoU.

    Args:
        strides: of the neck's levels, which all have ``in_channels``.
        depth: convolutions in each of the two towers.
        cells_per_object, iou_power: of the assignment.
        iou_weight, code_weight: of the two losses on boxes; the one on scores has weight 1.
        test_cfg: ``nms_pre``, ``score_thr``, ``nms.iou_threshold`` and ``max_per_img``; and
            ``vote_width``, without which boxes are not averaged.
    """

    def __init__(
        self,
        *,
        num_classes: int,
        in_channels: int,
        strides: Sequence[int] = (8, 16, 32),
        depth: int = 2,
        cells_per_object: int = 10,
        iou_power: float = 6,
        iou_weight: float = 3,
        code_weight: float = 1,
        train_cfg: Any = None,
        test_cfg: Any = None,
    ) -> None:
        super().__init__()
        if train_cfg:
            raise ConfigError("SwiftHead takes no train_cfg; its own options set the assignment.")
        _check_test_cfg(test_cfg or {})
        self.num_classes, self.strides, self.test_cfg = num_classes, tuple(strides), test_cfg
        self.cells_per_object, self.iou_power = cells_per_object, iou_power
        self.iou_weight, self.code_weight = iou_weight, code_weight
        self.class_tower = _Tower(in_channels, depth, len(strides))
        self.box_tower = _Tower(in_channels, depth, len(strides))
        self.conv_cls = nn.Conv2d(in_channels, num_classes, 1)
        self.conv_box = nn.Conv2d(in_channels, CODE_SIZE, 1)
        first_logits = (math.log(_FIRST_SCORE),) * num_classes
        for conv, bias in (self.conv_cls, first_logits), (self.conv_box, UPRIGHT_SQUARE):
            nn.init.normal_(conv.weight, std=0.01)
            conv.bias = nn.Parameter(torch.tensor(bias))

    def forward(self, maps: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        logits, codes = [], []
        for level, x in enumerate(maps):
            for_classes, for_boxes = self.class_tower(x, level), self.box_tower(x, level)
            with torch.autocast(x.device.type, enabled=False):  # 8 bits would round boxes by 1%
                logits.append(self.conv_cls(for_classes.float()))
                codes.append(self.conv_box(for_boxes.float()))
        return logits, codes

    def _grid(self, maps: Sequence[Tensor]) -> Grid:
        return Grid([x.shape[2:] for x in maps], self.strides, maps[0].device)

    def loss_by_feat(
        self,
        logit_maps: Sequence[Tensor],
        code_maps: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData],
        *_: Any,
    ) -> dict[str, Tensor]:
        logits, codes = cell_rows(logit_maps).flatten(0, 1), cell_rows(code_maps).flatten(0, 1)
        grid, objects = self._grid(code_maps), _joined(batch_gt_instances)
        places, quality = assign(
            logits, codes, grid, objects, self.cells_per_object, self.iou_power
        )
        total = quality.sum().clamp(min=1)

        wanted = torch.zeros_like(logits)
        entries = places * self.num_classes + objects.labels[:, None]
        wanted.view(-1).scatter_reduce_(0, entries.flatten(), quality.flatten(), "amax")
        score_error = F.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")

        cells = grid.cells(places % grid.size)
        found = codes.index_select(0, places.flatten()).view(*places.shape, CODE_SIZE)
        iou_error = 1 - iou_with_own(decode(found, cells), objects.boxes)
        code_error = (found - encode(objects.boxes[:, None], cells)).abs().mean(-1)
        return {
            "loss_cls": score_error / total,
            "loss_iou": self.iou_weight * (iou_error * quality).sum() / total,
            "loss_code": self.code_weight * (code_error * quality).sum() / total,
        }

    def candidates(
        self, logit_maps: Sequence[Tensor], code_maps: Sequence[Tensor], most: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's ``most`` best boxes, scores and labels before NMS, best first."""
        logits, grid, device = cell_rows(logit_maps), self._grid(code_maps), code_maps[0].device
        codes = in_pixels(cell_rows(code_maps), grid.cells(torch.arange(grid.size, device=device)))
        best_logits, best = logits.flatten(1).topk(min(most, logits[0].numel()))
        index, labels = best // self.num_classes, best % self.num_classes
        width = self.test_cfg.get("vote_width")
        chosen = [
            vote(codes[i], logits[i].sigmoid(), grid, index[i], labels[i], width)
            if width
            else codes[i][index[i]]
            for i in range(len(codes))
        ]
        boxes = decode(torch.stack(chosen), constant(PIXEL, device))
        return to_le90(boxes), best_logits.sigmoid(), labels

    def predict_by_feat(
        self,
        logit_maps: Sequence[Tensor],
        code_maps: Sequence[Tensor],
        batch_img_metas: Sequence[dict[str, Any]],
        rescale: bool = False,
    ) -> list[InstanceData]:
        if rescale:
            raise ConfigError("SwiftHead needs the detector TwoStreamSingleStageDetector.")
        cfg = self.test_cfg
        likely = int((cell_rows(logit_maps).sigmoid() > cfg.score_thr).sum((1, 2)).max())
        most = min(likely, cfg.nms_pre) if cfg.nms_pre > 0 else likely
        boxes, scores, labels = self.candidates(logit_maps, code_maps, most)
        kept = survivors(boxes, labels, scores > cfg.score_thr, cfg.nms.iou_threshold)
        if cfg.max_per_img > 0:
            kept &= kept.cumsum(1) <= cfg.max_per_img
        return [
            InstanceData(bboxes=boxes[i, own], scores=scores[i, own], labels=labels[i, own])
            for i, own in enumerate(kept)
        ]


def _check_test_cfg(cfg: Mapping[str, Any]) -> None:
    given = {*cfg, *(f"nms.{key}" for key in cfg.get("nms", ()))} - {"nms", "_scope_"}
    if given - {"vote_width"} != set(_TEST_KEYS):
        raise ConfigError(
            f"SwiftHead's test_cfg takes {', '.join(_TEST_KEYS)} and, if you like, vote_width; "
            f"it has {sorted(given)}."
        )


def _joined(instances: Sequence[InstanceData]) -> Objects:
    labels = torch.cat([own.labels for own in instances])
    images = torch.cat([torch.full_like(own.labels, i) for i, own in enumerate(instances)])
    return Objects(torch.cat([get_box_tensor(own.bboxes) for own in instances]), labels, images)
