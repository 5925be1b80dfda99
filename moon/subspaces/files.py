"""MOON's groups of classes as a file: ``{"format_version": 1, "subspaces": [["ship", ...], ...]}``."""

from collections.abc import Sequence
from pathlib import Path

from morcnn.data.formats.json_files import JsonFile
from morcnn.errors import DataError
from morcnn.system.files import write_json

FORMAT_VERSION = 1


def write_subspaces(path: Path, groups: Sequence[Sequence[str]]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "subspaces": groups})


def read_subspaces(path: str | Path) -> list[list[str]]:
    match JsonFile(path).content:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise DataError(f"{path} was written by a later release of morcnn; upgrade to read it.")
        case {"subspaces": [*groups]} if all(
            isinstance(group, list) and all(isinstance(name, str) for name in group)
            for group in groups
        ):
            return groups
    raise DataError(f'{path}: expected {{"subspaces": [["class", ...], ...]}}')
