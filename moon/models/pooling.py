"""Position-sensitive RoI align: each of the K x K bins reads C thin channels of its own."""

import torch
import torch.nn.functional as F
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.ops import roi_align_rotated
from morcnn.ops.boxes import from_horizontal


def ps_roi_align_rotated(
    x: Tensor, rois: Tensor, output_size: int, spatial_scale: float = 1.0, sampling_ratio: int = 2
) -> Tensor:
    """(B, K·K·C, H, W) and (N, 6) RoIs -> (N, C, K, K). Bin i, row by row, reads channels i·C on."""
    return roi_align_rotated(
        x, rois, output_size, spatial_scale, sampling_ratio, position_sensitive=True
    )


def ps_roi_align(
    x: Tensor, rois: Tensor, output_size: int, spatial_scale: float = 1.0, sampling_ratio: int = 2
) -> Tensor:
    """The same for horizontal RoIs, (N, 5) as image, x1, y1, x2, y2."""
    rotated = torch.cat([rois[:, :1], from_horizontal(rois[:, 1:])], 1)
    return ps_roi_align_rotated(x, rotated, output_size, spatial_scale, sampling_ratio)


@MODELS.register_module()
class PositionSensitivePooling(nn.Module):
    """A 1x1 convolution to K·K·C thin channels, then position-sensitive RoI align.

    The two commute. So ordinary RoI align comes first, and each bin is projected by its own rows of
    the kernel: the same numbers, without ever making the 490-channel pyramid.
    """

    def __init__(
        self, *, in_channels: int = 256, out_channels: int = 10, output_size: int = 7
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(
            torch.randn(output_size**2, out_channels, in_channels) / in_channels**0.5
        )

    def thin_maps(self, x: Tensor) -> Tensor:
        """What :func:`ps_roi_align_rotated` would pool from."""
        return F.conv2d(x, self.weight.flatten(0, 1)[..., None, None])

    def forward(self, pooled: Tensor) -> Tensor:
        """RoI align's (N, in_channels, K, K) -> (N, C, K, K)."""
        thin = pooled.flatten(2).permute(2, 0, 1) @ self.weight.mT  # (K·K, N, C)
        return thin.permute(1, 2, 0).unflatten(2, pooled.shape[2:])
