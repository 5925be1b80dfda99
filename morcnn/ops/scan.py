"""The recurrence at the heart of a selective scan, computed in parallel along the sequence."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from morcnn.ops.device import is_traced, kernels_for


def _by_halving(decay: Tensor, inflow: Tensor) -> Tensor:
    """Two neighbouring steps make one step of a sequence half as long."""
    length = decay.shape[1]
    if length == 1:
        return inflow.clone()
    if length % 2:
        return _by_halving(*(F.pad(x, (0, 0, 0, 1)) for x in (decay, inflow)))[:, :length]
    first_decay, second_decay = decay[:, 0::2], decay[:, 1::2]
    first_inflow, second_inflow = inflow[:, 0::2], inflow[:, 1::2]
    second = _by_halving(
        first_decay * second_decay, torch.addcmul(second_inflow, second_decay, first_inflow)
    )
    first = torch.addcmul(first_inflow, first_decay, _delayed(second))
    return torch.stack([first, second], 2).flatten(1, 2)


def _delayed(x: Tensor) -> Tensor:
    return F.pad(x[:, :-1], (0, 0, 1, 0))


def _states(decay: Tensor, inflow: Tensor) -> Tensor:
    if kernels_for(decay) == "triton":
        from morcnn.ops import triton_scan

        return triton_scan.states(decay, inflow)
    return _by_halving(decay, inflow)


class _Scan(torch.autograd.Function):
    """Its gradient is the same recurrence run backwards, so no intermediate is kept."""

    @staticmethod
    def forward(ctx: Any, decay: Tensor, inflow: Tensor) -> Tensor:
        states = _states(decay, inflow)
        ctx.save_for_backward(decay, states)
        return states

    @staticmethod
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor, Tensor]:
        decay, states = ctx.saved_tensors
        d_inflow = _states(_delayed(decay.flip(1)), d_states.flip(1)).flip(1)
        return d_inflow * _delayed(states), d_inflow


def linear_scan(decay: Tensor, inflow: Tensor) -> Tensor:
    """``state[t] = decay[t] * state[t - 1] + inflow[t]``, from 0. All are (batch, length, channels)."""
    return _by_halving(decay, inflow) if is_traced() else _Scan.apply(decay, inflow)
