"""Context enhancement: C4 tells C3 which channels matter, and an asymmetric convolution follows."""

from collections.abc import Sequence
from typing import Any

from mmrotate.registry import MODELS
from torch import Tensor, nn

from moon.models.convolutions import AsymmetricConv
from morcnn.models.feature_maps import FeatureMaps, side_maps
from morcnn.models.necks.pyramid import Pyramid


class _AsymmetricResidual(AsymmetricConv):
    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        for norm in self.norms:  # start near the plain pyramid
            nn.init.constant_(norm.weight, 0.1)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


@MODELS.register_module()
class ContextFPN(Pyramid):
    """mmdet's FPN over (C2, C3, C4, C5), with C3 enhanced.

    Args:
        squeeze_excite: gate C3's channels by C4's mean.
        asymmetric: add an asymmetric convolution to C3's lateral.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int = 256,
        num_outs: int = 5,
        *,
        squeeze_excite: bool = True,
        asymmetric: bool = True,
        reduction: int = 16,
        **fpn: Any,
    ) -> None:
        super().__init__(list(in_channels), out_channels, num_outs, **fpn)
        c3, c4 = in_channels[1:3]
        hidden = max(4, c4 // reduction)
        layers = nn.Linear(c4, hidden), nn.ReLU(), nn.Linear(hidden, c3), nn.Sigmoid()
        self.gate = nn.Sequential(*layers) if squeeze_excite else None
        if asymmetric:
            lateral = 1 - self.start_level
            self.lateral_convs[lateral] = nn.Sequential(
                self.lateral_convs[lateral], _AsymmetricResidual(out_channels)
            )

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        c2, c3, c4, *rest = inputs
        if self.gate:  # doubled, so that it starts near 1
            c3 = c3 * (2 * self.gate(c4.mean((2, 3))))[:, :, None, None]
        return super().forward(FeatureMaps((c2, c3, c4, *rest), side_maps(inputs)))
