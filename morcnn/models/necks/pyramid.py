"""mmdet's FPN, staying in autocast's type."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.models.necks import FPN
from torch import Tensor

from morcnn.ops.device import in_layout_of


class Pyramid(FPN):
    """Autocast upsamples in float32, which would double the size of the largest maps in the model."""

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if self.add_extra_convs or "scale_factor" in self.upsample_cfg:
            return super().forward(inputs)
        maps = [
            conv(x) for conv, x in zip(self.lateral_convs, inputs[self.start_level :], strict=False)
        ]
        with torch.autocast(maps[0].device.type, enabled=False):
            for i in reversed(range(len(maps) - 1)):
                maps[i] = maps[i] + F.interpolate(
                    maps[i + 1], maps[i].shape[2:], **self.upsample_cfg
                )
        levels = [conv(x) for conv, x in zip(self.fpn_convs, maps, strict=True)]
        while len(levels) < self.num_outs:
            levels.append(F.max_pool2d(levels[-1], 1, stride=2))
        return tuple(in_layout_of(inputs[0], x) for x in levels)
