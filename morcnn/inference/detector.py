"""A trained model as a function of images."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from tqdm import tqdm

from morcnn.data.images import check_reading
from morcnn.errors import ConfigError
from morcnn.evaluation.average_precision import Detections
from morcnn.evaluation.drawing import draw_boxes
from morcnn.evaluation.merging import merge_detections
from morcnn.evaluation.results import image_result
from morcnn.geometry import box_corners, transform_boxes
from morcnn.inference.loading import load_model
from morcnn.inference.result import Result
from morcnn.inference.scene import HalfScene, Input, Scene, Window, open_scene
from morcnn.inference.windows import Plan, plan, seam_distance, usual_input
from morcnn.modalities import MODALITIES
from morcnn.models.backbones.two_stream import TwoStreamBackbone
from morcnn.models.precision import check_precision

_PIXELS_PER_BATCH = {"cpu": 1 << 18, "cuda": 1 << 22}
_PICTURE_SIDE = 2400
_MERGE_IOU = 0.1


class Detector:
    """``Detector(weights)(visible, infrared)`` gives a :class:`Result`. It needs no config.

    Args:
        weights: ``model.safetensors``, or a checkpoint that morcnn wrote.
        device: by default the GPU, if there is one.
        precision: ``auto``, ``float32`` or ``bfloat16``.
        least_score: detections at or below it are left out.
        frame: where a pair's sizes differ, the modality whose pixels the results are in.
        infrared_range: the infrared values for black and white. By default as in training.
        zoom: the factor by which inputs are resized. By default as in training.
        tile, overlap: the side of the windows of a large scene, and their overlap, in its pixels.
    """

    def __init__(
        self,
        weights: str | Path,
        *,
        device: str | None = None,
        precision: str = "auto",
        least_score: float = 0.25,
        frame: str | None = None,
        infrared_range: Sequence[float] | None = None,
        zoom: float | None = None,
        tile: int | None = None,
        overlap: int | None = None,
    ) -> None:
        if (
            not 0 <= least_score <= 1
            or (zoom is not None and not 0.01 <= zoom <= 16)
            or (tile is not None and not 32 <= tile * (zoom or 1) <= 8192)
        ):
            raise ConfigError(
                "least_score lies in 0..1, zoom in 0.01..16, and tile times zoom in 32..8192."
            )
        check_reading(frame, infrared_range)
        self.model, description = load_model(weights)
        self.classes, self.trained = tuple(description["classes"]), description["input"]
        self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise ConfigError(f"The device is {device}, but torch finds no GPU.")
        self.model.to(self.device).precision = check_precision(precision)
        self.model.test_cfg.get("rcnn", self.model.test_cfg).score_thr = least_score
        self.frame = frame or self.trained.get("frame")
        self.infrared_range = infrared_range or self.trained.get("infrared_range")
        self.zoom, self.tile, self.overlap = zoom, tile, overlap
        own = getattr(self.model.data_preprocessor, "modality", None) or "visible"
        self.modalities = (
            MODALITIES if isinstance(self.model.backbone, TwoStreamBackbone) else (own,)
        )
        self.survives_one_sensor = bool(getattr(self.model, "modality_dropout", None))
        if tile:
            self._allow_more_boxes(tile)

    def _allow_more_boxes(self, tile: int) -> None:
        """A window larger than the training images holds more objects."""
        usual, seen = usual_input(self.trained)
        factor = max(1, (tile * (self.zoom or seen[0] / usual[0])) ** 2 / math.prod(seen))
        for stage in filter(None, map(self.model.test_cfg.get, ("rpn", "rcnn"))):
            for key in filter(stage.get, ("nms_pre", "nms_pre_total", "max_per_img")):
                stage[key] = max(stage[key], min(round(stage[key] * factor), 6000))

    def __call__(self, visible: Input | None = None, infrared: Input | None = None) -> Result:
        """Inputs are paths, or RGB or one-channel arrays. A one-modality model takes one, and weights
        trained with ``modality_dropout`` take either or both."""
        with self.open(visible, infrared) as scene:
            return self.detect(scene)

    def modalities_for(self, given: Sequence[str]) -> Sequence[str]:
        """The modalities that the model will see, given inputs under these names."""
        if len(given) == 1 and self.survives_one_sensor:
            return given
        if len(given) < len(self.modalities):
            hint = " Only weights trained with modality_dropout can do without one."
            raise ConfigError(
                f"These weights need {' and '.join(self.modalities)} input.{hint if given else ''}"
            )
        if len(given) > len(self.modalities) and not getattr(
            self.model.data_preprocessor, "modality", None
        ):
            raise ConfigError("These weights take one image, not a pair.")
        return self.modalities

    @contextmanager
    def open(self, visible: Input | None = None, infrared: Input | None = None) -> Iterator[Scene]:
        given = {
            name: x
            for name, x in zip(MODALITIES, (visible, infrared), strict=True)
            if x is not None
        }
        seen = self.modalities_for(list(given))
        inputs = [given.get(name, next(iter(given.values()))) for name in seen]
        ranges = [self.infrared_range if name == "infrared" else None for name in seen]
        with open_scene(inputs, self.frame, ranges) as scene:
            whole = len(seen) == len(self.modalities)
            yield scene if whole else HalfScene(scene, MODALITIES.index(seen[0]))

    def plan(self, scene: Scene) -> Plan:
        return plan(scene.size, self.trained, self.zoom, self.tile, self.overlap)

    def detect(self, scene: Scene) -> Result:
        windows = self.plan(scene)
        nothing = Detections(
            np.zeros((0, 5), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64)
        )
        parts, whole = [(nothing, np.eye(2, 3))], [np.zeros(0, bool)]
        for window, found in self._detect_windows(scene, windows):
            # The neighbouring window sees whatever lies this near a seam better.
            inner = seam_distance(found.boxes[:, :2], window, scene.size) >= 0.4 * windows.overlap
            found = found.select(inner)
            parts.append((found, np.column_stack([np.eye(2), window[:2]])))
            whole.append(seam_distance(box_corners(found.boxes), window, scene.size).min(1) > 2)
        merged = (
            parts[1][0]
            if len(parts) == 2 and len(windows.windows) == 1
            else merge_detections(parts, _MERGE_IOU, np.concatenate(whole))
        )
        return Result(*merged, self.classes, scene.size, scene.crs, scene.transform)

    def _detect_windows(self, scene: Scene, windows: Plan) -> Iterator[tuple[Window, Detections]]:
        count = max(
            1, min(32, _PIXELS_PER_BATCH.get(self.device.type, 1) // math.prod(windows.size))
        )
        batch = []
        single = len(windows.windows) == 1
        for window in tqdm(windows.windows, "windows", leave=False, delay=2, disable=single):
            image, known = scene.read(window, windows.size)
            if known is None or known.any():
                batch.append((window, image, known))
            if len(batch) == count:
                yield from self.detect_batch(batch)
                batch = []
        yield from self.detect_batch(batch) if batch else ()

    def detect_batch(
        self, batch: Sequence[tuple[Window, np.ndarray, Any]]
    ) -> list[tuple[Window, Detections]]:
        """Each item is a window and what ``Scene.read`` gave for it. Boxes are in the window's pixels."""
        inputs, samples = [], []
        for (_, _, width, height), image, known in batch:
            scale = image.shape[1] / width, image.shape[0] / height
            samples.append(
                DetDataSample(metainfo={"img_shape": image.shape[:2], "scale_factor": scale})
            )
            if known is not None:
                samples[-1].picture_mask = torch.from_numpy(known)
            inputs.append(torch.from_numpy(np.ascontiguousarray(image)).permute(2, 0, 1))
        with torch.no_grad():
            outputs = self.model.test_step({"inputs": inputs, "data_samples": samples})
        results = []
        for (window, _, known), output in zip(batch, outputs, strict=True):
            found = image_result({"pred_instances": output.pred_instances}).detections
            if known is not None:  # nothing is found where there is no data
                x, y = (
                    (found.boxes[:, :2] * output.scale_factor)
                    .clip(0, np.array(known.shape[::-1]) - 1)
                    .astype(int)
                    .T
                )
                found = found.select(known[y, x])
            results.append((window, found))
        return results

    def draw(self, scene: Scene, result: Result) -> np.ndarray:
        """A BGR picture with the modalities side by side; of a large scene, an overview."""
        zoom = min(1, _PICTURE_SIDE / max(scene.size))
        size = max(1, round(scene.size[0] * zoom)), max(1, round(scene.size[1] * zoom))
        boxes = transform_boxes(result.boxes, zoom * np.eye(2, 3))
        return draw_boxes(
            scene.read((0, 0, *scene.size), size)[0],
            self.classes,
            boxes,
            result.labels,
            result.scores,
        )
