"""HRSC2016's XML: each ship is ``mbox_cx, mbox_cy, mbox_w, mbox_h, mbox_ang``, in our convention."""

from xml.etree.ElementTree import Element

from morcnn.data.formats import shapes
from morcnn.data.formats.xml import is_difficult, parse_objects
from morcnn.data.labels import ClassTable, Notes, Row, numbers

_FIELDS = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")


def read_hrsc(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    """Every kind of ship is the one class, as in the usual benchmark."""

    def parse(element: Element) -> Row:
        box = numbers(map(element.findtext, _FIELDS))
        return Row(shapes.centred(*box), 0, is_difficult(element))

    return parse_objects(path, "hrsc_image", "hrsc_object", parse)
