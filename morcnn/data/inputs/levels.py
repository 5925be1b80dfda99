"""From stored values to the network's levels of 0..255."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from morcnn.data.inputs.description import Range, Stream
from morcnn.data.inputs.source import Source, Window, strips
from morcnn.errors import DataError

NO_DATA = (104, 116, 124)
"""The levels of pixels without data: ImageNet's mean colour, which the network sees as zero."""
_TAIL = 0.001
"""The share of values that is clipped at either end."""
_SAMPLED_PIXELS = 1 << 16
_FILL_VALUES = (0, 65535, -999, -9999)
"""What people pad with, often without saying so."""
_FAR = 4
"""Any other lowest or highest value is fill if it lies this many spreads from the rest."""
_LEAST_LEVELS = 10


class Spread(NamedTuple):
    """An image's robust lowest, middle and highest value, over all its bands."""

    low: float
    median: float
    high: float


def sample(source: Source, window: Window, pixels: int = _SAMPLED_PIXELS) -> np.ndarray:
    """(N, bands): about that many pixels with data, evenly spaced."""
    step = math.ceil(math.sqrt(window[2] * window[3] / pixels))
    parts = []
    for strip in strips(window, step):
        values, known = source.read(strip)
        values = values[::step, ::step]
        own = (
            values.reshape(-1, values.shape[2]) if known is None else values[known[::step, ::step]]
        )
        parts.append(own.copy())  # a view would keep the strip in memory
    return np.concatenate(parts)


def _without_fill(values: np.ndarray) -> np.ndarray:
    """``values`` are sorted."""
    values = values[~np.isin(values, _FILL_VALUES, kind="sort")]
    if not values.size:
        return values
    rest = values[values.searchsorted(values[0], "right") : values.searchsorted(values[-1])]
    if not rest.size or rest[0] == rest[-1]:
        return values
    low, high = float(rest[0]), float(rest[-1])
    reach = _FAR * (high - low)
    return values[(values >= low - reach) & (values <= high + reach)]


def measure_spread(source: Source, window: Window) -> Spread:
    if source.inherited.get("spread"):
        return Spread(*source.inherited["spread"])
    pixels = sample(source, window)
    grey = (pixels[:, :1] == pixels).all()  # so that one band and three alike give the same
    values = np.sort(pixels[:, 0] if grey else pixels, axis=None)
    real = _without_fill(values)
    spread = Spread(0, 0, 0)
    # Where that leaves no contrast, the fill or the tails are the picture.
    for own, tail in (real, _TAIL), (real, 0), (values, 0):
        if own.size and spread.low == spread.high:
            clipped = int(tail * own.size)
            spread = Spread(*own[[clipped, own.size // 2, -1 - clipped]].tolist())
    return spread


def is_colour(source: Source) -> bool | None:
    """Judged by the middle of the image; None if that is blank."""
    width, height = (min(side, 1024) for side in source.size)
    middle = (source.size[0] - width) // 2, (source.size[1] - height) // 2, width, height
    pixels = sample(source, middle, 1024).astype(np.float32)
    if (pixels == pixels[:1]).all():
        return None
    return bool(np.ptp(pixels, axis=1).mean() > 0.01 * np.ptp(pixels))


def is_scaled(dtype: np.dtype, stream: Stream) -> bool:
    """8-bit values stay as they are, unless a range within 0..255 is fixed."""
    return dtype != np.uint8 or bool(stream.value_range and stream.value_range[1] <= 255)


def fixed_range(dtype: np.dtype, spread: Spread, stream: Stream, name: str) -> Range | None:
    """The stream's range for this image, or None if the image is stretched over its own."""
    if stream.value_range is None:
        wide = dtype == np.uint16 and spread.high - spread.low >= 1 << 14
        return (0, 65535) if stream.wide_16_bits_unstretched and wide else None
    low, high = stream.value_range
    levels_left = 255 * (min(high, spread.high) - max(low, spread.low)) / (high - low)
    flattened = levels_left < _LEAST_LEVELS or not low <= spread.median <= high
    if flattened and spread.low < spread.high:
        raise DataError(
            f"{name}: its values lie in {spread.low:g} to {spread.high:g}, so the fixed range of "
            f"{low:g} to {high:g} would flatten it. Give a range that suits it, or stretch each "
            "image over its own values: infrared_range='auto' or visible_range='auto' (in "
            "predict, --auto-range)."
        )
    return low, high


def to_levels(values: np.ndarray, value_range: Range) -> np.ndarray:
    """float32, with ``value_range`` as 0..255."""
    low, high = value_range
    levels = np.subtract(values, np.float32(low), dtype=np.float32)
    levels *= np.float32(255 / (high - low) if high > low else 0)
    return levels.clip(0, 255, out=levels)


def stretched(values: np.ndarray, spread: Spread) -> np.ndarray:
    """uint8, with the spread as 0..255."""
    levels = to_levels(values, (spread.low, spread.high))
    return np.atleast_3d(cv2.convertScaleAbs(levels))


def is_blank(levels: np.ndarray) -> bool:
    """Whether (..., bands) pixels are of one colour, but for a video codec's rounding."""
    pixels = levels.reshape(-1, levels.shape[-1])
    return not any(own.size and np.ptp(own, axis=0).max() > 2 for own in (pixels[::97], pixels))
