"""TIFF, JPEG 2000 and georeferenced images, read by window through rasterio."""

import functools
import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import rasterio
from PIL import ExifTags, TiffImagePlugin
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import CRSError, RasterioError
from rasterio.transform import from_gcps

from morcnn.data.inputs.orientation import Orientation
from morcnn.data.inputs.source import (
    MOST_PIXELS_AT_ONCE,
    Bands,
    Pixels,
    Size,
    Source,
    Window,
    check_bands,
)
from morcnn.data.inputs.tile_notes import NOTE_KEY, parse_note
from morcnn.errors import DataError

MOST_SIDE = 1 << 18
_MOST_PIXELS_UNSHRUNK = 1 << 27
"""A window up to this is resized by OpenCV, as a photograph is, and a larger one by GDAL."""
_DRIVERS = ["GTiff", "JP2OpenJPEG", "PNG", "JPEG", "BMP", "WEBP", "PNM"]
"""Image formats only: GDAL's others can name further files and URLs to read."""
_SETTINGS = {
    "GDAL_CACHEMAX": 256 << 20,
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # it passes over a truncation
}
_BGR = ("blue", "green", "red")


def _bands(file: Any) -> list[int]:
    """Blue, green and red where the file names them; else its first three as RGB, or its first."""
    described = [str(name).casefold() for name in file.descriptions]
    for names in described, [kind.name for kind in file.colorinterp]:
        if set(_BGR) <= set(names):
            return [names.index(name) + 1 for name in _BGR]
    return [3, 2, 1] if file.count >= 3 else [1]


def _palette(file: Any) -> np.ndarray | None:
    """(entries, 3) BGR, for a file of colour numbers."""
    if file.colorinterp[0] != ColorInterp.palette:
        return None
    colours = np.zeros((np.iinfo(file.dtypes[0]).max + 1, 3), np.uint8)
    for number, colour in file.colormap(1).items():
        colours[number] = colour[2::-1]
    return colours


def _tiff_pages(path: str) -> list[Any]:
    """The tags of its first two pages."""
    pages: list[Any] = []
    with open(path, "rb") as file, suppress(SyntaxError, ValueError, OSError):
        start = file.read(16)
        header = b"II+\0" + start[4:] if b"+" in start[2:4] else start[:8]  # BigTIFF's is longer
        place = TiffImagePlugin.ImageFileDirectory_v2(header, start[:2]).next
        while place and len(pages) < 2:
            pages.append(tags := TiffImagePlugin.ImageFileDirectory_v2(header, start[:2]))
            file.seek(place)
            tags.load(file)
            place = tags.next
    return pages


def _check_one_picture(path: str, pages: list[Any]) -> None:
    """GDAL reads the first page. Others may be its thumbnails or masks, but not its equals."""
    tag = ExifTags.Base
    kinds = [page.get(tag.NewSubfileType, 0) for page in pages]
    widths = [page.get(tag.ImageWidth, 0) for page in pages]
    if len(pages) == 2 and kinds[1] in (0, 2) and widths[1] >= widths[0]:  # 2: one of many pages
        raise DataError(
            f"{path} holds several pages, and it is not plain which is the image. Save it as one "
            "page, with its bands together."
        )


def _georeference(file: Any) -> tuple[Any, Any]:
    """The transform and coordinate system, also from control points that lie on one grid."""
    if not (file.transform.is_identity or file.transform.is_degenerate):
        return file.transform, file.crs
    points, crs = file.gcps
    if len(points) >= 3 and not (fitted := from_gcps(points)).is_degenerate:
        errors = (math.dist(~fitted @ (own.x, own.y), (own.col, own.row)) for own in points)
        if max(errors) < 1:
            return fitted, crs
    return None, None


def _crs_beside(path: str) -> Any:
    """GIS programs save it in a ``.prj`` file beside a world file, where GDAL does not look."""
    for suffix in ".prj", ".PRJ":
        with suppress(OSError, UnicodeError, CRSError):
            return rasterio.CRS.from_wkt(Path(path).with_suffix(suffix).read_text("utf-8-sig"))
    return None


