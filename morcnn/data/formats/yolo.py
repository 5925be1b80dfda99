"""YOLO's text, with the class by number and the rest as shares of the image's size.

A row is an upright box, ``class cx cy w h``, or a polygon, ``class x1 y1 ... xn yn``; an oriented
box is a polygon of four corners.
"""

import functools

from morcnn.data.formats import shapes
from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers

_UPRIGHT, _ORIENTED = 5, 9
"""A row's number of fields."""


def read_yolo(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    lengths = set[int]()

    @functools.cache
    def has_polygons() -> bool:
        """Rows may then differ in length. Among boxes, that means that one was cut short."""
        return max(parse_rows(path, len)) > _ORIENTED

    def parse(fields: list[str]) -> Row:
        if len(fields) < _UPRIGHT or len(fields) % 2 == 0:
            raise LineError(
                f"{len(fields)} fields; expected class x1 y1 ... x4 y4 or class cx cy w h"
            )
        lengths.add(len(fields))
        if len(lengths) > 1 and not has_polygons():
            raise LineError(f"{len(fields)} fields, unlike the boxes above it")
        label, shares = classes.numbered(fields[0]), numbers(fields[1:])
        if max(map(abs, shares)) > 2:
            raise LineError("corners must be shares of the image's size, from 0 to 1, not pixels")
        pixels = [value * size[i % 2] for i, value in enumerate(shares)]
        upright = len(fields) == _UPRIGHT
        return Row(shapes.centred(*pixels) if upright else shapes.around(pixels), label)

    return parse_rows(path, parse)
