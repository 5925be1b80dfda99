"""Two attempts to make SMFF's offsets follow the displacement between the sensors.

Neither is in the paper, and no shipped config uses them: they did not help in the ablation study.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from morcnn.data.modalities import MODALITIES
from morcnn.models.feature_maps import StreamMaps
from morcnn.models.heads.sms import own_objects
from morcnn.models.necks.smff import OffsetConv, SelectiveFusion

_PLACES = (-0.3, 0, 0.3)
"""Along an object's length, from its centre."""


class JointOffsetFusion(SelectiveFusion):
    """Predicts each stream's offsets from both streams. In the paper each sees its own alone, and
    so cannot know where the other has an object."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__(channels, reduction)
        for alignment in self.align_visible, self.align_infrared:
            alignment.offset = OffsetConv(2 * channels)

    def offsets(self, visible: Tensor, infrared: Tensor) -> tuple[Tensor, Tensor]:
        both = torch.cat([visible, infrared], 1)
        return super().offsets(both, both)


def displacements(visible: Tensor, infrared: Tensor) -> tuple[Tensor, Tensor]:
    """The infrared boxes that have a visible partner, and the (N, 2) way to it. A partner is closer
    than three quarters of the box's width, where no neighbour can be."""
    if not len(visible):
        return infrared[:0], infrared[:0, :2]
    distance, nearest = (visible[None, :, :2] - infrared[:, None, :2]).norm(dim=2).min(1)
    same = distance < 0.75 * infrared[:, 2:4].amin(1)
    return infrared[same], (visible[nearest, :2] - infrared[:, :2])[same]


def offset_errors(
    fields: Sequence[Tensor], width: int, visible: Tensor, infrared: Tensor
) -> Tensor:
    """On each object, every tap should look further in the visible map than in the infrared one by
    the object's displacement. Each object's error is in cells, and summed over the levels.

    Args:
        fields: for each level, one image's (18, H, W) visible less infrared offsets, in mmcv's layout.
        width: of the batch of images.
    """
    boxes, shifts = displacements(visible, infrared)
    x, y, length, _, angle = boxes[..., None].unbind(1)
    along = length * length.new_tensor(_PLACES)
    points = torch.stack([x + along * angle.cos(), y + along * angle.sin()], 2)  # (N, 3, xy)
    errors = []
    for field in fields:
        stride = width / field.shape[2]
        grid = 2 * points / (stride * points.new_tensor(field.shape[:0:-1])) - 1
        taps = F.grid_sample(field[None], grid[None], padding_mode="border", align_corners=False)
        taps = taps[0].permute(1, 2, 0).unflatten(2, (-1, 2)).flip(3)  # (N, 3, 9, xy)
        wanted = (shifts / stride)[:, None, None].expand_as(taps)
        errors.append(F.smooth_l1_loss(taps, wanted, reduction="none", beta=0.1).mean((1, 2, 3)))
    return torch.stack(errors).sum(0)


def alignment_losses(
    smff: Any, weight: float, streams: StreamMaps, samples: Sequence[DetDataSample]
) -> dict[str, Tensor]:
    """The mean of :func:`offset_errors`. One label set for both images teaches that they are aligned."""
    levels = zip(smff.levels, streams[smff.start_level :], strict=True)
    fields = [torch.sub(*level.offsets(*pair)).float() for level, pair in levels]
    per_image = []
    for i, sample in enumerate(samples):
        boxes = (get_box_tensor(own_objects(sample, name).bboxes) for name in MODALITIES)
        own = [field[i] for field in fields]
        per_image.append(offset_errors(own, sample.batch_input_shape[1], *boxes))
    errors = torch.cat(per_image)
    return {"loss_alignment": weight * errors.sum() / max(1, len(errors))}
