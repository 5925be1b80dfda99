"""Resize, flip and rotate. Each draws once, then moves both images and every label set."""

import math
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmrotate.registry import TRANSFORMS
from numpy.typing import ArrayLike

from morcnn.data.geometry import transform_boxes
from morcnn.data.images import resized, warped
from morcnn.data.inputs.description import fitted_size
from morcnn.data.labels import Labels
from morcnn.data.transforms.results import Results, get_targets, set_targets
from morcnn.errors import ConfigError


def _move(
    results: Results,
    warp: Callable[[np.ndarray], np.ndarray],
    matrix: ArrayLike,
    *,
    crops: bool = False,
) -> Results:
    """``matrix`` is what ``warp`` does to a point. If it ``crops``, boxes whose centre leaves go."""
    for key in "img", "picture_mask":
        if key in results:
            results[key] = warp(results[key])
    height, width = results["img_shape"] = results["img"].shape[:2]

    def moved(labels: Labels) -> Labels:
        labels = labels._replace(boxes=transform_boxes(labels.boxes, matrix))
        centres = labels.boxes[:, :2]
        return (
            labels.select(((centres >= 0) & (centres <= (width, height))).all(1))
            if crops
            else labels
        )

    if "gt_bboxes" in results:
        set_targets(results, moved(get_targets(results)))
    if "label_sets" in results:
        results["label_sets"] = {name: moved(x) for name, x in results["label_sets"].items()}
    return results


@TRANSFORMS.register_module()
class TwoStreamRResize(BaseTransform):
    """Resize to ``scale``, (width, height). With ``keep_ratio``, fit its long and short side."""

    def __init__(self, scale: int | Sequence[int], keep_ratio: bool = True) -> None:
        self.scale = (scale, scale) if isinstance(scale, int) else (scale[0], scale[1])
        self.keep_ratio = keep_ratio

    def transform(self, results: Results) -> Results:
        height, width = results["img"].shape[:2]
        size = fitted_size((width, height), self.scale, self.keep_ratio)
        sx, sy = size[0] / width, size[1] / height
        for key in ("scale_factor", "label_scale") if "gt_bboxes" in results else ("scale_factor",):
            before = results.get(key, (1.0, 1.0))
            results[key] = (before[0] * sx, before[1] * sy)
        if size == (width, height):
            return results
        return _move(results, lambda image: resized(image, size), [[sx, 0, 0], [0, sy, 0]])


@TRANSFORMS.register_module()
class TwoStreamRRandomFlip(BaseTransform):
    """With probability ``prob``, flip in one of the directions, each as likely as the next."""

    _CODES = {"horizontal": 1, "vertical": 0, "diagonal": -1}

    def __init__(self, prob: float = 0.75, direction: str | Sequence[str] = tuple(_CODES)) -> None:
        self.prob = prob
        self.directions = [direction] if isinstance(direction, str) else list(direction)
        if not self.directions or not set(self.directions) <= set(self._CODES):
            raise ConfigError(f"direction is {direction}; it can be {', '.join(self._CODES)}.")

    def transform(self, results: Results) -> Results:
        if np.random.random() >= self.prob:
            return results
        code = self._CODES[self.directions[np.random.randint(len(self.directions))]]
        height, width = results["img"].shape[:2]
        matrix = [
            [-1, 0, width] if code != 0 else [1, 0, 0],
            [0, -1, height] if code != 1 else [0, 1, 0],
        ]
        return _move(results, lambda image: cv2.flip(image, code), matrix)


@TRANSFORMS.register_module()
class TwoStreamPolyRandomRotate(BaseTransform):
    """With probability ``prob``, turn about the centre by up to ``angle_range`` degrees either way.

    The size is kept, and objects whose centre leaves the image are dropped.

    Args:
        rect_obj_labels: classes of round objects, whose boxes are drawn upright. An image
            with one of them turns by right angles only.
    """

    def __init__(
        self, prob: float = 0.5, angle_range: float = 180, rect_obj_labels: Sequence[int] = ()
    ) -> None:
        self.prob, self.angle_range, self.rect_obj_labels = prob, angle_range, rect_obj_labels

    def transform(self, results: Results) -> Results:
        if np.random.random() >= self.prob:
            return results
        degrees = np.random.uniform(-self.angle_range, self.angle_range)
        if np.isin(results.get("gt_bboxes_labels", []), self.rect_obj_labels).any():
            degrees = 90 * round(degrees / 90)
        return self.rotate(results, degrees)

    @staticmethod
    def rotate(results: Results, degrees: float) -> Results:
        """Turn clockwise."""
        height, width = results["img"].shape[:2]
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        turn, centre = np.array([[cos, -sin], [sin, cos]]), np.array([width, height]) / 2
        matrix = np.column_stack([turn, centre - turn @ centre])
        results.setdefault("picture_mask", np.full((height, width), 255, np.uint8))
        return _move(
            results, lambda image: warped(image, matrix, (width, height)), matrix, crops=True
        )
