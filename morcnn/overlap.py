"""The IoU of two rectangles, as element-wise arithmetic with no special cases.

Clamp every point of box a's outline into box b. The clamped outline encloses exactly their
intersection, so Green's theorem gives its area edge by edge. Nothing is sorted, and no crossing
point has to be accepted or rejected, so shared edges and corners are as exact as any other input.

These functions take NumPy's arrays. :func:`written_in` gives the same for torch and for Triton:
keep to the names that all three have.
"""

from collections.abc import Callable
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

Array = Any
xp = SimpleNamespace(**vars(np), clamp=np.clip)


def share(part: Array, whole: Array) -> Array:
    """``part / whole`` within [0, 1]; any such value will do where ``whole`` vanishes."""
    return xp.clamp(part / xp.where(xp.abs(whole) < 1e-15, 1.0, whole), 0.0, 1.0)


def edge_area(x0: Array, y0: Array, x1: Array, y1: Array, rx: Array, ry: Array) -> Array:
    """The integral of x dy along an edge that is clamped to ``|x| <= rx`` and ``|y| <= ry``."""
    ya = xp.clamp(y0, -ry, ry)
    yb = xp.clamp(y1, -ry, ry)
    xa = x0 + (x1 - x0) * share(ya - y0, y1 - y0)
    xb = x0 + (x1 - x0) * share(yb - y0, y1 - y0)
    # From xa to xb the clamped x stays at `first`, runs linearly to `last`, and stays there.
    first = xp.clamp(xa, -rx, rx)
    last = xp.clamp(xb, -rx, rx)
    middle = (share(first - xa, xb - xa) + share(last - xa, xb - xa)) * 0.5
    return (yb - ya) * (last + (first - last) * middle)


def rotated_pair_iou(
    ax: Array, ay: Array, aw: Array, ah: Array, at: Array,
    bx: Array, by: Array, bw: Array, bh: Array, bt: Array,
) -> Array:  # fmt: skip
    # In b's frame, a has its centre at (x, y) and its corners at ±p and ±q from there.
    x = (ax - bx) * xp.cos(bt) + (ay - by) * xp.sin(bt)
    y = (ay - by) * xp.cos(bt) - (ax - bx) * xp.sin(bt)
    cos = xp.cos(at - bt) * 0.5
    sin = xp.sin(at - bt) * 0.5
    px, py = aw * cos - ah * sin, aw * sin + ah * cos
    qx, qy = aw * cos + ah * sin, aw * sin - ah * cos
    rx, ry = bw * 0.5, bh * 0.5
    area = (
        edge_area(x + qx, y + qy, x + px, y + py, rx, ry)
        + edge_area(x + px, y + py, x - qx, y - qy, rx, ry)
        + edge_area(x - qx, y - qy, x - px, y - py, rx, ry)
        + edge_area(x - px, y - py, x + qx, y + qy, rx, ry)
    )
    area = xp.minimum(area, xp.minimum(aw * ah, bw * bh))
    return share(area, aw * ah + bw * bh - area)


def horizontal_pair_iou(
    ax1: Array, ay1: Array, ax2: Array, ay2: Array,
    bx1: Array, by1: Array, bx2: Array, by2: Array,
) -> Array:  # fmt: skip
    w = xp.clamp(xp.minimum(ax2, bx2) - xp.maximum(ax1, bx1), 0.0, 1e18)
    h = xp.clamp(xp.minimum(ay2, by2) - xp.maximum(ay1, by1), 0.0, 1e18)
    area = w * h
    return area / xp.clamp((ax2 - ax1) * (ay2 - ay1) + (bx2 - bx1) * (by2 - by1) - area, 1e-6, 1e36)


def written_in(library: Any, compile: Callable[[Any], Any] = lambda plain: plain) -> Any:
    """The functions above, with ``library`` in the place of NumPy."""
    scope = globals() | {"xp": library, "Array": library.tensor}
    for function in share, edge_area, rotated_pair_iou, horizontal_pair_iou:
        scope[function.__name__] = compile(FunctionType(function.__code__, scope))
    return SimpleNamespace(**scope)
