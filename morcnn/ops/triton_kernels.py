# mypy: disable-error-code="no-untyped-def"
"""CUDA kernels for the gather, IoU and NMS. None of them makes the host wait for the GPU.

Kernel arguments are unannotated because Triton reads annotations as device types. Counts of boxes
are not specialised, so that nothing is compiled again as they change from image to image.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from morcnn.overlap import written_in

_overlap = written_in(tl, triton.jit)
_rotated_pair_iou, _horizontal_pair_iou = _overlap.rotated_pair_iou, _overlap.horizontal_pair_iou


@triton.jit
def _field(boxes, i, count, FIELD: tl.constexpr, D: tl.constexpr):
    return tl.load(boxes + i * D + FIELD, mask=i < count, other=0.0)


@triton.jit
def _tile_iou(a, i, n, b, j, m, D: tl.constexpr):
    a0, a1 = _field(a, i, n, 0, D), _field(a, i, n, 1, D)
    a2, a3 = _field(a, i, n, 2, D), _field(a, i, n, 3, D)
    b0, b1 = _field(b, j, m, 0, D), _field(b, j, m, 1, D)
    b2, b3 = _field(b, j, m, 2, D), _field(b, j, m, 3, D)
    if D == 4:
        iou = _horizontal_pair_iou(a0, a1, a2, a3, b0, b1, b2, b3)
    else:
        a4, b4 = _field(a, i, n, 4, D), _field(b, j, m, 4, D)
        iou = _rotated_pair_iou(a0, a1, a2, a3, a4, b0, b1, b2, b3, b4)
    return iou


@triton.jit(do_not_specialize=["n", "m"])
def _iou_kernel(a, b, out, n, m, D: tl.constexpr):
    image, tile = tl.program_id(1).to(tl.int64), tl.program_id(0)
    i = (tile // tl.cdiv(m, 64) * 8 + tl.arange(0, 8))[:, None]
    j = (tile % tl.cdiv(m, 64) * 64 + tl.arange(0, 64))[None, :]
    iou = _tile_iou(a + image * n * D, i, n, b + image * m * D, j, m, D)
    tl.store(out + (image * n + i) * m + j, iou, mask=(i < n) & (j < m))


def batch_iou(a: Tensor, b: Tensor) -> Tensor:
    (batch, n, fields), m = a.shape, b.shape[1]
    out = a.new_empty(batch, n, m)
    with torch.cuda.device_of(a):
        grid = (triton.cdiv(n, 8) * triton.cdiv(m, 64), batch)
        # Unfused, so that anchors whose IoUs tie in stock code tie here too.
        _iou_kernel[grid](a.contiguous(), b.contiguous(), out, n, m, fields, enable_fp_fusion=False)
    return out


@triton.jit(do_not_specialize=["n", "words"])
def _beats_kernel(boxes, labels, beats, n, words, threshold, D: tl.constexpr):
    """Set bit j of row i where box i, if kept, suppresses the later box j."""
    block, word, image = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(tl.int64)
    if word >= block:
        lane = tl.arange(0, 32)
        rows = block * 32 + lane
        i, j = rows[:, None], (word * 32 + lane)[None, :]
        own_boxes, own_labels = boxes + image * n * D, labels + image * n
        rivals = tl.load(own_labels + i, mask=i < n) == tl.load(own_labels + j, mask=j < n)
        hit = rivals & (j > i) & (_tile_iou(own_boxes, i, n, own_boxes, j, n, D) > threshold)
        bits = tl.sum(hit.to(tl.int32) << lane[None, :], 1)
        tl.store(beats + (image * words * 32 + rows) * words + word, bits)


@triton.jit
def _either(a, b):
    return a | b


@triton.jit(do_not_specialize=["n", "words"])
def _sweep_kernel(beats, valid, keep, n, words, WORDS: tl.constexpr):
    """Walk down one image's boxes, 32 at a time, gathering the bits of those kept."""
    image = tl.program_id(0).to(tl.int64)
    own = beats + image * words * 32 * words
    lane, every_word = tl.arange(0, 32), tl.arange(0, WORDS)
    suppressed = tl.zeros([WORDS], tl.int32)
    for word in range(words):
        rows = word * 32 + lane
        absent = tl.load(valid + image * n + rows, mask=rows < n, other=0) == 0
        gone = tl.sum(tl.where(every_word == word, suppressed, 0))
        gone = gone | tl.sum(absent.to(tl.int32) << lane)
        for i in tl.static_range(32):
            bits = tl.load(own + (word * 32 + i) * words + word)
            gone = gone | tl.where(((gone >> i) & 1) == 0, bits, 0)
        kept = ((gone >> lane) & 1) == 0
        tl.store(keep + image * n + rows, kept, mask=rows < n)
        later = kept[:, None] & ((every_word > word) & (every_word < words))[None, :]
        tile = tl.load(own + rows[:, None] * words + every_word[None, :], mask=later, other=0)
        suppressed = suppressed | tl.reduce(tile, 0, _either)


