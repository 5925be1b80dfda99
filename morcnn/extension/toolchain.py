"""What building and importing the stack needs from the system, with the remedy for each lack."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from morcnn.errors import SetupError


def cuda_architectures() -> list[str]:
    """Compute capabilities to build for: none without a GPU, unless ``FORCE_CUDA=1``."""
    import torch

    chosen = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if os.environ.get("FORCE_CUDA") == "1" and not (chosen or torch.cuda.is_available()):
        raise SetupError("FORCE_CUDA=1 without a GPU needs TORCH_CUDA_ARCH_LIST, such as 8.6.")
    if not (torch.cuda.is_available() or os.environ.get("FORCE_CUDA") == "1"):
        return []
    found = {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}
    return chosen or [f"{major}.{minor}" for major, minor in sorted(found)]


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


def check_cuda_toolkit() -> list[str]:
    """Returns nvcc's own -I and -L flags: conda and wrapper scripts keep it apart from its headers."""
    import torch
    from torch.utils.cpp_extension import CUDA_HOME

    wanted = str(torch.version.cuda)
    remedy = (
        f"Install the CUDA {wanted} toolkit (conda install -c conda-forge cuda-toolkit={wanted}, "
        "or NVIDIA's installer) and set CUDA_HOME to it. To work on the CPU alone, "
        "set CUDA_VISIBLE_DEVICES to an empty string."
    )
    nvcc = shutil.which("nvcc", path=os.path.join(CUDA_HOME, "bin")) if CUDA_HOME else None
    if nvcc is None:
        raise SetupError(f"Building mmcv's CUDA ops needs nvcc, which was not found. {remedy}")
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    release = re.search(r"release (\d+)\.\d+", banner)
    if release and release[1] != wanted.split(".")[0]:
        raise SetupError(f"{nvcc} is {release[0]}, but torch was built for {wanted}. {remedy}")
    plan = subprocess.run(
        [nvcc, "--dryrun", "-c", "none.cu"], capture_output=True, text=True
    ).stderr
    settings = " ".join(re.findall(r"^#\$ (?:INCLUDES|LIBRARIES)=(.*)", plan, re.MULTILINE))
    return [flag for flag in re.findall(r'"(-[IL][^"]+)"', settings) if not flag.endswith("stubs")]


def check_opencv() -> None:
    try:
        import cv2  # noqa: F401
    except ImportError as error:
        if "cannot open shared object file" not in str(error):
            raise
        raise SetupError(
            f"OpenCV needs a system library ({error}). Either: apt install libgl1 libglib2.0-0\n"
            "or, without root: pip uninstall -y opencv-python && "
            "pip install --force-reinstall --no-deps opencv-python-headless"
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
