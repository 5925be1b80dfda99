"""The CUDA compiler: the system's if it suits torch, or else the one in NVIDIA's wheels."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import torch

from morcnn.errors import SetupError


class Toolkit(NamedTuple):
    home: Path
    from_wheels: bool

    def __str__(self) -> str:
        return f"{'NVIDIA wheels' if self.from_wheels else 'system toolkit'}, in {self.home}"

    @property
    def nvcc(self) -> Path:
        return self.home / "bin" / "nvcc"

    def major_version(self) -> str | None:
        if not shutil.which(self.nvcc):
            return None
        banner = subprocess.run([self.nvcc, "--version"], capture_output=True, text=True).stdout
        return next(iter(re.findall(r"release (\d+)\.", banner)), None)

    def flags(self, build_folder: Path) -> list[str]:
        """Its -I and -L flags: conda and wrapper scripts keep nvcc apart from its headers."""
        if self.from_wheels:  # a wheel can hold no link, and the linker needs the plain name
            (build_folder / "libcudart.so").symlink_to(next(self.home.glob("lib/libcudart.so.*")))
            return [f"-L{build_folder}"]
        command = [str(self.nvcc), "--dryrun", "-c", "none.cu"]
        plan = subprocess.run(command, capture_output=True, text=True).stderr
        settings = " ".join(re.findall(r"^#\$ (?:INCLUDES|LIBRARIES)=(.*)", plan, re.MULTILINE))
        return [own for own in re.findall(r'"(-[IL][^"]+)"', settings) if not own.endswith("stubs")]


def cuda_architectures() -> list[str]:
    """Compute capabilities to build for: none without a GPU, unless ``FORCE_CUDA=1``."""
    chosen = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if os.environ.get("FORCE_CUDA") == "1" and not (chosen or torch.cuda.is_available()):
        raise SetupError("FORCE_CUDA=1 without a GPU needs TORCH_CUDA_ARCH_LIST, such as 8.6.")
    if not (torch.cuda.is_available() or os.environ.get("FORCE_CUDA") == "1"):
        return []
    found = {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}
    return chosen or [f"{major}.{minor}" for major, minor in sorted(found)]


def find_toolkit() -> Toolkit:
    """One of torch's own major version. Where ``$CUDA_HOME`` names one, no other is tried."""
    from torch.utils import cpp_extension  # slow, and it warns on a machine without a GPU

    wanted, named = str(torch.version.cuda), os.environ.get("CUDA_HOME")
    major, system = wanted.split(".")[0], named or cpp_extension.CUDA_HOME
    toolkits = [Toolkit(Path(system), False)] if system else []
    if not named:
        toolkits += [Toolkit(Path(folder, "nvidia", f"cu{major}"), True) for folder in sys.path]
    for toolkit in toolkits:
        if toolkit.major_version() == major:
            return toolkit
    problem = (
        f"CUDA_HOME is {named}, which has no such nvcc. Unset it, or"
        if named
        else "None was found:"
    )
    raise SetupError(
        f"Building mmcv's CUDA ops needs the nvcc of CUDA {major}, as torch was built for {wanted}. "
        f"{problem} install one. For CUDA 13 and later: "
        f"pip install 'cuda-toolkit[nvcc,nvvm,crt,cccl]=={wanted}.*'. "
        f"For earlier ones: conda install -c conda-forge cuda-toolkit={wanted}, or NVIDIA's installer. "
        "To work on the CPU alone, set CUDA_VISIBLE_DEVICES to an empty string."
    )
