"""Which kernels serve a tensor, and how to feed a GPU without waiting for it."""

import functools
import os
import shutil
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from morcnn.errors import ConfigError


@functools.cache
def _triton_works(device: torch.device) -> bool:
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    return (
        bool(compiler and find_spec("triton")) and torch.cuda.get_device_capability(device)[0] >= 8
    )


def kernels_for(x: Tensor) -> str:
    """``torch`` off CUDA. On CUDA ``triton`` or ``mmcv``, which ``$MORCNN_KERNELS`` can choose."""
    if not x.is_cuda or x.dtype == torch.float64 or torch.are_deterministic_algorithms_enabled():
        return "torch"
    choice = os.environ.get("MORCNN_KERNELS") or ("triton" if _triton_works(x.device) else "mmcv")
    if choice not in ("triton", "mmcv"):
        raise ConfigError(f"MORCNN_KERNELS is '{choice}'; it can be 'triton' or 'mmcv'.")
    return choice


@functools.cache
def constant(values: tuple[Any, ...], device: torch.device) -> Tensor:
    """A small read-only tensor, copied once: each copy to a GPU waits for all its queued work."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


def precise(x: Tensor) -> Tensor:
    """``x`` in float32, unless it is float64."""
    return x if x.dtype == torch.float64 else x.float()


def autocast_type(x: Tensor) -> Tensor:
    """``x`` as a convolution would take it: in autocast's type where that is on."""
    device = x.device.type
    return x.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else x
