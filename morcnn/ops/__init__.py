"""Tensor functions that need no config or registry.

A box is MMRotate's ``(cx, cy, w, h, angle)``: pixels, with the angle in radians from the x axis
to side ``w``, clockwise on screen. Pixel ``i`` covers ``[i, i + 1)``::

    +--------> x
    |  \\  angle
    v   \\
    y    w

Geometry is computed in float32 or better, whatever the features' type and under autocast.
"""

from morcnn.ops.deform_conv import deform_conv2d
from morcnn.ops.iou import paired_iou, rotated_iou
from morcnn.ops.nms import rotated_nms
from morcnn.ops.roi_align import roi_align_rotated

__all__ = ["deform_conv2d", "paired_iou", "roi_align_rotated", "rotated_iou", "rotated_nms"]
