"""Text files as rows of fields, and lists of image ids."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from morcnn.data.labels import MOST_OBJECTS, LineError
from morcnn.errors import DataError

MOST_BYTES = 32 << 20
"""Per label file. VEDAI's file for the whole data set is under half a megabyte."""

_FIELD = re.compile(r'[^\s,;"]+')
_NUMBER = re.compile(r"[-+]?\.?\d")


def read_bytes(path: str | Path, most: int = MOST_BYTES) -> bytes:
    try:
        if (size := Path(path).stat().st_size) > most:
            raise DataError(f"{path}: {size >> 20} MB; the limit is {most >> 20} MB")
        return Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def read_text(path: str | Path, most: int = MOST_BYTES) -> str:
    try:
        return read_bytes(path, most).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise LineError("not UTF-8 text; save the file as UTF-8").at(path, line) from None


def lines(path: str | Path, *, strip: bool = True) -> Iterator[tuple[int, str]]:
    """Each line with its number, but for blank lines and ``#`` comments."""
    for number, line_text in enumerate(read_text(path).splitlines(), 1):
        if _FIELD.search(line_text) and not line_text.lstrip().startswith("#"):
            yield number, line_text.strip() if strip else line_text


def parse_rows[T](path: str | Path, parse: Callable[[list[str]], T | None]) -> list[T]:
    """Parse each line's fields, which spaces, tabs, commas or semicolons separate.

    Headers are skipped: ``key:value`` lines, and opening lines in which no field is a number.
    """
    rows: list[T] = []
    started = False
    for number, line in lines(path):
        fields = _FIELD.findall(line)
        if not _NUMBER.match(fields[0]):
            if re.match(r"[A-Za-z][A-Za-z _]*:", line):
                continue
            words_only = "".join(fields).isprintable() and not any(map(_NUMBER.match, fields))
            if words_only and not started:
                continue
        started = True
        try:
            row = parse(fields)
            if len(rows) == MOST_OBJECTS:
                raise LineError(
                    f"more than {MOST_OBJECTS:,} objects in one image, which is the limit"
                )
        except LineError as error:
            raise error.at(path, number) from None
        if row is not None:
            rows.append(row)
    return rows


def read_ids(path: str | Path) -> list[str]:
    """One image id per line, under an optional header."""
    ids = [line.strip('",; \t') for _, line in lines(path)]
    return ids[1:] if ids and ids[0].casefold() in ("id", "ids", "image", "name", "file") else ids
