"""The label formats by name, and how to tell them by their content."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from morcnn.data.formats.coco import read_coco, read_coco_boxes
from morcnn.data.formats.cvat import read_cvat
from morcnn.data.formats.dota import read_dota
from morcnn.data.formats.dronevehicle import read_dronevehicle
from morcnn.data.formats.hrsc import read_hrsc
from morcnn.data.formats.labelme import read_labelme
from morcnn.data.formats.listing import MOST_LISTING_BYTES, ListedImage
from morcnn.data.formats.robndbox import read_robndbox
from morcnn.data.formats.text import parse_rows, read_bytes
from morcnn.data.formats.yolo import read_yolo
from morcnn.data.labels import ClassTable, Notes, Row
from morcnn.data.pairing import files_by_stem, may_be_label
from morcnn.errors import ConfigError, DataError

AUTO = "auto"
Reader = Callable[[str, ClassTable, tuple[int, int], Notes], list[Row]]


class LabelFormat(NamedTuple):
    """With a file for each image."""

    read: Reader
    suffix: str


class ListingFormat(NamedTuple):
    """With one file for all images."""

    read: Callable[[str, ClassTable, Notes], list[ListedImage]]
    suffix: str


LABEL_FORMATS = {
    "dota": LabelFormat(read_dota, ".txt"),
    "yolo": LabelFormat(read_yolo, ".txt"),
    "voc": LabelFormat(read_robndbox, ".xml"),
    "robndbox": LabelFormat(read_robndbox, ".xml"),
    "dronevehicle": LabelFormat(read_dronevehicle, ".xml"),
    "hrsc": LabelFormat(read_hrsc, ".xml"),
    "labelme": LabelFormat(read_labelme, ".json"),
}
LISTING_FORMATS = {
    "coco": ListingFormat(read_coco, ".json"),
    "coco-boxes": ListingFormat(read_coco_boxes, ".json"),
    "cvat": ListingFormat(read_cvat, ".xml"),
}
_SIGNS = {
    ".xml": {
        rb"<annotations[\s>]": "cvat",
        b"<robndbox": "robndbox",
        b"<polygon": "dronevehicle",
        b"<hrsc_image": "hrsc",
    },
    ".json": {rb'"shapes"\s*:': "labelme", rb'"categories"\s*:': "coco"},
}
_WITHOUT_A_SIGN = {".txt": "dota", ".xml": "robndbox", ".json": "labelme"}
_FILES_TRIED = 200


def check_format_name(name: str) -> None:
    if name not in (known := (AUTO, *LABEL_FORMATS, *LISTING_FORMATS)):
        raise ConfigError(f"label_format is '{name}'; it can be {', '.join(known)}.")


def _text_format(fields: list[str]) -> str | None:
    with suppress(ValueError):
        if len(fields) >= 5 and max(abs(float(field)) for field in fields[1:]) <= 2:
            return "yolo"
    return "dota" if len(fields) >= 9 else None


def _shown_by(path: str, suffix: str) -> list[str]:
    if suffix == ".txt":
        return parse_rows(path, _text_format)
    content = read_bytes(path, MOST_LISTING_BYTES).lower()
    return [name for sign, name in _SIGNS[suffix].items() if re.search(sign, content)]


def _first_shown(paths: Iterable[str], suffix: str) -> str:
    """Empty text files show nothing, and there may be any number of them. Pascal VOC has no sign."""
    for tried, path in enumerate(paths):
        with suppress(DataError):  # it is named when it is read
            if found := _shown_by(path, suffix):
                return found[0]
        if tried == _FILES_TRIED and suffix != ".txt":
            break
    return _WITHOUT_A_SIGN[suffix]


def _label_files(place: Path, suffix: str) -> list[str]:
    if place.is_file():
        return [str(place)] if place.suffix.casefold() == suffix else []
    found = files_by_stem(place, [suffix]).items()
    return [path for stem, path in found if may_be_label(stem)]


def recognise_format(place: Path) -> str:
    """Of a file, or of the commonest kind of file in a folder."""
    kinds = {suffix: _label_files(place, suffix) for suffix in _WITHOUT_A_SIGN}
    first, second, _ = sorted(kinds, key=lambda suffix: -len(kinds[suffix]))
    if 2 * len(kinds[second]) > len(kinds[first]):
        names = [_first_shown(kinds[suffix], suffix) for suffix in (first, second)]
        raise DataError(
            f"{place} holds both {first} and {second} files, such as {kinds[first][0]} and "
            f"{kinds[second][0]}. Say which are the labels: set label_format to {' or '.join(names)}."
        )
    return _first_shown(kinds[first], first)


def listing_file(place: Path, label_format: str) -> str:
    """The file itself, or a folder's only one of that kind, as Roboflow leaves it among the images."""
    suffix = LISTING_FORMATS[label_format].suffix
    if len(found := _label_files(place, suffix)) != 1:
        raise DataError(
            f"{place} holds {len(found)} {suffix} files, and {label_format} labels are one. "
            "Name that file as the labels."
        )
    return found[0]
