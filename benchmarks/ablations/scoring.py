"""Score weights on held-out scenes, against their true objects."""

from collections.abc import Sequence

import numpy as np

from benchmarks.ablations.scenes import Scene
from morcnn.data.labels import Labels
from morcnn.evaluation.average_precision import Matches
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.report import make_report
from morcnn.inference.detector import Detector

_PIXELS_AT_ONCE = 1 << 17


def detect(
    detector: Detector, scenes: Sequence[Scene], only: str | None = None
) -> list[Detections]:
    """Each scene whole, from ``only`` that modality if one is named."""
    inputs = []
    for scene in scenes:
        given = {k: image[..., ::-1] for k, image in scene.images.items() if only in (None, k)}
        with detector.open(**given) as opened:
            window = 0, 0, *opened.size
            inputs.append((window, opened.read()))
    count = max(1, _PIXELS_AT_ONCE // inputs[0][1].values[..., 0].size)
    batches = (inputs[start : start + count] for start in range(0, len(inputs), count))
    return [found for batch in batches for _, found in detector.detect_batch(batch)]


def class_aps(
    detector: Detector, scenes: Sequence[Scene], only: str | None = None
) -> dict[str, float]:
    """All-point AP50, which moves more smoothly than the 11-point kind."""
    truths = [
        Labels(
            np.array([box for _, box in scene.truth], np.float32).reshape(-1, 5),
            np.array([detector.classes.index(name) for name, _ in scene.truth], np.int64),
            np.zeros(len(scene.truth), bool),
        )
        for scene in scenes
    ]
    matches = Matches(detect(detector, scenes, only), truths)
    rows = make_report(matches, detector.classes, [0.5], "area")["classes"]
    return {name: row["AP50"] for name, row in rows.items() if row["objects"]}
