"""Import a user's own modules, and show where their code has failed."""

import importlib
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

from morcnn.errors import ConfigError

_OURS = Path(__file__).parents[2]
_NOT_THE_USERS = (
    *(_OURS / "morcnn", _OURS / "moon", sysconfig.get_path("stdlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def import_modules(names: Iterable[str], *folders: Path, optional: bool = False) -> None:
    """Each name is a module's or a ``.py`` file's. Modules are also sought in ``folders`` and here."""
    for name in names:
        places = [*folders, Path()]
        if name.endswith(".py"):
            if not Path(name).is_file():
                raise ConfigError(f"{name}: no such file.")
            name, places = Path(name).stem, [Path(name).parent]
        sys.path += [own for place in places if (own := str(place.resolve())) not in sys.path]
        importlib.invalidate_caches()
        try:
            importlib.import_module(name)
        except Exception as error:  # a module is a program, and can fail in any way
            if not (optional and isinstance(error, ImportError)):
                raise ConfigError(f"Could not import {name}: {error!r}") from error


def users_traceback(error: BaseException | None) -> str:
    """The frames in the user's own files, of the error that first arose. Empty if there are none."""
    frames: list[traceback.FrameSummary] = []
    while error:
        frames += [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).is_file()
            and not any(Path(frame.filename).is_relative_to(str(own)) for own in _NOT_THE_USERS)
        ]
        error = error.__cause__
    return "".join(["Traceback, in your code:\n", *traceback.format_list(frames)]) if frames else ""
