"""Single layers, with the same parameters and results, rearranged where torch's kernel is slow."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from morcnn.fast.sources import change_to
from morcnn.fast.takeover import FastPath, Takeover, require
from morcnn.models.necks.pyramid import Pyramid
from morcnn.ops.device import autocast_dtype, in_layout_of


class DilatedDepthwise(Takeover):
    """With dilation d, the d·d interleaved sub-grids of the map never meet, so each is convolved
    as an image of its own without dilation, for which there are fast kernels."""

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        d, size = conv.dilation[0], conv.kernel_size[0]
        shape = conv.dilation, conv.kernel_size, conv.stride, conv.padding, conv.padding_mode
        keeps_size = size % 2 and shape == (
            (d, d),
            (size, size),
            (1, 1),
            (d * (size // 2),) * 2,
            "zeros",
        )
        return bool(d > 1 and keeps_size and conv.groups == conv.in_channels == conv.out_channels)

    def fast(self, x: Tensor) -> Tensor:
        conv, (batch, channels, height, width) = self.part, x.shape
        if x.is_contiguous() or not self.suits(conv):
            return self.own(x)
        d = conv.dilation[0]
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 0, -width % d, 0, -height % d))
        rows, columns = padded.shape[1] // d, padded.shape[2] // d
        grids = padded.reshape(batch, rows, d, columns, d, channels).permute(0, 2, 4, 1, 3, 5)
        grids = grids.reshape(-1, rows, columns, channels).permute(0, 3, 1, 2)
        grids = F.conv2d(
            grids, conv.weight, conv.bias, padding=conv.kernel_size[0] // 2, groups=channels
        )
        woven = grids.permute(0, 2, 3, 1).reshape(batch, d, d, rows, columns, channels)
        woven = woven.permute(0, 3, 1, 4, 2, 5).reshape(padded.shape)
        return woven[:, :height, :width].contiguous().permute(0, 3, 1, 2)


class DepthwiseInFloat32(Takeover):
    """oneDNN has no bfloat16 kernel for the gradients of a strided or wide depthwise convolution,
    and takes up to 60 times as long as in float32."""

    @staticmethod
    def suits(conv: nn.Conv2d) -> bool:
        depthwise = conv.groups == conv.in_channels > 1
        return depthwise and (max(conv.stride) > 1 or max(conv.kernel_size) > 3)

    def fast(self, x: Tensor) -> Tensor:
        low = autocast_dtype(x.device)
        if x.device.type != "cpu" or not (low and torch.is_grad_enabled()):
            return self.own(x)
        with torch.autocast("cpu", enabled=False):
            return self.own(x.float()).to(low)


class MapDropout(Takeover):
    """On a CPU torch draws a map's mask slower than the layers around it run."""

    def fast(self, x: Tensor) -> Tensor:
        share = self.part.p
        if x.device.type != "cpu" or x.ndim != 4 or not (self.part.training and 0 < share < 1):
            return self.own(x)
        words = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(x.numel() // 4 + 1)
        kept = torch.from_numpy(words.view(np.uint16)[: x.numel()] >= round(share * 65536))
        mask = kept.view(x.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)
        return (x * mask.view(torch.uint8)).mul_(1 / (1 - share))


class TopDown(Takeover):
    """Autocast upsamples in float32, which would double the size of the largest maps in the model."""

    method = "top_down"

    def check(self) -> None:
        require(not change_to(Pyramid), "FPN was changed")

    def fast(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        fpn = self.part
        if fpn.add_extra_convs or "scale_factor" in fpn.upsample_cfg:
            return self.own(inputs)
        laterals = zip(fpn.lateral_convs, inputs[fpn.start_level :], strict=False)
        maps = [conv(x) for conv, x in laterals]
        with torch.autocast(maps[0].device.type, enabled=False):
            for i in reversed(range(len(maps) - 1)):
                maps[i] = maps[i] + F.interpolate(
                    maps[i + 1], maps[i].shape[2:], **fpn.upsample_cfg
                )
        levels = [conv(x) for conv, x in zip(fpn.fpn_convs, maps, strict=True)]
        while len(levels) < fpn.num_outs:
            levels.append(F.max_pool2d(levels[-1], 1, stride=2))
        return tuple(in_layout_of(inputs[0], x) for x in levels)


def rearrange_layers(path: FastPath, model: nn.Module) -> None:
    for layer in model.modules():
        if type(layer) is nn.Conv2d and DilatedDepthwise.suits(layer):
            DilatedDepthwise(path, layer).install()
        elif type(layer) is nn.Conv2d and DepthwiseInFloat32.suits(layer):
            DepthwiseInFloat32(path, layer).install()
        elif type(layer) is nn.Dropout:
            MapDropout(path, layer).install()
        elif getattr(type(layer), "top_down", None) is Pyramid.top_down:
            TopDown(path, layer).install()
