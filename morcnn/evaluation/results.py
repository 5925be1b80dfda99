"""Each image's outcome as arrays, and tiles' outcomes as their whole image's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmdet.structures.bbox import get_box_tensor

from morcnn.data.geometry import enclosing_boxes, transform_boxes
from morcnn.data.labels import Labels
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.merging import merge_detections


@dataclass
class ImageResult:
    """One image's detections and objects, in the pixels of the image as read."""

    id: str
    detections: Detections
    truth: Labels
    split: str
    label_set: str | None
    source: dict[str, Any] | None = None
    whole: dict[str, Any] | None = None
    """For a tile: its whole image's ``id`` and ``truth``, and the ``matrix`` into its pixels."""
    share: str | None = None
    """Which of a folder's images are scored, where a holdout chose them."""


def _boxes_and_labels(instances: Mapping[str, Any] | None) -> tuple[np.ndarray, np.ndarray]:
    if not instances or "bboxes" not in instances:
        return Labels.empty()[:2]
    boxes = get_box_tensor(instances["bboxes"]).detach().float().cpu().numpy()
    if boxes.shape[-1] == 8:
        boxes = enclosing_boxes(boxes.reshape(-1, 4, 2))
    return boxes.reshape(-1, 5), instances["labels"].cpu().numpy()


def image_result(sample: Mapping[str, Any]) -> ImageResult:
    """From a data sample in its ``to_dict`` form."""
    boxes, labels = _boxes_and_labels(sample["pred_instances"])
    detections = Detections(boxes, sample["pred_instances"]["scores"].float().cpu().numpy(), labels)
    plain, ignored = (
        _boxes_and_labels(sample.get(key)) for key in ("gt_instances", "ignored_instances")
    )
    boxes, labels = map(np.concatenate, zip(plain, ignored, strict=True))
    sx, sy = sample.get("label_scale", (1, 1))
    if (sx, sy) != (1, 1):  # the pipeline loaded the labels before it resized
        boxes = transform_boxes(boxes, [[1 / sx, 0, 0], [0, 1 / sy, 0]])
    truth = Labels(boxes, labels, np.arange(len(labels)) >= len(plain[1]))
    about = sample.get("split", "unnamed"), sample.get("label_set", "given"), sample.get("source")
    return ImageResult(
        str(sample.get("img_id")),
        detections,
        truth,
        *about,
        sample.get("whole"),
        sample.get("share"),
    )


def whole_images(tiles: Sequence[ImageResult], iou_threshold: float) -> list[ImageResult]:
    """Merge tiles. ``label_set`` is None where the whole images' labels are not known."""
    groups: dict[str, list[tuple[ImageResult, dict[str, Any]]]] = {}
    for tile in tiles:
        assert tile.whole
        groups.setdefault(tile.whole["id"], []).append((tile, tile.whole))
    images = []
    for name, group in groups.items():
        found = merge_detections(
            [(tile.detections, whole["matrix"]) for tile, whole in group], iou_threshold
        )
        first, truth = group[0][0], group[0][1]["truth"]
        labels, label_set = (Labels(**truth), first.label_set) if truth else (Labels.empty(), None)
        images.append(ImageResult(name, found, labels, first.split, label_set))
    return images
