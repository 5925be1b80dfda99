"""Single-modality supervision (MO R-CNN, Eq. 16-20) beside Oriented R-CNN's RoI head."""

import copy
from collections.abc import Sequence
from typing import Any

from mmdet.models.roi_heads import StandardRoIHead
from mmdet.models.task_modules import SamplingResult
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi
from mmengine.model import BaseModule, ModuleDict
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError
from morcnn.models.feature_maps import side_maps
from morcnn.models.heads.box_heads import rois_per_image, run_box_head

_HEAD_SETTINGS = (
    *("num_classes", "in_channels", "fc_out_channels", "roi_feat_size", "predict_box_type"),
    *("reg_class_agnostic", "reg_decoded_bbox", "reg_predictor_cfg", "cls_predictor_cfg"),
    *("bbox_coder", "loss_cls", "loss_bbox", "loss_bbox_type"),
)


def own_objects(sample: DetDataSample, modality: str) -> InstanceData:
    """A modality's own labels or, where the data set has one set, that one."""
    return sample.get(f"{modality}_instances", sample.gt_instances)


def stream_of(pyramid: Sequence[Tensor], modality: str) -> list[Tensor]:
    """One of the streams that a pyramid was fused from."""
    streams = side_maps(pyramid)
    if not (streams and isinstance(streams[0], tuple | list)):
        raise ConfigError(
            "SMS needs the two streams' maps, which MORCNN and our fusions and necks hand on as the "
            "pyramid's side_maps. If your code makes a new pyramid, return "
            "morcnn.FeatureMaps(levels, old.side_maps). Or set stream_channels=None."
        )
    return [pair[MODALITIES.index(modality)] for pair in streams]


class ModalitySupervision(BaseModule):
    """VMS or IMS: one box head that must find a modality's objects at every level of its stream.

    The head has two shared fully connected layers, and otherwise the detection head's settings.
    """

    def __init__(self, in_channels: Sequence[int], bbox_head: dict[str, Any]) -> None:
        super().__init__()
        settings = {
            key: copy.deepcopy(bbox_head[key]) for key in _HEAD_SETTINGS if key in bbox_head
        }
        # Only MMRotate's variant gives KFLoss the decoded boxes that it needs.
        rotated = "loss_bbox_type" in settings
        kind = "mmrotate.RotatedShared2FCBBoxHead" if rotated else "mmdet.Shared2FCBBoxHead"
        self.bbox_head = MODELS.build({"type": kind, **settings})
        width = self.bbox_head.in_channels
        self.laterals: Any = nn.ModuleList(nn.Conv2d(c, width, 1, bias=False) for c in in_channels)

    def forward(
        self,
        maps: Sequence[Tensor],
        roi_aligns: Sequence[nn.Module],
        sampled: list[SamplingResult],
        train_cfg: Any,
    ) -> dict[str, Tensor]:
        """The class and box losses of every RoI at every level, summed over the levels."""
        rois = bbox2roi([image.priors for image in sampled])
        totals: dict[str, Any] = {}
        for x, lateral, roi_align in zip(maps, self.laterals, roi_aligns, strict=True):
            logits, deltas = self.bbox_head(roi_align(lateral(x).float().contiguous(), rois))
            outcome = self.bbox_head.loss_and_target(logits, deltas, rois, sampled, train_cfg)
            for name, value in outcome["loss_bbox"].items():
                if "loss" in name:
                    totals[name] = totals.get(name, 0) + value
        return totals


@MODELS.register_module()
class SMSRoIHead(StandardRoIHead):
    """The detection head, and in training one more head on each modality's own stream.

    Each of those assigns and samples the shared proposals against that modality's labels.

    Args:
        stream_channels: the widths of a stream's maps, or ``auto`` for MORCNN to fill them in.
            None leaves the supervision out.
        visible_weight, infrared_weight: the paper's λ and η. Zero leaves that head out.
        **standard: options of mmdet's StandardRoIHead.
    """

    training_only = ("supervision",)

    def __init__(
        self,
        *,
        bbox_head: dict[str, Any],
        stream_channels: Sequence[int] | None = None,
        visible_weight: float = 0.0625,
        infrared_weight: float = 0.0625,
        **standard: Any,
    ) -> None:
        super().__init__(bbox_head=copy.deepcopy(bbox_head), **standard)
        if isinstance(stream_channels, str):
            raise ConfigError("Under this detector, stream_channels must list the streams' widths.")
        self.weights = dict(zip(MODALITIES, (visible_weight, infrared_weight), strict=True))
        self.supervision = ModuleDict(
            {
                name: ModalitySupervision(stream_channels, bbox_head)
                for name, weight in self.weights.items()
                if stream_channels and weight and self.train_cfg
            }
        )

    def loss(
        self,
        x: Sequence[Tensor],
        rpn_results_list: Sequence[InstanceData],
        batch_data_samples: list[DetDataSample],
    ) -> dict[str, Tensor]:
        # First, because mmdet's loss takes the boxes out of the proposals.
        supervised = self.supervision_loss(x, rpn_results_list, batch_data_samples)
        return super().loss(x, rpn_results_list, batch_data_samples) | supervised

    def supervision_loss(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData], samples: list[DetDataSample]
    ) -> dict[str, Tensor]:
        """λ times VMS's losses and η times IMS's."""
        losses = {}
        for modality, supervise in self.supervision.items():
            sampled = []
            for i, (own, sample) in enumerate(zip(proposals, samples, strict=True)):
                priors, objects = InstanceData(priors=own.bboxes), own_objects(sample, modality)
                assigned = self.bbox_assigner.assign(
                    priors, objects, sample.get("ignored_instances")
                )
                feats = [level[i][None] for level in x]
                sampled.append(self.bbox_sampler.sample(assigned, priors, objects, feats=feats))
            roi_aligns = self.bbox_roi_extractor.roi_layers
            parts = supervise(stream_of(x, modality), roi_aligns, sampled, self.train_cfg)
            for name, value in parts.items():
                losses[f"{name}_{modality}"] = self.weights[modality] * value
        return losses

    def _bbox_forward(self, x: Sequence[Tensor], rois: Tensor) -> dict[str, Tensor]:
        """mmdet's, but the box head may learn which RoIs share an image."""
        extractor = self.bbox_roi_extractor
        pooled = extractor(x[: extractor.num_inputs], rois)
        if self.with_shared_head:
            pooled = self.shared_head(pooled)
        logits, deltas = run_box_head(self.bbox_head, pooled, rois_per_image(rois))
        return {"cls_score": logits, "bbox_pred": deltas, "bbox_feats": pooled}
