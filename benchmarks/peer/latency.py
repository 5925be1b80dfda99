"""Time one image, from its pixels in memory to boxes after NMS, on every runtime of each side."""

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from ultralytics import YOLO

from benchmarks.exported import on_openvino
from benchmarks.peer import yolo
from benchmarks.peer.data import Split
from benchmarks.peer.run import Run
from benchmarks.timing import interleaved
from morcnn import Detector
from morcnn.evaluation.detections import Detections
from morcnn.export.onnx_model import export_onnx
from morcnn.inference.loading import load_model
from morcnn.system.parallel import core_count

LEAST_SCORE = 0.25
"""Both sides' default for prediction."""
_IMAGES, _ROUNDS = 40, 5

Predictor = Callable[[np.ndarray], Detections]
"""From a BGR image."""


def _ours(run: Run) -> Iterator[tuple[str, Predictor]]:
    def predict(detector: Detector, image: np.ndarray) -> Detections:
        result = detector(image[..., ::-1])
        return Detections(result.boxes, result.scores, result.labels)

    file = run.weights.with_suffix(".onnx")
    export_onnx(*load_model(run.weights), file, None, None)
    detectors = {
        "torch": Detector(run.weights, least_score=LEAST_SCORE),
        "ONNX Runtime": Detector(file, least_score=LEAST_SCORE),
        "OpenVINO": on_openvino(file, least_score=LEAST_SCORE),
    }
    for runtime, detector in detectors.items():
        yield runtime, functools.partial(predict, detector)


def _peer(run: Run, shape: tuple[int, ...]) -> Iterator[tuple[str, Predictor]]:
    """Through its own ``export`` and ``predict``, at the images' own shape."""

    def predict(model: YOLO, image: np.ndarray) -> Detections:
        return yolo.detections(model(image, imgsz=shape, conf=LEAST_SCORE, verbose=False)[0])

    yield "torch", functools.partial(predict, YOLO(run.weights))
    for name, form in ("ONNX Runtime", "onnx"), ("OpenVINO", "openvino"):
        for head, settings in ("", {}), (", no NMS", {"nms": False}):
            file = Path(YOLO(run.weights).export(format=form, imgsz=shape, **settings))
            model = YOLO(file, task="obb")
            predict(model, np.zeros((*shape, 3), np.uint8))  # loads it, before the next export
            yield name + head, functools.partial(predict, model)


def measure(runs: list[Run]) -> dict[str, dict[str, dict[str, float]]]:
    """For runs on one data set of single images that have one size: each contender's runtimes, with
    the median time and, to show that they agree, their score on the validation split."""
    split = Split(runs[0].config(), "val")
    images = [split.pixels(i) for i in range(len(split.samples))]
    predictors = {
        (run.contender, runtime): predictor
        for run in runs
        for runtime, predictor in (_peer(run, images[0].shape[:2]) if run.is_peer else _ours(run))
    }
    torch.set_num_threads(core_count())  # the peer's exporter leaves it at one

    def turn(predictor: Predictor) -> Callable[[], object]:
        """Many images at a time, since a runtime's idle threads spin for a while after its turn."""
        return lambda: list(map(predictor, itertools.islice(images, _IMAGES)))

    times = interleaved(
        {str(key): turn(own) for key, own in predictors.items()}, _ROUNDS, warm_up=1
    )
    found: dict[str, dict[str, dict[str, float]]] = {}
    for key, predictor in predictors.items():
        each = [round(1000 * seconds / _IMAGES, 1) for seconds in times[str(key)]]
        found.setdefault(key[0], {})[key[1]] = {
            "ms": statistics.median(each),
            "least": min(each),
            "most": max(each),
            "AP50:95": split.score(list(map(predictor, images)))["AP50:95"],
        }
    return found
