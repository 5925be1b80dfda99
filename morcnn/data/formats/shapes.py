"""The shapes that labelling tools draw, each as a rectangle's x1, y1, ..., x4, y4."""

import math
from collections.abc import Sequence
from itertools import batched

import cv2
import numpy as np

from morcnn.data.labels import LineError


def between(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def centred(x: float, y: float, w: float, h: float, radians: float = 0) -> list[float]:
    """The angle is clockwise."""
    if min(w, h) < 0:
        raise LineError("a width or height is negative")
    # In plain floats: numpy takes ten times as long over one box.
    cos, sin = math.cos(radians), math.sin(radians)
    corners: list[float] = []
    for along, across in batched(between(-w / 2, -h / 2, w / 2, h / 2), 2):
        corners += x + along * cos - across * sin, y + along * sin + across * cos
    return corners


def cornered(left: float, top: float, w: float, h: float, degrees: float = 0) -> list[float]:
    """From its top-left corner, and then turned clockwise about its centre."""
    return centred(left + w / 2, top + h / 2, w, h, math.radians(degrees))


def around(polygon: Sequence[float]) -> list[float]:
    """The least rectangle around x1, y1, ..., xn, yn. Four corners are left for ``to_labels`` to fit."""
    if len(polygon) < 6 or len(polygon) % 2:
        raise LineError(f"a polygon of {len(polygon)} numbers; it needs three or more x, y pairs")
    if len(polygon) == 8:
        return list(polygon)
    points = np.reshape(polygon, (-1, 2))
    nearby = (points - points[0]).astype(
        np.float32
    )  # OpenCV's floats are too short for a large map
    return (cv2.boxPoints(cv2.minAreaRect(nearby)) + points[0]).ravel().tolist()
