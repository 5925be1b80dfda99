"""Open an image with the one decoder for its kind, which is told by content and not by name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from morcnn.data.inputs.photographs import Photograph
from morcnn.data.inputs.source import ArraySource, Source
from morcnn.errors import DataError

Input = str | Path | np.ndarray
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".pgm", ".ppm"),
    *(".tif", ".tiff", ".jp2", ".j2k"),
)
_RASTER_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\0\0\0\x0cjP  ", b"\xffO\xffQ")
"""TIFF and BigTIFF in either byte order; JPEG 2000 as a file and as a bare stream."""
_MOST_PIXELS_IN_MEMORY = 1 << 28


def _has_map_files(path: str) -> bool:
    """Whether a world file or GDAL's ``.aux.xml`` lies beside a photograph."""
    stem, suffix = os.path.splitext(path)
    endings = f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"
    names = [stem + case(ending) for ending in endings for case in (str.lower, str.upper)]
    return any(os.access(name, os.F_OK) for name in (*names, f"{path}.aux.xml"))


def _is_raster(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(8).startswith(_RASTER_STARTS)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


@contextmanager
def open_source(given: Input, array_name: str = "the array") -> Iterator[Source]:
    if not isinstance(given, str | Path):
        yield ArraySource(given, array_name)
        return
    path = str(given)
    photograph = None if _is_raster(path) else Photograph(path)
    if photograph and photograph.size[0] * photograph.size[1] > _MOST_PIXELS_IN_MEMORY:
        orientation, photograph = photograph.orientation, None
    elif photograph and not _has_map_files(path):
        yield photograph
        return
    else:
        orientation = None
    from morcnn.data.inputs.rasters import open_raster  # rasterio takes a while to import

    with open_raster(path, orientation) as raster:
        yield photograph if photograph and raster.transform is None else raster
