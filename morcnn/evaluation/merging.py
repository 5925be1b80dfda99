"""NMS without torch: for the tiles of a whole image, and for an exported network's candidates."""

from collections.abc import Iterable

import numpy as np
import shapely
from numpy.typing import ArrayLike

from morcnn.data.geometry import box_corners, transform_boxes
from morcnn.evaluation.detections import Detections
from morcnn.overlap import rotated_pair_iou

_BOXES_AT_ONCE = 256


def suppress(
    ranked: Detections,
    iou_threshold: float,
    origins: np.ndarray | None = None,
    *,
    across_classes: bool = False,
) -> Detections:
    """Greedy NMS by rotated IoU, by default within each class, where an earlier box beats a later one.

    Boxes with the same number in ``origins`` never compete. A tree finds the neighbours, so the time
    is linear in the scene's area.
    """
    boxes, labels = ranked.boxes, np.zeros_like(ranked.labels) if across_classes else ranked.labels
    origins = np.arange(len(boxes)) if origins is None else origins
    diagonals = _enclosing_diagonals(boxes)
    tree, alive = shapely.STRtree(diagonals), np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _BOXES_AT_ONCE):
        block = start + np.flatnonzero(alive[start : start + _BOXES_AT_ONCE])
        places, worse = tree.query(diagonals[block])
        better = block[places]
        rivals = (labels[better] == labels[worse]) & (origins[better] != origins[worse])
        rivals &= (better < worse) & alive[worse]
        better, worse = better[rivals], worse[rivals]
        beats = rotated_pair_iou(*boxes[better].T, *boxes[worse].T) > iou_threshold
        winners, firsts = np.unique(better[beats], return_index=True)
        for winner, beaten in zip(winners, np.split(worse[beats], firsts)[1:], strict=True):
            if alive[winner]:
                alive[beaten] = False
    return ranked.select(alive)


def _enclosing_diagonals(boxes: np.ndarray) -> np.ndarray:
    """Lines with the boxes' own bounds, which is all that the tree looks at."""
    corners = box_corners(boxes)
    return shapely.linestrings(np.stack([corners.min(1), corners.max(1)], 1))


def merge_detections(
    tiles: Iterable[tuple[Detections, ArrayLike]],
    iou_threshold: float,
    whole: np.ndarray | None = None,
) -> Detections:
    """Each tile comes with its matrix into the whole image. The result is best first.

    Only different tiles' detections compete: one tile's have been through NMS already.
    Detections that are ``whole``, not cut by a seam, win over the others whatever their scores.
    """
    moved = [own._replace(boxes=transform_boxes(own.boxes, matrix)) for own, matrix in tiles]
    origins = np.repeat(np.arange(len(moved)), [len(own.scores) for own in moved])
    found = Detections(*map(np.concatenate, zip(*moved, strict=True)))
    order = np.argsort(-found.scores - (0 if whole is None else whole), kind="stable")
    kept = suppress(found.select(order), iou_threshold, origins[order])
    return kept.select(np.argsort(-kept.scores, kind="stable"))
