"""COCO's JSON. An annotation gives its polygons if it has any, and else its ``bbox``.

A ``bbox`` is left, top, width, height, which CVAT turns by the attribute ``rotation``; or it is
detectron2's cx, cy, w, h and degrees anticlockwise.
"""

import math
from typing import Any

from morcnn.data.formats import shapes
from morcnn.data.formats.json_files import JsonFile
from morcnn.data.formats.listing import MOST_LISTING_BYTES, ListedImage
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers
from morcnn.errors import DataError


def _outline(annotation: Any) -> list[Any]:
    """Its polygons' coordinates, joined. A run-length mask has none."""
    parts = annotation.get("segmentation")
    if not (parts and isinstance(parts, list)):
        return []
    return [value for part in parts for value in part] if isinstance(parts[0], list) else parts


def read_coco(
    path: str, classes: ClassTable, notes: Notes, *, polygons: bool = True
) -> list[ListedImage]:
    file = JsonFile(path, MOST_LISTING_BYTES)
    images: dict[str, ListedImage] = {}
    angles = []

    def add_image(image: Any) -> None:
        if str(image["id"]) in images:
            raise LineError("two images have one id")
        size = image.get("width"), image.get("height")
        images[str(image["id"])] = ListedImage(str(image["file_name"]), size, [], [])

    def corners(annotation: Any) -> list[float]:
        if polygons and (outline := _outline(annotation)):
            return shapes.around(numbers(map(str, outline)))
        match numbers(map(str, annotation["bbox"])):
            case [left, top, w, h]:
                (degrees,) = numbers([str((annotation.get("attributes") or {}).get("rotation", 0))])
                return shapes.cornered(left, top, w, h, degrees)
            case [x, y, w, h, degrees]:
                angles.append(abs(degrees))
                return shapes.centred(x, y, w, h, -math.radians(degrees))
        raise LineError("a bbox needs four numbers, or five for a rotated box")

    def add_object(annotation: Any) -> None:
        for key, known in ("image_id", images), ("category_id", names):
            if str(annotation[key]) not in known:
                raise LineError(f"{key} {str(annotation[key])[:40]} is not listed")
        if (label := classes.index(names[str(annotation["category_id"])], notes)) is not None:
            image = images[str(annotation["image_id"])]
            crowd = annotation.get("iscrowd") in (1, "1")
            (image.crowds if crowd else image.rows).append(Row(corners(annotation), label, crowd))

    categories = file.objects("categories")
    names = dict(file.parse_each(categories, lambda own: (str(own["id"]), str(own["name"]))))
    file.parse_each(file.objects("images"), add_image)
    file.parse_each(file.objects("annotations"), add_object)
    if 0 < max(angles, default=0) <= 2 * math.pi:
        raise DataError(
            f"{path}: the angles of its five-number boxes look like radians, which tools count in "
            "different ways. Give each box's corners as its segmentation."
        )
    return list(images.values())


def read_coco_boxes(path: str, classes: ClassTable, notes: Notes) -> list[ListedImage]:
    """Each ``bbox``, whatever polygons there are."""
    return read_coco(path, classes, notes, polygons=False)
