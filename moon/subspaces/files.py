"""MOON's groups of classes as a file: ``{"format_version": 1, "subspaces": [["ship", ...], ...]}``."""

import json
from collections.abc import Sequence
from pathlib import Path

from morcnn.data.formats.text import read_text
from morcnn.data.labels import LineError
from morcnn.errors import DataError
from morcnn.system.files import write_json

FORMAT_VERSION = 1


def write_subspaces(path: Path, groups: Sequence[Sequence[str]]) -> None:
    write_json(path, {"format_version": FORMAT_VERSION, "subspaces": groups})


def read_subspaces(path: str | Path) -> list[list[str]]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise LineError(f"not valid JSON: {error.msg}").at(path, error.lineno) from None
    except (RecursionError, ValueError):
        raise DataError(f"{path}: not a subspace file") from None
    match content:
        case {"format_version": int(version)} if version > FORMAT_VERSION:
            raise DataError(f"{path} was written by a later release of morcnn; upgrade to read it.")
        case {"subspaces": [*groups]} if all(
            isinstance(group, list) and all(isinstance(name, str) for name in group)
            for group in groups
        ):
            return groups
    raise DataError(f'{path}: expected {{"subspaces": [["class", ...], ...]}}')
