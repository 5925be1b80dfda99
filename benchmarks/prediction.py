"""``Detector`` beside ONNX Runtime, and on a scene that needs windows."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.models import MOON, MORCNN, our_model
from benchmarks.timing import Row, interleaved, rows_of
from morcnn.engine.config import class_names, load_config
from morcnn.engine.describing import describe_model
from morcnn.engine.inputs import stated_input
from morcnn.export.onnx_model import export_onnx
from morcnn.inference.detector import Detector
from morcnn.inference.loading import load_model
from morcnn.weights.writing import save_weights


def predicting(folder: Path) -> Iterator[Row]:
    """Both on the CPU, in float32."""
    weights, exported, rng = (
        folder / "model.safetensors",
        folder / "model.onnx",
        np.random.default_rng(0),
    )
    for method, name in ("MO R-CNN", MORCNN), ("MOON", MOON):
        cfg = load_config(name)
        save_weights(
            weights,
            our_model(name),
            describe_model(cfg, class_names(cfg), stated_input(cfg)),
        )
        detector = Detector(weights, device="cpu", precision="float32")
        width, height = export_onnx(*load_model(weights), exported, None, 0.25)
        images = [
            rng.integers(256, size=(height, width, 3), dtype=np.uint8) for _ in detector.modalities
        ]
        calls = {
            "Detector": partial(detector, *images),
            "ONNX Runtime": partial(Detector(exported), *images),
        }
        yield from rows_of(
            f"{method} on arrays, {width}x{height}", interleaved(calls, 3, warm_up=1)
        )
        large = [np.tile(image, (4, 4, 1))[:2048, :2048] for image in images]
        yield from rows_of(
            f"{method} on arrays, 2048x2048 in windows",
            interleaved({"Detector": partial(detector, *large)}, 1),
        )
