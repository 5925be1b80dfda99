"""The benchmark's table and figure."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from morcnn.evaluation.figures import figure

Result = Mapping[str, Any]
LATENCY_DATASET = "hituav"
TITLES = {"ssdd": "SSDD", "hituav": "HIT-UAV", "msrs": "MSRS"}


def _final(result: Result) -> Mapping[str, float]:
    return result["test"] or result["val"][-1]


def _contest(result: Result) -> tuple[str, int]:
    """Runs compare only on one data set and at one length, in minutes."""
    return result["dataset"], round(result["val"][-1]["seconds"] / 60)


def merged(earlier: Sequence[Result], new: Sequence[Result]) -> list[Result]:
    """A new run replaces the same contender's in the same contest."""
    runs = {(*_contest(own), own["contender"]): own for own in (*earlier, *new)}
    return sorted(
        runs.values(), key=lambda own: (list(TITLES).index(own["dataset"]), _contest(own))
    )


def _caught_up(result: Result, results: Sequence[Result]) -> str:
    """The first mark at which it has the better peer's final validation score."""
    rivals = [
        own
        for own in results
        if _contest(own) == _contest(result) and own["contender"].startswith("yolo")
    ]
    if not rivals or result in rivals:
        return ""
    goal = max(rival["val"][-1]["AP50:95"] for rival in rivals)
    return next((f"{p['seconds']} s" for p in result["val"] if p["AP50:95"] >= goal), "never")


def table(results: Sequence[Result]) -> str:
    lines = [
        "| data | minutes | model | images seen | AP50:95 | AP50 | AP75 | reaches YOLO's final |",
        "|---" * 8 + "|",
    ]
    for result in results:
        cells = (
            f"{TITLES[result['dataset']]} {'test' if result['test'] else 'val'}",
            str(_contest(result)[1]),
            result["contender"],
            f"{result['images_seen']:,}",
            *(f"{_final(result)[key]:.1f}" for key in ("AP50:95", "AP50", "AP75")),
            _caught_up(result, results),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(results: Sequence[Result], latency: Mapping[str, Any], path: Path) -> None:
    contests = list(dict.fromkeys(map(_contest, results)))
    contenders = dict.fromkeys(result["contender"] for result in results)
    colours = {name: f"C{i}" for i, name in enumerate(contenders)}
    count = len(contests) + bool(latency)
    with figure(path, max(3.3 * count, 6), 3.4) as canvas:
        panels = canvas.subplots(1, count, squeeze=False)[0]
        for result in results:
            panel, name = panels[contests.index(_contest(result))], result["contender"]
            points = [(point["seconds"], point["AP50:95"]) for point in result["val"]]
            panel.plot(*zip(*points, strict=True), ".-", color=colours[name], label=name)
            panel.set(title=TITLES[result["dataset"]], xlabel="seconds of training")
            if result["dataset"] == LATENCY_DATASET and name in latency:
                fastest = min(runtime["ms"] for runtime in latency[name].values())
                panels[-1].plot(fastest, _final(result)["AP50:95"], "o", color=colours[name])
        panels[0].set_ylabel("validation AP50:95")
        if latency:
            panels[-1].set(
                title=TITLES[LATENCY_DATASET], xlabel="ms for an image", ylabel="final AP50:95"
            )
            panels[-1].set_xlim(left=0)
        lines = {line.get_label(): line for p in panels[: len(contests)] for line in p.get_lines()}
        canvas.legend(lines.values(), lines, loc="outside lower center", ncols=6, frameon=False)
