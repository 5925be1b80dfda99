"""VOC average precision on exact rotated IoU."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from morcnn.data.labels import Labels
from morcnn.ops.iou import nearby_pairs, paired_iou

PROTOCOLS = {"11points": "VOC07 11-point", "area": "all-point"}


class Detections(NamedTuple):
    boxes: np.ndarray
    """(N, 5)."""
    scores: np.ndarray
    labels: np.ndarray


class Matches:
    """Every detection of a data set, best first, with the object of its class that it overlaps most."""

    def __init__(self, detections: Sequence[Detections], truths: Sequence[Labels]) -> None:
        found = Detections(*map(np.concatenate, zip(*detections, strict=True)))
        self.truth = Labels(*map(np.concatenate, zip(*truths, strict=True)))
        boxes, objects = (
            torch.from_numpy(found.boxes).double(),
            torch.from_numpy(self.truth.boxes).double(),
        )
        pairs, first, first_object = [], 0, 0
        for own, truth in zip(detections, truths, strict=True):
            end, end_object = first + len(own.scores), first_object + len(truth.classes)
            i, j = (
                x.numpy() for x in nearby_pairs(boxes[first:end], objects[first_object:end_object])
            )
            same = own.labels[i] == truth.classes[j]
            pairs.append(np.stack([i[same] + first, j[same] + first_object]))
            first, first_object = end, end_object
        i, j = np.concatenate(pairs, 1)
        parts = [slice(start, start + (1 << 18)) for start in range(0, len(i) + 1, 1 << 18)]
        overlaps = np.concatenate(
            [paired_iou(boxes[i[part]], objects[j[part]]).numpy() for part in parts]
        )
        iou, nearest = np.zeros(first), np.full(first, first_object)
        np.maximum.at(iou, i, overlaps)
        best = (overlaps == iou[i]) & (overlaps > 0)
        np.minimum.at(nearest, i[best], j[best])
        self.order = np.argsort(-found.scores, kind="stable")
        self.iou, self.nearest = iou[self.order], nearest[self.order]
        self.labels, self.scores = found.labels[self.order], found.scores[self.order]

    def outcomes(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Which detections are true and which false. One on a difficult object is neither."""
        close = (
            self.iou >= threshold - 1e-9
        )  # an IoU of exactly the threshold counts, however rounded
        ignored = close & np.append(self.truth.difficult, False)[self.nearest]
        claims = np.flatnonzero(close & ~ignored)
        true = np.zeros(len(close), bool)
        true[claims[np.unique(self.nearest[claims], return_index=True)[1]]] = True
        return true, ~true & ~ignored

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
