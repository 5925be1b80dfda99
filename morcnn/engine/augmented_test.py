"""Test-time augmentation: detect on mirrored and resized views of each image, and let them vote."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.runner import TestLoop
from mmengine.structures import InstanceData
from mmrotate.registry import LOOPS

from morcnn.data.geometry import transform_boxes
from morcnn.data.images import resized
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.fusing import fuse_views
from morcnn.evaluation.results import image_result


def _view(
    image: torch.Tensor, sample: Any, zoom: float, mirrored: bool
) -> tuple[torch.Tensor, Any]:
    """Without its padding, which the model adds again."""
    height, width = sample.img_shape
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    pixels = image[:, :height, :width].flip(2) if mirrored else image[:, :height, :width]
    pixels = torch.from_numpy(resized(pixels.permute(1, 2, 0).contiguous().numpy(), size))
    factors = np.divide(size, sample.ori_shape[::-1]).tolist()
    about = {"img_shape": size[::-1], "ori_shape": sample.ori_shape, "scale_factor": tuple(factors)}
    return pixels.permute(2, 0, 1), type(sample)(metainfo=about)


@LOOPS.register_module()
class AugmentedTestLoop(TestLoop):
    """Views are mirrored left to right only, since an image may have an up."""

    def __init__(self, *, zooms: Sequence[float] = (1, 0.8, 1.25), **loop: Any) -> None:
        super().__init__(**loop)
        self.zooms = zooms

    def _detect(self, batch: Any, zoom: float, mirrored: bool) -> list[Detections]:
        pairs = zip(batch["inputs"], batch["data_samples"], strict=True)
        images, samples = zip(*(_view(*own, zoom, mirrored) for own in pairs), strict=True)
        found = []
        for output in self.runner.model.test_step(
            {"inputs": list(images), "data_samples": list(samples)}
        ):
            own = image_result({"pred_instances": output.pred_instances}).detections
            back = [[-1, 0, output.ori_shape[1]], [0, 1, 0]] if mirrored else np.eye(2, 3)
            found.append(own._replace(boxes=transform_boxes(own.boxes, back)))
        return found

    @torch.no_grad()
    def run_iter(self, idx: int, data_batch: Any) -> None:
        self.runner.call_hook("before_test_iter", batch_idx=idx, data_batch=data_batch)
        ways = itertools.product(self.zooms, (False, True))
        views = [self._detect(data_batch, *way) for way in ways]
        outputs = list(map(copy.deepcopy, data_batch["data_samples"]))
        for output, *own in zip(outputs, *views, strict=True):
            boxes, scores, labels = map(torch.from_numpy, fuse_views(own))
            output.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        self.evaluator.process(data_samples=outputs, data_batch=data_batch)
        self.runner.call_hook(
            "after_test_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs
        )
