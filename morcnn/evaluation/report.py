"""A data set's scores, as the content of ``metrics.json`` and as a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from morcnn.evaluation.average_precision import PROTOCOLS, Matches, average_precision
from morcnn.evaluation.tables import format_table

Report = dict[str, Any]


def ap_name(threshold: float) -> str:
    return f"AP{round(threshold * 100, 4):g}"


def make_report(
    matches: Matches, classes: Sequence[str], thresholds: Sequence[float], mode: str, **about: Any
) -> Report:
    """``mAP`` is the mean over the thresholds, and over the classes that have objects."""
    counts = matches.object_counts(len(classes))
    found = np.bincount(matches.labels, minlength=len(classes))
    rows: dict[str, dict[str, Any]] = {
        name: {"objects": int(counts[i]), "detections": int(found[i])}
        for i, name in enumerate(classes)
    }
    means = {}
    for threshold in thresholds:
        key, curves = ap_name(threshold), matches.curves(threshold, len(classes))
        for row, curve in zip(rows.values(), curves, strict=True):
            row[key] = average_precision(*curve, mode) if row["objects"] else None
        means[key] = float(np.mean([row[key] for row in rows.values() if row["objects"]] or [0]))
    overall = {"mAP": float(np.mean(list(means.values())))}
    protocol = {"protocol": PROTOCOLS[mode], "iou_thresholds": [float(t) for t in thresholds]}
    return overall | means | about | protocol | {"classes": rows}


def describe(report: Report) -> str:
    thresholds = ", ".join(f"{threshold:g}" for threshold in report["iou_thresholds"])
    protocol = f"{report['protocol']} AP at IoU {thresholds}"
    return f"split {report['split']}, {report['label_set']} labels, {protocol}"


def format_report(report: Report) -> str:
    keys = [ap_name(threshold) for threshold in report["iou_thresholds"]]
    rows = [[name, *row.values()] for name, row in report["classes"].items()]
    mean = ["mean", "", "", *(report[key] for key in keys)]
    table = format_table([["class", "objects", "detections", *keys], *rows, mean])
    total = f"mAP {report['mAP']:.4f} on {report['images']:,} {report['unit']} ({describe(report)})"
    share = f"\nThese are {report['share']}; --split all scores all." if "share" in report else ""
    return f"{table}\n{total}{share}"
