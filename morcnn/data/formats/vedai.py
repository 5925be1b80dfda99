"""VEDAI's two kinds of label file. They order their columns differently, and list all x first.

per image: ``cx cy angle class contained occluded x1 x2 x3 x4 y1 y2 y3 y4``
combined:  ``id cx cy angle x1 x2 x3 x4 y1 y2 y3 y4 class contained occluded``
"""

from pathlib import Path

from morcnn.data.formats.text import parse_rows
from morcnn.data.labels import ClassTable, LineError, Notes, Row, numbers

CLASS_IDS = {
    1: "car",
    2: "truck",
    4: "tractor",
    5: "camping-car",
    9: "van",
    11: "pickup",
    23: "boat",
    31: "plane",
    10: "other",
    7: "motorcycle",
    8: "bus",
}


def _class_name(code: float) -> str:
    if code not in CLASS_IDS:
        raise LineError(f"unknown class {code:g}; VEDAI's are {sorted(CLASS_IDS)}")
    return CLASS_IDS[int(code)]


def _corners(values: list[float]) -> list[float]:
    return [value for point in zip(values[:4], values[4:], strict=True) for value in point]


def read_vedai(path: str | Path, classes: ClassTable, notes: Notes) -> list[Row] | None:
    """One image's file; None for the few that give centres but no corners."""
    centres_only = []

    def parse(fields: list[str]) -> Row | None:
        values = numbers(fields)
        if len(values) == 5:
            centres_only.append(values)
            return None
        if len(values) != 14:
            raise LineError(f"{len(values)} fields; a VEDAI image's file has 14")
        label = classes.index(_class_name(values[3]), notes)
        return None if label is None else Row(_corners(values[6:]), label)

    rows = parse_rows(path, parse)
    return None if centres_only else rows


def read_vedai_combined(
    path: str | Path, ids: set[int], classes: ClassTable, notes: Notes
) -> dict[int, list[Row]]:
    """The objects of those ``ids`` that the file mentions."""
    images: dict[int, list[Row]] = {}

    def parse(fields: list[str]) -> None:
        values = numbers(fields)
        if len(values) != 15:
            raise LineError(f"{len(values)} fields; VEDAI's combined file has 15")
        if values[0] in ids:
            rows = images.setdefault(int(values[0]), [])
            if (label := classes.index(_class_name(values[12]), notes)) is not None:
                rows.append(Row(_corners(values[4:12]), label))

    parse_rows(path, parse)
    return images
