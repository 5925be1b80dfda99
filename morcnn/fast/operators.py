"""Our RoI align, rotated IoU and NMS in the place of mmcv's, under any head's own code."""

from collections.abc import Iterator
from typing import Any

import torch
from mmcv.ops import RoIAlign, RoIAlignRotated
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from mmrotate.models.task_modules.assigners import RBboxOverlaps2D
from torch import Tensor, nn

from morcnn.fast.sources import change_to
from morcnn.fast.takeover import (
    FastPath,
    Takeover,
    Unsupported,
    require,
    require_keys,
    require_values,
)
from morcnn.ops import roi_align_rotated, rotated_iou, rotated_nms
from morcnn.ops.boxes import from_horizontal

ROI_ALIGNS = RoIAlign, RoIAlignRotated


def check_roi_align(layer: Any) -> None:
    require_values(layer, aligned=True, clockwise=True, pool_mode="avg")


def check_nms(cfg: Any, kind: str) -> None:
    require(cfg and cfg.get("type", "nms") == kind, f"its NMS is not {kind}")
    require_keys(cfg, "its NMS", "type", "iou_threshold")
    require("iou_threshold" in cfg, "its NMS has no iou_threshold")


class OurRoIAlign(Takeover):
    label = "RoI align"

    def check(self) -> None:
        check_roi_align(self.part)

    def fast(self, x: Tensor, rois: Tensor) -> Tensor:
        layer = self.part
        if type(layer) is RoIAlign:
            rois = torch.cat([rois[:, :1], from_horizontal(rois[:, 1:])], 1)
        return roi_align_rotated(
            x, rois, layer.output_size, layer.spatial_scale, layer.sampling_ratio
        )


class OurNMS(Takeover):
    """A one-stage head's."""

    method, label = "_bbox_post_process", "NMS"

    def check(self) -> None:
        if change := change_to(BaseDenseHead):
            raise Unsupported(change)

    def fast(
        self,
        results: InstanceData,
        cfg: Any,
        rescale: bool = False,
        with_nms: bool = True,
        img_meta: Any = None,
    ) -> InstanceData:
        if not with_nms:
            return self.own(results, cfg, rescale, with_nms, img_meta)
        check_nms(cfg.nms, "nms_rotated")
        results = self.own(results, cfg, rescale, False, img_meta)
        boxes = get_box_tensor(results.bboxes)
        keep = rotated_nms(boxes, results.scores, cfg.nms.iou_threshold, results.labels)
        return results[keep[: cfg.max_per_img]]


def _with_positive_sides(boxes: Any) -> Tensor:
    """An untrained head can predict negative ones, which MMRotate takes for a point's."""
    boxes = get_box_tensor(boxes).detach()
    return torch.cat([boxes[:, :2], boxes[:, 2:4].clamp(min=1e-3), boxes[:, 4:5]], 1)


class OurOverlaps(RBboxOverlaps2D):
    def __call__(
        self, bboxes1: Any, bboxes2: Any, mode: str = "iou", is_aligned: bool = False
    ) -> Tensor:
        if mode != "iou" or is_aligned or not (len(bboxes1) and len(bboxes2)):
            return super().__call__(bboxes1, bboxes2, mode, is_aligned)
        return rotated_iou(_with_positive_sides(bboxes1), _with_positive_sides(bboxes2))


def _assigners(model: nn.Module) -> Iterator[Any]:
    for module in model.modules():
        for name in "assigner", "bbox_assigner":
            own = getattr(module, name, None)
            yield from own if isinstance(own, list) else [own]


def replace_operators(path: FastPath, model: nn.Module) -> list[Takeover]:
    """Returns the takeovers, which are yet to be installed."""
    for assigner in _assigners(model):
        if type(getattr(assigner, "iou_calculator", None)) is RBboxOverlaps2D and not change_to(
            RBboxOverlaps2D
        ):
            assigner.iou_calculator = OurOverlaps()
    takeovers: list[Takeover] = []
    for module in model.modules():
        if type(module) in ROI_ALIGNS:
            takeovers.append(OurRoIAlign(path, module))
        elif getattr(type(module), OurNMS.method, None) is BaseDenseHead._bbox_post_process:
            takeovers.append(OurNMS(path, module))
    return takeovers
