"""Return detections to the pixels of the image as read.

MMRotate's own rescaling swaps the two scales in a box's new angle, so it is wrong where they differ.
"""

from collections.abc import Sequence

from mmdet.structures import DetDataSample
from torch import Tensor

from morcnn.data.geometry import transform_boxes


def undo_resize(boxes: Tensor, sample: DetDataSample) -> Tensor:
    """``boxes`` are rotated, (N, 5), or any list of points."""
    sx, sy = sample.get("scale_factor", (1, 1))
    if (sx, sy) == (1, 1):
        return boxes
    if boxes.shape[1] != 5:
        return boxes / boxes.new_tensor([sx, sy] * (boxes.shape[1] // 2))
    matrix = [[1 / sx, 0, 0], [0, 1 / sy, 0]]
    return boxes.new_tensor(transform_boxes(boxes.detach().cpu().numpy(), matrix))


def rescale_predictions(samples: Sequence[DetDataSample]) -> None:
    for sample in samples:
        sample.pred_instances.bboxes = undo_resize(sample.pred_instances.bboxes, sample)
