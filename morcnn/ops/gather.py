"""Bilinear sampling as weighted sums of rows of a ``(pixels, channels)`` table.

Deformable convolution and every kind of RoI align differ only in the rows and weights they ask for.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from morcnn.ops.device import is_traced, kernels_for, precise


def as_rows(x: Tensor) -> Tensor:
    """(B, C, H, W) -> (B·H·W, C), with no copy under ``channels_last``."""
    return x.permute(0, 2, 3, 1).flatten(0, 2)


def weighted_rows(table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
    """``out[n] = Σ_t weights[n, t] · table[index[n, t]]``, summed in float32 or better."""
    if is_traced():  # plain arithmetic, which every backend has
        terms = [table[index[:, t].long()] * weights[:, t, None] for t in range(index.shape[1])]
        return sum(terms[1:], terms[0])
    if kernels_for(table) == "triton" and index.numel():
        from morcnn.ops import triton_kernels

        return triton_kernels.WeightedRows.apply(table, index, weights)
    rows = precise(table).contiguous()
    return _BagOfRows.apply(rows, index, weights.to(rows.dtype)).to(table.dtype)


class _BagOfRows(torch.autograd.Function):
    """``embedding_bag``. The table's gradient is a second bag, several times faster than torch's own."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(table, index, weights)
        return F.embedding_bag(
            index, table.detach(), per_sample_weights=weights.detach(), mode="sum"
        )

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, None, Tensor | None]:
        table, index, weights = ctx.saved_tensors
        d_out, taps = d_out.contiguous(), index.shape[1]
        rows, order = index.flatten().sort(stable=True)
        starts = torch.searchsorted(
            rows, torch.arange(len(table), device=rows.device, dtype=rows.dtype)
        )
        shares = weights.flatten()[order]
        d_table = F.embedding_bag(
            order // taps, d_out, starts, per_sample_weights=shares, mode="sum"
        )
        if not ctx.needs_input_grad[2]:
            return d_table, None, None
        flat = index.flatten()
        bags = torch.arange(len(flat), device=flat.device, dtype=flat.dtype)
        dots = torch.ops.aten._embedding_bag_per_sample_weights_backward
        return (
            d_table,
            None,
            dots(d_out, table, flat, bags[::taps].contiguous(), bags // taps, 0).view_as(index),
        )


def _axis_taps(position: Tensor, size: Tensor, extend: bool) -> tuple[Tensor, Tensor]:
    if extend:
        inside = (position >= -1) & (position <= size)
        position = torch.minimum(position.clamp(min=0), size - 1)
    else:
        inside = position > -1
    low = position.detach().floor()
    fraction = position - low
    cells = torch.stack([low, low + 1])
    used = inside & (cells >= 0) & (cells < size)  # false for NaN too
    weights = torch.stack([1 - fraction, fraction])
    return torch.where(used, cells, 0).int(), torch.where(used, weights, 0)


def bilinear_taps(
    x: Tensor, y: Tensor, width: Tensor, height: Tensor, first_row: Tensor, *, extend: bool
) -> tuple[Tensor, Tensor]:
    """The four rows and weights, (..., 4), for each point of a map that starts at ``first_row``.

    Pixel centres are at whole numbers. Outside the map lie zeros, as in mmcv's deformable
    convolution; with ``extend`` the edge pixels reach one pixel further, as in RoI align.
    """
    columns, column_weights = _axis_taps(x, width, extend)
    rows, row_weights = _axis_taps(y, height, extend)
    index = (rows * width.int() + first_row.int())[:, None] + columns
    weights = row_weights[:, None] * column_weights
    return index.flatten(0, 1).movedim(0, -1), weights.flatten(0, 1).movedim(0, -1)
