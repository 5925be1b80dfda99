"""Tables for the terminal."""

from collections.abc import Sequence
from typing import Any

from terminaltables import AsciiTable


def format_table(rows: Sequence[Sequence[Any]]) -> str:
    """The first row is the heading."""

    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)

    return AsciiTable([[cell(value) for value in row] for row in rows]).table
