"""Turn the study's measures into the tables and the plot of docs/ablations.md."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from benchmarks.ablations.screening import effects
from benchmarks.ablations.variants import CANDIDATES, DISPLACEMENTS, SCREENING, STUDY, TRIALS
from morcnn.data.modalities import MODALITIES
from morcnn.evaluation.figures import figure

Results = Mapping[str, Sequence[Mapping[str, float]]]
"""For each variant, the measures of each seed."""

_TITLES = {
    "morcnn": "MO R-CNN, generated pairs",
    "moon": "MOON, generated long tail",
    "vedai": "VEDAI sample, one class",
}


def _points(results: Results, name: str, measure: str = "mAP") -> list[float]:
    return [100 * seed[measure] for seed in results[name]]


def _table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (heading, ["---"] * len(heading), *rows))


def _scores(results: Results, names: Iterable[str], *measures: str) -> str:
    def row(name: str) -> list[str]:
        means = [
            f"{fmean(_points(results, name, measure)):.1f}" if measure in results[name][0] else ""
            for measure in ("mAP", *measures)
        ]
        return [f"`{name}`", ", ".join(f"{x:.1f}" for x in _points(results, name)), *means]

    return _table(["variant", "mAP50 by seed", "mean", *measures], map(row, names))


def _of_task(task: str) -> list[str]:
    return [name for name, variant in STUDY.items() if variant.task == task]


def _displaced(test: Results) -> dict[str, list[list[float]]]:
    return {
        name: [_points(test, name, f"displaced {pixels}") for pixels in DISPLACEMENTS]
        for name, variant in STUDY.items()
        if variant.displaced
    }


def _displacement(test: Results) -> str:
    def fit(name: str, measure: str) -> str:
        return ", ".join(f"{seed[measure]:.2f}" for seed in test[name] if measure in seed)

    measures = "offset slope", "offset correlation"
    rows = (
        [f"`{name}`", *(f"{fmean(x):.1f}" for x in curve), *(fit(name, m) for m in measures)]
        for name, curve in _displaced(test).items()
    )
    return _table(["variant", *(f"{pixels} px" for pixels in DISPLACEMENTS), *measures], rows)


def _failure(test: Results) -> str:
    def row(only: str) -> list[str]:
        alone = _points(test, "morcnn-plus", f"{only} alone")
        own = fmean(_points(test, f"{only}-only"))
        seeds = ", ".join(f"{x:.1f}" for x in alone)
        return [only, seeds, f"{fmean(alone):.1f}", f"{own:.1f}", f"{fmean(alone) / own:.0%}"]

    heading = ["image given", "`morcnn-plus` by seed", "mean", "that sensor's own model", "kept"]
    return _table(heading, map(row, MODALITIES))


def _screening(val: Results, task: str) -> str:
    runs = [name for name, variant in SCREENING.items() if variant.task == task]
    changes, error = effects([_points(val, name)[0] for name in runs])
    rows = ([name, f"{x:+.1f}"] for name, x in zip(CANDIDATES[task], changes, strict=True))
    return _table(["candidate", f"effect on mAP50 (standard error {error:.1f})"], rows)


def tables(test: Results, val: Results) -> dict[str, str]:
    return {
        "morcnn": _scores(test, _of_task("morcnn")),
        "displacement": _displacement(test),
        "failure": _failure(test),
        "moon": _scores(test, _of_task("moon"), "head", "tail"),
        "vedai": _scores(test, _of_task("vedai")),
        **{f"{task} screening": _screening(val, task) for task in CANDIDATES},
        "trials": _scores(val, TRIALS, *(f"{only} alone" for only in MODALITIES)),
    }


def with_tables(page: str, own: Mapping[str, str]) -> str:
    """Replace the table under each ``<!-- table: NAME -->``."""
    return re.sub(
        r"(<!-- table: (.*?) -->\n)(?:\|.*\n)*", lambda found: found[1] + own[found[2]], page
    )


def draw(test: Results, path: Path) -> None:
    with figure(path, 11, 7) as canvas:
        grid = canvas.subplot_mosaic(
            [["morcnn", "moon"], ["displaced", "vedai"]], height_ratios=[3, 2]
        )
        for task, title in _TITLES.items():
            axes = grid[task]
            for place, name in enumerate(names := _of_task(task)):
                seeds = _points(test, name)
                colour = "tab:orange" if name.endswith("-plus") else "tab:blue"
                axes.barh(place, fmean(seeds), 0.65, color=colour, alpha=0.45)
                axes.plot(seeds, [place] * len(seeds), "o", color="black", markersize=3)
            axes.set_yticks(range(len(names)), names)
            axes.set(title=title, xlabel="mAP50: mean, and each seed", xlim=(0, 100))
            axes.invert_yaxis()
        axes = grid["displaced"]
        for name, curve in _displaced(test).items():
            (line,) = axes.plot(DISPLACEMENTS, list(map(fmean, curve)), "o-", label=name)
            band = list(map(min, curve)), list(map(max, curve))
            axes.fill_between(DISPLACEMENTS, *band, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.set(title="Displaced sensors", xlabel="displacement (px)", ylabel="mAP50")
        axes.legend(frameon=False)
