"""Decide at what scale, and in which windows, a model sees a scene."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from mmcv.image import rescale_size

from morcnn.data.images import Size
from morcnn.data.tiles import tile_starts
from morcnn.errors import ConfigError
from morcnn.inference.scene import Window


class Plan(NamedTuple):
    windows: list[Window]
    """Row by row, all of one size."""
    size: Size
    """What each is resized to."""
    overlap: int


def _resized(size: Size, trained: Mapping[str, Any]) -> Size:
    if not (scale := trained.get("scale")):
        return size
    scale = (scale, scale) if isinstance(scale, int) else tuple(scale)
    return rescale_size(size, scale) if trained["keep_ratio"] else scale


def usual_input(trained: Mapping[str, Any]) -> tuple[Size, Size]:
    """A usual training image's size, as read and as the network saw it."""
    scale = trained.get("scale") or 1024
    width, height = trained.get("usual_size") or (
        (scale, scale) if isinstance(scale, int) else scale
    )
    return (width, height), _resized((width, height), trained)


def plan(
    size: Size,
    trained: Mapping[str, Any],
    zoom: float | None,
    tile: int | None,
    overlap: int | None,
) -> Plan:
    """``trained`` is the weights' description of their input. Sizes are in the scene's pixels.

    A scene like the training images is resized as they were. Any other keeps their usual zoom,
    so that objects keep their size, and is cut into windows as large as they were.
    """
    usual, seen = usual_input(trained)
    least, most = trained.get("long_sides") or (max(usual), max(usual))
    if (zoom, tile) == (None, None) and (
        sorted(size) == sorted(usual) or least < most and least <= max(size) <= most
    ):
        return Plan([(0, 0, *size)], _resized(size, trained), 0)
    zooms = (zoom, zoom) if zoom else (seen[0] / usual[0], seen[1] / usual[1])
    full = (tile, tile) if tile else (round(seen[0] / zooms[0]), round(seen[1] / zooms[1]))
    if overlap is None:  # enough to show an object whole in one window
        length = trained.get("object_length", min(usual) / 5) * seen[0] / usual[0] / zooms[0]
        overlap = min(max(math.ceil(1.25 * length), 16), min(full) // 2)
    if not 0 <= overlap <= 0.9 * min(full):
        raise ConfigError(
            f"An overlap of {overlap} px does not suit windows of {full[0]}x{full[1]}."
        )
    width, height = min(full[0], size[0]), min(full[1], size[1])
    xs, ys = (tile_starts(length, side, overlap) for length, side in zip(size, full, strict=True))
    resized = max(1, round(width * zooms[0])), max(1, round(height * zooms[1]))
    return Plan([(x, y, width, height) for y in ys for x in xs], resized, overlap)


def seam_distance(points: np.ndarray, window: Window, size: Size) -> np.ndarray:
    """How far (..., 2) points in a window lie from its nearest edge that is not the scene's own."""
    origin, extent = np.array(window[:2]), np.array(window[2:])
    before = np.where(origin > 0, points, np.inf)
    after = np.where(origin + extent < size, extent - points, np.inf)
    return np.minimum(before, after).min(-1)
