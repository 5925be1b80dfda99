"""IoU between boxes, exact for shared edges, equal boxes and slivers."""

import torch
from torch import Tensor

from morcnn.ops.device import kernels_for, precise
from morcnn.overlap import written_in

overlap = written_in(torch)

_PAIRS_TESTED_AT_ONCE = 1 << 22
_PAIRS_CLIPPED_AT_ONCE = 1 << 16  # keeps the temporaries in the processor's cache


def check_boxes(boxes: Tensor, name: str) -> None:
    if boxes.ndim != 2 or boxes.shape[1] != 5:
        raise ValueError(f"{name} must be (N, 5) as cx, cy, w, h, angle; got {tuple(boxes.shape)}")


def paired_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU of ``a[i]`` with ``b[i]``: (N, 5), (N, 5) -> (N,). Differentiable."""
    size = len(a) + 1 if a.is_cuda else _PAIRS_CLIPPED_AT_ONCE
    chunks = zip(precise(a).split(size), precise(b).split(size), strict=True)
    return torch.cat(
        [overlap.rotated_pair_iou(*p.T.contiguous(), *q.T.contiguous()) for p, q in chunks]
    )


@torch.no_grad()
def nearby_pairs(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Indices of the pairs whose circumscribed circles meet, by row. No other pair overlaps."""
    bx, by, b_radius = b[:, 0].contiguous(), b[:, 1].contiguous(), b[:, 2:4].norm(dim=1) / 2
    step = max(1, _PAIRS_TESTED_AT_ONCE // max(1, len(b)))
    found = []
    for i, part in enumerate(a.split(step)):
        gap = (part[:, :1] - bx).square_().add_((part[:, 1:2] - by).square_())
        pairs = (gap < (part[:, 2:4].norm(dim=1, keepdim=True) / 2 + b_radius).square_()).nonzero()
        pairs[:, 0] += i * step
        found.append(pairs)
    rows, columns = torch.cat(found).unbind(1)
    return rows, columns


def rotated_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU of every pair: (N, 5), (M, 5) -> (N, M). Differentiable."""
    check_boxes(a, "a")
    check_boxes(b, "b")
    dtype = torch.promote_types(precise(a).dtype, precise(b).dtype)
    a, b = a.to(dtype), b.to(dtype)
    needs_gradient = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
    kernels = "torch" if needs_gradient or not (len(a) and len(b)) else kernels_for(a)
    if kernels == "triton":
        return batch_iou(a[None], b[None])[0]
    rows, columns = nearby_pairs(a, b)
    iou = a.new_zeros(len(a), len(b))
    if kernels == "mmcv":
        from mmcv.ops import box_iou_rotated

        iou[rows, columns] = box_iou_rotated(a[rows], b[columns], aligned=True) if len(rows) else 0
        # mmcv's kernel loses corners where edges are all but parallel, and in slivers.
        parallel = (2 * (a[rows, 4] - b[columns, 4])).sin().abs() < 0.02
        doubtful = parallel | (torch.minimum(a[rows, 2:4], b[columns, 2:4]).amin(1) < 0.1)
        rows, columns = rows[doubtful], columns[doubtful]
    return iou.index_put_((rows, columns), paired_iou(a[rows], b[columns]))


def batch_iou(a: Tensor, b: Tensor) -> Tensor:
    """(B, N, D), (B, M, D) -> (B, N, M). D is 5, or 4 for horizontal ``(x1, y1, x2, y2)``."""
    if kernels_for(a) == "triton":
        from morcnn.ops import triton_kernels

        return triton_kernels.batch_iou(a, b)
    if a.shape[-1] == 5:
        return torch.stack([rotated_iou(p, q) for p, q in zip(a, b, strict=True)])
    a, b = a.permute(2, 0, 1).contiguous(), b.permute(2, 0, 1).contiguous()
    return overlap.horizontal_pair_iou(*a[:, :, :, None], *b[:, :, None, :])
