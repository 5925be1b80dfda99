"""Augmentations in which the two sensors differ."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmrotate.registry import TRANSFORMS

from morcnn.data.geometry import transform_boxes
from morcnn.data.images import stacked, unstacked
from morcnn.data.modalities import CHANNELS, MODALITIES
from morcnn.data.transforms.results import Results
from morcnn.errors import ConfigError


@TRANSFORMS.register_module()
class TwoStreamRandomDisplace(BaseTransform):
    """With probability ``prob``, shift one image and its own labels by up to ``most`` pixels each way.

    The detection targets stay, so the image that moves is the visible one, unless they are its labels.
    """

    def __init__(self, most: int = 4, prob: float = 0.5) -> None:
        self.most, self.prob = most, prob

    def transform(self, results: Results) -> Results:
        if results["img"].shape[2] != 2 * CHANNELS:
            raise ConfigError("TwoStreamRandomDisplace needs a pair of images.")
        if np.random.random() >= self.prob:
            return results
        matrix = np.column_stack([np.eye(2), np.random.randint(-self.most, self.most + 1, 2)])
        moving, pair = int(results.get("label_set") == "visible"), unstacked(results["img"])
        pair[moving] = cv2.warpAffine(
            pair[moving],
            matrix,
            pair[moving].shape[1::-1],
            flags=cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REPLICATE,
        )
        results["img"] = stacked(pair)
        if own := results.get("label_sets", {}).get(name := MODALITIES[moving]):
            results["label_sets"][name] = own._replace(boxes=transform_boxes(own.boxes, matrix))
        return results


@TRANSFORMS.register_module()
class TwoStreamPhotometric(BaseTransform):
    """With probability ``prob`` for each image apart, change its brightness and gamma, each by a
    factor of up to ``most`` either way."""

    def __init__(self, most: float = 1.3, prob: float = 0.5) -> None:
        self.most, self.prob = most, prob

    def _changed(self, image: np.ndarray) -> np.ndarray:
        if np.random.random() >= self.prob:
            return image
        gain, gamma = self.most ** np.random.uniform(-1, 1, 2)

        def curve(levels: np.ndarray) -> np.ndarray:
            return (255 * gain * (levels / 255) ** gamma).clip(0, 255)

        if image.dtype == np.uint8:
            return cv2.LUT(image, curve(np.arange(256)).round().astype(np.uint8))
        return curve(image).astype(image.dtype)

    def transform(self, results: Results) -> Results:
        image = results["img"]
        results["img"] = (
            self._changed(image)
            if image.shape[2] == CHANNELS
            else stacked([self._changed(part) for part in unstacked(image)])
        )
        return results
