"""XML files as lists of objects, and the elements that their dialects share."""

import re
from collections.abc import Callable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

import numpy as np

from morcnn.data.formats.text import read_bytes
from morcnn.data.geometry import box_corners
from morcnn.data.labels import LineError, Notes, Row, numbers

_UPRIGHT = ("xmin", "ymin", "xmax", "ymin", "xmax", "ymax", "xmin", "ymax")


def upright_corners(bndbox: Element, notes: Notes) -> list[float]:
    notes["upright boxes (bndbox) kept as rectangles"] += 1
    return numbers(map(bndbox.findtext, _UPRIGHT))


def box_corners_of(box: Sequence[float]) -> list[float]:
    return box_corners(np.array([box])).ravel().tolist()


def is_difficult(element: Element) -> bool:
    flag = (element.findtext("difficult") or "").strip().casefold()
    return flag == "true" or (flag not in ("", "false") and numbers([flag]) != [0])


def parse_objects(
    path: str, root: str, tag: str, parse: Callable[[Element], Row | None]
) -> list[Row]:
    """Parse each ``tag`` element. Tags reach ``parse`` in lower case."""
    # Labelling tools write file paths in the local code page; nothing we read is affected.
    text = read_bytes(path).decode("utf-8-sig", errors="replace")

    def line_at(position: int) -> int:
        return text.count("\n", 0, position) + 1

    if "<!ENTITY" in text:
        raise LineError("XML entities are not accepted").at(path, line_at(text.index("<!ENTITY")))
    body = text.lstrip()
    first_line = line_at(len(text) - len(body))
    try:
        tree = ElementTree.fromstring(body)
    except ElementTree.ParseError as error:
        cause = LineError(f"not valid XML: {ErrorString(error.code)}")
        raise cause.at(path, first_line - 1 + error.position[0]) from None
    for element in tree.iter():
        element.tag = element.tag.lower()
    if tree.tag != root:
        raise LineError(f"expected <{root}>, found <{tree.tag}>").at(path, first_line)
    rows = []
    for i, element in enumerate(tree.iter(tag)):
        try:
            row = parse(element)
        except LineError as error:
            starts = list(re.finditer(rf"<{tag}[\s/>]", text, re.IGNORECASE))
            raise error.at(path, line_at(starts[i].start())) from None
        if row is not None:
            rows.append(row)
    return rows
