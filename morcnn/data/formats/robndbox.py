"""Pascal VOC's XML with ``robndbox`` objects, as roLabelImg, HIT-UAV and DIOR-R write it.

roLabelImg gives ``cx, cy, w, h, angle``, in our convention; DIOR-R gives four named corners.
Either may hold upright ``bndbox`` objects too.
"""

import math
from xml.etree.ElementTree import Element

from morcnn.data.formats import shapes
from morcnn.data.formats.xml import is_difficult, parse_objects, upright_corners
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers

_BOX = ("cx", "cy", "w", "h", "angle")
_CORNERS = [
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
]


def _corners(shape: Element) -> list[float]:
    if shape.find("cx") is None:
        return numbers(map(shape.findtext, _CORNERS))
    box = numbers(map(shape.findtext, _BOX))
    if abs(box[4]) > 2 * math.pi + 0.01:
        raise LineError(f"the angle is {box[4]:g}; it must be in radians, not degrees")
    return shapes.centred(*box)


def read_robndbox(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    def parse(element: Element) -> Row | None:
        label = classes.index((element.findtext("name") or "").strip(), notes)
        if label is None:
            return None
        if (shape := element.find("robndbox")) is not None:
            return Row(_corners(shape), label, is_difficult(element))
        if (shape := element.find("bndbox")) is not None:
            return Row(upright_corners(shape, notes), label, is_difficult(element))
        raise LineError("an object with no <robndbox> or <bndbox>")

    return parse_objects(path, "annotation", "object", parse)
