"""Give each image its objects from a file that lists them all."""

import functools
import os
from collections import Counter
from pathlib import PurePosixPath

from morcnn.data.formats.label_files import LISTING_FORMATS
from morcnn.data.formats.listing import ListedImage
from morcnn.data.labels import ClassTable, Notes
from morcnn.data.pairing import Pairing
from morcnn.errors import DataError


@functools.lru_cache(4)
def _read(
    path: str, label_format: str, classes: ClassTable, *stamp: int
) -> tuple[list[ListedImage], Notes]:
    """A run asks for each split several times. ``stamp`` changes when the file does."""
    notes: Notes = Counter()
    return LISTING_FORMATS[label_format].read(path, classes, notes), notes


def listed_by_stem(
    path: str, label_format: str, classes: ClassTable, pairing: Pairing, notes: Notes
) -> dict[int | None, dict[str, ListedImage]]:
    """By the image of a pair that each is named after (None, if both or neither), and then by stem."""
    own = os.stat(path)
    stamp = own.st_ino, own.st_size, own.st_mtime_ns, own.st_ctime_ns
    images, own_notes = _read(path, label_format, classes, *stamp)
    notes += own_notes
    found: dict[int | None, dict[str, ListedImage]] = {}
    for image in images:
        (stem, *_) = pairing.stems_named(image.name)
        file_stem = PurePosixPath(image.name.replace("\\", "/")).stem
        by_stem = found.setdefault(pairing.image_named(stem, file_stem), {})
        if (earlier := by_stem.setdefault(stem, image)) is not image:
            raise DataError(f"{path} lists one image twice, as {earlier.name} and {image.name}")
    return found
