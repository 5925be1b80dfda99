"""Single-modality supervision (MO R-CNN, Eq. 16-20) beside Oriented R-CNN's RoI head."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import StandardRoIHead
from mmengine.model import BaseModule, ModuleDict
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.modalities import MODALITIES
from morcnn.models.heads.batches import Boxes
from morcnn.models.heads.roi import (
    BatchedRoIHead,
    check_stage,
    feature_table,
    pool_rois,
    run_box_head,
    sample_rois,
    stage_losses,
    stage_predictions,
)
from morcnn.models.heads.sampling import Samples, check_sampling
from morcnn.ops.device import autocast_type
from morcnn.ops.roi_align import FeatureTable

_HEAD_SETTINGS = (
    *("num_classes", "in_channels", "fc_out_channels", "roi_feat_size", "predict_box_type"),
    *("reg_class_agnostic", "reg_decoded_bbox", "reg_predictor_cfg", "cls_predictor_cfg"),
    *("bbox_coder", "loss_cls", "loss_bbox"),
)


class ModalitySupervision(BaseModule):
    """VMS or IMS: one box head that must find a modality's objects at every level of its stream.

    The head has two shared fully connected layers, and otherwise the detection head's settings.
    """

    def __init__(self, in_channels: Sequence[int], bbox_head: dict[str, Any]) -> None:
        super().__init__()
        settings = {
            key: copy.deepcopy(bbox_head[key]) for key in _HEAD_SETTINGS if key in bbox_head
        }
        self.bbox_head = MODELS.build({"type": "mmdet.Shared2FCBBoxHead", **settings})
        width = self.bbox_head.in_channels
        self.laterals: Any = nn.ModuleList(nn.Conv2d(c, width, 1, bias=False) for c in in_channels)

    def forward(
        self, maps: Sequence[Tensor], extractor: Any, rois: Tensor, samples: Samples
    ) -> dict[str, Tensor]:
        """The losses, summed over the levels."""
        head = self.bbox_head
        first, second = head.shared_fcs
        # (out, bins, channels), the order in which pooled features lie in memory.
        weight = autocast_type(first.weight).unflatten(1, (head.in_channels, -1)).mT.contiguous()
        level = torch.zeros_like(samples.priors)
        hidden = []
        for lateral, x, stride in zip(self.laterals, maps, extractor.featmap_strides, strict=True):
            # A lateral commutes with pooling, so a narrow map is pooled as it is and its
            # lateral folded into the first layer.
            if x.shape[1] < head.in_channels:
                x, own_weight = autocast_type(x), weight @ lateral.weight.flatten(1)
            else:
                x, own_weight = lateral(x), weight
            pooled = pool_rois(extractor, FeatureTable([x], [stride]), rois, level)
            flat = pooled.permute(0, 2, 3, 1).flatten(1)
            hidden.append(F.linear(flat, own_weight.flatten(1), first.bias))
        x = second(torch.cat(hidden).relu()).relu()
        count = len(maps)  # each level passes as a further batch of images
        samples = Samples(*(torch.cat([field] * count) for field in samples))
        losses = stage_losses(
            head, rois.repeat(count, 1, 1), head.fc_cls(x), head.fc_reg(x), samples
        )
        return {name: count * mean for name, mean in losses.items()}


@MODELS.register_module()
class SMSRoIHead(BatchedRoIHead, StandardRoIHead):
    """The detection head, and in training one more head on each modality's own stream.

    Each of those assigns and samples the shared proposals against a sample's
    ``visible_instances`` or ``infrared_instances``; where it has none, against ``gt_instances``.

    Args:
        stream_channels: the widths of a stream's maps. None leaves the supervision out.
        visible_weight, infrared_weight: the paper's λ and η. Zero leaves that head out.
        **standard: options of mmdet's StandardRoIHead.
    """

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
        check_stage(self.bbox_roi_extractor, self.bbox_head)
        if self.train_cfg:
            check_sampling(self.bbox_assigner, self.bbox_sampler)
        self.weights = dict(zip(MODALITIES, (visible_weight, infrared_weight), strict=True))
        self.supervision = ModuleDict(
            {
                name: ModalitySupervision(stream_channels, bbox_head)
                for name, weight in self.weights.items()
                if stream_channels and weight and self.train_cfg
            }
        )

    def _pool(self, pyramid: Sequence[Tensor], rois: Tensor) -> Tensor:
        extractor = self.bbox_roi_extractor
        return pool_rois(extractor, feature_table(extractor, pyramid), rois)

    def _sample(self, proposals: Boxes, instances: Sequence[Any]) -> tuple[Tensor, Samples]:
        objects = Boxes.from_instances(instances)
        return sample_rois(self.bbox_assigner, self.bbox_sampler, proposals, objects)

    def batch_loss(
        self,
        pyramid: Sequence[Tensor],
        proposals: Boxes,
        samples: Sequence[Any],
        side_maps: Any,
    ) -> dict[str, Tensor]:
        if len(self.supervision) and not (side_maps and isinstance(side_maps[0], tuple)):
            raise ConfigError(
                "SMS needs a two-stream backbone's maps. Use the MORCNN detector, pass "
                "side_maps to loss(), or set stream_channels=None."
            )
        rois, chosen = self._sample(proposals, [s.gt_instances for s in samples])
        pooled = self._pool(pyramid, rois)
        logits, deltas, losses = run_box_head(self.bbox_head, pooled, chosen.used, chosen.labels)
        losses |= stage_losses(self.bbox_head, rois, logits, deltas, chosen)
        for name, supervise in self.supervision.items():
            own = [s.get(f"{name}_instances", s.gt_instances) for s in samples]
            maps = [pair[MODALITIES.index(name)] for pair in side_maps]
            parts = supervise(maps, self.bbox_roi_extractor, *self._sample(proposals, own))
            losses |= {f"{key}_{name}": self.weights[name] * part for key, part in parts.items()}
        return losses

    def batch_predict(
        self, pyramid: Sequence[Tensor], proposals: Boxes, limits: Tensor, side_maps: Any = None
    ) -> tuple[Tensor, Tensor]:
        pooled = self._pool(pyramid, proposals.boxes)
        logits, deltas, _ = run_box_head(self.bbox_head, pooled, proposals.valid)
        return stage_predictions(self.bbox_head, proposals, logits, deltas, limits)
