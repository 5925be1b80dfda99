"""Time several contenders in turn, and word the result."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch


class Row(NamedTuple):
    work: str
    contender: str
    figure: str
    ratio: str = ""
    """How many times ours this contender takes."""


def _clock() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def interleaved(
    contenders: Mapping[str, Callable[[], object]], rounds: int, warm_up: int = 0
) -> dict[str, list[float]]:
    """Seconds per call."""
    for call in contenders.values():
        for _ in range(warm_up):
            call()
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            start = _clock()
            call()
            times[name].append(_clock() - start)
    return times


def rows_of(work: str, times: Mapping[str, list[float]]) -> list[Row]:
    """Median (least to most). The first contender is ours."""
    ours, rows = statistics.median(next(iter(times.values()))), list[Row]()
    for name, values in times.items():
        median = statistics.median(values)
        scale, unit = (1000, "ms") if median < 1 else (1, "s")
        spread = (
            f" ({min(values) * scale:.3g} to {max(values) * scale:.3g})" if len(values) > 1 else ""
        )
        rows.append(
            Row(
                work,
                name,
                f"{median * scale:.3g} {unit}{spread}",
                f"{median / ours:.1f}x" if rows else "",
            )
        )
    return rows
