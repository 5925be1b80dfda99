"""Spatial selection between two maps, shared by the LSK block and SMFF."""

import torch
from torch import Tensor, nn


class SpatialSelection(nn.Module):
    """Weigh two maps pixel by pixel, from their channel mean and max. Names are LSKNet's."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels // 2, 1)
        self.conv2 = nn.Conv2d(channels, channels // 2, 1)
        self.conv_squeeze = nn.Conv2d(2, 2, 7, padding=3)
        self.conv = nn.Conv2d(channels // 2, channels, 1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = self.conv1(a), self.conv2(b)
        weights = self.conv_squeeze(channel_summary(torch.cat([a, b], 1))).sigmoid()
        return self.conv(torch.addcmul(a * weights[:, :1], b, weights[:, 1:]))


def largest(x: Tensor, dim: int) -> Tensor:
    """``amax`` is several times as fast, but its gradient is slower and shared among ties."""
    return x.max(dim).values if x.requires_grad else x.amax(dim)


def channel_summary(x: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, 2, H, W): each pixel's mean and max, laid out ``channels_last``."""
    pixels = x.permute(0, 2, 3, 1)
    return torch.stack([pixels.mean(-1), largest(pixels, -1)], -1).permute(0, 3, 1, 2)
