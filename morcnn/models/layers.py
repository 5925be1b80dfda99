"""torch layers, with the same parameters and results, rearranged where torch's kernel is slow."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morcnn.ops.device import EXPORTING


class DepthwiseConv(nn.Conv2d):
    """A depthwise convolution with same padding.

    With dilation d, the d·d interleaved sub-grids of the map never meet, so each is convolved
    as an image of its own without dilation, for which there are fast kernels.
    """

    def __init__(self, channels: int, size: int, dilation: int = 1) -> None:
        padding = dilation * (size // 2)
        super().__init__(
            channels, channels, size, padding=padding, dilation=dilation, groups=channels
        )

    def forward(self, x: Tensor) -> Tensor:
        d, (batch, channels, height, width) = self.dilation[0], x.shape
        if d == 1 or EXPORTING.get():
            return super().forward(x)
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 0, -width % d, 0, -height % d))
        rows, columns = padded.shape[1] // d, padded.shape[2] // d
        grids = padded.reshape(batch, rows, d, columns, d, channels).permute(0, 2, 4, 1, 3, 5)
        grids = grids.reshape(-1, rows, columns, channels).permute(0, 3, 1, 2)
        grids = F.conv2d(
            grids, self.weight, self.bias, padding=self.kernel_size[0] // 2, groups=channels
        )
        woven = grids.permute(0, 2, 3, 1).reshape(batch, d, d, rows, columns, channels)
        woven = woven.permute(0, 3, 1, 4, 2, 5).reshape(padded.shape)
        return woven[:, :height, :width].contiguous().permute(0, 3, 1, 2)


class MapDropout(nn.Dropout):
    """Dropout for (B, C, H, W). On a CPU torch draws the mask slower than the layers around it run."""

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or not (self.training and 0 < self.p < 1):
            return super().forward(x)
        words = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(x.numel() // 4 + 1)
        kept = torch.from_numpy(words.view(np.uint16)[: x.numel()] >= round(self.p * 65536))
        mask = kept.view(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        return (x * mask.view(torch.uint8)).mul_(1 / (1 - self.p))
