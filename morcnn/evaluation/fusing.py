"""Make one set of detections from those on several views of an image."""

from collections.abc import Sequence

import numpy as np

from morcnn.data.geometry import le90
from morcnn.data.labels import Labels
from morcnn.evaluation.average_precision import Matches
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.merging import suppress

_SAME_OBJECT = 0.5


def _aligned(boxes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """The same rectangles, each written with the angle nearest to the given one."""
    quarters = np.round((boxes[:, 4] - angles) / (np.pi / 2))
    sides = np.where(quarters[:, None] % 2, boxes[:, 3:1:-1], boxes[:, 2:4])
    return np.column_stack([boxes[:, :2], sides, boxes[:, 4] - quarters * np.pi / 2])


def fuse_views(views: Sequence[Detections]) -> Detections:
    """NMS picks the objects. Each view's best box for an object then votes, by its score; the
    object's score is the mean over all views, so it falls if some missed it."""
    everything = Detections(*map(np.concatenate, zip(*views, strict=True)))
    leaders = suppress(
        everything.select(np.argsort(-everything.scores, kind="stable")), _SAME_OBJECT
    )
    objects = Labels(leaders.boxes, leaders.labels, np.zeros(len(leaders.labels), bool))
    boxes, weights = np.zeros(leaders.boxes.shape), np.zeros(len(leaders.labels))
    for view in views:
        matches = Matches([view], [objects])
        voting = matches.outcomes(_SAME_OBJECT)[0]
        voted, scores = matches.nearest[voting], matches.scores[voting]
        own = _aligned(view.boxes[matches.order[voting]], leaders.boxes[voted, 4])
        boxes[voted] += scores[:, None] * own
        weights[voted] += scores
    means = le90(boxes / weights.clip(1e-30)[:, None]).astype(np.float32)
    fused = Detections(means, (weights / len(views)).astype(np.float32), leaders.labels)
    return fused.select(np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)])
