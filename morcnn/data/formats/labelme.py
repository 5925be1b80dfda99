"""LabelMe's JSON, which X-AnyLabeling writes too: ``shapes``, each with a label, a type and points."""

import math
from typing import Any

from morcnn.data.formats import shapes
from morcnn.data.formats.json_files import JsonFile
from morcnn.data.labels import ClassTable, LineError, Notes, Row, check_size, numbers

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def _corners(kind: str, points: list[float]) -> list[float]:
    if kind in ("polygon", "rotation", "oriented_rectangle", "quadrilateral"):
        return shapes.around(points)
    if kind in ("rectangle", "mask") and len(points) in (4, 8):  # a mask's points are its bounds
        xs, ys = points[::2], points[1::2]
        return shapes.between(min(xs), min(ys), max(xs), max(ys))
    if kind == "circle" and len(points) == 4:  # its centre, and a point on it
        side = 2 * math.dist(points[:2], points[2:])
        return shapes.centred(points[0], points[1], side, side)
    raise LineError(f"a shape of type {kind[:40]!r} with {len(points) // 2} points is not known")


def read_labelme(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    """Polygons with one label and one ``group_id`` are parts of one object."""
    file, rows = JsonFile(path), dict[object, Row]()
    outlines: dict[object, list[float]] = {}

    def parse(shape: Any) -> None:
        kind = shape.get("shape_type") or "polygon"
        if kind in _WITHOUT_AREA:
            notes["points and lines dropped"] += 1
            return
        if (label := classes.index(str(shape["label"]).strip(), notes)) is None:
            return
        points = numbers(str(value) for x, y in shape["points"] for value in (x, y))
        grouped = kind == "polygon" and shape.get("group_id") is not None
        key = (label, shape["group_id"]) if grouped else id(shape)
        outlines[key] = outlines.get(key, []) + points
        difficult = str(shape.get("difficult")).casefold() in ("true", "1")
        rows[key] = Row(_corners(kind, outlines[key]), label, difficult)

    file.parse_each(file.objects("shapes"), parse)
    check_size(path, (file.content.get("imageWidth"), file.content.get("imageHeight")), size)
    return list(rows.values())
