"""Write a file whole or not at all, and into a folder that no other process is writing to."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from morcnn.errors import ConfigError

_SECONDS_FOR_A_LOCK = 6
"""A killed run's loader workers hold its lock for up to five more."""


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden name to write to, which becomes ``path`` if all goes well.

    A ``durable`` file is on the disk before it takes the name, so it survives a power cut too.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_abandoned(folder: Path) -> None:
    """Remove what killed processes left half written."""
    for path in list(folder.rglob(".partial-*")):
        writer = re.match(r"\.partial-(\d+)-", path.name)
        if writer and not Path("/proc", writer[1]).exists():
            path.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path, holder: str) -> Iterator[None]:
    """Have the folder alone. The system frees it when the process ends, however it does."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=_SECONDS_FOR_A_LOCK)
    except Timeout:
        raise ConfigError(
            f"{folder} is in use by {holder}. Wait for it to end, or choose another folder."
        ) from None
    with held:
        yield


def write_text(path: Path, text: str) -> None:
    """A file name's bytes that are no UTF-8 are written as escapes, which JSON reads back."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def file_name(text: str) -> str:
    """A user's text as a name that cannot lead out of its folder."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.', "_", text)
