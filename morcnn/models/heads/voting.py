"""Box voting (Gidaris and Komodakis, 2015), among the cells around a box's centre.

Several cells find each object, and their mean is tighter than the best of them. The vote comes
before NMS and has fixed shapes, so it is part of an exported network, and no score threshold moves a box.

Shapes: N cells in the image, G candidates, K voters for each.
"""

import torch
from torch import Tensor

from morcnn.models.heads.grid import Grid

_WINDOW = 3
"""Cells a side, on every level."""


def vote(
    codes: Tensor, scores: Tensor, grid: Grid, index: Tensor, labels: Tensor, width: float
) -> Tensor:
    """The (G, 7) codes of the candidates at the cells ``index``, each averaged with its neighbours'.

    ``codes`` is (N, 7), in pixels, and ``scores`` (N, classes). A vote counts by its score for the
    candidate's class, and fades with its difference in place and size, as a Gaussian of ``width``
    times the candidate's size.
    """
    own = codes[index]
    voters, on_map = grid.around(own[:, :2], _WINDOW)
    differences = codes[voters] - own[:, None]
    shift = differences[..., :2].square().sum(-1) * (-2 * own[:, 2:3]).exp()
    unlikeness = (shift + differences[..., 2].square()) / width**2
    voter_scores = scores.flatten()[voters * scores.shape[1] + labels[:, None]]
    weights = voter_scores * (-unlikeness).exp() * on_map
    total = weights.sum(1, keepdim=True) + 1e-6  # with no like neighbour, a box stays as it is
    return own + torch.bmm((weights / total)[:, None], differences)[:, 0]
