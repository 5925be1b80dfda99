"""DOTA text: ``x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]``, in pixels."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers

_WITH_FLAG = re.compile(r"(.+) (\d)(\.0*)?")


class TextRow(NamedTuple):
    corners: list[float]
    words: str
    """The class and any difficulty. Only the class names can tell which is which."""


def parse_dota(fields: list[str]) -> TextRow:
    if len(fields) < 9:
        raise LineError(f"{len(fields)} fields; expected x1 y1 ... x4 y4 class [difficult]")
    corners = numbers(fields[:8])
    if all(abs(value) <= 1 for value in corners[1:]) and any(value % 1 for value in corners):
        raise LineError("corners are fractions, not pixels; for YOLO-OBB set label_format='yolo'")
    return TextRow(corners, " ".join(fields[8:]))


def may_have_flag(row: TextRow) -> bool:
    return bool(_WITH_FLAG.fullmatch(row.words))


def _ends_in_flag(words: str, classes: ClassTable) -> bool | None:
    """None if it reads both ways, as ``type 1`` does among the classes ``type`` and ``type 1``."""
    if not (flagged := _WITH_FLAG.fullmatch(words)):
        return False
    if not classes.knows(words):
        return True
    return None if classes.knows(flagged[1]) else False


def read_dota(path: str, classes: ClassTable, size: tuple[int, int], notes: Notes) -> list[Row]:
    @functools.cache
    def file_has_flags() -> bool | None:
        """As all its plain rows show, if they agree."""
        shown = {_ends_in_flag(row.words, classes) for row in parse_rows(path, parse_dota)} - {None}
        return shown.pop() if len(shown) == 1 else None

    def parse(fields: list[str]) -> Row | None:
        corners, words = parse_dota(fields)
        flagged = _ends_in_flag(words, classes)
        if flagged is None and (flagged := file_has_flags()) is None:
            raise LineError(
                f"{words!r} is ambiguous. For the class of that name, write {words.replace(' ', '-')!r}; "
                f"for a difficulty, write {words + '.0'!r}"
            )
        name, _, flag = words.rpartition(" ") if flagged else (words, "", "0")
        label = classes.index(name, notes)
        return None if label is None else Row(corners, label, flag[0] != "0")

    return parse_rows(path, parse)


def read_numbered_dota(
    path: str, classes: ClassTable, size: tuple[int, int], notes: Notes
) -> list[Row]:
    """With classes by number, as ``morcnn split`` writes the tiles of YOLO labels."""

    def parse(fields: list[str]) -> Row:
        return Row(parse_dota(fields).corners, classes.numbered(fields[8]))

    return parse_rows(path, parse)


def format_dota(rows: Iterable[TextRow]) -> str:
    return "".join(
        f"{' '.join(f'{value:.8g}' for value in corners)} {words}\n" for corners, words in rows
    )
