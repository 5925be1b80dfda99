"""What was found in one image, as arrays."""

from typing import NamedTuple

import numpy as np


class Detections(NamedTuple):
    boxes: np.ndarray
    """(N, 5)."""
    scores: np.ndarray
    labels: np.ndarray

    def select(self, which: np.ndarray | slice) -> "Detections":
        return Detections(self.boxes[which], self.scores[which], self.labels[which])
