"""A tile's pixels. They keep their stored values, and a deep tile notes its whole image's spread."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from morcnn.data.images import write_image
from morcnn.data.inputs.levels import NO_DATA
from morcnn.data.inputs.scene import Scene
from morcnn.data.inputs.source import Window
from morcnn.data.inputs.tile_notes import format_note
from morcnn.data.tiles import Tile
from morcnn.errors import DataError
from morcnn.system.files import replacing

_HOLDS = {".png": (np.uint8, np.uint16), ".jpg": (np.uint8,), ".bmp": (np.uint8,)}
"""The types that a format can hold. TIFF holds all."""


def _filled(
    values: np.ndarray, known: np.ndarray | None, side: int, fill: np.ndarray
) -> np.ndarray:
    """A square tile, with ``fill`` beyond the image and where it has no data."""
    height, width = values.shape[:2]
    if known is None and (height, width) == (side, side):
        return values
    colour = (fill if values.dtype.kind == "f" else fill.round()).astype(values.dtype)
    tile = np.tile(np.tile(colour, (side, 1)), (side, 1, 1))
    tile[:height, :width] = values if known is None else np.where(known[..., None], values, colour)
    return tile


def write_tile(
    scene: Scene, tile: Tile, area: Window, folders: Sequence[Path], suffix: str | None
) -> None:
    """One file in each modality's folder: by default PNG, or TIFF for values that PNG cannot hold.

    It shows nothing beyond ``area``.
    """
    side, right, bottom = int(tile.side), area[0] + area[2], area[1] + area[3]
    window = tile.x, tile.y, min(side, right - tile.x), min(side, bottom - tile.y)
    stored, known = scene.stored(window)
    for folder, (modality, values) in zip(folders, stored.items(), strict=True):
        own = suffix or (".png" if values.dtype in _HOLDS[".png"] else ".tif")
        if values.dtype not in _HOLDS.get(own, [values.dtype]):
            name = scene.sources[modality].name
            raise DataError(f"{name}: {own} cannot hold {values.dtype} pixels; leave out --format")
        spread = None if values.dtype == np.uint8 else scene.spread(modality)
        low, _, high = spread or (0, 0, 255)
        fill = low + np.array(NO_DATA) / 255 * (high - low)
        bands = scene.description.stream(modality).bands
        note = format_note(spread, scene.ground_resolution, bands, scene.one_file)
        with replacing(folder / f"{tile.name}{own}") as temporary:
            write_image(temporary, _filled(values, known, side, fill), note)
