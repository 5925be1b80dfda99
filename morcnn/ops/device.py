"""Which kernels serve a tensor, and how to feed a GPU without waiting for it."""

import functools
import os
import shutil
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from morcnn.errors import ConfigError


def is_traced() -> bool:
    """Whether torch is recording the operators, to compile or export them, and not running them."""
    return torch.compiler.is_compiling()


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


def constant(values: tuple[Any, ...], device: torch.device) -> Tensor:
    """A small read-only tensor, copied once: each copy to a GPU waits for all its queued work."""
    if is_traced():
        return torch.tensor(values, device=device)
    return _kept(values, repr(values), device)


@functools.cache
def _kept(values: tuple[Any, ...], spelling: str, device: torch.device) -> Tensor:
    """``spelling`` tells 1 from 1.0, which are equal as keys."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


def precise(x: Tensor) -> Tensor:
    """``x`` in float32, unless it is float64."""
    return x if x.dtype == torch.float64 else x.float()


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    """Autocast's type on this device, or None where it is off."""
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else None


def autocast_type(x: Tensor) -> Tensor:
    """``x`` as a convolution would take it: in autocast's type where that is on."""
    return x.to(autocast_dtype(x.device) or x.dtype)


def in_layout_of(given: Tensor, x: Tensor) -> Tensor:
    """mmcv's RoI align silently misreads ``channels_last``, so only callers that use it get it back."""
    return x.contiguous() if given.is_contiguous() else x
