# mypy: disable-error-code="no-untyped-def"
"""The CUDA kernel of ``linear_scan``. Each program takes a few channels along one whole sequence."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_STEPS, _CHANNELS = 128, 16


@triton.jit
def _then(decay, inflow, next_decay, next_inflow):
    return decay * next_decay, inflow * next_decay + next_inflow


@triton.jit(do_not_specialize=["length"])
def _scan_kernel(decay, inflow, out, length, width, STEPS: tl.constexpr, CHANNELS: tl.constexpr):
    channel = (tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS))[None, :]
    step, first = tl.arange(0, STEPS)[:, None], tl.program_id(0).to(tl.int64) * length
    carried = tl.zeros((1, CHANNELS), tl.float32)
    for start in range(0, length, STEPS):
        place = (first + start + step) * width + channel
        inside = (start + step < length) & (channel < width)
        own = tl.load(decay + place, inside, 0.0), tl.load(inflow + place, inside, 0.0)
        kept, added = tl.associative_scan(own, 0, _then)
        state = kept * carried + added
        tl.store(out + place, state, inside)
        carried = tl.sum(tl.where(step == STEPS - 1, state, 0.0), 0, keep_dims=True)


def states(decay: Tensor, inflow: Tensor) -> Tensor:
    batch, length, width = decay.shape
    out = decay.new_empty(decay.shape)
    with torch.cuda.device_of(decay):
        _scan_kernel[batch, triton.cdiv(width, _CHANNELS)](
            decay.contiguous(), inflow.contiguous(), out, length, width, _STEPS, _CHANNELS
        )
    return out
