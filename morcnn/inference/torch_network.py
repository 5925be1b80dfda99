"""Weights or a checkpoint, run by torch."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample

from morcnn.data.inputs.source import Size
from morcnn.engine.describing import describe_by_config
from morcnn.engine.fast_hook import prepare
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.results import image_result
from morcnn.inference.box_limits import BoxLimits
from morcnn.inference.devices import find_device
from morcnn.inference.loading import load_model
from morcnn.inference.network import DEFAULT_LEAST_SCORE, Sensors
from morcnn.models.backbones.two_stream import TwoStreamBackbone

_PIXELS_PER_BATCH = {"cpu": 1 << 18, "cuda": 1 << 22}


def sensors_of(model: Any) -> Sensors:
    return Sensors(
        two_streams=isinstance(model.backbone, TwoStreamBackbone),
        half=getattr(model.data_preprocessor, "modality", None),
        survives_one=bool(getattr(model, "modality_dropout", None)),
    )


class TorchNetwork:
    """See :class:`~morcnn.inference.network.Network`."""

    fixed_size: Size | None = None

    def __init__(
        self,
        weights: str | Path,
        *,
        config: str | Path | None,
        fast: bool,
        device: str | int | None,
        precision: str,
        least_score: float | None,
    ) -> None:
        self.device = find_device(device)
        self.model, self.description = load_model(
            weights, describe_by_config(weights, config) if config else None
        )
        self.sensors, self.log = sensors_of(self.model), list[str]()
        prepare(self.model.to(self.device), enable=fast, precision=precision, log=self.log.append)
        self._least_score = DEFAULT_LEAST_SCORE if least_score is None else least_score
        self.model.test_cfg.get("rcnn", self.model.test_cfg).score_thr = self._least_score
        self._limits = BoxLimits(self.model.test_cfg)

    def start(self, size: Size, area_ratio: float) -> int:
        self._limits.start(area_ratio)
        return max(1, min(32, _PIXELS_PER_BATCH.get(self.device.type, 1) // math.prod(size)))

    def find(self, images: Sequence[np.ndarray], sizes: Sequence[Size]) -> list[Detections]:
        results = self._run(images, sizes)
        while self._limits.raise_for(max(len(found.scores) for found in results)):
            results = self._run(images, sizes)
        # FCOS and ATSS apply their threshold before they lower a score by its centreness.
        return [found.select(found.scores > self._least_score) for found in results]

    def reached_limit(self, found: int) -> bool:
        return self._limits.reached(found)

    @torch.no_grad()
    def _run(self, images: Sequence[np.ndarray], sizes: Sequence[Size]) -> list[Detections]:
        inputs, samples = [], []
        for image, (width, height) in zip(images, sizes, strict=True):
            about = {
                "img_shape": image.shape[:2],
                "ori_shape": (height, width),
                "scale_factor": (image.shape[1] / width, image.shape[0] / height),
            }
            samples.append(DetDataSample(metainfo=about))
            inputs.append(torch.from_numpy(np.ascontiguousarray(image)).permute(2, 0, 1))
        outputs = self.model.test_step({"inputs": inputs, "data_samples": samples})
        return [image_result({"pred_instances": own.pred_instances}).detections for own in outputs]
