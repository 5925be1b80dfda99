"""HRSC2016's XML: each ship is ``mbox_cx, mbox_cy, mbox_w, mbox_h, mbox_ang``, in our convention."""

from xml.etree.ElementTree import Element

from morcnn.data.formats import shapes
from morcnn.data.formats.xml import parse_objects
from morcnn.data.labels import ClassTable, Notes, Row, numbers

_FIELDS = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")


def read_hrsc(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    """As in MMRotate's benchmark, every kind of ship is the one class, and none counts as difficult."""

    def parse(element: Element) -> Row:
        box = numbers(map(element.findtext, _FIELDS))
        return Row(shapes.centred(*box), 0)

    return parse_objects(path, "hrsc_image", "hrsc_object", parse)
