"""SMS on a padded batch, with each lateral folded into the box head where that is cheaper."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.roi_heads import Shared2FCBBoxHead
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from morcnn.fast.batches import Boxes
from morcnn.fast.proposals import padded
from morcnn.fast.roi import stages_of
from morcnn.fast.sampling import Samples
from morcnn.fast.stage import Stage
from morcnn.fast.takeover import MapReader, require, require_unchanged, require_values
from morcnn.models.heads.sms import ModalitySupervision, SMSRoIHead, own_objects, stream_of
from morcnn.ops.device import autocast_type
from morcnn.ops.roi_align import FeatureTable


def _losses(
    stage: Stage, laterals: Any, maps: Sequence[Tensor], rois: Tensor, samples: Samples
) -> dict[str, Tensor]:
    head = stage.head
    first, second = head.shared_fcs
    # (out, bins, channels), the order in which pooled features lie in memory.
    weight = autocast_type(first.weight).unflatten(1, (head.in_channels, -1)).mT.contiguous()
    level = torch.zeros_like(samples.priors)
    hidden = []
    for lateral, x, stride in zip(laterals, maps, stage.extractor.featmap_strides, strict=True):
        # A lateral commutes with pooling, so a narrow map is pooled as it is and its
        # lateral folded into the first layer.
        if x.shape[1] < head.in_channels:
            x, own_weight = autocast_type(x), weight @ lateral.weight.flatten(1)
        else:
            x, own_weight = lateral(x), weight
        pooled = stage.pool(FeatureTable([x], [stride]), rois, level)
        flat = pooled.permute(0, 2, 3, 1).flatten(1)
        hidden.append(F.linear(flat, own_weight.flatten(1), first.bias))
    x = head.relu(second(head.relu(torch.cat(hidden))))
    count = len(maps)  # each level passes as a further batch of images
    samples = Samples(*(torch.cat([field] * count) for field in samples))
    means = stage.losses(rois.repeat(count, 1, 1), head.fc_cls(x), head.fc_reg(x), samples)
    return {name: count * mean for name, mean in means.items() if "loss" in name}


def _stage(roi_head: Any, supervision: ModalitySupervision) -> Stage:
    return stages_of(roi_head)[0]._replace(head=supervision.bbox_head)


def supervision_losses(
    roi_head: Any, modality: str, maps: Sequence[Tensor], proposals: Boxes, objects: Boxes
) -> dict[str, Tensor]:
    """Of one modality's stream and objects."""
    supervision, weight = roi_head.supervision[modality], roi_head.weights[modality]
    stage = _stage(roi_head, supervision)
    parts = _losses(stage, supervision.laterals, maps, *stage.sample(proposals, objects))
    return {f"{name}_{modality}": weight * part for name, part in parts.items()}


class FoldedSupervision(MapReader):
    method, label = "supervision_loss", "SMS"

    def check(self) -> None:
        require_unchanged(self.part, [SMSRoIHead])
        for supervision in self.part.supervision.values():
            require_unchanged(supervision, [ModalitySupervision])
            stage = _stage(self.part, supervision)
            require_unchanged(stage.head, [Shared2FCBBoxHead])
            require_values(stage.head, with_avg_pool=False)
            require_unchanged(stage.head.shared_fcs[0], [nn.Linear])
            stage.check()
            stage.check_training()
            for lateral in supervision.laterals:
                require_unchanged(lateral, [nn.Conv2d])
                require(lateral.bias is None, "a lateral has a bias")
                require_values(lateral, kernel_size=(1, 1), stride=(1, 1), padding=(0, 0), groups=1)

    def fast(
        self, x: Sequence[Tensor], proposals: Sequence[InstanceData], samples: list[DetDataSample]
    ) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        for modality in self.part.supervision:
            objects = Boxes.from_instances([own_objects(sample, modality) for sample in samples])
            with self.path.computing(x[0].device):
                losses |= supervision_losses(
                    self.part, modality, stream_of(x, modality), padded(proposals), objects
                )
        return losses
