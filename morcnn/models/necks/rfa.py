"""A feature pyramid with AugFPN's residual feature augmentation (Guo et al., CVPR 2020)."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.models.necks.pyramid import Pyramid


class AugmentedLateral(nn.Module):
    """The top lateral, plus a weighted sum of its input's context at several scales."""

    def __init__(self, lateral: Any, ratios: Sequence[float]) -> None:
        super().__init__()
        width = lateral.out_channels
        self.lateral, self.ratios = lateral, ratios
        self.projections = nn.ModuleList(nn.Conv2d(lateral.in_channels, width, 1) for _ in ratios)
        self.weigh = nn.Sequential(
            nn.Conv2d(len(ratios) * width, width, 1),
            nn.ReLU(),
            nn.Conv2d(width, len(ratios), 3, padding=1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        contexts = []
        for ratio, project in zip(self.ratios, self.projections, strict=True):
            rows, columns = (max(1, int(side * ratio)) for side in x.shape[2:])
            context = project(F.adaptive_avg_pool2d(x, (rows, columns)))
            contexts.append(F.interpolate(context, x.shape[2:], mode="bilinear").to(context.dtype))
        weights = self.weigh(torch.cat(contexts, 1)).split(1, 1)
        return self.lateral(x) + sum(c * w for c, w in zip(contexts, weights, strict=True))


@MODELS.register_module()
class RFAFPN(Pyramid):
    """mmdet's FPN, with RFA added to the top level before the top-down pass.

    Args:
        pool_ratios: the sizes that the top map is pooled to, as shares of its own.
    """

    def __init__(
        self,
        in_channels: Sequence[int] = (64, 128, 320, 512),
        out_channels: int = 256,
        num_outs: int = 5,
        *,
        pool_ratios: Sequence[float] = (0.1, 0.2, 0.3),
        **fpn: Any,
    ) -> None:
        super().__init__(list(in_channels), out_channels, num_outs, **fpn)
        self.lateral_convs[-1] = AugmentedLateral(self.lateral_convs[-1], pool_ratios)
