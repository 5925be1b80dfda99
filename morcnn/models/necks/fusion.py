"""Fuse two streams level by level: SMFF (MO R-CNN, Eq. 6-15), or plain concatenation."""

from collections.abc import Sequence
from typing import Any

import torch
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.modalities import MODALITIES
from morcnn.models.backbones.two_stream import StreamMaps
from morcnn.models.heads.batches import Boxes
from morcnn.models.necks.alignment_loss import alignment_loss
from morcnn.models.selection import SpatialSelection, channel_summary
from morcnn.ops import deform_conv2d
from morcnn.ops.device import in_layout_of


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
    """A deformable convolution that predicts its offsets from ``guide``. It starts as the identity."""

    def __init__(self, channels: int, guide_channels: int) -> None:
        super().__init__()
        self.offset = OffsetConv(guide_channels)
        self.weight = nn.Parameter(nn.init.dirac_(torch.empty(channels, channels, 3, 3)))

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        offset = self.offset(guide)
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
        logits = self.channel(pixels.mean(1)) + self.channel(pixels.max(1).values)
        x = x * logits.sigmoid()[:, :, None, None]
        return x * self.spatial(channel_summary(x)).sigmoid()


class SelectiveFusion(nn.Module):
    """SMFF for one level."""

    def __init__(self, channels: int, reduction: int, joint_offsets: bool) -> None:
        super().__init__()
        self.joint_offsets = joint_offsets
        widths = channels, 2 * channels if joint_offsets else channels
        self.align_visible, self.align_infrared = Alignment(*widths), Alignment(*widths)
        self.attend_visible = CBAM(channels, reduction)
        self.attend_infrared = CBAM(channels, reduction)
        self.select = SpatialSelection(channels)
        # The output is a product of two maps. With this factor near 1 it starts as a weighted
        # sum of the streams; near 0 it would be faint and of random sign.
        assert self.select.conv.bias is not None
        nn.init.ones_(self.select.conv.bias)

    def _guides(self, *pair: Tensor) -> tuple[Tensor, ...]:
        return (torch.cat(pair, 1),) * 2 if self.joint_offsets else pair

    def relative_offsets(self, visible: Tensor, infrared: Tensor) -> Tensor:
        first, second = self._guides(visible, infrared)
        return self.align_visible.offset(first) - self.align_infrared.offset(second)

    def forward(self, visible: Tensor, infrared: Tensor) -> Tensor:
        first, second = self._guides(visible, infrared)
        visible = self.align_visible(visible, first)
        infrared = self.align_infrared(infrared, second)
        attention = self.attend_visible(visible) + self.attend_infrared(infrared)
        return self.select(visible, infrared) * attention


@MODELS.register_module()
class SMFF(nn.Module):
    """Selective multimodal feature fusion. Each level keeps its width, ``in_channels``.

    Args:
        start_level: levels before it are left out, for pyramids that do not use them.
        joint_offsets: predict each stream's offsets from both streams. In the paper each sees
            its own alone, and so cannot know where the other has an object.
        alignment_weight: of :func:`alignment_loss`, which MORCNN adds to its losses. One label
            set for both images teaches that they are aligned. The paper has no such loss.
    """

    def __init__(
        self,
        *,
        in_channels: Sequence[int] = (64, 128, 320, 512),
        reduction: int = 16,
        start_level: int = 0,
        joint_offsets: bool = False,
        alignment_weight: float = 0,
    ) -> None:
        super().__init__()
        self.start_level, self.alignment_weight = start_level, alignment_weight
        self.levels: Any = nn.ModuleList(
            SelectiveFusion(c, reduction, joint_offsets) for c in in_channels[start_level:]
        )

    def losses(self, streams: StreamMaps, samples: Sequence[Any]) -> dict[str, Tensor]:
        if not self.alignment_weight:
            return {}
        levels = zip(self.levels, streams[self.start_level :], strict=True)
        fields = [fuse.relative_offsets(*pair) for fuse, pair in levels]
        visible, infrared = (
            Boxes.from_instances([s.get(f"{name}_instances", s.gt_instances) for s in samples])
            for name in MODALITIES
        )
        loss = alignment_loss(fields, samples[0].batch_input_shape[1], visible, infrared)
        return {"loss_alignment": self.alignment_weight * loss}

    def forward(self, streams: StreamMaps) -> tuple[Tensor, ...]:
        levels = zip(self.levels, streams[self.start_level :], strict=True)
        return tuple(in_layout_of(pair[0], fuse(*pair)) for fuse, pair in levels)


@MODELS.register_module()
class ConcatFusion(nn.Module):
    """Concatenation and a 1x1 convolution back to ``in_channels``.

    Args:
        infrared_channels: the infrared stream's widths, if they differ.
    """

    def __init__(
        self,
        *,
        in_channels: Sequence[int] = (64, 128, 320, 512),
        infrared_channels: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        widths = zip(in_channels, infrared_channels or in_channels, strict=True)
        self.levels = nn.ModuleList(nn.Conv2d(a + b, a, 1) for a, b in widths)

    def forward(self, streams: StreamMaps) -> tuple[Tensor, ...]:
        levels = zip(self.levels, streams, strict=True)
        return tuple(conv(torch.cat(pair, 1)) for conv, pair in levels)
