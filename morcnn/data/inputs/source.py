"""Pixels at their stored depth, read by window, whatever holds them."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import cv2
import numpy as np

from morcnn.errors import DataError

Size = tuple[int, int]
"""Width and height."""
Window = tuple[int, int, int, int]
"""x, y, width, height."""
Bands = tuple[int, ...] | None
"""One band, or those for red, green and blue, counted from 1. None leaves the choice to the file."""
MOST_PIXELS_AT_ONCE = 1 << 24
"""Larger reads go by strips, or shrink as they read."""
_STRIP_PIXELS = 1 << 20
_OPENCV_TYPES = (np.uint8, np.uint16, np.int16, np.float32)


class Pixels(NamedTuple):
    values: np.ndarray
    """(H, W, 1) grey or (H, W, 3) BGR, of a type that OpenCV takes, and finite."""
    known: np.ndarray | None = None
    """(H, W): where there are data, if not everywhere."""

    @classmethod
    def of(cls, values: np.ndarray, known: np.ndarray | None = None) -> "Pixels":
        """From numbers of any type. Complex SAR gives its amplitude; NaN and infinity are no data."""
        if np.iscomplexobj(values):
            values = np.abs(values)
        if values.dtype not in _OPENCV_TYPES:
            with np.errstate(over="ignore"):
                values = values.astype(np.float32)
        if values.dtype == np.float32 and not (finite := np.abs(values) < 1e30).all():
            values = np.where(finite, values, np.float32(0))
            known = finite.all(2) if known is None else known & finite.all(2)
        return cls(values, None if known is None or known.all() else known)

    def cropped(self, window: Window) -> "Pixels":
        x, y, width, height = window
        part = np.s_[y : y + height, x : x + width]
        return Pixels(self.values[part], None if self.known is None else self.known[part])

    def resized(self, size: Size | None, method: int = cv2.INTER_LINEAR) -> "Pixels":
        if size is None or size == self.values.shape[1::-1]:
            return self
        values = np.atleast_3d(cv2.resize(self.values, size, interpolation=method))
        if self.known is None:
            return Pixels(values)
        whole = cv2.resize(self.known * np.uint8(255), size, interpolation=method) == 255
        return Pixels(values, whole)


class Source:
    """One image, as displayed."""

    name: str
    size: Size
    transform: Any = None
    """For a map, rasterio's affine transform from pixels to the ground."""
    crs: Any = None
    inherited: Mapping[str, Any] = {}
    """For a tile, what ``morcnn split`` noted in it about the image that it was cut from."""

    def read(self, window: Window, size: Size | None = None) -> Pixels:
        """The window, resized if a size is given."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise if the file is damaged."""
        for strip in strips((0, 0, *self.size)):
            self.read(strip)


def strips(window: Window, rows_multiple: int = 1) -> Iterator[Window]:
    """The window from top to bottom, in parts that fit in memory."""
    x, y, width, height = window
    rows = max(1, _STRIP_PIXELS // width // rows_multiple) * rows_multiple
    for top in range(0, height, rows):
        yield x, y + top, width, min(rows, height - top)


def check_bands(bands: Bands, count: int, name: str) -> None:
    if bands and max(bands) > count:
        raise DataError(
            f"{name} has {count} band{'s' * (count > 1)}, so no band {max(bands)}. Choose others with "
            "visible_bands or infrared_bands (--visible-bands, --infrared-bands)."
        )


class ArraySource(Source):
    """An (H, W) array, or (H, W, 1, 3 or 4) in RGB order, or any number of ``bands`` to choose from.
    A masked array's mask is no data."""

    def __init__(self, array: Any, name: str, bands: Bands = None) -> None:
        image = np.asarray(array)
        shaped = image.ndim == 2 or (image.ndim == 3 and (bands or image.shape[2] in (1, 3, 4)))
        if not (shaped and image.size and image.dtype.kind in "buifc"):
            raise DataError(
                f"{name}: expected (H, W) or (H, W, 3) RGB numbers; got {image.shape} {image.dtype}"
            )
        if bands:
            check_bands(bands, np.atleast_3d(image).shape[2], name)
            image = np.atleast_3d(image)[..., np.subtract(bands, 1)]
        known: Any = ~np.atleast_3d(array.mask).all(2) if np.ma.is_masked(array) else None
        self.pixels = Pixels.of(np.ascontiguousarray(np.atleast_3d(image)[..., 2::-1]), known)
        self.name, self.size = name, (image.shape[1], image.shape[0])

    def read(self, window: Window, size: Size | None = None) -> Pixels:
        return self.pixels.cropped(window).resized(size)
