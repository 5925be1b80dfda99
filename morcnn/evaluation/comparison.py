"""Several runs' scores, in one table and one plot."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from morcnn.data.formats.json_files import JsonFile
from morcnn.errors import DataError
from morcnn.evaluation.figures import figure
from morcnn.evaluation.fonts import legible

_ABOUT = ("split", "label_set", "images")
_PLOTTED = ("AP50", "AP75", "AP50:95")
_SCORES = (*_PLOTTED, "APs", "APm", "APl", "precision", "recall")

Rows = list[tuple[str, dict[str, Any]]]


def _row(report: dict[str, Any]) -> dict[str, Any]:
    """Reports of earlier releases have no summary."""
    mean = report.get("summary", {}).get("mean", {})
    scores = {"mAP": report["mAP"]} | {key: mean.get(key) for key in _SCORES}
    scores["COCO AP"] = report.get("coco", {}).get("AP")
    about = {key: report.get(key) for key in (*_ABOUT, "tta")}
    return about | {key: None if own is None else float(own) for key, own in scores.items()}


def read_runs(paths: Sequence[Path]) -> Rows:
    """From work folders, or ``metrics.json`` files. Each is named by what tells its path apart."""
    files = [path / "metrics.json" if path.is_dir() else path for path in paths]
    common = os.path.commonpath([path.absolute().parent for path in paths])
    rows = []
    for path, own in zip(paths, files, strict=True):
        if not own.is_file():
            raise DataError(f"{own}: no such file. morcnn test writes it, in its --work-dir.")
        file = JsonFile(own)
        if not isinstance(file.content, dict):
            raise DataError(f"{own}: not a file that morcnn test wrote")
        name = os.path.relpath(path, common).removesuffix("/metrics.json")
        rows.append((name, file.parse_each([file.content], _row)[0]))
    return rows


def on_the_same_data(rows: Rows) -> bool:
    return all(own[key] == rows[0][1][key] for _, own in rows for key in _ABOUT)


def table(rows: Rows) -> list[list[Any]]:
    keys = [key for key in rows[0][1] if any(own[key] is not None for _, own in rows)]
    return [["run", *keys], *([name, *map(own.get, keys)] for name, own in rows)]


def draw(rows: Rows, path: Path) -> None:
    keys = _PLOTTED if all(own["AP50"] is not None for _, own in rows) else ("mAP",)
    shown, places = legible([name for name, _ in rows]), np.arange(len(rows))
    with figure(path, 8, min(1.2 + 0.75 * len(rows), 40), shown.families) as canvas:
        axes = canvas.subplots()
        for i, key in enumerate(keys):
            offsets = places + (i - (len(keys) - 1) / 2) * 0.27
            bars = axes.barh(offsets, [100 * own[key] for _, own in rows], 0.25, label=key)
            axes.bar_label(bars, fmt="%.1f", padding=2, size=8)
        axes.set_yticks(places, shown.names)
        axes.set(xlim=(0, 105), xlabel="percent")
        axes.invert_yaxis()
        canvas.legend(loc="outside upper center", ncols=len(keys), frameon=False)
