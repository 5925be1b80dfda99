"""MMRotate's box coders as tensor arithmetic: (..., 5) boxes to deltas from a prior, and back.

The stock coder object supplies the settings. Its own methods copy to and from the host, and the
midpoint coder calls OpenCV once for every proposal.
"""

import math
from collections.abc import Collection
from typing import Any

import torch
from mmrotate.models.task_modules import coders
from torch import Tensor

from morcnn.fast.takeover import require, require_unchanged, require_values
from morcnn.ops.boxes import corners, enclosing, from_horizontal, to_le90, wrap_angle
from morcnn.ops.device import constant

_MOST_LOG_SCALE = math.log(1000 / 16)
HORIZONTAL, MIDPOINT = coders.DeltaXYWHHBBoxCoder, coders.MidpointOffsetCoder
FROM_HORIZONTAL, FROM_ROTATED = coders.DeltaXYWHTHBBoxCoder, coders.DeltaXYWHTRBBoxCoder


def check_coder(coder: Any, kinds: Collection[type]) -> None:
    require_unchanged(coder, kinds)
    require(not any(coder.means), f"{type(coder).__name__} has target_means")
    require_values(coder, angle_version="le90", edge_swap=True, proj_xy=True, add_ctr_clamp=False)
    require_values(coder, use_box_type=True)


def _units(coder: Any, device: torch.device) -> Tensor:
    stds = [float(std) for std in coder.stds]
    if getattr(coder, "norm_factor", None):
        stds[4] *= coder.norm_factor * math.pi
    return constant(tuple(stds), device)


def encode(coder: Any, priors: Tensor, boxes: Tensor) -> Tensor:
    target = boxes
    if isinstance(coder, HORIZONTAL | MIDPOINT):
        target = from_horizontal(enclosing(boxes))
    px, py, pw, ph, angle = priors.unbind(-1)
    x, y, w, h, turn = target.unbind(-1)
    # Of the rectangle's four descriptions, take the one that turns least from the prior.
    turn = wrap_angle(turn - angle)
    swap = turn.abs() >= math.pi / 4
    cos, sin = angle.cos(), angle.sin()
    deltas = [
        ((x - px) * cos + (y - py) * sin) / pw,
        ((y - py) * cos - (x - px) * sin) / ph,
        (torch.where(swap, h, w) / pw).log(),
        (torch.where(swap, w, h) / ph).log(),
    ]
    if isinstance(coder, MIDPOINT):
        # Where the top and the right corner touch the enclosing box; ties as in MMRotate.
        xs, ys = (corners(boxes) - boxes[..., None, :2]).unbind(-1)
        deltas.append(xs.masked_fill(ys > 0.1 - h[..., None] / 2, -math.inf).amax(-1) / w)
        deltas.append(ys.masked_fill(xs < w[..., None] / 2 - 0.1, -math.inf).amax(-1) / h)
    elif not isinstance(coder, HORIZONTAL):
        deltas.append(torch.where(swap, wrap_angle(turn + math.pi / 2), turn))
    return torch.stack(deltas, -1) / _units(coder, boxes.device)


def decode(coder: Any, priors: Tensor, deltas: Tensor, limits: Tensor | None = None) -> Tensor:
    """``limits`` is (..., 2) as width and height: the stock coders keep boxes within them."""
    deltas = deltas.float() * _units(coder, deltas.device)
    angle = priors[..., 4]
    cos, sin = angle.cos(), angle.sin()
    dx, dy = (deltas[..., :2] * priors[..., 2:4]).unbind(-1)
    centre = priors[..., :2] + torch.stack([dx * cos - dy * sin, dx * sin + dy * cos], -1)
    size = priors[..., 2:4] * deltas[..., 2:4].clamp(-_MOST_LOG_SCALE, _MOST_LOG_SCALE).exp()
    if isinstance(coder, HORIZONTAL):
        ends = torch.stack([centre - size / 2, centre + size / 2], -2)
        if limits is not None and coder.clip_border:
            ends = torch.minimum(ends.clamp(min=0), limits[..., None, :])
        return from_horizontal(ends.flatten(-2))
    if isinstance(coder, MIDPOINT):
        # Stretch the parallelogram's shorter diagonal to the longer one's length.
        along_top, along_right = (deltas[..., 4:].clamp(-0.5, 0.5) * size).unbind(-1)
        half_w, half_h = (size / 2).unbind(-1)
        top, right = torch.atan2(-half_h, along_top), torch.atan2(along_right, half_w)
        diagonal = 2 * torch.maximum(along_top**2 + half_h**2, half_w**2 + along_right**2).sqrt()
        spread = (right - top) / 2
        size = diagonal[..., None] * torch.stack([spread.cos(), spread.sin()], -1).abs()
        angle = top + spread
    else:
        angle = angle + deltas[..., 4]
        if limits is not None and isinstance(coder, FROM_ROTATED):
            centre = torch.minimum(centre.clamp(min=0), limits - 1)
    return to_le90(torch.cat([centre, size, angle[..., None]], -1))
