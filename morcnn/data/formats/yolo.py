"""YOLO-OBB text: ``class x1 y1 ... x4 y4``, the class by number and corners as shares of the image."""

from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers


def read_yolo(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    def parse(fields: list[str]) -> Row:
        if len(fields) != 9:
            hint = " (this looks like an upright YOLO box)" if len(fields) == 5 else ""
            raise LineError(f"{len(fields)} fields{hint}; expected class x1 y1 ... x4 y4")
        label, corners = classes.numbered(fields[0]), numbers(fields[1:])
        if max(map(abs, corners)) > 2:
            raise LineError("corners must be shares of the image's size, from 0 to 1, not pixels")
        return Row([value * size[i % 2] for i, value in enumerate(corners)], label)

    return parse_rows(path, parse)
