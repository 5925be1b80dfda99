"""Seven numbers for a rotated box, which change smoothly with it.

``(w, h, angle)`` jumps where a box turns past 90 degrees or its sides become equal, and a network
blurs every jump into a loose box. The code has none:

- the centre's offset from a cell (2), and the log of the mean side (1), in strides;
- elongation: ``log(w / h)`` times the unit vector at twice the angle (2). It vanishes for a square;
- heading: the unit vector at four times the angle (2), which a square still has.

A cell is ``(x, y, stride)``. The functions take any leading dimensions.
"""

import torch
from torch import Tensor

CODE_SIZE = 7
UPRIGHT_SQUARE = (0.0, 0.0, 1.0, 0.0, 0.0, 1.0, 0.0)
"""On its cell, and 2.7 strides wide."""
PIXEL = (0.0, 0.0, 1.0)
"""A cell at the origin, with stride 1."""
_MOST_LOG_SIDE = 8.0


def encode(boxes: Tensor, cells: Tensor) -> Tensor:
    centre, sides, angle = boxes.split([2, 2, 1], -1)
    place, stride = cells.split([2, 1], -1)
    log_w, log_h = (sides.clamp(min=1e-2) / stride).log().split(1, -1)
    elongation = (log_w - log_h) * _unit_vector(2 * angle)
    heading = _unit_vector(4 * angle).expand_as(elongation)
    return torch.cat([(centre - place) / stride, (log_w + log_h) / 2, elongation, heading], -1)


def decode(codes: Tensor, cells: Tensor) -> Tensor:
    """The angle lies within 45 degrees of zero, and either side may be the longer."""
    offset, log_side, elongation, heading = codes.split([2, 1, 2, 2], -1)
    place, stride = cells.split([2, 1], -1)
    # Squared as a complex number, the elongation points along the heading: a long box has two votes.
    ex, ey = elongation.split(1, -1)
    angle = _direction(heading + torch.cat([ex * ex - ey * ey, 2 * ex * ey], -1)) / 4
    half_ratio = (elongation * _unit_vector(2 * angle)).sum(-1, keepdim=True) / 2
    log_sides = torch.cat([log_side + half_ratio, log_side - half_ratio], -1)
    sides = log_sides.clamp(-_MOST_LOG_SIDE, _MOST_LOG_SIDE).exp()
    return torch.cat([place + offset * stride, sides * stride, angle], -1)


def in_pixels(codes: Tensor, cells: Tensor) -> Tensor:
    """The same boxes' codes for the cell ``PIXEL``, so that any two can be compared or averaged."""
    offset, log_side, shape = codes.split([2, 1, 4], -1)
    place, stride = cells.split([2, 1], -1)
    return torch.cat([place + offset * stride, log_side + stride.log(), shape], -1)


def _unit_vector(angle: Tensor) -> Tensor:
    return torch.cat([angle.cos(), angle.sin()], -1)


def _direction(vector: Tensor) -> Tensor:
    """A short vector's direction swings at a touch, so its gradient is damped."""
    x, y = (vector + 1e-6).split(1, -1)
    angle = torch.atan2(y, x)
    if not angle.requires_grad:
        return angle
    return torch.lerp(angle.detach(), angle, (x * x + y * y).detach().clamp(max=1))
