"""VOC average precision on exact rotated IoU."""

import copy
from collections.abc import Sequence

import numpy as np
import torch

from morcnn.data.labels import Labels
from morcnn.evaluation.detections import Detections
from morcnn.ops.iou import paired_iou

PROTOCOLS = {"11points": "VOC07 11-point", "area": "all-point"}
_PAIRS_AT_ONCE = 1 << 18


def _overlaps(
    boxes: np.ndarray, groups: np.ndarray, objects: np.ndarray, object_groups: np.ndarray
) -> list[np.ndarray]:
    """Box indices, object indices and IoUs of the pairs of one group that may overlap.

    Objects are sorted by group and x, so that a box's candidates are one run of them.
    """
    radii, object_radii = (np.hypot(own[:, 2], own[:, 3]) / 2 for own in (boxes, objects))
    largest = np.zeros(1 + max(groups.max(initial=0), object_groups.max(initial=0)))
    np.maximum.at(largest, object_groups, object_radii)
    keys = object_groups + 1j * objects[:, 0]  # complex numbers sort by their real part first
    order, reach = np.argsort(keys), radii + largest[groups]
    first, end = (
        np.searchsorted(keys[order], groups + 1j * (boxes[:, 0] + side * reach)) for side in (-1, 1)
    )
    counts, parts = end - first, []
    cuts = np.searchsorted(counts.cumsum(), np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))
    for chunk in np.split(np.arange(len(boxes)), cuts):
        i = np.repeat(chunk, counts[chunk])
        j = order[np.arange(len(i)) + np.repeat(end[chunk] - counts[chunk].cumsum(), counts[chunk])]
        near = np.hypot(*(boxes[i, :2] - objects[j, :2]).T) < radii[i] + object_radii[j]
        i, j = i[near], j[near]
        parts.append(
            (i, j, paired_iou(torch.from_numpy(boxes[i]), torch.from_numpy(objects[j])).numpy())
        )
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


class Matches:
    """Every detection of a data set, best first, with the object of its class that it overlaps most."""

    def __init__(self, detections: Sequence[Detections], truths: Sequence[Labels]) -> None:
        found = Detections(*map(np.concatenate, zip(*detections, strict=True)))
        self.truth = Labels(*map(np.concatenate, zip(*truths, strict=True)))
        images = np.arange(len(truths)) * (
            1 + max(found.labels.max(initial=0), self.truth.classes.max(initial=0))
        )
        groups = np.repeat(images, [len(own.labels) for own in detections]) + found.labels
        object_groups = np.repeat(images, [len(own.classes) for own in truths]) + self.truth.classes
        i, j, overlaps = _overlaps(
            found.boxes.astype(float), groups, self.truth.boxes.astype(float), object_groups
        )
        iou, nearest = np.zeros(len(groups)), np.full(len(groups), len(object_groups))
        np.maximum.at(iou, i, overlaps)
        best = (overlaps == iou[i]) & (overlaps > 0)
        np.minimum.at(nearest, i[best], j[best])
        self.order = np.argsort(-found.scores, kind="stable")
        self.iou, self.nearest = iou[self.order], nearest[self.order]
        self.labels, self.scores = found.labels[self.order], found.scores[self.order]
        self._areas = found.boxes[self.order, 2:4].prod(1)
        self._may_be_false = np.ones(len(self.order), bool)

    def of_area(self, least: float, most: float) -> "Matches":
        """As in COCO, other objects count as difficult, and other detections are never false."""
        own, areas = copy.copy(self), self.truth.boxes[:, 2:4].prod(1)
        others = (areas < least) | (areas >= most)
        own.truth = self.truth._replace(difficult=self.truth.difficult | others)
        own._may_be_false = (self._areas >= least) & (self._areas < most)
        return own

    def outcomes(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Which detections are true and which false. One on a difficult object is neither."""
        close = (
            self.iou >= threshold - 1e-9
        )  # an IoU of exactly the threshold counts, however rounded
        ignored = close & np.append(self.truth.difficult, False)[self.nearest]
        claims = np.flatnonzero(close & ~ignored)
        true = np.zeros(len(close), bool)
        true[claims[np.unique(self.nearest[claims], return_index=True)[1]]] = True
        return true, ~true & ~ignored & self._may_be_false

    def object_counts(self, num_classes: int) -> np.ndarray:
        return np.bincount(self.truth.classes[~self.truth.difficult], minlength=num_classes)

    def curves(self, threshold: float, num_classes: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each class's recall and precision after each of its detections."""
        true, false = self.outcomes(threshold)
        curves = []
        for label, count in enumerate(self.object_counts(num_classes)):
            hits = true[(self.labels == label) & (true | false)].cumsum()
            curves.append((hits / max(count, 1), hits / np.arange(1, len(hits) + 1)))
        return curves


def average_precision(recall: np.ndarray, precision: np.ndarray, mode: str) -> float:
    best_later = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    if mode == "area":
        return float(np.diff(recall, prepend=0) @ best_later[:-1])
    # These levels are the official evaluators', rounding included: the fourth is just above 0.3.
    return float(best_later[np.searchsorted(recall, np.arange(0, 1.001, 0.1))].mean())
