"""Choose the cells that learn each object: task-aligned assignment (Feng et al., TOOD, 2021).

Only a small window of cells around each object is weighed, so the cost follows the number of
objects and not the image's area, and no step waits for a GPU.

Shapes: G objects in the whole batch, N cells in an image, K cells for each object.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from morcnn.models.heads.box_code import decode
from morcnn.models.heads.grid import Grid
from morcnn.ops import paired_iou

_WINDOW = 5
"""Cells a side, on every level."""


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
    index, on_map = grid.around(objects.boxes[:, :2], _WINDOW)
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
