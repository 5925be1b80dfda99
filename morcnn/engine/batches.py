"""Training batches that depend only on the seed and the step, so a run can resume anywhere."""

import itertools
import random
import signal
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset


def derived_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


class _SeededSamples(Dataset[Any]):
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __getitem__(self, key: tuple[int, int]) -> Any:
        index, seed = key
        np.random.seed(seed)
        random.seed(seed)
        return self.dataset[index]


def _leave_signals_to_the_parent(_: int) -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)


def seeded_batches(loader: DataLoader[Any], skip: int, *seed: int) -> Iterator[Any]:
    """One epoch of ``loader`` without its first ``skip`` batches, whatever its number of workers."""
    assert loader.batch_sampler is not None
    keys = (
        [(index, derived_seed(*seed, number, place)) for place, index in enumerate(batch)]
        for number, batch in enumerate(loader.batch_sampler)
    )
    batches = iter(
        DataLoader(
            _SeededSamples(loader.dataset),
            batch_sampler=itertools.islice(keys, skip, None),  # type: ignore[arg-type]
            num_workers=loader.num_workers,
            collate_fn=loader.collate_fn,
            pin_memory=loader.pin_memory,
            prefetch_factor=loader.prefetch_factor,
            worker_init_fn=_leave_signals_to_the_parent,
        )
    )
    try:
        yield from batches
    finally:
        if loader.num_workers:  # they ignore the signal with which Python would end them at exit
            batches._shutdown_workers()  # type: ignore[attr-defined]
