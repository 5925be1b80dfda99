"""The ``morcnn`` command. Each subcommand is a module with ``add_arguments`` and ``run``.

Those modules import the framework inside ``run``, so that ``--help`` answers at once.
"""

import argparse
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import morcnn
from morcnn.cli import (
    check_data,
    compare,
    demo,
    doctor,
    export,
    folds,
    info,
    predict,
    register,
    reproduce,
    split,
    subspaces,
    test,
    train,
)
from morcnn.errors import Interrupted, MorcnnError, SetupError
from morcnn.system.user_code import users_traceback

COMMANDS = {
    "demo": demo,
    "train": train,
    "test": test,
    "predict": predict,
    "export": export,
    "check-data": check_data,
    "register": register,
    "info": info,
    "compare": compare,
    "folds": folds,
    "reproduce": reproduce,
    "split": split,
    "subspaces": subspaces,
    "doctor": doctor,
}
_SPINS = "3000"
"""How long an idle thread spins before it sleeps. OpenMP's own 300,000 holds on to a core that the
thread which it waits for needs, whenever another program is busy."""
_USERS_TO_MEND = re.compile(
    r"unexpected keyword argument|is not in the .* registry|"
    r"There is no txt file|out of memory|DataLoader worker \(pid|Please run .pip install"
)
_NO_CPU_KERNEL = re.compile(r"(\w+?)(?:_impl)?: implementation for device cpu not found")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="morcnn", description="Find oriented objects in aerial images."
    )
    parser.add_argument("--version", action="version", version=f"morcnn {morcnn.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        summary = str(module.__doc__).splitlines()[0]
        command = commands.add_parser(name, help=summary, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Ctrl-C and SIGTERM unwind the command, so that workers end and no file stays half written."""

    def stop(number: int, _: object) -> None:
        raise Interrupted("", number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        problem = f"unrecognized arguments: {' '.join(unknown[:3])}"
        if os.path.isfile(unknown[0]):
            problem += ". For many files, give their folder, or a pattern in quotes"
        parser.error(problem)
    os.environ.setdefault("GOMP_SPINCOUNT", _SPINS)  # before torch loads OpenMP
    if isinstance(sys.stdout, io.TextIOWrapper):  # for file names that are no UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _stopping_cleanly():
            return args.run(args) or 0
    except KeyboardInterrupt as stop:
        print(f"\nmorcnn: {str(stop) or 'Stopped.'}", file=sys.stderr)
        return 128 + getattr(stop, "signal", 2)
    except Exception as error:
        if operator := _NO_CPU_KERNEL.search(str(error)):
            error = SetupError(f"This model needs a GPU: mmcv has no {operator[1]} for a CPU.")
        expected = isinstance(error, MorcnnError | OSError) or _USERS_TO_MEND.search(str(error))
        if not expected or os.environ.get("MORCNN_DEBUG"):
            raise
        # torch puts a loader worker's traceback in front of its message.
        message = str(error).rpartition(f"{type(error).__name__}: ")[2]
        print(f"{users_traceback(error)}morcnn: error: {message.strip()}", file=sys.stderr)
        return 1
