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


class _Keys:
    """The batch sampler of the epoch at hand."""

    epoch: Iterator[list[tuple[int, int]]]

    def __iter__(self) -> Iterator[list[tuple[int, int]]]:
        return self.epoch


class SeededBatches:
    """The batches of ``loader``, whatever its number of workers."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.loader, self.keys = loader, _Keys()
        self.workers: Any = None

    def epoch(self, skip: int, *seed: int) -> Iterator[Any]:
        """One epoch, without its first ``skip`` batches."""
        loader = self.loader
        assert loader.batch_sampler is not None
        keys = (
            [(index, derived_seed(*seed, number, place)) for place, index in enumerate(batch)]
            for number, batch in enumerate(loader.batch_sampler)
        )
        self.keys.epoch = itertools.islice(keys, skip, None)
        # A hook that changes the pipeline clears `_iterator`, to have persistent workers start anew.
        if not loader.persistent_workers or loader._iterator is None:
            self.close()
            self.seeded = DataLoader(
                _SeededSamples(loader.dataset),
                batch_sampler=self.keys,  # type: ignore[arg-type]
                num_workers=loader.num_workers,
                collate_fn=loader.collate_fn,
                pin_memory=loader.pin_memory,
                prefetch_factor=loader.prefetch_factor,
                persistent_workers=loader.persistent_workers,
                worker_init_fn=_leave_signals_to_the_parent,
            )
        self.workers = loader._iterator = iter(self.seeded)
        return self.workers

    def close(self) -> None:
        """Workers ignore the signal with which Python would end them at exit."""
        if self.workers is not None and self.loader.num_workers:
            self.workers._shutdown_workers()
        self.workers = self.loader._iterator = None
