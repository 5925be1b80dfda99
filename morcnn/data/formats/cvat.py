"""CVAT's XML for images: each ``image`` holds its shapes, with all numbers as attributes."""

import math
import re
from xml.etree.ElementTree import Element

from morcnn.data.formats import shapes
from morcnn.data.formats.listing import MOST_LISTING_BYTES, ListedImage
from morcnn.data.formats.xml import XmlFile
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers


def _corners(shape: Element) -> list[float] | None:
    def values(*names: str) -> list[float]:
        return numbers(map(shape.get, names))

    (degrees,) = numbers([shape.get("rotation", "0")])  # clockwise, about the centre
    match shape.tag:
        case "box":
            left, top, right, bottom = values("xtl", "ytl", "xbr", "ybr")
            return shapes.cornered(left, top, right - left, bottom - top, degrees)
        case "ellipse":
            x, y, rx, ry = values("cx", "cy", "rx", "ry")
            return shapes.centred(x, y, 2 * rx, 2 * ry, math.radians(degrees))
        case "mask":
            return shapes.cornered(*values("left", "top", "width", "height"))
        case "polygon":
            return shapes.around(numbers(re.split("[,;]", shape.get("points", ""))))
    return None


def read_cvat(path: str, classes: ClassTable, notes: Notes) -> list[ListedImage]:
    file = XmlFile(path, "annotations", MOST_LISTING_BYTES)

    def refuse(_: Element) -> None:
        raise LineError("this is 'CVAT for video'; export the task as 'CVAT for images'")

    def parse(shape: Element) -> Row | None:
        if (corners := _corners(shape)) is None:
            notes[f"shapes of type {shape.tag} dropped"] += 1
            return None
        label = classes.index(shape.get("label", "").strip(), notes)
        return None if label is None else Row(corners, label)

    def parse_image(image: Element) -> ListedImage:
        if not (name := image.get("name")):
            raise LineError("an <image> with no name")
        size = image.get("width"), image.get("height")
        return ListedImage(name, size, file.parse_each(image, parse), [])

    file.parse_each(file.tree.findall("track"), refuse)
    return file.parse_each(file.tree.findall("image"), parse_image)
