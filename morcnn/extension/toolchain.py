"""What building and importing the stack needs from the system, with the remedy for each lack."""

import contextlib
import io
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from morcnn.errors import SetupError


def check_compiler() -> None:
    from torch.utils.cpp_extension import get_cxx_compiler

    compiler = get_cxx_compiler()
    if not shutil.which(compiler.split()[0]):
        raise SetupError(
            f"Building mmcv's ops needs a C++ compiler, and '{compiler}' was not found. Install "
            "one (apt install g++, or conda install -c conda-forge cxx-compiler) or set CXX."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise SetupError("Building mmcv's ops needs Python's headers: apt install python3-dev")


def check_opencv() -> None:
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        if "cannot open shared object file" not in str(error):
            raise
        raise SetupError(
            f"OpenCV needs a system library ({error}). Its headless build needs none:\n"
            "pip install --force-reinstall --no-deps 'opencv-python-headless<4.13'\n"
            "Or: apt install libgl1 libglib2.0-0"
        ) from None


@contextlib.contextmanager
def quiet_imports() -> Iterator[None]:
    """Drop what the framework prints about optional packages of its own while it is imported."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            yield
    finally:
        lines = printed.getvalue().splitlines(keepends=True)
        sys.stdout.writelines(line for line in lines if "OneDL" not in line)
