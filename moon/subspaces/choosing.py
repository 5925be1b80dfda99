"""From what a config says of its subspaces to groups of class names."""

from collections.abc import Sequence
from typing import Any

from moon.subspaces import division, statistics
from moon.subspaces.files import read_subspaces

AUTO = "auto"


def named_groups(subspaces: Any, classes: Sequence[str]) -> Any:
    """A file's content; or for ``auto`` the paper's groups, if the classes are DOTA's."""
    if subspaces == AUTO:
        return division.papers_groups(classes) or AUTO
    return read_subspaces(subspaces) if isinstance(subspaces, str) else subspaces


def groups_from_labels(datasets: Sequence[Any]) -> list[list[str]]:
    table = statistics.of_datasets(datasets)
    return [[table.classes[i] for i in group] for group in division.by_index(table.index)]
