"""Edge feature guidance (MO R-CNN, Eq. 1-5 and Fig. 5)."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.ops.device import precise


def edge_magnitude(image: Tensor, eps: float = 1e-6) -> Tensor:
    """The gradient's length per channel, by central differences.

    A difference counts only between two pixels of the picture. Padding is recognised by being
    exactly zero in every channel, which no normalised pixel is.
    """
    image = F.pad(precise(image), (1, 1, 1, 1))
    picture = (image != 0).any(1, keepdim=True)
    dy = image[..., 2:, 1:-1] - image[..., :-2, 1:-1]
    dx = image[..., 1:-1, 2:] - image[..., 1:-1, :-2]
    dy = dy * (picture[..., 2:, 1:-1] & picture[..., :-2, 1:-1])
    dx = dx * (picture[..., 1:-1, 2:] & picture[..., 1:-1, :-2])
    return (dy * dy + dx * dx + eps).sqrt()


@MODELS.register_module()
class EFG(nn.Module):
    """Encode an image's edges as one map per backbone stage.

    The maps start at zero, so adding them leaves a pretrained backbone undisturbed.

    Args:
        out_channels: the widths of the stages to guide.
        strides: theirs, from 4, 8, 16 and 32.
        widths: the encoder's own widths. The first layer runs at full resolution.
    """

    def __init__(
        self,
        *,
        in_channels: int = 3,
        out_channels: Sequence[int] = (64, 128, 320, 512),
        strides: Sequence[int] = (4, 8, 16, 32),
        widths: Sequence[int] = (16, 64, 160, 256),
    ) -> None:
        super().__init__()
        own_strides = [4 << i for i in range(len(widths))]
        if len(strides) != len(out_channels) or list(strides) != sorted(
            set(strides) & set(own_strides)
        ):
            raise ConfigError(f"EFG has maps at strides {own_strides}, and cannot guide {strides}.")
        self.guiding_layers = [own_strides.index(stride) for stride in strides]
        widths = widths[: self.guiding_layers[-1] + 1]
        self.layers, self.joins = nn.ModuleList(), nn.ModuleList()
        for before, width in zip((in_channels, *widths[:-1]), widths, strict=True):
            units = [
                ConvModule(c, width, 3, padding=1, norm_cfg={"type": "BN"}) for c in (before, width)
            ]
            # Halving bilinearly is averaging 2x2 pixels. Sizes round up, as the backbone's do.
            halve = nn.Identity() if self.layers else nn.AvgPool2d(2, ceil_mode=True)
            self.layers.append(nn.Sequential(*units, nn.MaxPool2d(2, ceil_mode=True), halve))
        for layer, out in zip(self.guiding_layers, out_channels, strict=True):
            join = nn.Conv2d(widths[layer], out, 1, bias=False)
            nn.init.zeros_(join.weight)
            self.joins.append(join)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        x = edge_magnitude(image)
        encoded = []
        for layer in self.layers:
            encoded.append(x := layer(x))
        joined = zip(self.joins, self.guiding_layers, strict=True)
        return tuple(join(encoded[layer]) for join, layer in joined)
