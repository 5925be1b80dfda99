"""A pyramid that also carries the maps it was made from, through any stock detector."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor

StreamMaps = tuple[tuple[Tensor, Tensor], ...]
"""A (visible, infrared) pair of maps per level, finest first."""


class FeatureMaps(tuple[Tensor, ...]):
    """To mmdet, the usual tuple of levels. Our RoI heads also read its ``side_maps``: the two
    streams' maps for SMS, or the branches' for MOON."""

    side_maps: Any

    def __new__(cls, levels: Iterable[Tensor], side_maps: Any = ()) -> "FeatureMaps":
        maps = super().__new__(cls, levels)
        maps.side_maps = side_maps
        return maps


def side_maps(maps: Iterable[Tensor]) -> Any:
    return getattr(maps, "side_maps", ())
