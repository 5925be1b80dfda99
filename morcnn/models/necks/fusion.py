"""Fuse two streams level by level: by SMFF, or by plain concatenation."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from mmrotate.registry import MODELS
from torch import nn

from morcnn.models.feature_maps import FeatureMaps, StreamMaps
from morcnn.models.necks.offset_experiment import JointOffsetFusion, alignment_losses
from morcnn.models.necks.smff import SelectiveFusion
from morcnn.ops.device import in_layout_of
from morcnn.ops.lanes import side_by_side


@MODELS.register_module()
class SMFF(nn.Module):
    """Selective multimodal feature fusion. Each level keeps its width, ``in_channels``.

    Args:
        start_level: levels before it are left out, for pyramids that do not use them.
        joint_offsets, alignment_weight: not in the paper; see ``offset_experiment``.
    """

    def __init__(
        self,
        *,
        in_channels: Sequence[int] = (64, 128, 320, 512),
        reduction: int = 16,
        start_level: int = 0,
        joint_offsets: bool = False,
        alignment_weight: float = 0,
    ) -> None:
        super().__init__()
        self.start_level, self.out_channels = start_level, tuple(in_channels[start_level:])
        level = JointOffsetFusion if joint_offsets else SelectiveFusion
        self.levels: Any = nn.ModuleList(level(c, reduction) for c in self.out_channels)
        if alignment_weight:
            self.losses = functools.partial(alignment_losses, self, alignment_weight)

    def forward(self, streams: StreamMaps) -> FeatureMaps:
        levels = zip(self.levels, streams[self.start_level :], strict=True)
        fused = side_by_side(functools.partial(fuse, *pair) for fuse, pair in levels)
        return FeatureMaps((in_layout_of(streams[0][0], x) for x in fused), streams)


@MODELS.register_module()
class ConcatFusion(nn.Module):
    """Concatenation and a 1x1 convolution back to ``in_channels``.

    Args:
        infrared_channels: the infrared stream's widths, if they differ.
        most_channels: a wider level is brought down to this many instead.
    """

    def __init__(
        self,
        *,
        in_channels: Sequence[int] = (64, 128, 320, 512),
        infrared_channels: Sequence[int] | None = None,
        most_channels: int | None = None,
    ) -> None:
        super().__init__()
        self.out_channels = tuple(min(own, most_channels or own) for own in in_channels)
        widths = zip(in_channels, infrared_channels or in_channels, self.out_channels, strict=True)
        self.levels = nn.ModuleList(nn.Conv2d(a + b, out, 1) for a, b, out in widths)

    def forward(self, streams: StreamMaps) -> FeatureMaps:
        levels = zip(self.levels, streams, strict=True)
        return FeatureMaps((conv(torch.cat(pair, 1)) for conv, pair in levels), streams)
