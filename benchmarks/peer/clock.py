"""A run's wall time, and the moments at which its weights are kept for the curve."""

import time
from collections.abc import Callable
from pathlib import Path

MARKS = (0.125, 0.25, 0.5, 0.75, 1.0)


class Clock:
    """It starts with the first training step, so reading the data set beforehand is free."""

    def __init__(self, seconds: float, folder: Path, suffix: str) -> None:
        self.seconds, self.folder, self.suffix = seconds, folder, suffix
        self.images = 0
        self.kept: list[tuple[float, Path]] = []

    def start(self) -> None:
        self.started = time.monotonic()

    @property
    def progress(self) -> float:
        return (time.monotonic() - self.started) / self.seconds

    @property
    def over(self) -> bool:
        return len(self.kept) == len(MARKS)

    def after_step(self, images: int, save: Callable[[Path], object]) -> None:
        self.images += images
        if not self.over and self.progress >= MARKS[len(self.kept)]:
            self.keep(save)

    def keep(self, save: Callable[[Path], object]) -> None:
        path = self.folder / f"mark{len(self.kept)}{self.suffix}"
        self.kept.append((self.progress * self.seconds, path))
        save(path)
