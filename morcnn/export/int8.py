"""Quantise an exported file's convolutions to 8 bits, with ranges measured on the user's images."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from morcnn.data.pairing import Pairing
from morcnn.errors import ConfigError, DataError
from morcnn.inference.detector import Detector

_MOST_IMAGES = 64
_LAST_LAYERS = "conv_cls.weight", "conv_box.weight"
"""SwiftHead's. They stay in float32, since 8 bits would round boxes and tie scores."""


def calibration_files(folders: Sequence[Path], count: int) -> list[list[Path]]:
    """Images, or pairs if ``count`` is 2, spread evenly over the folders."""
    if len(folders) != count or not all(folder.is_dir() for folder in folders):
        raise ConfigError(
            f"--int8 needs {'two folders' if count == 2 else 'one folder'} of images."
        )
    pairing = Pairing(folders)
    groups = [own for own in map(pairing.group, pairing.stems()) if not own.problem]
    if not groups:
        raise DataError(
            f"{folders[0]} holds no {'image with a partner' if count == 2 else 'images'}."
        )
    step = -(-len(groups) // _MOST_IMAGES)
    return [[Path(image) for image in own.images if image] for own in groups[::step]]


class _Feeds(quantization.CalibrationDataReader):
    """Each image's middle window, as ``predict`` would give it to the network."""

    def __init__(self, file: Path, images: Sequence[Sequence[Path]]) -> None:
        self._feeds = self._read(Detector(file), images)

    @staticmethod
    def _read(detector: Any, images: Sequence[Sequence[Path]]) -> Iterator[dict[str, np.ndarray]]:
        for paths in images:
            with detector.open(*paths) as scene:
                plan = detector.plan(scene)
                pixels = scene.read(plan.windows[len(plan.windows) // 2], plan.size)
            yield detector.network.feed([pixels.values] * detector.network.batch_size)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantised(model: onnx.ModelProto, images: Sequence[Sequence[Path]]) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        plain, folded, result = (
            Path(folder, f"{name}.onnx") for name in ("plain", "folded", "int8")
        )
        onnx.save(model, plain)
        quantization.quant_pre_process(plain, folded, skip_symbolic_shape=True)
        convolutions = [node for node in onnx.load(folded).graph.node if node.op_type == "Conv"]
        last = [own.name for own in convolutions if own.input[1].endswith(_LAST_LAYERS)]
        quantization.quantize_static(
            folded,
            result,
            _Feeds(plain, images),
            op_types_to_quantize=["Conv", "Relu"],
            nodes_to_exclude=last,
            per_channel=True,
            reduce_range=True,  # or sums overflow on processors without VNNI
            extra_options={"CalibMovingAverage": True},  # one outlier does not widen a range
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        small = onnx.load(result)
    onnx.helper.set_model_props(small, {own.key: own.value for own in model.metadata_props})
    return small
