"""A table of per-class AP: a header of class names, then a row for each detector."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from morcnn.data.formats.text import lines
from morcnn.data.labels import ClassTable, LineError, numbers
from morcnn.errors import DataError


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
    except csv.Error as error:
        raise LineError(str(error)) from None


def _columns(header: Sequence[str], table: ClassTable) -> dict[int | None, int]:
    columns: dict[int | None, int] = {}
    for column, name in enumerate(header):
        try:
            label = table.index(name, Counter())
        except LineError:  # such as Method or mAP
            continue
        if columns.setdefault(label, column) != column:
            raise LineError(f"two columns are named {name!r}")
    return columns


def read_ap_table(path: Path, classes: Sequence[str]) -> np.ndarray:
    """(detectors, classes) in 0..1. Fractions or percentages, between commas, semicolons or tabs."""
    table, rows = ClassTable(tuple(classes)), []
    columns: dict[int | None, int] = {}
    for number, line in lines(path, strip=False):
        try:
            if not columns:  # titles may stand above the header
                delimiter = max("\t;,", key=line.count)
                columns = _columns(header := _cells(line, delimiter), table)
                if columns and (missing := [n for i, n in enumerate(classes) if i not in columns]):
                    raise LineError(f"no column for {', '.join(missing)}")
                continue
            cells = _cells(line, delimiter)
            if len(cells) <= max(columns.values()) or any(cells[len(header) :]):
                raise LineError(f"{len(cells)} cells under a header of {len(header)}")
            texts = [
                cells[columns[i]].removesuffix("%").replace(",", ".") for i in range(len(classes))
            ]
            rows.append(values := numbers(texts))
            if not 0 <= min(values) <= max(values) <= 100:
                raise LineError("an AP lies between 0 and 100")
            if (max(values) > 1) != (max(rows[0]) > 1):
                raise LineError("fractions and percentages are mixed")
        except LineError as error:
            raise error.at(path, number) from None
    if len(rows) < 2:
        raise DataError(
            f"{path}: expected a header with the classes ({', '.join(classes)}) and two or more rows"
        )
    return np.array(rows) / (100 if max(rows[0]) > 1 else 1)
