"""YOLO's text, with the class by number and the rest as shares of the image's size.

A file's rows are all oriented, ``class x1 y1 ... x4 y4``, or all upright, ``class cx cy w h``.
"""

from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers

_ROWS = {9: "class x1 y1 ... x4 y4", 5: "class cx cy w h"}


def _upright_corners(x: float, y: float, w: float, h: float) -> list[float]:
    if min(w, h) < 0:
        raise LineError("a width or height is negative")
    left, top, right, bottom = x - w / 2, y - h / 2, x + w / 2, y + h / 2
    return [left, top, right, top, right, bottom, left, bottom]


def read_yolo(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    expected = _ROWS

    def parse(fields: list[str]) -> Row:
        nonlocal expected
        if len(fields) not in expected:
            raise LineError(f"{len(fields)} fields; expected {' or '.join(expected.values())}")
        expected = {len(fields): expected[len(fields)]}
        label, shares = classes.numbered(fields[0]), numbers(fields[1:])
        if max(map(abs, shares)) > 2:
            raise LineError("corners must be shares of the image's size, from 0 to 1, not pixels")
        corners = shares if len(shares) == 8 else _upright_corners(*shares)
        return Row([value * size[i % 2] for i, value in enumerate(corners)], label)

    return parse_rows(path, parse)
