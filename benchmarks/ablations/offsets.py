"""Do SMFF's learned offsets follow the true displacement between the sensors?"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.ablations.scenes import Scene
from benchmarks.ablations.scoring import detect
from morcnn.inference.detector import Detector
from morcnn.inference.fusion_maps import check_smff

_STRIDE = 4
"""Of the finest level, from which objects of this size are pooled."""


def offset_fit(detector: Detector, scenes: Sequence[Scene]) -> dict[str, float]:
    """At each object's centre: how much further the visible stream looks than the infrared one,
    against how far the object is displaced. Perfect alignment has a slope and correlation of 1."""
    level: Any = check_smff(detector).levels[0]
    aligners = level.align_visible, level.align_infrared
    fields: tuple[list[torch.Tensor], ...] = [], []
    hooks = [
        align.offset.register_forward_hook(lambda _, __, made, kept=kept: kept.append(made))
        for align, kept in zip(aligners, fields, strict=True)
    ]
    detect(detector, scenes)
    for hook in hooks:
        hook.remove()

    def mean_offset(align: Any, field: list[torch.Tensor]) -> np.ndarray:
        """(N, H, W, xy), each of the nine taps counting by the energy of its weights."""
        energy = align.weight.square().sum((0, 1)).flatten()
        taps = torch.cat(field).float().unflatten(1, (9, 2)).flip(2)
        return torch.einsum("ntahw,t->nhwa", taps, energy / energy.sum()).cpu().numpy()

    visible, infrared = map(mean_offset, aligners, fields)
    learned, true = [], []
    for apart, scene in zip(_STRIDE * (visible - infrared), scenes, strict=True):
        learned += [apart[int(box[1] // _STRIDE), int(box[0] // _STRIDE)] for _, box in scene.truth]
        true += scene.shifts
    # A constant offset is no alignment, so each axis is centred.
    x, y = ((np.array(values) - np.mean(values, 0)).ravel() for values in (true, learned))
    return {
        "offset slope": float(x @ y / (x @ x)),
        "offset correlation": float(x @ y / max(np.linalg.norm(x) * np.linalg.norm(y), 1e-12)),
    }
