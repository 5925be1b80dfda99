"""Conversions between the forms of a box. Every function takes any leading dimensions."""

import math

import torch
from torch import Tensor


def wrap_angle(angle: Tensor, period: float = math.pi) -> Tensor:
    """The equivalent angle in ``[-period / 2, period / 2)``."""
    return (angle + period / 2) % period - period / 2


def to_le90(boxes: Tensor) -> Tensor:
    """The same rectangles with ``w >= h`` and the angle in ``[-pi/2, pi/2)``."""
    x, y, w, h, angle = boxes.unbind(-1)
    angle = wrap_angle(torch.where(w > h, angle, angle + math.pi / 2))
    return torch.stack([x, y, torch.maximum(w, h), torch.minimum(w, h), angle], -1)


def corners(boxes: Tensor) -> Tensor:
    """(..., 5) -> (..., 4, 2), clockwise on screen."""
    centre, w, h, angle = boxes.split([2, 1, 1, 1], -1)
    cos, sin = angle.cos(), angle.sin()
    along, across = torch.cat([cos, sin], -1) * (w / 2), torch.cat([-sin, cos], -1) * (h / 2)
    first, second = along + across, along - across
    return centre.unsqueeze(-2) + torch.stack([-first, second, first, -second], -2)


def enclosing(boxes: Tensor) -> Tensor:
    """The enclosing horizontal boxes, ``(x1, y1, x2, y2)``."""
    centre, half, angle = boxes[..., :2], boxes[..., 2:4] / 2, boxes[..., 4:]
    reach = half * angle.cos().abs() + half.flip(-1) * angle.sin().abs()
    return torch.cat([centre - reach, centre + reach], -1)


def from_horizontal(boxes: Tensor) -> Tensor:
    """``(x1, y1, x2, y2)`` -> ``(cx, cy, w, h, 0)``."""
    low, high = boxes[..., :2], boxes[..., 2:]
    return torch.cat([(low + high) / 2, high - low, torch.zeros_like(low[..., :1])], -1)
