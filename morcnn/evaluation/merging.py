"""Detections on overlapping tiles, as detections on the whole image."""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from morcnn.data.geometry import transform_boxes
from morcnn.evaluation.average_precision import Detections
from morcnn.ops import paired_iou

_BOXES_AT_ONCE = 4096


def merge_detections(
    tiles: Iterable[tuple[Detections, ArrayLike]],
    iou_threshold: float,
    whole: np.ndarray | None = None,
) -> Detections:
    """Each tile comes with its matrix into the whole image. The result is best first.

    Greedy NMS by rotated IoU within each class, between tiles only: one tile's detections have
    been through NMS already. A tree finds the neighbours, so the time is linear in the scene's area.
    Detections that are ``whole``, not cut by a seam, win over the others whatever their scores.
    """
    moved = [own._replace(boxes=transform_boxes(own.boxes, matrix)) for own, matrix in tiles]
    origins = np.repeat(np.arange(len(moved)), [len(own.scores) for own in moved])
    found = Detections(*map(np.concatenate, zip(*moved, strict=True)))
    order = np.argsort(-found.scores - (0 if whole is None else whole), kind="stable")
    boxes, labels, origins = found.boxes[order], found.labels[order], origins[order]
    # Boxes can meet only within the larger one's diagonal, so that one does the looking.
    reach, tree = np.hypot(boxes[:, 2], boxes[:, 3]), KDTree(boxes[:, :2])
    beaten: dict[int, list[int]] = {}
    for start in range(0, len(boxes), _BOXES_AT_ONCE):
        part = slice(start, start + _BOXES_AT_ONCE)
        near = tree.query_ball_point(boxes[part, :2], reach[part])
        i, j = np.repeat(np.arange(len(near)) + start, list(map(len, near))), np.concatenate(near)
        rivals = (labels[i] == labels[j]) & (origins[i] != origins[j]) & (reach[i] >= reach[j])
        i, j = i[rivals], j[rivals]
        same = (
            paired_iou(torch.from_numpy(boxes[i]), torch.from_numpy(boxes[j])).numpy()
            > iou_threshold
        )
        for better, worse in np.sort([i[same], j[same]], 0).T.tolist():
            beaten.setdefault(better, []).append(worse)
    alive = np.ones(len(boxes), bool)
    for better in sorted(beaten):
        if alive[better]:
            alive[beaten[better]] = False
    kept = order[alive][np.argsort(-found.scores[order[alive]], kind="stable")]
    return found.select(kept)
