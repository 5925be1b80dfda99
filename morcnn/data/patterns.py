"""Some of a folder's files, chosen by a pattern such as ``flight/*_T.JPG``.

What ``*`` stands for is the name by which files pair. Each ``?`` stands for one character that
does not count, such as a digit of a time stamp. The suffix may be left out.
"""

import functools
import re
from pathlib import Path

from morcnn.errors import ConfigError

EVERY_FILE = "*"


def split_pattern(place: Path) -> tuple[Path, str]:
    """The folder and the pattern. A plain folder's pattern is ``*``."""
    if "*" not in place.name or place.exists():
        return place, EVERY_FILE
    if place.name.count("*") > 1:
        raise ConfigError(f"{place}: a pattern has one *, for the part by which files pair.")
    return place.parent, place.name


def is_pattern(place: Path) -> bool:
    return split_pattern(place)[0] != place


@functools.cache
def _expression(pattern: str) -> re.Pattern[str]:
    wildcards = {"*": "(.+)", "?": "."}
    parts = (wildcards.get(letter, re.escape(letter)) for letter in pattern)
    return re.compile("".join(parts), re.IGNORECASE | re.DOTALL)


def stem_under(pattern: str, name: str) -> str | None:
    """``day/a`` for ``day/a_T.JPG`` under ``*_T``; None if the pattern does not match."""
    if pattern == EVERY_FILE:
        return name.rpartition(".")[0]
    folder, slash, file = name.rpartition("/")
    matches = map(_expression(pattern).fullmatch, (file.rpartition(".")[0], file))
    return next((folder + slash + match[1] for match in matches if match), None)
