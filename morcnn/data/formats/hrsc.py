"""HRSC2016's XML: each ship is ``mbox_cx, mbox_cy, mbox_w, mbox_h, mbox_ang``, in our convention."""

from xml.etree.ElementTree import Element

import numpy as np

from morcnn.data.formats.xml import parse_objects
from morcnn.data.labels import ClassTable, Notes, Row, numbers
from morcnn.geometry import box_corners

_FIELDS = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")


def read_hrsc(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    """Every kind of ship is the one class, as in the usual benchmark."""

    def parse(element: Element) -> Row:
        box = np.array([numbers(map(element.findtext, _FIELDS))])
        (difficult,) = numbers([(element.findtext("difficult") or "").strip() or "0"])
        return Row(box_corners(box).ravel().tolist(), 0, difficult != 0)

    return parse_objects(path, "hrsc_image", "hrsc_object", parse)
