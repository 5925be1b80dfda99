"""Detections as one CSV file, which a spreadsheet opens as it is."""

import csv
from pathlib import Path

from morcnn.inference.result import Result

NAME = "detections.csv"
_COLUMNS = ("class", "label", "score", "cx", "cy", "w", "h", "radians")
_CORNERS = tuple(f"{axis}{number}" for number in "1234" for axis in "xy")


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and make ``007`` or ``1-2`` a number."""
    could_be_a_value = not any(letter.isalpha() and letter not in "eE" for letter in cell)
    return f"'{cell}" if could_be_a_value or cell.lstrip().startswith(tuple("=+-@")) else cell


class Table:
    """A row for each detection, which starts with the columns that say ``where`` it was found."""

    def __init__(self, path: Path, *where: str) -> None:
        self._file = path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="")
        self._writer = csv.writer(self._file, quoting=csv.QUOTE_NONNUMERIC)
        self._writer.writerow((*where, *_COLUMNS, *_CORNERS))

    def add(self, result: Result, file: str, *where: float) -> None:
        for own in result.to_dict()["detections"]:
            corners = [value for corner in own["corners"] for value in corner]
            about = as_text(own["class"]), own["label"], own["score"]
            self._writer.writerow((as_text(file), *where, *about, *own["box"], *corners))

    def close(self) -> None:
        self._file.close()
