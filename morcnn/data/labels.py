"""One image's objects, and the checks that every label format's objects go through."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from morcnn.data.geometry import enclosing_boxes
from morcnn.errors import ConfigError, DataError

MOST_OBJECTS = 100_000
"""Per image. DOTA's most crowded has about 10,000."""

Notes = Counter[str]
"""How often each repair or drop was made."""


class Labels(NamedTuple):
    boxes: np.ndarray
    """(N, 5) float32, le90."""
    classes: np.ndarray
    """(N,) int64."""
    difficult: np.ndarray
    """(N,) bool."""

    @classmethod
    def empty(cls) -> "Labels":
        return cls(np.zeros((0, 5), np.float32), np.zeros(0, np.int64), np.zeros(0, bool))

    def select(self, which: np.ndarray | np.bool_ | slice) -> "Labels":
        return Labels(self.boxes[which], self.classes[which], self.difficult[which])


class Row(NamedTuple):
    """An object as a file states it."""

    corners: Sequence[float]
    """x1, y1, ..., x4, y4 in pixels."""
    label: int
    difficult: bool = False


class LineError(Exception):
    """A cause, raised where the file and line are not known."""

    def at(self, path: object, line: int) -> DataError:
        return DataError(f"{path}, line {line}: {self}")


def numbers(fields: Iterable[str | None]) -> list[float]:
    values = []
    for field in fields:
        try:
            value = float(field or "")
        except ValueError:
            value = math.nan
        if not abs(value) < 1e7 or "_" in str(field):
            raise LineError(f"expected a number, found {(field or '')[:40]!r}")
        values.append(value)
    return values


def check_size(source: object, stated: Sequence[object], size: tuple[int, int]) -> None:
    """Labels in pixels fit only an image of the size that they were drawn on, if they state one."""
    try:
        drawn_on = tuple(numbers(map(str, stated)))
    except LineError:
        return
    if drawn_on and all(drawn_on) and drawn_on != size:
        raise DataError(
            f"{source}: the labels were drawn on an image of {drawn_on[0]:g}x{drawn_on[1]:g}, "
            f"but this one is {size[0]}x{size[1]}"
        )


@functools.lru_cache(4096)
def plain_name(name: str) -> str:
    """The same for every spelling of a class."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


@dataclass(frozen=True)
class ClassTable:
    """Finds a class by name, whatever its letter case and word separators.

    Args:
        aliases: (spelling, class) pairs. Objects whose class is None are dropped.
    """

    names: tuple[str, ...]
    aliases: tuple[tuple[str, str | None], ...] = ()

    def __post_init__(self) -> None:
        if not self.names or len(set(map(plain_name, self.names))) < len(self.names):
            raise ConfigError(f"classes must be one or more different names; got {self.names}")

    @functools.cached_property
    def _lookup(self) -> dict[str, int | None]:
        own = {plain_name(name): i for i, name in enumerate(self.names)}
        known = [(a, to) for a, to in self.aliases if to is None or plain_name(to) in own]
        return {plain_name(a): None if to is None else own[plain_name(to)] for a, to in known} | own

    def knows(self, name: str) -> bool:
        return plain_name(name) in self._lookup

    def numbered(self, field: str) -> int:
        if (number := numbers([field])[0]) not in range(len(self.names)):
            raise LineError(f"unknown class {field}; the classes are 0 to {len(self.names) - 1}")
        return int(number)

    def index(self, name: str, notes: Notes) -> int | None:
        if name in self.names:
            return self.names.index(name)
        if (plain := plain_name(name)) not in self._lookup:
            raise LineError(f"unknown class {name[:40]!r}; the classes are {', '.join(self.names)}")
        label = self._lookup[plain]
        outcome = "dropped" if label is None else f"read as {self.names[label]!r}"
        notes[f"objects of class {name!r} {outcome}"] += 1
        return label


def _without_repeats(rows: Sequence[Row]) -> list[Row]:
    """Rows with one class and the same corners, in any order, are one object."""
    unique: dict[object, Row] = {}
    for row in rows:
        points = frozenset(zip(row.corners[::2], row.corners[1::2], strict=True))
        unique.setdefault((row.label, points), row)
    return list(unique.values())


def to_labels(rows: Sequence[Row], size: tuple[int, int], source: object, notes: Notes) -> Labels:
    """Fit boxes to the rows of an image of ``size`` (width, height), and drop the unusable."""
    if not rows:
        return Labels.empty()
    if len(rows) > MOST_OBJECTS:
        raise DataError(
            f"{source}: {len(rows):,} objects in one image; the limit is {MOST_OBJECTS:,}"
        )
    if repeats := len(rows) - len(unique := _without_repeats(rows)):
        notes["repeated objects kept once"] += repeats
    corners, classes, difficult = zip(*unique, strict=True)
    quads = np.array(corners, np.float64).reshape(-1, 4, 2)
    boxes = enclosing_boxes(quads).astype(np.float32)
    flat = boxes[:, 3] < 0.01
    outside = ((quads.max(1) <= 0) | (quads.min(1) >= size)).any(1) & ~flat
    labels = Labels(boxes, np.array(classes, np.int64), np.array(difficult, bool))
    for cause, which in ("with no area", flat), ("wholly outside their image", outside):
        if which.any():
            notes[f"boxes {cause} dropped"] += int(which.sum())
    return labels.select(~(flat | outside))
