"""XML files as lists of objects, and the elements that their dialects share."""

import itertools
import re
from collections.abc import Callable, Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from morcnn.data.formats import shapes
from morcnn.data.formats.text import MOST_BYTES, read_bytes
from morcnn.data.labels import LineError, Notes, Row, numbers


def upright_corners(bndbox: Element, notes: Notes) -> list[float]:
    notes["upright boxes (bndbox) kept as rectangles"] += 1
    return shapes.between(*numbers(map(bndbox.findtext, ("xmin", "ymin", "xmax", "ymax"))))


def is_difficult(element: Element) -> bool:
    flag = (element.findtext("difficult") or "").strip().casefold()
    return flag == "true" or (flag not in ("", "false") and numbers([flag]) != [0])


class XmlFile:
    """Its ``tree`` has tags in lower case."""

    def __init__(self, path: str, root: str, most_bytes: int = MOST_BYTES) -> None:
        # Labelling tools write file paths in the local code page; nothing we read is affected.
        text = read_bytes(path, most_bytes).decode("utf-8-sig", errors="replace")
        self.path, self._text = path, text
        if "<!ENTITY" in text:
            line = self._line_at(text.index("<!ENTITY"))
            raise LineError("XML entities are not accepted").at(path, line)
        body = text.lstrip()
        first_line = self._line_at(len(text) - len(body))
        try:
            self.tree = ElementTree.fromstring(body)
        except ElementTree.ParseError as error:
            cause = LineError(f"not valid XML: {ErrorString(error.code)}")
            raise cause.at(path, first_line - 1 + error.position[0]) from None
        for element in self.tree.iter():
            element.tag = element.tag.lower()
        if self.tree.tag != root:
            raise LineError(f"expected <{root}>, found <{self.tree.tag}>").at(path, first_line)

    def _line_at(self, position: int) -> int:
        return self._text.count("\n", 0, position) + 1

    def _line_of(self, element: Element) -> int:
        number = list(self.tree.iter(element.tag)).index(element)
        starts = re.finditer(rf"<{re.escape(element.tag)}[\s/>]", self._text, re.IGNORECASE)
        start = next(itertools.islice(starts, number, None), None)
        return self._line_at(start.start() if start else 0)

    def parse_each[T](
        self, elements: Iterable[Element], parse: Callable[[Element], T | None]
    ) -> list[T]:
        results = []
        for element in elements:
            try:
                result = parse(element)
            except LineError as error:
                raise error.at(self.path, self._line_of(element)) from None
            if result is not None:
                results.append(result)
        return results


def parse_objects(
    path: str, root: str, tag: str, parse: Callable[[Element], Row | None]
) -> list[Row]:
    file = XmlFile(path, root)
    return file.parse_each(file.tree.iter(tag), parse)
