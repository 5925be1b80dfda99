"""Split each pyramid level into H = H1 + H2, for classes, and O = O1 + O2, for boxes."""

from collections.abc import Sequence
from functools import partial

from mmrotate.registry import MODELS
from torch import Tensor, nn

from moon.models.convolutions import AsymmetricConv, CrisscrossConv, SeparableConv
from morcnn.ops.lanes import side_by_side


class _Branch(nn.Module):
    """``first`` plus ``second``, whose layers work in a narrower width between two 1x1 convolutions."""

    def __init__(
        self, first: nn.Module, second: Sequence[nn.Module], channels: int, width: int
    ) -> None:
        super().__init__()
        self.first, self.second = first, None
        if second:
            layers = [part for layer in second for part in (layer, nn.ReLU(inplace=True))]
            self.second = nn.Sequential(
                nn.Conv2d(channels, width, 1), *layers, nn.Conv2d(width, channels, 1, bias=False)
            )

    def forward(self, x: Tensor) -> Tensor:
        return self.first(x) + self.second(x) if self.second else self.first(x)


@MODELS.register_module()
class DecoupledBranches(nn.Module):
    """The levels share the weights.

    Args:
        width: of H2 and O2.
        decouple: without it there is one branch: the pyramid itself, plus O2.
        crisscross: without it O2 is left out.
        asymmetric_layers: the depth of H2.
        levels: how many of the pyramid's levels RoIs are pooled from.
    """

    def __init__(
        self,
        *,
        channels: int = 256,
        width: int = 64,
        decouple: bool = True,
        crisscross: bool = True,
        asymmetric_layers: int = 2,
        levels: int = 4,
    ) -> None:
        super().__init__()
        self.levels = levels
        stack = [AsymmetricConv(width, norm=False) for _ in range(asymmetric_layers)]
        self.horizontal = (
            _Branch(SeparableConv(channels), stack, channels, width) if decouple else None
        )
        first = SeparableConv(channels) if decouple else nn.Identity()
        self.oriented = _Branch(
            first, [CrisscrossConv(width)] if crisscross else [], channels, width
        )

    def forward(self, pyramid: Sequence[Tensor]) -> tuple[tuple[Tensor, ...], ...]:
        """(H's maps, O's maps), or the one branch's alone."""
        levels = tuple(pyramid[: self.levels])
        branches = filter(None, (self.horizontal, self.oriented))
        return tuple(side_by_side(partial(_on_each, branch, levels) for branch in branches))


def _on_each(branch: nn.Module, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(map(branch, levels))
