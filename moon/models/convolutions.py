"""The three kinds of convolution in MOON's network. Each keeps the map's size and width."""

import torch
import torch.nn.functional as F
from mmrotate.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def _same_conv(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    return F.conv2d(x, kernel, bias, (1, 1), (kernel.shape[-1] // 2,) * 2, (1, 1), 1)


@MODELS.register_module()
class SeparableConv(nn.Sequential):
    """Depthwise 3x3, then pointwise. It starts as the identity."""

    def __init__(self, channels: int) -> None:
        depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
        pointwise = nn.Conv2d(channels, channels, 1, bias=False)
        nn.init.dirac_(depthwise.weight, groups=channels)
        nn.init.dirac_(pointwise.weight)
        super().__init__(depthwise, pointwise)


@MODELS.register_module()
class AsymmetricConv(nn.Module):
    """3x3, 1x3 and 3x1 convolutions in parallel (ACNet; Ding et al., 2019).

    They run as one folded 3x3 kernel whenever that is exact: always without ``norm``, and with
    it (a BatchNorm after each) at inference.
    """

    def __init__(self, channels: int, *, norm: bool = True) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(channels, channels, (h, w), padding=(h // 2, w // 2), bias=not norm)
            for h, w in ((3, 3), (1, 3), (3, 1))
        )
        self.norms = nn.ModuleList(
            nn.BatchNorm2d(channels) if norm else nn.Identity() for _ in range(3)
        )
        self.norm = norm

    def unfolded(self, x: Tensor) -> Tensor:
        first, second, third = (
            norm(conv(x)) for conv, norm in zip(self.convs, self.norms, strict=True)
        )
        return first + second + third

    def folded(self) -> tuple[Tensor, Tensor]:
        """The one kernel and bias that equal the three."""
        kernels, biases = [], []
        for conv, norm in zip(self.convs, self.norms, strict=True):
            assert isinstance(conv, nn.Conv2d)
            kernel, bias = conv.weight, conv.bias
            if isinstance(norm, _BatchNorm):  # also once converted to SyncBN, or back
                assert norm.running_mean is not None and norm.running_var is not None
                scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
                kernel, bias = (
                    kernel * scale[:, None, None, None],
                    norm.bias - norm.running_mean * scale,
                )
            down, across = (1 - side // 2 for side in conv.kernel_size)
            kernels.append(F.pad(kernel, (across, across, down, down)))
            biases.append(bias)
        return sum(kernels[1:], kernels[0]), torch.stack(biases).sum(0)  # type: ignore[arg-type]

    def forward(self, x: Tensor) -> Tensor:
        return self.unfolded(x) if self.norm and self.training else _same_conv(x, *self.folded())


@MODELS.register_module()
class CrisscrossConv(nn.Module):
    """Two kernels in parallel, each with its taps on one diagonal, run as one."""

    def __init__(self, channels: int, size: int = 3) -> None:
        super().__init__()
        self.diagonals = nn.Parameter(
            torch.randn(2, channels, channels, size) / (2 * channels * size) ** 0.5
        )
        self.bias = nn.Parameter(torch.zeros(channels))

    def folded(self) -> Tensor:
        falling, rising = self.diagonals.diag_embed()
        return falling + rising.flip(-1)

    def forward(self, x: Tensor) -> Tensor:
        return _same_conv(x, self.folded(), self.bias)
