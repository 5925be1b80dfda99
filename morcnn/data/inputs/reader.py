"""Open an image with the one decoder for its kind, which is told by content and not by name."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from morcnn.data.inputs.orientation import Orientation
from morcnn.data.inputs.photographs import Photograph
from morcnn.data.inputs.source import ArraySource, Bands, Source
from morcnn.errors import DataError

Input = str | Path | np.ndarray
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".pgm", ".ppm"),
    *(".tif", ".tiff", ".jp2", ".j2k"),
)
_RASTER_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\0\0\0\x0cjP  ", b"\xffO\xffQ")
"""TIFF and BigTIFF in either byte order; JPEG 2000 as a file and as a bare stream."""
_MOST_PIXELS_IN_MEMORY = 1 << 28


def _world_file(path: str) -> str | None:
    stem, suffix = os.path.splitext(path)
    endings = f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"
    names = (stem + case(ending) for ending in endings for case in (str.lower, str.upper))
    return next((name for name in names if os.access(name, os.F_OK)), None)


def _is_raster(path: str) -> bool:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(8).startswith(_RASTER_STARTS)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def _open_raster(
    path: str, orientation: Orientation | None, bands: Bands
) -> AbstractContextManager[Source]:
    from morcnn.data.inputs.rasters import open_raster  # rasterio takes a while to import

    return open_raster(path, orientation, bands)


@contextmanager
def open_source(
    given: Input, array_name: str = "the array", bands: Bands = None
) -> Iterator[Source]:
    if not isinstance(given, str | Path):
        yield ArraySource(given, array_name, bands)
        return
    path = str(given)
    if _is_raster(path):
        with _open_raster(path, None, bands) as raster:
            yield raster
        return
    photograph, world_file = Photograph(path), _world_file(path)
    large = photograph.size[0] * photograph.size[1] > _MOST_PIXELS_IN_MEMORY
    needs_gdal = large or (bands and not photograph.inherited.get("bands"))
    if not (needs_gdal or world_file or os.access(f"{path}.aux.xml", os.F_OK)):
        yield photograph
        return
    with _open_raster(path, photograph.orientation, bands) as raster:
        if world_file and raster.transform is None:
            raise DataError(
                f"{path}: GDAL takes no georeference from {world_file}. It must hold six numbers as "
                "plain text, beside a JPEG, PNG or BMP. Mend or remove it."
            )
        yield raster if needs_gdal or raster.transform is not None else photograph
