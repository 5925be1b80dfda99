"""JPEG, PNG, BMP, WebP and PNM files. OpenCV decodes them; Pillow reads their headers alone."""

import ctypes
import functools
import os
import platform

import cv2
import numpy as np
from PIL import ExifTags, Image

from morcnn.data.inputs.orientation import Orientation
from morcnn.data.inputs.source import MOST_PIXELS_AT_ONCE, Pixels, Size, Source, Window
from morcnn.data.inputs.tile_notes import NOTE_KEY, parse_note
from morcnn.errors import DataError

MOST_PIXELS = 1 << 30
"""OpenCV's own limit: 32,768 squared."""
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "PPM")
_LAST_BYTES = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}
_AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION


def _release_free_memory() -> None:
    """OpenCV copies what it decodes, and our commands tell glibc to keep freed memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class Photograph(Source):
    """Decoded at the first read, without alpha."""

    def __init__(self, path: str) -> None:
        self.name = path
        host_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            with open(path, "rb") as file, Image.open(file, formats=_FORMATS) as header:
                tags = header.getexif() if "exif" in header.info else Image.Exif()
                self.orientation = Orientation.of_tag(tags.get(ExifTags.Base.Orientation))
                self.size = self.orientation.size(header.size)
                self.inherited = parse_note(header.info.get(NOTE_KEY))
                file.seek(-8, os.SEEK_END)
                self._ends_whole = file.read().endswith(_LAST_BYTES.get(str(header.format), ()))
        except (Image.UnidentifiedImageError, SyntaxError, ValueError):
            raise DataError(f"{path}: not an image, or damaged") from None
        except OSError as error:
            raise DataError(f"{path}: {error.strerror or error}") from None
        finally:
            Image.MAX_IMAGE_PIXELS = host_limit

    @functools.cached_property
    def _pixels(self) -> Pixels:
        width, height = self.size
        if width * height > MOST_PIXELS:
            raise DataError(f"{self.name}: {width}x{height} pixels; the limit is {MOST_PIXELS:,}")
        try:
            stored = cv2.imdecode(np.fromfile(self.name, np.uint8), _AS_STORED)
        except OSError as error:
            raise DataError(f"{self.name}: {error.strerror}") from None
        except cv2.error:
            stored = None
        if stored is None or self.orientation.size(stored.shape[1::-1]) != self.size:
            raise DataError(f"{self.name}: the image is truncated or damaged")
        if width * height > MOST_PIXELS_AT_ONCE:
            _release_free_memory()
        return Pixels.of(self.orientation.displayed(np.atleast_3d(stored)[..., :3]))

    def read(self, window: Window, size: Size | None = None) -> Pixels:
        return self._pixels.cropped(window).resized(size)

    def check(self) -> None:
        """A whole JPEG or PNG is told by its last bytes, without decoding."""
        if not self._ends_whole:
            super().check()
