"""DroneVehicle's XML: each object has a ``polygon``, an upright ``bndbox`` or only a ``point``."""

from xml.etree.ElementTree import Element

from morcnn.data.formats.xml import parse_objects, upright_corners
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers

_POLYGON = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")


def read_dronevehicle(
    path: str, classes: ClassTable, size: tuple[int, int], notes: Notes
) -> list[Row]:
    """The ``difficult`` flag is not used, as in the authors' evaluator."""

    def parse(element: Element) -> Row | None:
        label = classes.index((element.findtext("name") or "").strip(), notes)
        if label is None:
            return None
        if (shape := element.find("polygon")) is not None:
            return Row(numbers(map(shape.findtext, _POLYGON)), label)
        if (shape := element.find("bndbox")) is not None:
            return Row(upright_corners(shape, notes), label)
        if element.find("point") is None:
            raise LineError("an object with no <polygon>, <bndbox> or <point>")
        notes["objects marked by a point alone dropped"] += 1
        return None

    return parse_objects(path, "annotation", "object", parse)