def survivors(boxes: Tensor, labels: Tensor, valid: Tensor, iou_threshold: float) -> Tensor:
    batch, n, fields = boxes.shape
    words = triton.cdiv(n, 32)
    beats = boxes.new_empty(batch, words * 32, words, dtype=torch.int32)
    keep = valid.new_empty(batch, n)
    boxes, labels, valid = boxes.contiguous(), labels.long().contiguous(), valid.contiguous()
    with torch.cuda.device_of(boxes):
        grid = (words, words, batch)
        _beats_kernel[grid](boxes, labels, beats, n, words, float(iou_threshold), fields)
        _sweep_kernel[(batch,)](
            beats, valid, keep, n, words, 256 if words <= 256 else 1024, num_warps=8
        )
    return keep


@triton.jit(do_not_specialize=["n"])
def _gather_kernel(
    table, index, weights, out, n, TAPS: tl.constexpr, C: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_C: tl.constexpr,
):  # fmt: skip
    i = (tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N))[:, None]
    c = tl.arange(0, BLOCK_C)[None, :]
    total = tl.zeros([BLOCK_N, BLOCK_C], tl.float32)
    for tap in range(TAPS):
        row = tl.load(index + i * TAPS + tap, mask=i < n, other=0).to(tl.int64)
        weight = tl.load(weights + i * TAPS + tap, mask=i < n, other=0.0)
        total += weight * tl.load(table + row * C + c, mask=c < C, other=0.0).to(tl.float32)
    tl.store(out + i * C + c, total, mask=(i < n) & (c < C))


@triton.jit(do_not_specialize=["n"])
def _scatter_kernel(
    table, index, weights, d_out, d_table, d_weights, n, TAPS: tl.constexpr, C: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_C: tl.constexpr, FOR_WEIGHTS: tl.constexpr,
):  # fmt: skip
    i = (tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N))[:, None]
    c = tl.arange(0, BLOCK_C)[None, :]
    gradient = tl.load(d_out + i * C + c, mask=(i < n) & (c < C), other=0.0).to(tl.float32)
    for tap in range(TAPS):
        row = tl.load(index + i * TAPS + tap, mask=i < n, other=0).to(tl.int64)
        weight = tl.load(weights + i * TAPS + tap, mask=i < n, other=0.0)
        live = (weight != 0) & (c < C)
        tl.atomic_add(d_table + row * C + c, weight * gradient, mask=live, sem="relaxed")
        if FOR_WEIGHTS:
            values = tl.load(table + row * C + c, mask=c < C, other=0.0).to(tl.float32)
            tl.store(d_weights + i * TAPS + tap, tl.sum(values * gradient, 1)[:, None], mask=i < n)


def _launch(kernel: Any, table: Tensor, index: Tensor, *tensors: Tensor, **options: bool) -> None:
    (n, taps), channels = index.shape, table.shape[1]
    block_c = triton.next_power_of_2(channels)
    block_n = max(1, 2048 // block_c)
    with torch.cuda.device_of(table):
        grid = (triton.cdiv(n, block_n),)
        kernel[grid](table, index, *tensors, n, taps, channels, block_n, block_c, **options)


class WeightedRows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor, weights: Tensor) -> Tensor:
        table, index, weights = table.contiguous(), index.contiguous(), weights.float().contiguous()
        ctx.save_for_backward(table, index, weights)
        out = table.new_empty(len(index), table.shape[1])
        _launch(_gather_kernel, table, index, weights, out)
        return out

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor, None, Tensor | None]:
        table, index, weights = ctx.saved_tensors
        for_weights = ctx.needs_input_grad[2]
        d_table = torch.zeros_like(table, dtype=torch.float32)
        d_weights = torch.empty_like(weights) if for_weights else weights
        tensors = weights, d_outputs[0].contiguous(), d_table, d_weights
        _launch(_scatter_kernel, table, index, *tensors, FOR_WEIGHTS=for_weights)
        return d_table.to(table.dtype), None, d_weights if for_weights else None
