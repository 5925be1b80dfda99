"""Convert feature maps, however they are nested, between stock form and the fast one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from morcnn.models.feature_maps import FeatureMaps
from morcnn.ops.device import precise


def _each(convert: Callable[[Tensor], Tensor], maps: Any) -> Any:
    if isinstance(maps, Tensor):
        return convert(maps) if maps.is_floating_point() else maps
    if isinstance(maps, FeatureMaps):
        return FeatureMaps(_each(convert, tuple(maps)), _each(convert, maps.side_maps))
    if type(maps) in (tuple, list):
        return type(maps)(_each(convert, part) for part in maps)
    return maps


def plain(maps: Any) -> Any:
    """Float32 and NCHW, as stock code expects. mmcv's operators silently misread any other layout."""
    return _each(lambda x: precise(x.contiguous()), maps)


def channels_last(maps: Any) -> Any:
    return _each(
        lambda x: x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x, maps
    )
