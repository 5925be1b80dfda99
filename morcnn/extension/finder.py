"""Answer ``import mmcv._ext``: with mmcv's own extension if it loads, else with our build."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

MODULE = "mmcv._ext"


def mmcv_dir() -> Path:
    spec = find_spec("mmcv")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("mmcv is not installed: pip install onedl-mmcv", name="mmcv")
    return Path(spec.origin).parent


def shipped_extension() -> Path | None:
    """The extension that came with mmcv, if there is one and it loads against this torch."""
    import torch  # noqa: F401  (loads the libraries that the extension links to)

    from morcnn.extension.build import LIBRARY

    spec = PathFinder.find_spec(MODULE, [str(mmcv_dir())])
    if spec is None or spec.origin is None:
        return None
    path = Path(spec.origin)
    if path.name == LIBRARY and path.is_symlink():  # left by `_link`, perhaps for another torch
        return None
    try:
        ctypes.CDLL(str(path))
    except OSError:
        return None
    return path


def _link(library: Path) -> None:
    """Let processes that never import morcnn, such as DOTAMetric's workers, find our build."""
    link = mmcv_dir() / library.name
    if link.exists() and (not link.is_symlink() or link.resolve() == library.resolve()):
        return
    with contextlib.suppress(OSError):  # a read-only environment still has the finder
        fresh = link.with_suffix(f".{os.getpid()}")
        fresh.symlink_to(library)
        fresh.replace(link)


class ExtensionFinder(MetaPathFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != MODULE or shipped_extension():
            return None
        from morcnn.extension.build import build_once

        library = build_once(mmcv_dir() / "ops" / "csrc")
        _link(library)
        return spec_from_file_location(MODULE, library)


def install() -> None:
    if not any(isinstance(finder, ExtensionFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, ExtensionFinder())
