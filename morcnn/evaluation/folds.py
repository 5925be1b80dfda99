"""Cross-validation: the folds' scores as a mean and a spread."""

import statistics
from collections.abc import Mapping, Sequence

from morcnn.evaluation.report import Report, ap_name, describe
from morcnn.evaluation.tables import format_table


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    return {
        "mean": statistics.fmean(values),
        "std": statistics.stdev(values) if len(values) > 1 else None,
        "min": min(values),
        "max": max(values),
        "folds": len(values),
    }


def summarise_folds(reports: Mapping[str, Report]) -> Report:
    """``std`` is the sample standard deviation. A class counts in the folds where it has objects."""
    first = next(iter(reports.values()))
    keys = [ap_name(threshold) for threshold in first["iou_thresholds"]]
    classes = {}
    for name in first["classes"]:
        rows = [report["classes"][name] for report in reports.values()]
        if values := [statistics.fmean(row[key] for key in keys) for row in rows if row["objects"]]:
            classes[name] = _spread(values)
    folds = {fold: report["mAP"] for fold, report in reports.items()}
    spread = _spread(list(folds.values()))
    about = {key: first[key] for key in ("label_set", "protocol", "iou_thresholds")}
    split = " + ".join(report["split"] for report in reports.values())
    return {
        "mAP": spread["mean"],
        "spread": spread,
        "folds": folds,
        "split": split,
        **about,
        "classes": classes,
    }


def format_folds(summary: Report) -> str:
    rows = {**summary["classes"], "mAP": summary["spread"]}
    table = format_table(
        [["class", *summary["spread"]], *([k, *v.values()] for k, v in rows.items())]
    )
    return f"{table}\nmAP {summary['mAP']:.4f} ({describe(summary)})"