class Raster(Source):
    def __init__(self, file: Any, path: str, orientation: Orientation, bands: Bands) -> None:
        if max(file.shape) > MOST_SIDE:
            raise DataError(
                f"{path}: {file.width}x{file.height} pixels; the limit is {MOST_SIDE:,} a side"
            )
        self.inherited = parse_note(file.tags().get(NOTE_KEY))
        bands = None if self.inherited.get("bands") else bands  # a tile has only the chosen ones
        check_bands(bands, file.count, path)
        self.file, self.name, self.bands = file, path, list(bands[::-1]) if bands else _bands(file)
        pages = _tiff_pages(path) if file.driver == "GTiff" else []
        _check_one_picture(path, pages)
        self.transform, crs = _georeference(file)
        if self.transform is not None:  # a georeference is to the pixels as stored
            orientation = Orientation()
        elif pages:  # GDAL neither applies this tag nor reports it
            orientation = Orientation.of_tag(pages[0].get(ExifTags.Base.Orientation))
        self.orientation, self.size = orientation, orientation.size((file.width, file.height))
        self._inverted = file.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"
        self._deep = file.dtypes[0] != "uint8"
        self._palette = None if self._inverted and self._deep else _palette(file)
        if self.transform is not None:
            self.crs = crs or _crs_beside(path)

    @functools.cached_property
    def _masked(self) -> bool:
        """GDAL calls any fourth 8-bit band alpha, near infrared too. A real one is all or nothing."""
        flags = self.file.mask_flag_enums[self.bands[0] - 1]
        if MaskFlags.alpha not in flags:
            return MaskFlags.all_valid not in flags
        if self.transform is None:
            return False
        shape = min(self.file.height, 256), min(self.file.width, 256)
        alpha = self.file.read_masks(self.bands[0], out_shape=shape)
        opaque = np.mean(alpha == 255)
        return bool(opaque > 0 and opaque + np.mean(alpha == 0) > 0.95)

    def _values(self, where: dict[str, Any], shape: tuple[int, int]) -> np.ndarray:
        kind = self.file.dtypes[0].replace("complex_int16", "complex64")
        values = np.empty((*shape, len(self.bands)), kind)
        method = Resampling.bilinear if self._palette is None else Resampling.nearest
        self.file.read(self.bands, out=values.transpose(2, 0, 1), resampling=method, **where)
        if self._palette is not None:
            return self._palette[values[..., 0]]
        if self._inverted:  # zero is white
            return -values if values.dtype.kind in "fc" else ~values
        bits = int(self.file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))
        return values if self._deep or bits == 8 else values * np.uint8(255 // (2**bits - 1))

    def _decode(self, window: Window, size: Size) -> Pixels:
        where = {
            "window": rasterio.windows.Window(*self.orientation.stored_window(window, self.size))
        }
        width, height = self.orientation.size(size)
        try:
            values, known = self._values(where, (height, width)), None
            if self._masked:
                shape = len(self.bands), height, width
                masks = self.file.read_masks(self.bands, out_shape=shape, **where)
                known = self.orientation.displayed(masks.any(0))
        except RasterioError as error:
            cause = error.__cause__ or error
            raise DataError(f"{self.name}: the image is truncated or damaged ({cause})") from None
        return Pixels.of(self.orientation.displayed(values), known)

    @functools.cached_property
    def _whole(self) -> Pixels:
        return self._decode((0, 0, *self.size), self.size)

    def read(self, window: Window, size: Size | None = None) -> Pixels:
        if self.size[0] * self.size[1] <= MOST_PIXELS_AT_ONCE:
            return self._whole.cropped(window).resized(size)
        if size and window[2] * window[3] > _MOST_PIXELS_UNSHRUNK:
            return self._decode(window, size)
        return self._decode(window, window[2:]).resized(size)


def _gdal_name(path: str) -> str:
    """Absolute, so that it is no URL. rasterio takes UTF-8 only, so other bytes go percent-encoded."""
    path = os.path.abspath(path)
    if path.encode(errors="replace").decode() == path:
        return path
    return f"/vsicached?file={quote(os.fsencode(path))}"


@contextmanager
def open_raster(path: str, orientation: Orientation | None, bands: Bands) -> Iterator[Raster]:
    with rasterio.Env(**_SETTINGS):
        try:
            with warnings.catch_warnings():  # that it is no map, or has odd tags
                warnings.simplefilter("ignore")
                file = rasterio.io.DatasetReader(_gdal_name(path), driver=_DRIVERS)
                raster = Raster(file, path, orientation or Orientation(), bands)
        except (RasterioError, CRSError, UnicodeError):
            raise DataError(f"{path}: not an image, or damaged") from None
        with file:
            yield raster
