"""DOTA text: ``x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]``, in pixels."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers


class NamedRow(NamedTuple):
    corners: list[float]
    name: str
    difficulty: int


def parse_dota(fields: list[str]) -> NamedRow:
    if len(fields) < 9:
        raise LineError(f"{len(fields)} fields; expected x1 y1 ... x4 y4 class [difficult]")
    corners, words = numbers(fields[:8]), fields[8:]
    if all(abs(value) <= 1 for value in corners[1:]) and any(value % 1 for value in corners):
        raise LineError("corners are fractions, not pixels; for YOLO-OBB set label_format='yolo'")
    flag = words.pop() if len(words) > 1 and re.fullmatch(r"\d(\.0*)?", words[-1]) else "0"
    return NamedRow(corners, " ".join(words), int(flag[0]))


def read_dota(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    def parse(fields: list[str]) -> Row | None:
        corners, name, difficulty = parse_dota(fields)
        label = classes.index(name, notes)
        return None if label is None else Row(corners, label, difficulty != 0)

    return parse_rows(path, parse)


def format_dota(rows: Iterable[NamedRow]) -> str:
    return "".join(
        f"{' '.join(f'{value:.8g}' for value in corners)} {name} {difficulty}\n"
        for corners, name, difficulty in rows
    )
