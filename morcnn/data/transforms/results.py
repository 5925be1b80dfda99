"""The detection targets, under mmdet's keys."""

from typing import Any

import numpy as np
from mmrotate.structures.bbox import RotatedBoxes

from morcnn.data.labels import Labels
from morcnn.errors import ConfigError

Results = dict[str, Any]


def get_targets(results: Results) -> Labels:
    boxes = results["gt_bboxes"]
    if not isinstance(boxes, RotatedBoxes):
        raise ConfigError(
            "TwoStream transforms need rotated boxes; put ConvertBoxType before them."
        )
    ignored = results.get("gt_ignore_flags", np.zeros(len(boxes), bool))
    return Labels(boxes.tensor.numpy(), results["gt_bboxes_labels"], ignored)


def set_targets(results: Results, labels: Labels) -> None:
    results["gt_bboxes"] = RotatedBoxes(labels.boxes)
    results["gt_bboxes_labels"], results["gt_ignore_flags"] = labels.classes, labels.difficult
