"""Which floating-point type a detector's layers run in. Geometry and losses are always float32."""

import contextlib
import functools

import torch

from morcnn.errors import ConfigError
from morcnn.ops.device import autocast_dtype

PRECISIONS = ("auto", "float32", "bfloat16")


def check_precision(precision: str) -> str:
    if precision not in PRECISIONS:
        raise ConfigError(f"precision is '{precision}'; it can be {', '.join(PRECISIONS)}.")
    return precision


@functools.cache
def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def computing_in(precision: str, device: torch.device) -> contextlib.AbstractContextManager[object]:
    """A caller's own autocast is left in force."""
    low = precision == "bfloat16" or (precision == "auto" and has_native_bfloat16(device))
    if low and not autocast_dtype(device):
        return torch.autocast(device.type, torch.bfloat16)
    return contextlib.nullcontext()
