"""Show the classes' statistics and groups."""

from pathlib import Path

import numpy as np

from moon.subspaces.division import Groups
from moon.subspaces.statistics import ClassStatistics
from morcnn.evaluation.figures import figure
from morcnn.evaluation.fonts import legible
from morcnn.evaluation.tables import format_table


def describe(table: ClassStatistics, groups: Groups) -> str:
    rows: list[list[object]] = [
        ["subspace", "class", "objects", "images", "mean area", "aspect ratio", "index"]
    ]
    for number, group in enumerate(groups, 1):
        for i in group:
            measures = [
                f"{table.size[i]:.0f}",
                f"{table.aspect_ratio[i]:.2f}",
                f"{table.index[i]:.2f}",
            ]
            shown = measures if table.instances[i] else ["-"] * 3
            rows.append([number, table.classes[i], table.instances[i], table.images[i], *shown])
    note = (
        ""
        if table.instances.all()
        else "\nClasses with no objects have no index, and share the last group."
    )
    return format_table(rows) + note


def draw(table: ClassStatistics, groups: Groups, path: Path) -> None:
    colours = {i: f"C{number % 10}" for number, group in enumerate(groups) for i in group}
    shown = legible(table.classes)
    with figure(path, 11, 1.5 + 0.28 * len(table.classes), shown.families) as canvas:
        panels = (
            (table.instances, "The long tail", "objects"),
            (table.index, "Subspaces", "combination index"),
        )
        for axes, (values, title, unit) in zip(canvas.subplots(1, 2), panels, strict=True):
            order = np.argsort(np.nan_to_num(values, nan=-1), kind="stable")
            bars = axes.barh(
                range(len(order)), np.nan_to_num(values[order]), color=[colours[i] for i in order]
            )
            axes.bar_label(
                bars,
                [f"{values[i]:,.0f}" if table.instances[i] else "none" for i in order],
                padding=3,
            )
            axes.set_yticks(range(len(order)), [shown.names[i] for i in order])
            axes.set(title=title, xlabel=f"{unit} (colour: subspace)")
            axes.margins(x=0.12)
