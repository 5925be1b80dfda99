"""VMamba (Liu et al., NeurIPS 2024), with one state for each channel, as in its released models.

Parameters are named as in the official checkpoints. Between the layers, maps are (B, H, W, C).
"""

import itertools
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn.bricks import DropPath
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.models.backbones.pretrained import load_pretrained
from morcnn.ops.device import autocast_type, in_layout_of, precise
from morcnn.ops.scan import linear_scan

_ROUTES = 4
"""Along the rows, down the columns, and each of those backwards."""
_FIRST_STEPS = 0.001, 0.1
"""The range of the step sizes at the start. A channel remembers about 1 / step pixels."""


class _Conv(nn.Conv2d):
    def __init__(self, before: int, after: int, **options: Any) -> None:
        super().__init__(before, after, 3, padding=1, **options)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _numbered(layers: dict[int, nn.Module]) -> nn.Sequential:
    """The official model has permutations in the gaps."""
    return nn.Sequential(OrderedDict((str(place), layer) for place, layer in layers.items()))


def _along_routes(x: Tensor) -> Tensor:
    """(B, routes, H·W, C)."""
    forwards = torch.stack([x.flatten(1, 2), x.transpose(1, 2).flatten(1, 2)], 1)
    return torch.cat([forwards, forwards.flip(2)], 1)


def _summed_over_routes(sequences: Tensor, height: int, width: int) -> Tensor:
    rows, columns = (sequences[:, :2] + sequences[:, 2:].flip(2)).unbind(1)
    return rows.unflatten(1, (height, width)) + columns.unflatten(1, (width, height)).transpose(
        1, 2
    )


class SelectiveScan2d(nn.Module):
    """SS2D. Each pixel chooses how far it moves a running state, what it writes, and what it reads."""

    def __init__(self, channels: int, expansion: int) -> None:
        super().__init__()
        inner, self.rank = expansion * channels, math.ceil(channels / 16)

        def uniform(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / shape[-1] ** 0.5)

        self.in_proj = nn.Linear(channels, inner, bias=False)
        self.conv2d = _Conv(inner, inner, groups=inner, bias=False)
        self.x_proj_weight = uniform(_ROUTES, self.rank + 2, inner)
        self.dt_projs_weight = uniform(_ROUTES, inner, self.rank)
        steps = torch.empty(_ROUTES, inner).uniform_(*map(math.log, _FIRST_STEPS)).exp()
        self.dt_projs_bias = nn.Parameter(steps.expm1().log())  # softplus, undone
        self.A_logs = nn.Parameter(torch.zeros(_ROUTES * inner, 1))
        self.Ds = nn.Parameter(torch.ones(_ROUTES * inner))
        self.out_norm = nn.LayerNorm(inner)
        self.out_proj = nn.Linear(inner, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = F.silu(self.conv2d(self.in_proj(x)))
        sequences = _along_routes(x)
        step_code, write, read = (sequences @ self.x_proj_weight.mT).split([self.rank, 1, 1], -1)
        # From here in float32, since a state is the sum of thousands of small terms.
        step = F.softplus(
            precise(step_code @ self.dt_projs_weight.mT) + self.dt_projs_bias[:, None]
        )
        decay = torch.exp(step * -self.A_logs.exp().view(_ROUTES, 1, -1))
        inflow = step * (write * sequences)
        states = linear_scan(decay.flatten(0, 1), inflow.flatten(0, 1)).view_as(decay)
        scanned = _summed_over_routes(states * read, *x.shape[1:3])
        return self.out_proj(self.out_norm(scanned + x * self.Ds.view(_ROUTES, -1).sum(0)))


class VSSBlock(nn.Module):
    def __init__(self, channels: int, expansion: int, drop_path: float) -> None:
        super().__init__()
        self.norm, self.op = nn.LayerNorm(channels), SelectiveScan2d(channels, expansion)
        self.norm2 = nn.LayerNorm(channels)
        fc1, fc2 = nn.Linear(channels, 4 * channels), nn.Linear(4 * channels, channels)
        self.mlp = nn.Sequential(OrderedDict(fc1=fc1, activation=nn.GELU(), fc2=fc2))
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.drop_path(self.op(self.norm(x)))
        return x + self.drop_path(self.mlp(self.norm2(x)))


@MODELS.register_module()
class VMambaBackbone(BaseModule):
    """Four stages at strides 4 to 32, each twice as wide as the last. The defaults are VMamba-S."""

    strides = (4, 8, 16, 32)

    def __init__(
        self,
        *,
        width: int = 96,
        depths: Sequence[int] = (2, 2, 15, 2),
        expansion: int = 2,
        drop_path: float = 0.3,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels, half = tuple(width << i for i in range(4)), width // 2
        self.patch_embed = _numbered(
            {0: _Conv(3, half, stride=2), 2: nn.LayerNorm(half), 4: nn.GELU()}
            | {5: _Conv(half, width, stride=2), 7: nn.LayerNorm(width)}
        )
        rates = (drop_path * i / max(1, sum(depths) - 1) for i in itertools.count())
        self.layers: Any = nn.ModuleList()
        for i, (own, depth) in enumerate(zip(self.out_channels, depths, strict=True)):
            blocks = [VSSBlock(own, expansion, next(rates)) for _ in range(depth)]
            stage = nn.ModuleDict({"blocks": nn.Sequential(*blocks)})
            if own != self.out_channels[-1]:
                halving = {1: _Conv(own, 2 * own, stride=2), 3: nn.LayerNorm(2 * own)}
                stage["downsample"] = _numbered(halving)
            self.layers.append(stage)
            self.add_module(f"outnorm{i}", nn.LayerNorm(own))
        for linear in self.modules():
            if isinstance(linear, nn.Linear):
                nn.init.trunc_normal_(linear.weight, std=0.02)
                if linear.bias is not None:
                    nn.init.zeros_(linear.bias)

    def init_weights(self) -> None:
        if not (self.is_init or load_pretrained(self, "backbone")):
            super().init_weights()

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        maps, x = [], self.patch_embed(image.permute(0, 2, 3, 1))
        for i, stage in enumerate(self.layers):
            x = stage.blocks(x)
            maps.append(autocast_type(getattr(self, f"outnorm{i}")(x)).permute(0, 3, 1, 2))
            if "downsample" in stage:
                x = stage.downsample(x)
        return tuple(in_layout_of(image, x) for x in maps)
