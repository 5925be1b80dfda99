"""Condition-based multimodal label fusion (MO R-CNN, Eq. 21-24)."""

from collections.abc import Mapping

import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmrotate.registry import TRANSFORMS
from numpy.typing import ArrayLike

from morcnn.data.labels import Labels
from morcnn.data.transforms.results import Results, set_targets
from morcnn.ops import rotated_iou


def match(
    visible: Labels, infrared: Labels, threshold: float = 0.7
) -> tuple[np.ndarray, np.ndarray]:
    """The (visible, infrared) IoUs, and which of those pairs are one object."""
    pair = (torch.tensor(labels.boxes, dtype=torch.float64) for labels in (visible, infrared))
    iou = rotated_iou(*pair).numpy()
    # An IoU of exactly the threshold is no match, however rounded.
    return iou, iou > threshold + 1e-12


def fuse(visible: Labels, infrared: Labels, threshold: float = 0.7) -> Labels:
    iou, same = match(visible, infrared, threshold)
    classes, matched = infrared.classes.copy(), same.any(0)
    if matched.any():
        classes[matched] = visible.classes[iou.argmax(0)[matched]]
    parts = zip(infrared._replace(classes=classes), visible.select(~same.any(1)), strict=True)
    return Labels(*map(np.concatenate, parts))


def chosen_labels(sets: Mapping[str, Labels], name: str | None) -> Labels:
    """The label set that a data set's ``label_set`` names."""
    if name == "cmlf":
        return fuse(sets["visible"], sets["infrared"])
    return sets[name] if name else Labels.empty()


def fuse_labels(
    visible_boxes: ArrayLike,
    visible_labels: ArrayLike,
    infrared_boxes: ArrayLike,
    infrared_labels: ArrayLike,
    threshold: float = 0.7,
) -> tuple[np.ndarray, np.ndarray]:
    """Fuse two label sets of (N, 5) boxes and (N,) classes into one.

    Every infrared box is kept, and takes the class of its best visible match if their IoU is
    above ``threshold``. The visible boxes with no such match follow.
    """
    sets = []
    for boxes, classes in (visible_boxes, visible_labels), (infrared_boxes, infrared_labels):
        boxes, classes = np.asarray(boxes), np.asarray(classes, np.int64)
        if boxes.shape != (len(classes), 5) and (boxes.size or classes.size):
            raise ValueError(
                f"expected (N, 5) boxes and N labels; got {boxes.shape}, {classes.shape}"
            )
        sets.append(Labels(boxes.reshape(-1, 5), classes, np.zeros(len(classes), bool)))
    fused = fuse(sets[0], sets[1], threshold)
    return fused.boxes, fused.classes


@TRANSFORMS.register_module()
class CMLF(BaseTransform):
    """Make the fusion of the two label sets the detection targets. One set is left as it is.

    A data set with ``label_set='cmlf'`` does this by itself; for another threshold, put this
    step straight after TwoStreamLoadAnnotations.
    """

    def __init__(self, threshold: float = 0.7) -> None:
        self.threshold = threshold

    def transform(self, results: Results) -> Results:
        if len(sets := results["label_sets"]) == 2:
            set_targets(results, fuse(sets["visible"], sets["infrared"], self.threshold))
            results["label_set"] = "cmlf"
        return results
