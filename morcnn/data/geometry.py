"""Boxes as NumPy arrays, for code that does not load torch. The convention is ``morcnn.ops``'s."""

import numpy as np
from numpy.typing import ArrayLike


def le90(boxes: np.ndarray) -> np.ndarray:
    """The same (N, 5) rectangles with ``w >= h`` and the angle in ``[-pi/2, pi/2)``."""
    x, y, w, h, angle = boxes.T
    angle = (angle + np.where(w < h, np.pi, np.pi / 2)) % np.pi - np.pi / 2
    return np.stack([x, y, np.maximum(w, h), np.minimum(w, h), angle], 1)


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """(N, 5) -> (N, 4, 2), clockwise on screen."""
    x, y, w, h, angle = boxes.T[:, :, None]
    along, across = w * [-0.5, 0.5, 0.5, -0.5], h * [-0.5, -0.5, 0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], -1)


def enclosing_boxes(quads: np.ndarray) -> np.ndarray:
    """The least rectangle around each (N, 4, 2) quadrilateral, whatever its corners' order.

    One side of that rectangle runs through two of the corners, so all six pairs are tried.
    """
    points = quads[..., 0] + 1j * quads[..., 1]
    angles = np.angle(points[:, [1, 2, 3, 0, 2, 3]] - points[:, [0, 1, 2, 3, 0, 1]])
    turns = np.exp(1j * angles)  # (N, 6)
    turned = (points - points[:, :1]).T[:, :, None] * turns.conj()  # (4, N, 6)
    low = turned.real.min(0) + 1j * turned.imag.min(0)
    sizes = turned.real.max(0) + 1j * turned.imag.max(0) - low
    best = np.arange(len(points)), (sizes.real * sizes.imag).argmin(1)
    size = sizes[best]
    centre = points[:, 0] + (low[best] + size / 2) * turns[best]
    return le90(np.stack([centre.real, centre.imag, size.real, size.imag, angles[best]], 1))


def transform_boxes(boxes: np.ndarray, matrix: ArrayLike) -> np.ndarray:
    """Move (N, 5) boxes by a 2x3 affine matrix.

    Unequal scales make a rectangle a parallelogram: its long axis and its area are kept.
    """
    affine = np.asarray(matrix, np.float64)
    linear, (_, _, w, h, angle) = affine[:2, :2], le90(boxes.astype(np.float64)).T
    dx, dy = linear @ np.stack([np.cos(angle), np.sin(angle)])
    x, y = linear @ boxes[:, :2].T + affine[:2, 2:]
    stretch = np.hypot(dx, dy)
    moved = [x, y, w * stretch, h * abs(np.linalg.det(linear)) / stretch, np.arctan2(dy, dx)]
    return le90(np.stack(moved, 1)).astype(boxes.dtype)


def are_horizontal(boxes: np.ndarray) -> bool:
    """Whether there are boxes, and all have their sides along the image's."""
    return bool(len(boxes) and (np.abs(np.sin(2 * boxes[:, 4])) < 1e-4).all())


def made_horizontal(boxes: np.ndarray) -> np.ndarray:
    """Each box turned about its centre to the nearest right angle, and written with an angle of 0."""
    x, y, w, h, angle = boxes.T
    lying = np.abs(np.cos(angle)) >= np.abs(np.sin(angle))
    return np.stack([x, y, np.where(lying, w, h), np.where(lying, h, w), np.zeros_like(x)], 1)


def cut_to_window(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Shorten, then narrow, (N, 5) le90 boxes until both their centre lines lie within ``size``.

    That is exact for upright boxes, and leaves a slanted one as a labeller would draw what is left
    of it. A box whose long centre line misses the window gets no area.
    """
    boxes = boxes.copy()
    cos, sin = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    for side, axis in (2, np.stack([cos, sin], 1)), (3, np.stack([-sin, cos], 1)):
        axis = np.where(np.abs(axis) < 1e-9, 1e-9, axis)
        low, high = -boxes[:, :2] / axis, (size - boxes[:, :2]) / axis
        start = np.maximum(np.minimum(low, high).max(1), -boxes[:, side] / 2)
        end = np.minimum(np.maximum(low, high).min(1), boxes[:, side] / 2)
        boxes[:, :2] += axis * np.where(end > start, (start + end) / 2, 0)[:, None]
        boxes[:, side] = np.maximum(end - start, 0)
    return le90(boxes)
