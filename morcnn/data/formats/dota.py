"""DOTA text: ``x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]``, in pixels."""

from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers


def read_dota(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    def parse(fields: list[str]) -> Row | None:
        if len(fields) < 9:
            raise LineError(f"{len(fields)} fields; expected x1 y1 ... x4 y4 class [difficult]")
        corners, words = numbers(fields[:8]), fields[8:]
        if all(abs(value) <= 1 for value in corners[1:]) and any(value % 1 for value in corners):
            raise LineError(
                "corners are fractions, not pixels; for YOLO-OBB set label_format='yolo'"
            )
        flag = words.pop() if len(words) > 1 and words[-1].replace(".", "", 1).isdecimal() else "0"
        label = classes.index(" ".join(words), notes)
        return None if label is None else Row(corners, label, float(flag) != 0)

    return parse_rows(path, parse)
