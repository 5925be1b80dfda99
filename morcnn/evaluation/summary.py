"""The figures that papers give beside their mAP. All are all-point AP, whatever the metric's settings."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from morcnn.evaluation.average_precision import Matches, average_precision
from morcnn.evaluation.tables import format_table

SIZES = {"APs": (0, 32**2), "APm": (32**2, 96**2), "APl": (96**2, math.inf)}
"""COCO's ranges of area, in the image's own pixels."""
_IOUS = np.arange(10, 20) / 20
_LEAST_SCORES = np.arange(100) / 100


def _aps(matches: Matches, count: int) -> np.ndarray:
    """(IoU thresholds, classes), and NaN for a class with no objects."""
    curves = (matches.curves(iou, count) for iou in _IOUS)
    aps = np.array([[average_precision(*curve, "area") for curve in own] for own in curves])
    return np.where(matches.object_counts(count), aps, np.nan)


def _best_threshold(matches: Matches, count: int) -> dict[str, np.ndarray]:
    """Each class's scores at IoU 0.5, with the least score that gives the best mean F1."""
    objects = matches.object_counts(count)

    def counted(which: np.ndarray) -> np.ndarray:
        """(least scores, classes)."""
        labels, scores = matches.labels[which], matches.scores[which]
        return np.array([np.bincount(labels[scores > s], minlength=count) for s in _LEAST_SCORES])

    true, false = map(counted, matches.outcomes(0.5))
    f1 = 2 * true / (true + false + objects).clip(1)
    best = int(f1.sum(1).argmax())
    scores = {
        "precision": true[best] / (true + false)[best].clip(1),
        "recall": true[best] / objects.clip(1),
        "least score": np.full(count, _LEAST_SCORES[best]),
    }
    return {key: np.where(objects, own, np.nan) for key, own in scores.items()}


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None


def summarise(matches: Matches, classes: Sequence[str]) -> dict[str, Any]:
    """``mean`` is over the classes that have objects, and ``classes`` has each one's own."""
    count, aps = len(classes), _aps(matches, len(classes))
    columns = {"AP50": aps[0], "AP75": aps[5], "AP50:95": aps.mean(0)}
    columns |= {key: _aps(matches.of_area(*SIZES[key]), count).mean(0) for key in SIZES}
    columns |= _best_threshold(matches, count)
    return {
        "mean": {key: _mean(own) for key, own in columns.items()},
        "classes": {
            name: {key: _mean(own[i : i + 1]) for key, own in columns.items()}
            for i, name in enumerate(classes)
        },
    }


def format_summary(summary: dict[str, Any]) -> str:
    mean = dict(summary["mean"])
    least = mean.pop("least score") or 0
    named = *summary["classes"].items(), ("mean", mean)
    table = format_table([["class", *mean], *([name, *map(own.get, mean)] for name, own in named)])
    if not mean["recall"]:
        return (
            f"{table}\nNo object was found. Weights that had few steps need more epochs or images."
        )
    return (
        f"{table}\nAll-point AP. APs, APm and APl are AP50:95 for objects under 32², up to 96² and "
        f"above. Precision and recall are at IoU 0.5 with --least-score {least:.2f}, the best for F1 here."
    )
