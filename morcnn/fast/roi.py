"""A whole RoI head, of one stage or a cascade, on a padded batch."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import CascadeRoIHead, StandardRoIHead
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from morcnn.fast.batches import Boxes, image_limits
from morcnn.fast.operators import check_nms
from morcnn.fast.proposals import padded
from morcnn.fast.stage import Stage
from morcnn.fast.takeover import MapReader, require, require_keys, require_unchanged, require_values
from morcnn.models.heads.box_heads import run_box_head
from morcnn.models.heads.sms import SMSRoIHead
from morcnn.models.rescaling import undo_resize
from morcnn.ops import rotated_nms
from morcnn.ops.roi_align import FeatureTable


def stages_of(roi_head: Any) -> list[Stage]:
    parts = [roi_head.bbox_head, roi_head.bbox_roi_extractor]
    if roi_head.train_cfg:
        parts += [roi_head.bbox_assigner, roi_head.bbox_sampler, roi_head.train_cfg]
    if isinstance(roi_head, CascadeRoIHead):
        return [Stage(*own) for own in zip(*parts, strict=True)]
    return [Stage(*parts)]


class RoIPass:
    """One batch's pass through a stock RoI head."""

    def __init__(self, roi_head: Any, pyramid: Sequence[Tensor], limits: Tensor) -> None:
        self.roi_head, self.pyramid, self.limits = roi_head, pyramid, limits
        self.stages = stages_of(roi_head)
        self._tables: dict[object, FeatureTable] = {}

    def table(self, stage: Stage, maps: Sequence[Tensor]) -> FeatureTable:
        """Stages that pool from the same maps share their table."""
        key = id(maps), tuple(stage.extractor.featmap_strides)
        if key not in self._tables:
            self._tables[key] = stage.table(maps)
        return self._tables[key]

    def pool(self, index: int, rois: Tensor) -> Tensor:
        stage = self.stages[index]
        return stage.pool(self.table(stage, self.pyramid), rois)

    def run(self, index: int, rois: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """One stage's flat logits and deltas for (B, K, 5) RoIs."""
        return self.stages[index].head(self.pool(index, rois))

    def loss(self, proposals: Boxes, objects: Boxes) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        for i, stage in enumerate(self.stages):
            rois, chosen = stage.sample(proposals, objects)
            logits, deltas = self.run(i, rois, chosen.used)
            parts = stage.losses(rois, logits, deltas, chosen)
            if not isinstance(self.roi_head, CascadeRoIHead):
                return parts
            weight = self.roi_head.stage_loss_weights[i]
            losses |= {f"s{i}.{k}": weight * x if "loss" in k else x for k, x in parts.items()}
            if i + 1 < len(self.stages):  # the objects' own boxes do not pass on
                proposed = (
                    chosen.priors >= objects.boxes.shape[1] * stage.sampler.add_gt_as_proposals
                )
                proposals = stage.refine(rois, deltas, chosen.used & proposed, self.limits)
        return losses

    def candidates(self, proposals: Boxes) -> tuple[Tensor, Tensor]:
        """Before the final NMS: (B, K, classes, 5) boxes, and scores from the stages' mean logits."""
        votes = []
        for i, stage in enumerate(self.stages):
            logits, deltas = self.run(i, proposals.boxes, proposals.valid)
            votes.append(logits.float())
            if i + 1 < len(self.stages):
                proposals = stage.refine(proposals.boxes, deltas, proposals.valid, self.limits)
        return stage.candidates(proposals, torch.stack(votes).mean(0), deltas, self.limits)


class RelatingPass(RoIPass):
    """For RoI heads that tell their box head which RoIs share an image."""

    def run_head(
        self, index: int, pooled: Tensor, valid: Tensor, **more: Tensor
    ) -> tuple[Tensor, Tensor]:
        counts = [valid.shape[1]] * len(valid)
        return run_box_head(self.stages[index].head, pooled, counts, valid.flatten(), **more)

    def run(self, index: int, rois: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        return self.run_head(index, self.pool(index, rois), valid)


ROI_HEADS: dict[type, type[RoIPass]] = {
    StandardRoIHead: RoIPass,
    CascadeRoIHead: RoIPass,
    SMSRoIHead: RelatingPass,
}


def check_roi_head(roi_head: Any) -> None:
    require_unchanged(roi_head, ROI_HEADS)
    require_values(roi_head, with_bbox=True, with_mask=False, with_shared_head=False)
    stages = stages_of(roi_head)
    for stage in stages:
        stage.check()
    for stage in stages[:-1]:
        require_values(stage.head, reg_class_agnostic=True)
    for layer in getattr(roi_head, "pooling", {}).values():
        require_unchanged(layer)


def check_final_nms(cfg: Any) -> None:
    require(cfg, "it has no test_cfg")
    require_keys(
        cfg, "test_cfg.rcnn", "score_thr", "nms", "max_per_img", "nms_pre", "min_bbox_size"
    )
    require(cfg.score_thr >= 0, "its score_thr is negative")
    check_nms(cfg.nms, "nms_rotated")


def _start(roi_head: Any, x: Sequence[Tensor], samples: Sequence[DetDataSample]) -> RoIPass:
    return ROI_HEADS[type(roi_head)](roi_head, x, image_limits(samples, x[0].device))


class BatchedRoILoss(MapReader):
    method, label = "loss", "the RoI head"

    def check(self) -> None:
        check_roi_head(self.part)
        for stage in stages_of(self.part) if self.part.train_cfg else ():
            stage.check_training()

    def fast(
        self,
        x: Sequence[Tensor],
        rpn_results_list: Sequence[InstanceData],
        batch_data_samples: list[DetDataSample],
    ) -> dict[str, Tensor]:
        roi_head, samples = self.part, batch_data_samples
        objects = Boxes.from_instances([sample.gt_instances for sample in samples])
        with self.path.computing(x[0].device):
            losses = _start(roi_head, x, samples).loss(padded(rpn_results_list), objects)
        if isinstance(roi_head, SMSRoIHead):
            losses |= roi_head.supervision_loss(x, rpn_results_list, samples)
        return losses


class BatchedRoIPrediction(MapReader):
    method, label = "predict", "the RoI head"

    def check(self) -> None:
        check_roi_head(self.part)
        check_final_nms(self.part.test_cfg)

    def fast(
        self,
        x: Sequence[Tensor],
        rpn_results_list: Sequence[InstanceData],
        batch_data_samples: list[DetDataSample],
        rescale: bool = False,
    ) -> list[InstanceData]:
        samples = batch_data_samples
        with self.path.computing(x[0].device):
            candidates = _start(self.part, x, samples).candidates(padded(rpn_results_list))
        return detections(*candidates, self.part.test_cfg, samples, rescale)


def detections(
    all_boxes: Tensor, all_scores: Tensor, cfg: Any, samples: Sequence[DetDataSample], rescale: bool
) -> list[InstanceData]:
    """What the final NMS leaves of a pass's ``candidates``."""
    results = []
    for boxes, scores, sample in zip(all_boxes, all_scores, samples, strict=True):
        rois, labels = (scores > cfg.score_thr).nonzero().unbind(1)
        boxes, scores = boxes[rois, labels], scores[rois, labels]
        keep = rotated_nms(boxes, scores, cfg.nms.iou_threshold, labels)
        keep = keep[: cfg.max_per_img] if cfg.max_per_img > 0 else keep
        boxes = undo_resize(boxes[keep], sample) if rescale else boxes[keep]
        results.append(InstanceData(bboxes=boxes, scores=scores[keep], labels=labels[keep]))
    return results
