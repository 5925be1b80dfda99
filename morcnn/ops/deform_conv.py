"""Deformable convolution (Dai et al., 2017)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from morcnn.ops.device import constant, in_layout_of, kernels_for, precise
from morcnn.ops.gather import as_rows, bilinear_taps, weighted_rows


def deform_conv2d(x: Tensor, offset: Tensor, weight: Tensor) -> Tensor:
    """Convolve at stride 1 with same padding, each tap displaced by its own offset.

    Args:
        x: (B, C, H, W), in any memory layout.
        offset: (B, 2·kh·kw, H, W), in pixels: (dy, dx) for each tap, row by row, as in mmcv.
        weight: (O, C, kh, kw), with odd kh and kw.
    """
    batch, channels, height, width = x.shape
    _, _, kh, kw = weight.shape
    if weight.shape[1] != channels or not (kh % 2 and kw % 2):
        raise ValueError(f"weight must be (O, {channels}, odd, odd); got {tuple(weight.shape)}")
    if offset.shape != (expected := (batch, 2 * kh * kw, height, width)):
        raise ValueError(f"offset must be {expected}; got {tuple(offset.shape)}")
    if kernels_for(x) == "mmcv" and height >= kh and width >= kw and batch:
        return _mmcv_deform_conv2d(x, offset, weight)

    def count(n: int, start: int = 0) -> Tensor:
        return torch.arange(start, start + n, device=x.device, dtype=torch.int32)

    shift = precise(offset).permute(0, 2, 3, 1).unflatten(-1, (kh, kw, 2))  # (B, H, W, kh, kw, 2)
    ys = shift[..., 0] + (count(height).view(-1, 1, 1, 1) + count(kh, -(kh // 2))[:, None])
    xs = shift[..., 1] + (count(width).view(-1, 1, 1) + count(kw, -(kw // 2)))
    first_row = count(batch).view(-1, 1, 1, 1, 1) * (height * width)
    size = constant((width, height), x.device)
    index, weights = bilinear_taps(xs, ys, size[0], size[1], first_row, extend=False)
    patches = weighted_rows(as_rows(x), index.reshape(-1, 4), weights.reshape(-1, 4))
    patches = patches.view(batch, height, width, kh * kw * channels)
    kernel = weight.permute(0, 2, 3, 1).flatten(1).to(patches.dtype)
    return in_layout_of(x, F.linear(patches, kernel).permute(0, 3, 1, 2))


def _mmcv_deform_conv2d(x: Tensor, offset: Tensor, weight: Tensor) -> Tensor:
    """mmcv's kernel needs NCHW, one type for offsets and features, and a step that divides B."""
    from mmcv.ops import deform_conv2d as kernel

    padding = (weight.shape[2] // 2, weight.shape[3] // 2)
    step = max(n for n in range(1, 33) if len(x) % n == 0)
    with torch.autocast(x.device.type, enabled=False):
        inputs = (tensor.float().contiguous() for tensor in (x, offset, weight))
        return kernel(*inputs, 1, padding, 1, 1, 1, False, step).to(x.dtype)
