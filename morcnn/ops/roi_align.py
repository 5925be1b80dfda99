"""RoI align for rotated boxes, over one map or a whole pyramid at once."""

import copy
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor

from morcnn.ops.device import constant, precise
from morcnn.ops.gather import as_rows, bilinear_taps, weighted_rows

Size = int | Sequence[int]


def _pair(size: Size) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


class FeatureTable:
    """The pixels of several (B, C, H, W) maps as the rows of one table, level after level."""

    def __init__(self, maps: Sequence[Tensor], strides: Sequence[float]) -> None:
        parts = [as_rows(x) for x in maps]
        self.rows = parts[0] if len(parts) == 1 else torch.cat(parts)
        starts = itertools.accumulate([0] + [len(part) for part in parts[:-1]])
        layout = tuple((start, *x.shape[2:]) for start, x in zip(starts, maps, strict=True))
        self._layout = constant(layout, self.rows.device)
        self._strides = tuple(float(stride) for stride in strides)

    def locate(self, images: Tensor, levels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first row, height and width of each (image, level)."""
        start, height, width = self._layout[levels].unbind(-1)
        return start + images * height * width, height, width

    def pool(
        self,
        boxes: Tensor,
        images: Tensor,
        levels: Tensor,
        output_size: Size,
        samples: Size,
        *,
        position_sensitive: bool = False,
    ) -> Tensor:
        """Pool (K, 5) boxes, each from its own image and level, to (K, C, rows, columns).

        Each bin averages ``samples`` points a side; 0 takes one per pixel of the map.
        With ``position_sensitive`` the maps have rows·columns·C channels, and bin ``i``
        (row by row) reads channels ``i·C`` to ``(i+1)·C``.
        """
        if samples != 0 or not len(boxes):
            return self._pool(boxes, images, levels, output_size, samples or 1, position_sensitive)
        strides = constant(self._strides, boxes.device)[levels, None]
        bin_size = precise(boxes[:, [3, 2]]) / strides / constant(_pair(output_size), boxes.device)
        grids, grid_of_box = bin_size.ceil().clamp(min=1).long().unique(dim=0, return_inverse=True)
        order, counts = grid_of_box.argsort(stable=True), grid_of_box.bincount().tolist()
        whole = copy.copy(self)
        if not boxes.is_cuda:
            whole.rows = precise(self.rows)  # once, not for each grid
        parts = [
            whole._pool(boxes[own], images[own], levels[own], output_size, grid, position_sensitive)
            for own, grid in zip(order.split(counts), grids.tolist(), strict=True)
        ]
        pooled = torch.cat([part.permute(0, 2, 3, 1).to(self.rows.dtype) for part in parts])
        return pooled[order.argsort()].permute(0, 3, 1, 2)

    def _pool(
        self,
        boxes: Tensor,
        images: Tensor,
        levels: Tensor,
        output_size: Size,
        samples: Size,
        position_sensitive: bool,
    ) -> Tensor:
        (rows, columns), (ny, nx) = _pair(output_size), _pair(samples)
        boxes, device = precise(boxes.detach()), boxes.device
        stride = constant(self._strides, device)[levels, None]
        # Points are laid out as (K, rows, columns, ny, nx).
        cx, cy, w, h = (boxes[:, :4] / stride).T[..., None, None, None, None]
        angle = boxes[:, 4, None, None, None, None]
        cos, sin = angle.cos(), angle.sin()

        def steps(n: int) -> Tensor:
            return (torch.arange(n, device=device, dtype=boxes.dtype) + (0.5 - n / 2)) / n

        along = steps(columns * nx).view(1, columns, 1, nx) * w
        across = steps(rows * ny).view(rows, 1, ny, 1) * h
        x = (along * cos + (cx - 0.5)) - across * sin
        y = (along * sin + (cy - 0.5)) + across * cos
        first_row, height, width = (v.view(-1, 1, 1, 1, 1) for v in self.locate(images, levels))
        index, weights = bilinear_taps(x, y, width, height, first_row, extend=True)
        table, taps = self.rows, 4 * ny * nx
        if position_sensitive:
            bins = torch.arange(rows * columns, device=device).view(rows, columns, 1, 1, 1)
            index = index.long() * (rows * columns) + bins
            table = table.reshape(len(table) * rows * columns, -1)
        pooled = weighted_rows(
            table, index.reshape(-1, taps), weights.reshape(-1, taps) / (ny * nx)
        )
        return pooled.view(len(boxes), rows, columns, table.shape[1]).permute(0, 3, 1, 2)


def roi_align_rotated(
    x: Tensor,
    rois: Tensor,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    *,
    position_sensitive: bool = False,
) -> Tensor:
    """mmcv's rotated RoI align (aligned, clockwise), for any memory layout and under autocast.

    Args:
        x: (B, C, H, W).
        rois: (K, 6) as image index, cx, cy, w, h, angle, in the input image's pixels.
        output_size: the bins along h and w; one number for both.
        spatial_scale: the map's size over the image's.
        sampling_ratio: points along each side of a bin; 0 takes one per pixel of the map.
        position_sensitive: see :meth:`FeatureTable.pool`.
    """
    if rois.ndim != 2 or rois.shape[1] != 6:
        raise ValueError(
            f"rois must be (K, 6) as image, cx, cy, w, h, angle; got {tuple(rois.shape)}"
        )
    rows, columns = _pair(output_size)
    if position_sensitive and x.shape[1] % (rows * columns):
        raise ValueError(f"{x.shape[1]} channels do not divide among {rows * columns} bins")
    table, images = FeatureTable([x], [1 / spatial_scale]), rois[:, 0].long()
    if ((images < 0) | (images >= len(x))).any():
        raise ValueError(f"rois name an image outside the batch of {len(x)}")
    where = rois[:, 1:], images, torch.zeros_like(images)
    samples = max(sampling_ratio, 0)
    return table.pool(
        *where, output_size, samples, position_sensitive=position_sensitive
    ).contiguous()
