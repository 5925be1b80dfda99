"""Spread file work over the processor's cores, with a progress bar."""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import cv2
from tqdm import tqdm

from morcnn.errors import MorcnnError

_PR_SET_PDEATHSIG = 1


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _end_with(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and does not outlive it even after kill -9."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def parallel_map[T, R](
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
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("fork"), _end_with, (os.getpid(),)
    )
    try:
        futures = [pool.submit(work, item) for item in items]
        yield from tqdm((future.result() for future in futures), **progress)
    except BrokenProcessPool:
        raise MorcnnError(
            f"A worker was killed while {title}, perhaps for lack of memory. Run the command "
            "again; morcnn split goes on where it stopped, and takes fewer --workers."
        ) from None
    except KeyboardInterrupt:  # do not wait for the work in hand
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(threads)
