"""A whole detector's loss or prediction as one function of fixed shapes, for a CUDA graph."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmdet.models.detectors import TwoStageDetector
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from morcnn.fast.batches import Boxes, image_limits
from morcnn.fast.detector import Features, Handover, feature_parts, parts_of
from morcnn.fast.graphs import GraphCache, can_record
from morcnn.fast.roi import ROI_HEADS, BatchedRoILoss, BatchedRoIPrediction, detections
from morcnn.fast.rpn import (
    BatchedRPNLoss,
    BatchedRPNPrediction,
    RegionProposer,
    check_proposal_settings,
)
from morcnn.fast.sms import FoldedSupervision, supervision_losses
from morcnn.fast.state import State
from morcnn.fast.takeover import FastPath, Takeover, Unsupported, require, require_unchanged
from morcnn.models.feature_maps import FeatureMaps
from morcnn.models.heads.sms import own_objects, stream_of
from morcnn.models.heads.swift import SwiftHead
from morcnn.ops.lanes import side_by_side

_DETECTED = "detected"
"""The detection heads' label set, beside each supervised modality's."""


def _require_takeover(part: Any, kind: type[Takeover]) -> None:
    takeover = vars(part).get(kind.method)
    if not isinstance(takeover, kind):
        raise Unsupported(f"{kind.label} runs its own code")
    takeover.check()


class _Step(Handover):
    """Where it cannot be recorded whole, backbone and neck still are. Subclasses give ``replay``."""

    def __init__(self, path: FastPath, part: Any, graphs: GraphCache) -> None:
        super().__init__(path, part)
        self.graphs = graphs

    def replay(
        self, images: Tensor, samples: list[DetDataSample], *args: Any, **kwargs: Any
    ) -> Any:
        raise NotImplementedError

    def handed_over(
        self, batch_inputs: Tensor, batch_data_samples: Any, *args: Any, **kwargs: Any
    ) -> Any:
        if self.path.cuda_graphs and can_record(batch_inputs):
            try:
                return self.replay(batch_inputs, batch_data_samples, *args, **kwargs)
            except Unsupported as reason:
                self.path.say_once(
                    f"Fast path: no CUDA graph of the heads' {self.method}, because {reason}."
                )
        return self.own(batch_inputs, batch_data_samples, *args, **kwargs)

    def _pyramid(self, images: Tensor) -> FeatureMaps:
        return FeatureMaps(*self.part.extract_feat.maps(images))

    def _run(self, function: Any, images: Tensor, *inputs: Any) -> Any:
        detector = self.part
        require(
            isinstance(vars(detector).get("extract_feat"), Features), "extract_feat was replaced"
        )
        if isinstance(detector, TwoStageDetector):
            settings = detector.rpn_head, detector.roi_head, detector.train_cfg, detector.test_cfg
            state = State(feature_parts(detector), settings)
        else:
            state = State([*feature_parts(detector), detector.bbox_head])
        with self.path.computing(images.device):
            parts = [part for _, part in parts_of(detector)]
            return self.graphs.run(function, parts, state, images, *inputs)


class TrainingStep(_Step):
    method = "loss"

    def replay(self, images: Tensor, samples: list[DetDataSample]) -> dict[str, Tensor]:  # type: ignore[override]
        two_stages = isinstance(self.part, TwoStageDetector)
        if two_stages:
            self._check_two_stages()
        else:
            self._check_one_stage()
        if getattr(self.part, "modality_dropout", None) and self.part.training:
            samples = self.part.modality_dropout.draw(images, samples)
        label_sets = {_DETECTED: [sample.gt_instances for sample in samples]}
        for modality in getattr(self.part.roi_head, "supervision", ()) if two_stages else ():
            label_sets[modality] = [own_objects(sample, modality) for sample in samples]
        size = _capacity([own for instances in label_sets.values() for own in instances])
        objects = {name: Boxes.from_instances(own, size) for name, own in label_sets.items()}
        if two_stages:
            limits = (
                image_limits(samples, images.device, own) for own in ("img_shape", "pad_shape")
            )
            losses = self._run(self._two_stages, images, objects, *limits)
        else:
            losses = self._run(self._one_stage, images, objects[_DETECTED])
        return {name: loss.clone() for name, loss in losses.items()}  # the next replay overwrites

    def _check_one_stage(self) -> None:
        require(hasattr(self.part, "bbox_head"), "it refines its boxes")
        require_unchanged(self.part.bbox_head, [SwiftHead])

    def _one_stage(self, images: Tensor, objects: Boxes) -> dict[str, Tensor]:
        """Filler boxes lie off the map, where no cell learns them."""
        head, labels = self.part.bbox_head, objects.labels.clamp(min=0)
        instances = [
            InstanceData(bboxes=boxes, labels=own)
            for boxes, own in zip(objects.boxes, labels, strict=True)
        ]
        outputs = head(self._pyramid(images))
        with torch.autocast(images.device.type, enabled=False):
            return head.loss_by_feat(*outputs, instances)

    def _proposal_cfg(self) -> Any:
        return self.part.train_cfg.get("rpn_proposal") or self.part.test_cfg.rpn

    def _check_two_stages(self) -> None:
        require(self.part.with_rpn, "it has no RPN")
        _require_takeover(self.part.rpn_head, BatchedRPNLoss)
        check_proposal_settings(self.part.rpn_head, self._proposal_cfg())
        _require_takeover(self.part.roi_head, BatchedRoILoss)
        if getattr(self.part.roi_head, "supervision", None):
            _require_takeover(self.part.roi_head, FoldedSupervision)

    def _two_stages(
        self, images: Tensor, objects: dict[str, Boxes], limits: Tensor, padded_limits: Tensor
    ) -> dict[str, Tensor]:
        roi_head, pyramid = self.part.roi_head, self._pyramid(images)
        rpn = RegionProposer(self.part.rpn_head, pyramid, limits)
        proposals, losses = side_by_side(
            [
                partial(rpn.propose, self._proposal_cfg()),
                partial(rpn.loss, objects[_DETECTED], padded_limits),
            ]
        )
        rois = ROI_HEADS[type(roi_head)](roi_head, pyramid, limits)
        heads = [partial(rois.loss, proposals.padded, objects[_DETECTED])] + [
            partial(
                supervision_losses, roi_head, name, stream_of(pyramid, name), proposals.padded, own
            )
            for name, own in objects.items()
            if name != _DETECTED
        ]
        for own_losses in side_by_side(heads):
            losses |= own_losses
        return losses


class PredictionStep(_Step):
    """Up to the final NMS, whose size depends on what is found."""

    method = "predict"

    def replay(self, images: Tensor, samples: list[DetDataSample], rescale: bool = True) -> Any:  # type: ignore[override]
        detector = self.part
        require(isinstance(detector, TwoStageDetector) and detector.with_rpn, "it has one stage")
        require(samples[0].get("proposals") is None, "it is given proposals")
        _require_takeover(detector.rpn_head, BatchedRPNPrediction)
        _require_takeover(detector.roi_head, BatchedRoIPrediction)
        boxes, scores = self._run(self._candidates, images, image_limits(samples, images.device))
        found = detections(boxes, scores, detector.roi_head.test_cfg, samples, rescale)
        return detector.add_pred_to_datasample(samples, found)

    def _candidates(self, images: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
        rpn_head, roi_head, pyramid = self.part.rpn_head, self.part.roi_head, self._pyramid(images)
        proposals = RegionProposer(rpn_head, pyramid, limits).propose(rpn_head.test_cfg)
        return ROI_HEADS[type(roi_head)](roi_head, pyramid, limits).candidates(proposals.padded)


def _capacity(images: Sequence[InstanceData]) -> int:
    """Places for an image's objects. Each size has its own recording, so there are few."""
    most, places = max(map(len, images)), 32
    while places < most:
        places *= 4 if places < 512 else 2
    return places
