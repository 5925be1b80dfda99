"""Tiles of a large image: where they lie, and what they are called.

A tile is named ``<image>__<side>__<x>___<y>`` as in MMRotate, all in the whole image's pixels.
"""

import itertools
import math
import re
from typing import NamedTuple


class Tile(NamedTuple):
    image: str
    side: float
    """Or, from DOTA's own kit, the scale by which the image was resized before cutting."""
    x: int
    y: int

    @property
    def name(self) -> str:
        return f"{self.image}__{self.side:g}__{self.x}___{self.y}"

    @property
    def to_whole(self) -> list[list[float]]:
        """The affine matrix from the tile's pixels to the whole image's."""
        zoom = 1 / self.side if 0 < self.side < 16 else 1
        return [[zoom, 0, self.x * zoom], [0, zoom, self.y * zoom]]

    @classmethod
    def named(cls, name: str) -> "Tile | None":
        match = re.fullmatch(r"(.+)__(\d+(?:\.\d+)?)__(\d+)___(\d+)", name)
        return cls(match[1], float(match[2]), int(match[3]), int(match[4])) if match else None


def tile_starts(length: int, side: int, overlap: int) -> list[int]:
    """Where tiles begin along one axis. The last is moved back to end at the edge."""
    step, last = side - overlap, max(0, length - side)
    return [min(i * step, last) for i in range(math.ceil(last / step) + 1)]


def tile_origins(size: tuple[int, int], side: int, overlap: int) -> list[tuple[int, int]]:
    """The top-left corners of square tiles that cover ``size``."""
    xs, ys = (tile_starts(length, side, overlap) for length in size)
    return list(itertools.product(xs, ys))
