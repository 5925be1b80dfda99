"""Spread file work over the processor's cores, with a progress bar."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

import cv2
from tqdm import tqdm

T = TypeVar("T")
R = TypeVar("R")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def parallel_map(
    work: Callable[[T], R],
    items: Sequence[T],
    title: str,
    *,
    serial: bool = False,
    workers: int | None = None,
) -> Iterator[R]:
    """``map(work, items)``. Workers are forked, so nothing is imported again; elsewhere it is serial."""
    workers = min(workers or core_count(), len(items), 32)
    progress = {"total": len(items), "desc": title, "delay": 2, "leave": False, "mininterval": 1}
    if serial or workers < 2 or sys.platform != "linux" or multiprocessing.current_process().daemon:
        yield from tqdm(map(work, items), **progress)
        return
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # its threads would not survive the fork
    leave_ctrl_c_to_the_parent = signal.signal, (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), *leave_ctrl_c_to_the_parent
    )
    try:
        yield from tqdm(pool.map(work, items), **progress)
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(threads)
