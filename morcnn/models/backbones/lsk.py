"""The large selective kernel network (Li et al., ICCV 2023), written from its description.

Parameters are named as in the official checkpoints, so that those load unchanged.
"""

import itertools
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.models.backbones.pretrained import load_pretrained
from morcnn.models.selection import SpatialSelection
from morcnn.ops.device import autocast_type, in_layout_of


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def _depthwise(channels: int, size: int, dilation: int = 1) -> nn.Conv2d:
    padding = dilation * (size // 2)
    return nn.Conv2d(channels, channels, size, padding=padding, dilation=dilation, groups=channels)


class LargeKernelGate(SpatialSelection):
    """Gate each pixel by a choice between a near and a far view of its surroundings."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.conv0 = _depthwise(channels, 5)
        self.conv_spatial = _depthwise(channels, 7, dilation=3)

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        near = self.conv0(x)
        return x * super().forward(near, self.conv_spatial(near))


class LSKBlock(nn.Module):
    def __init__(self, channels: int, mlp_ratio: int, dropout: float, drop_path: float) -> None:
        super().__init__()
        hidden = channels * mlp_ratio
        self.norm1 = nn.BatchNorm2d(channels)
        self.attn = _named(
            proj_1=nn.Conv2d(channels, channels, 1),
            activation=nn.GELU(),
            spatial_gating_unit=LargeKernelGate(channels),
            proj_2=nn.Conv2d(channels, channels, 1),
        )
        self.norm2 = nn.BatchNorm2d(channels)
        self.mlp = _named(
            fc1=nn.Conv2d(channels, hidden, 1),
            dwconv=_named(dwconv=_depthwise(hidden, 3)),
            activation=nn.GELU(),
            drop1=nn.Dropout(dropout),
            fc2=nn.Conv2d(hidden, channels, 1),
            drop2=nn.Dropout(dropout),
        )
        self.layer_scale_1 = nn.Parameter(torch.full((channels,), 0.01))
        self.layer_scale_2 = nn.Parameter(torch.full((channels,), 0.01))
        self.drop_path = drop_path

    def _add(self, x: Tensor, branch: Tensor, scale: Tensor) -> Tensor:
        # Stochastic depth acts on the scale, which saves a pass over the map.
        kept = F.dropout(scale.new_ones(len(x), 1, 1, 1), self.drop_path, self.training)
        return torch.addcmul(x, branch, kept * scale[:, None, None])

    def forward(self, x: Tensor) -> Tensor:
        # The sum of the branches stays in float32: their scales start below bfloat16's resolution.
        y = self.norm1(autocast_type(x))
        x = self._add(x, y + self.attn(y), self.layer_scale_1)
        return self._add(x, self.mlp(self.norm2(autocast_type(x))), self.layer_scale_2)


@MODELS.register_module()
class LSKBackbone(BaseModule):
    """Four stages at strides 4 to 32. The defaults are LSK-S."""

    strides = (4, 8, 16, 32)

    def __init__(
        self,
        *,
        in_channels: int = 3,
        widths: Sequence[int] = (64, 128, 320, 512),
        depths: Sequence[int] = (2, 2, 4, 2),
        mlp_ratios: Sequence[int] = (8, 8, 4, 4),
        dropout: float = 0.1,
        drop_path: float = 0.1,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels = tuple(widths)
        rates = (drop_path * i / max(1, sum(depths) - 1) for i in itertools.count())
        stages = zip((in_channels, *widths[:-1]), widths, depths, mlp_ratios, strict=True)
        for i, (before, width, depth, ratio) in enumerate(stages, 1):
            size, stride = (7, 4) if i == 1 else (3, 2)
            projection = nn.Conv2d(before, width, size, stride, padding=size // 2)
            blocks = [LSKBlock(width, ratio, dropout, next(rates)) for _ in range(depth)]
            self.add_module(f"patch_embed{i}", _named(proj=projection, norm=nn.BatchNorm2d(width)))
            self.add_module(f"block{i}", nn.Sequential(*blocks))
            self.add_module(f"norm{i}", nn.LayerNorm(width, eps=1e-6))
        for conv in self.modules():
            if isinstance(conv, nn.Conv2d) and conv.bias is not None:
                fan_out = math.prod(conv.kernel_size) * conv.out_channels // conv.groups
                nn.init.normal_(conv.weight, std=math.sqrt(2 / fan_out))
                nn.init.zeros_(conv.bias)

    def init_weights(self) -> None:
        if not (self.is_init or load_pretrained(self, "backbone")):
            super().init_weights()

    def forward(self, image: Tensor, guidance: Sequence[Tensor] = ()) -> tuple[Tensor, ...]:
        """``guidance``, if given, holds a map to add to each stage's input."""
        maps, x = [], image.contiguous(memory_format=torch.channels_last)
        for i in range(1, len(self.out_channels) + 1):
            x = getattr(self, f"patch_embed{i}")(x)
            if guidance:
                x = x + guidance[i - 1]
            x = getattr(self, f"block{i}")(x)
            x = getattr(self, f"norm{i}")(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
            maps.append(x := autocast_type(x))
        return tuple(in_layout_of(image, x) for x in maps)
