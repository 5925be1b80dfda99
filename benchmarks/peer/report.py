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


def _caught_up(result: Result, rivals: Sequence[Result]) -> str:
    """The first mark at which it has the better peer's final validation score."""
    if not rivals or result in rivals:
        return ""
    goal = max(rival["val"][-1]["AP50:95"] for rival in rivals)
    return next((f"{p['seconds']} s" for p in result["val"] if p["AP50:95"] >= goal), "never")


def table(results: Sequence[Result]) -> str:
    split = "test" if all(result["test"] for result in results) else "val"
    lines = [
        f"| data | model | images seen | {split} AP50:95 | AP50 | AP75 | reaches YOLO's final |",
        "|---" * 7 + "|",
    ]
    for result in results:
        scores = result["test"] if split == "test" else result["val"][-1]
        same_data = [own for own in results if own["dataset"] == result["dataset"]]
        cells = (
            TITLES[result["dataset"]],
            result["contender"],
            f"{result['images_seen']:,}",
            *(f"{scores[key]:.1f}" for key in ("AP50:95", "AP50", "AP75")),
            _caught_up(result, [own for own in same_data if own["contender"].startswith("yolo")]),
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def draw(results: Sequence[Result], latency: Mapping[str, Any], path: Path) -> None:
    datasets = list(dict.fromkeys(result["dataset"] for result in results))
    contenders = dict.fromkeys(result["contender"] for result in results)
    colours = {name: f"C{i}" for i, name in enumerate(contenders)}
    count = len(datasets) + bool(latency)
    with figure(path, max(3.3 * count, 6), 3.4) as canvas:
        panels = canvas.subplots(1, count, squeeze=False)[0]
        for result in results:
            panel, name = panels[datasets.index(result["dataset"])], result["contender"]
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
        lines = {line.get_label(): line for p in panels[: len(datasets)] for line in p.get_lines()}
        canvas.legend(lines.values(), lines, loc="outside lower center", ncols=6, frameon=False)
