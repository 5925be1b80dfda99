"""Selective multimodal feature fusion at one level (MO R-CNN, Eq. 6-15)."""

import torch
from torch import Tensor, nn

from morcnn.models.selection import SpatialSelection, channel_summary, largest
from morcnn.ops import deform_conv2d


class OffsetConv(nn.Conv2d):
    """A 3x3 convolution to 18 offsets, starting at zero, whose weights count 1 / sqrt(fan-in).

    Adam moves every weight by about the learning rate, and here they all pull one way. Undamped,
    offsets jump by whole cells in a step and soon point off the map, where no gradient is left.
    """

    gain: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels, 18, 3, padding=1)
        self.register_buffer("gain", torch.tensor((9 * channels) ** -0.5))
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, self.weight * self.gain, self.bias)


class Alignment(nn.Module):
    """A deformable convolution, and the layer that predicts its offsets. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.offset = OffsetConv(channels)
        self.weight = nn.Parameter(nn.init.dirac_(torch.empty(channels, channels, 3, 3)))

    def forward(self, x: Tensor, offset: Tensor) -> Tensor:
        return deform_conv2d(x.to(offset.dtype), offset, self.weight)


class CBAM(nn.Module):
    """Channel attention, then spatial attention (Woo et al., 2018)."""

    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        hidden = max(1, channels // reduction)
        self.channel = nn.Sequential(
            nn.Linear(channels, hidden, bias=False),
            nn.ReLU(),
            nn.Linear(hidden, channels, bias=False),
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        pixels = x.permute(0, 2, 3, 1).flatten(1, 2)
        logits = self.channel(pixels.mean(1)) + self.channel(largest(pixels, 1))
        x = x * logits.sigmoid()[:, :, None, None]
        return x * self.spatial(channel_summary(x)).sigmoid()


class SelectiveFusion(nn.Module):
    def __init__(self, channels: int, reduction: int) -> None:
        super().__init__()
        self.align_visible, self.align_infrared = Alignment(channels), Alignment(channels)
        self.attend_visible = CBAM(channels, reduction)
        self.attend_infrared = CBAM(channels, reduction)
        self.select = SpatialSelection(channels)
        # The output is a product of two maps. With this factor near 1 it starts as a weighted
        # sum of the streams; near 0 it would be faint and of random sign.
        assert self.select.conv.bias is not None
        nn.init.ones_(self.select.conv.bias)

    def offsets(self, visible: Tensor, infrared: Tensor) -> tuple[Tensor, Tensor]:
        return self.align_visible.offset(visible), self.align_infrared.offset(infrared)

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        visible_offsets, infrared_offsets = self.offsets(visible, infrared)
        visible = self.align_visible(visible, visible_offsets)
        infrared = self.align_infrared(infrared, infrared_offsets)
        attention = self.attend_visible(visible) + self.attend_infrared(infrared)
        return self.select(visible, infrared) * attention
