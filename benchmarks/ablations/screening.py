"""Choose the plus recipes' parts, on the validation split.

Seeds differ by more than most parts are worth. So eight candidates are tried together in sixteen
runs, each being on in eight (a two-level factorial design of resolution IV). Every run then
counts towards every effect, and no effect is confounded with a pair of the others.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import hadamard

DESIGN = np.vstack([hadamard(8), -hadamard(8)])
"""(runs, candidates): 1 for on and -1 for off."""


def effects(scores: Sequence[float]) -> tuple[np.ndarray, float]:
    """Each candidate's mean with it less the mean without it, and the standard error of those."""
    centred = np.subtract(scores, np.mean(scores))
    halves = DESIGN.T @ centred / len(DESIGN)
    freedom = len(DESIGN) - DESIGN.shape[1] - 1
    variance = np.square(centred - DESIGN @ halves).sum() / freedom
    return 2 * halves, float(2 * np.sqrt(variance / len(DESIGN)))
