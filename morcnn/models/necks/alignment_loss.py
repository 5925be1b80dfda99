"""Teach SMFF's offsets the displacement between the sensors, which two label sets reveal."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from morcnn.models.heads.batches import Boxes, take
from morcnn.ops.device import constant

_PLACES = (-0.3, 0, 0.3)
"""Along an object's length, from its centre."""


def displacements(visible: Boxes, infrared: Boxes) -> tuple[Tensor, Tensor]:
    """(B, N, 2) from each infrared box to the nearest visible one, and (B, N) whether that is the
    same object: closer than three quarters of its width, where no neighbour can be."""
    apart = visible.boxes[:, None, :, :2] - infrared.boxes[:, :, None, :2]
    distance, nearest = torch.where(visible.valid[:, None], apart.norm(dim=3), torch.inf).min(2)
    same = infrared.valid & (distance < 0.75 * infrared.boxes[..., 2:4].amin(2))
    return take(visible.boxes, nearest)[..., :2] - infrared.boxes[..., :2], same


def alignment_loss(fields: Sequence[Tensor], width: int, visible: Boxes, infrared: Boxes) -> Tensor:
    """On each object, every tap should look further in the visible map than in the infrared one by
    the object's displacement. Errors are in cells, and summed over the levels.

    Args:
        fields: for each level, (B, 18, H, W) visible less infrared offsets, in mmcv's layout.
        width: of the batch of images.
    """
    shifts, same = displacements(visible, infrared)
    x, y, length, _, angle = infrared.boxes[..., None].unbind(2)
    along = length * constant(_PLACES, length.device)
    points = torch.stack([x + along * angle.cos(), y + along * angle.sin()], 3)  # (B, N, 3, xy)
    errors = []
    for field in fields:
        stride = width / field.shape[3]
        grid = 2 * points / (stride * constant(tuple(field.shape[:1:-1]), field.device)) - 1
        taps = F.grid_sample(field.float(), grid, padding_mode="border", align_corners=False)
        taps = taps.permute(0, 2, 3, 1).unflatten(3, (-1, 2)).flip(4)  # (B, N, 3, 9, xy)
        wanted = (shifts / stride)[:, :, None, None].expand_as(taps)
        errors.append(F.smooth_l1_loss(taps, wanted, reduction="none", beta=0.1).mean((2, 3, 4)))
    return (torch.stack(errors) * same).sum() / same.sum().clamp(min=1)
