"""The cells of a feature pyramid, numbered level after level and row after row."""

from collections.abc import Sequence

import torch
from torch import Tensor

from morcnn.ops.device import constant


class Grid:
    def __init__(
        self, shapes: Sequence[Sequence[int]], strides: Sequence[int], device: torch.device
    ):
        self.finest_stride, self.size, levels = min(strides), 0, []
        for (rows, columns), stride in zip(shapes, strides, strict=True):
            levels.append((self.size, columns, rows, stride))
            self.size += rows * columns
        self._levels = constant(tuple(levels), device)

    def cells(self, index: Tensor) -> Tensor:
        """(...) -> (..., 3), as ``(x, y, stride)``."""
        level = (index[..., None] >= self._levels[1:, 0]).sum(-1)
        first, columns, _, stride = self._levels[level].unbind(-1)
        column, row = (index - first) % columns, (index - first) // columns
        return torch.stack([(column + 0.5) * stride, (row + 0.5) * stride, stride.float()], -1)

    def around(self, points: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """The ``side`` x ``side`` cells around each of (G, 2) points, on every level.

        Returns their indices, (G, K), and which of them lie on the map.
        """
        first, columns, rows, stride = self._levels.T[:, :, None, None]
        steps = torch.arange(side, device=points.device) - side // 2
        x, y = points.T[:, :, None, None, None]
        column = (x / stride).floor().long() + steps
        row = (y / stride).floor().long() + steps[:, None]
        on_map = ((column >= 0) & (column < columns)) & ((row >= 0) & (row < rows))
        return ((first + row * columns + column) * on_map).flatten(1), on_map.flatten(1)


def cell_rows(maps: Sequence[Tensor]) -> Tensor:
    """Each level's (B, C, H, W) -> (B, N, C), in the grid's order."""
    return torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], 1).float()
