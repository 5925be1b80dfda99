"""Decide at what scale, and in which windows, a model sees a scene.

A *frame* is like the training images, and is resized whole as they were. Any other *scene* keeps
their zoom, so that objects keep their size, and is cut into windows as large as they were.
"""

import math
from typing import NamedTuple

import numpy as np

from morcnn.data.inputs.scene import Scene
from morcnn.data.inputs.source import Size, Window
from morcnn.data.tiles import tile_starts
from morcnn.errors import ConfigError, DataError

ZOOMS = (0.01, 16)
_SAME_RESOLUTION = 1.02


class Plan(NamedTuple):
    windows: list[Window]
    """Row by row, all of one size."""
    size: Size
    """What each is resized to."""
    overlap: int
    summary: str


def _is_frame(scene: Scene) -> bool:
    trained = scene.description
    if trained.tiles:
        return False
    if scene.transform is None:
        return trained.among_frames(scene.size) or trained.has_frame_shape(scene.size)
    if trained.ground_resolutions and (own := scene.ground_resolution):
        least, _, most = trained.ground_resolutions
        if not least / _SAME_RESOLUTION <= own <= most * _SAME_RESOLUTION:
            return False
    return trained.among_frames(scene.size)


def _resolution_ratio(scene: Scene) -> float:
    """How much coarser the scene is than the training images; 1 unless both are known."""
    trained = scene.description.ground_resolutions
    if not (trained and (own := scene.ground_resolution)):
        return 1
    ratio = own / trained[1]
    if not ZOOMS[0] <= ratio <= ZOOMS[1]:
        raise DataError(
            f"{scene.name} has {own:.3g} m a pixel, and the training images had {trained[1]:.3g}. "
            "If its georeference is wrong, give --zoom."
        )
    return 1 if 1 / _SAME_RESOLUTION < ratio < _SAME_RESOLUTION else ratio


def _fits(size: Size, limit: Size | None) -> bool:
    return limit is None or (size[0] <= limit[0] and size[1] <= limit[1])


def plan(
    scene: Scene,
    zoom: float | None,
    tile: int | None,
    overlap: int | None,
    most: Size | None = None,
) -> Plan:
    """``tile`` and ``overlap`` are in the scene's pixels. A network of a fixed size gives that as
    ``most``: it is then the windows' size, and a frame that is too large for it is cut as well."""
    trained, size = scene.description, scene.size
    cropped = f"less a border of {scene.border} px, " if scene.border else ""
    usual, seen = trained.usual, trained.network_size(trained.usual)
    is_frame, whole = (zoom, tile) == (None, None) and _is_frame(scene), trained.network_size(size)
    if is_frame and _fits(whole, most):
        summary = f"taken as a frame, {cropped}resized whole as in training"
        if not trained.among_frames(size):
            summary += "; if it shows more ground than they did, give --zoom"
        return Plan([(0, 0, *size)], whole, 0, summary)
    if zoom:
        zooms, why = (zoom, zoom), "as given"
    elif is_frame:
        zooms, why = (whole[0] / size[0], whole[1] / size[1]), "as a frame, too large for the file"
    else:
        ratio = _resolution_ratio(scene)
        zooms = ratio * seen[0] / usual[0], ratio * seen[1] / usual[1]
        why = "as in training" if ratio == 1 else "by its ground resolution"
    room = (round(tile * zooms[0]), round(tile * zooms[1])) if tile else most or seen
    if most and not _fits(room, most):
        raise ConfigError(
            f"A tile of {tile} px becomes {room[0]}x{room[1]}, and the file takes {most[0]}x{most[1]}. "
            "Export it with a larger --size."
        )
    full = (tile, tile) if tile else (round(room[0] / zooms[0]), round(room[1] / zooms[1]))
    if overlap is None:  # enough to show an object whole in one window
        length = (trained.object_length or min(usual) / 5) * seen[0] / usual[0] / zooms[0]
        overlap = min(max(math.ceil(1.25 * length), 16), min(full) // 2)
    if not 0 <= overlap <= 0.9 * min(full):
        raise ConfigError(
            f"An overlap of {overlap} px does not suit windows of {full[0]}x{full[1]}."
        )
    width, height = min(full[0], size[0]), min(full[1], size[1])
    xs, ys = (tile_starts(length, side, overlap) for length, side in zip(size, full, strict=True))
    resized = max(1, round(width * zooms[0])), max(1, round(height * zooms[1]))
    if most:  # rounding may have added a pixel
        resized = min(resized[0], most[0]), min(resized[1], most[1])
    summary = f"taken as a scene, {cropped}in windows of {full[0]}x{full[1]} at zoom {zooms[0]:.3g} ({why})"
    return Plan([(x, y, width, height) for y in ys for x in xs], resized, overlap, summary)


def seam_distance(points: np.ndarray, window: Window, size: Size) -> np.ndarray:
    """How far (..., 2) points in a window lie from its nearest edge that is not the scene's own."""
    origin, extent = np.array(window[:2]), np.array(window[2:])
    before = np.where(origin > 0, points, np.inf)
    after = np.where(origin + extent < size, extent - points, np.inf)
    return np.minimum(before, after).min(-1)
