"""Find a data set's folders."""

import os
from pathlib import Path

from morcnn.errors import MissingFolder


def child(parent: Path, name: str) -> Path | None:
    """``parent / name``, whatever its letter case and stray spaces."""
    if (parent / name).exists():
        return parent / name
    entries = sorted(parent.iterdir()) if parent.is_dir() else []
    return next((e for e in entries if e.name.strip().casefold() == name.strip().casefold()), None)


def locate_folder(root: str | Path, relative: str | Path) -> Path | None:
    """``root / relative``, also where unpacking doubled a folder (``train/train/trainimg``)."""
    folder = Path(root).expanduser()
    for part in Path(relative).parts:
        inner = child(folder, part) or child(folder / folder.name, part)
        if inner is None or not inner.is_dir():
            return None
        folder = inner
    doubled = folder / folder.name
    return doubled if folder.name and doubled.is_dir() and len(os.listdir(folder)) < 3 else folder


def locate_place(root: str | Path, relative: str | Path) -> Path | None:
    """A folder, a file, or a folder with a pattern for its files."""
    if folder := locate_folder(root, relative):
        return folder
    if not (parent := locate_folder(root, Path(relative).parent)):
        return None
    name = Path(relative).name
    return parent / name if "*" in name else child(parent, name)


def find_folder(root: str | Path, relative: str | Path) -> Path:
    folder = locate_folder(root, relative)
    if folder is None or not folder.is_dir():
        raise MissingFolder(
            f"{Path(root, relative)}: no such folder. Give the data set's place with --data-root "
            "(data_root in a config); docs/datasets.md shows each layout."
        )
    return folder
