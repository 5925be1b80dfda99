"""Whether the code that the fast path stands in for is still the code that it was written against.

Researchers edit a framework's files in place, and patch its classes and functions at run time.
"""

import base64
import functools
import hashlib
import importlib.metadata
import os
import sys
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

DEFINITIONS = {
    "morcnn.models.heads.proposal_limit": "8050779bb69c",
    "morcnn.models.heads.sms": "897a1f8f5b94",
    "morcnn.models.necks.pyramid": "9772c9c44ba0",
}
"""Our modules that the fast path restates, each with its ``digest``. After a change to one, change
the fast code to match, and then its entry."""
_FRAMEWORK = ("mmdet", "mmrotate")
_LIBRARIES = (*_FRAMEWORK, "morcnn", "moon")
_TRUSTED = (*_LIBRARIES, "mmcv", "mmengine", "torch", "numpy", *sys.stdlib_module_names)
_verdicts: dict[object, tuple[list[Any], str | None]] = {}


def digest(module: ModuleType) -> str:
    text = Path(str(module.__file__)).read_text(encoding="utf-8")
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@functools.cache
def _released_files(package: str) -> dict[Path, str]:
    """Their hashes, as pip recorded them. A clone has none."""
    folder = Path(str(sys.modules[package].__file__)).parents[1]
    return {
        folder / file: file.hash.value
        for record in folder.glob(f"*{package}*.dist-info")
        for file in importlib.metadata.Distribution.at(record).files or ()
        if file.hash
    }


@functools.cache
def _edit_of(module_name: str) -> str | None:
    module, package = sys.modules[module_name], module_name.partition(".")[0]
    if module_name in DEFINITIONS and digest(module) != DEFINITIONS[module_name]:
        return f"{module_name} was edited"
    if package not in _FRAMEWORK or os.environ.get("MORCNN_TRUST_SOURCES") == "1":
        return None
    path = Path(str(module.__file__))
    if not (released := _released_files(package).get(path)):
        return f"{package} is a clone, which may have been edited (if not: MORCNN_TRUST_SOURCES=1)"
    own = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip("=")
    return None if own == released else f"{module_name} was edited"


def _homes(function: Any) -> list[str]:
    """The modules that define a function and each of its wrappers; ``wraps`` does not hide them."""
    function = getattr(function, "__func__", function)
    plain = isinstance(function, FunctionType)
    home = function.__globals__.get("__name__", "") if plain else type(function).__module__
    inner = vars(function).get("__wrapped__") if plain else getattr(function, "func", None)
    return [home, *(_homes(inner) if inner else ())]


def _change_in(owner: type | ModuleType) -> str | None:
    for name, value in vars(owner).items():
        if callable(value) and not isinstance(value, type):
            for home in _homes(value):
                if home.partition(".")[0] not in _TRUSTED or home == "unittest.mock":
                    return f"{owner.__name__}.{name} was replaced"
                if home in sys.modules and (edit := _edit_of(home)):
                    return edit
    return _edit_of(owner.__module__ if isinstance(owner, type) else owner.__name__)


@functools.cache
def _namespaces(kind: type) -> list[type | ModuleType]:
    bases = [base for base in kind.__mro__ if base.__module__.partition(".")[0] in _LIBRARIES]
    return [*bases, *dict.fromkeys(sys.modules[base.__module__] for base in bases)]


def change_to(kind: type) -> str | None:
    """What has been changed in a class, its bases or their modules' functions, if anything."""
    for owner in _namespaces(kind):
        members = list(vars(owner).values())
        if owner not in _verdicts or _verdicts[owner][0] != members:
            _verdicts[owner] = members, _change_in(owner)
        if change := _verdicts[owner][1]:
            return change
    return None
