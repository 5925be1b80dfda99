"""Choose the cells that learn each object: task-aligned assignment (Feng et al., TOOD, 2021).

Only a small window of cells around each object is weighed, so the cost follows the number of
objects and not the image's area, and no step waits for a GPU.

Shapes: G objects in the whole batch, N cells in an image, K cells for each object.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from morcnn.models.heads.box_code import decode
from morcnn.ops import paired_iou
from morcnn.ops.device import constant

_WINDOW = 5
"""Cells a side, on every level."""


class Grid:
    """The cells of a pyramid, level after level and row after row."""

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

    def around(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """(G, 2) -> the indices of each point's windows, (G, K), and which of them lie on the map."""
        first, columns, rows, stride = self._levels.T[:, :, None, None]
        steps = torch.arange(_WINDOW, device=points.device) - _WINDOW // 2
        x, y = points.T[:, :, None, None, None]
        column = (x / stride).floor().long() + steps
        row = (y / stride).floor().long() + steps[:, None]
        on_map = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        return ((first + row * columns + column) * on_map).flatten(1), on_map.flatten(1)


class Objects(NamedTuple):
    boxes: Tensor
    labels: Tensor
    images: Tensor
    """Each object's place in the batch."""


class Assignment(NamedTuple):
    places: Tensor
    """(G, K) indices into the batch's cells."""
    quality: Tensor
    """(G, K) the score that each cell should give: 0 where it is not the object's after all."""


def _inside(cells: Tensor, boxes: Tensor, least_reach: float) -> Tensor:
    """A tiny box may hold no cell at all, so every box reaches that far from its centre."""
    (dx, dy), angle = (cells[..., :2] - boxes[..., :2]).unbind(-1), boxes[..., 4]
    along, across = dx * angle.cos() + dy * angle.sin(), dy * angle.cos() - dx * angle.sin()
    reach = (boxes[..., 2:4] / 2).clamp(min=least_reach)
    return (along.abs() <= reach[..., 0]) & (across.abs() <= reach[..., 1])


def iou_with_own(found: Tensor, boxes: Tensor) -> Tensor:
    """(G, K, 5), (G, 5) -> (G, K)."""
    pairs = found.flatten(0, 1), boxes[:, None].expand_as(found).flatten(0, 1)
    return paired_iou(*pairs).view(found.shape[:2])


@torch.no_grad()
def assign(
    logits: Tensor, codes: Tensor, grid: Grid, objects: Objects, count: int, iou_power: float
) -> Assignment:
    """Each object takes the ``count`` cells that already find it best.

    ``logits`` and ``codes`` have a row for each of the batch's cells.
    """
    index, on_map = grid.around(objects.boxes[:, :2])
    cells, places = grid.cells(index), index + grid.size * objects.images[:, None]
    usable = on_map & _inside(cells, objects.boxes[:, None], grid.finest_stride)
    iou = iou_with_own(decode(codes[places], cells), objects.boxes).clamp(min=0.01) * usable
    fitness = logits[places, objects.labels[:, None]].sigmoid().sqrt() * iou**iou_power

    fitness, best = fitness.topk(min(count, fitness.shape[1]))
    places, iou = places.gather(1, best), iou.gather(1, best)
    # A cell that several objects want goes to the one that its box overlaps most.
    best_claim = iou.new_zeros(len(codes)).scatter_reduce(
        0, places.flatten(), iou.flatten(), "amax"
    )
    won = iou >= best_claim[places]
    fitness, iou = fitness * won, iou * won
    share_of_best = fitness / fitness.amax(1, keepdim=True).clamp(min=1e-30)
    return Assignment(places, share_of_best * iou.amax(1, keepdim=True))
