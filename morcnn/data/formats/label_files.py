"""The formats with a label file for each image, and how to tell them by their content."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from morcnn.data.formats.dota import read_dota
from morcnn.data.formats.dronevehicle import read_dronevehicle
from morcnn.data.formats.hrsc import read_hrsc
from morcnn.data.formats.robndbox import read_robndbox
from morcnn.data.formats.text import parse_rows, read_bytes
from morcnn.data.formats.yolo import read_yolo
from morcnn.data.labels import ClassTable, Notes, Row
from morcnn.errors import ConfigError, DataError

Reader = Callable[[str, ClassTable, tuple[int, int], Notes], list[Row]]


class LabelFormat(NamedTuple):
    read: Reader
    suffix: str


LABEL_FORMATS = {
    "dota": LabelFormat(read_dota, ".txt"),
    "yolo": LabelFormat(read_yolo, ".txt"),
    "robndbox": LabelFormat(read_robndbox, ".xml"),
    "dronevehicle": LabelFormat(read_dronevehicle, ".xml"),
    "hrsc": LabelFormat(read_hrsc, ".xml"),
}
_XML_SIGNS = {b"<robndbox": "robndbox", b"<polygon": "dronevehicle", b"<hrsc_image": "hrsc"}


def named_format(name: str) -> LabelFormat:
    if name not in LABEL_FORMATS:
        raise ConfigError(f"label_format is '{name}'; it can be {', '.join(LABEL_FORMATS)}.")
    return LABEL_FORMATS[name]


def _text_format(fields: list[str]) -> str | None:
    with suppress(ValueError):
        if len(fields) in (5, 9) and max(abs(float(field)) for field in fields[1:]) <= 2:
            return "yolo"
    return "dota" if len(fields) >= 9 else None


def recognise_format(paths: Iterable[str]) -> str:
    """By the first file that shows it."""
    default = "dota"
    for path in paths:
        with suppress(DataError):  # it is named when it is read
            if path.casefold().endswith(".xml"):
                content, default = read_bytes(path).lower(), "robndbox"
                found = [name for sign, name in _XML_SIGNS.items() if sign in content]
            else:
                found = parse_rows(path, _text_format)
            if found:
                return found[0]
    return default
