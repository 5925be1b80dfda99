"""A file that ``morcnn export`` wrote, run by ONNX Runtime. Neither torch nor MMRotate is needed."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from morcnn.data.geometry import transform_boxes
from morcnn.data.images import unstacked
from morcnn.data.inputs.source import Size
from morcnn.errors import ConfigError, SetupError, WeightsError
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.merging import suppress
from morcnn.inference.network import DEFAULT_LEAST_SCORE, Sensors
from morcnn.system.parallel import core_count

FORMAT = 2
_CPU = "CPUExecutionProvider"


@dataclass(frozen=True)
class Usage:
    """What a graph does not say of itself. The file's metadata has it as JSON, under ``usage``."""

    two_streams: bool
    half: str | None
    survives_one: bool
    padding: list[list[float]]
    """For each input, the RGB colour that is zero once normalised."""
    least_score: float | None
    """Of the graph's NMS. It is None where NMS is left to the caller, with the next two settings."""
    iou_threshold: float
    max_per_img: int
    format: int = FORMAT

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def _providers(device: str | int | None, available: Sequence[str]) -> list[Any]:
    name = "cpu" if device is None else str(device).strip().casefold()
    if name == "cpu":
        return [_CPU]
    number = "0" if name == "cuda" else name.removeprefix("cuda:")
    if not number.isdecimal():
        raise ConfigError(
            f"The device is '{device}'; it can be cpu, cuda, or one GPU's number, such as 0."
        )
    if "CUDAExecutionProvider" not in available:
        raise SetupError("An ONNX file on a GPU needs onnxruntime-gpu in the place of onnxruntime.")
    return [("CUDAExecutionProvider", {"device_id": int(number)})]


def _open_session(path: Path, device: str | int | None) -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise SetupError("An ONNX file needs one more package: pip install onnxruntime") from None
    providers = _providers(device, onnxruntime.get_available_providers())
    if not path.is_file():
        raise WeightsError(f"{path}: no such file")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = core_count(), 3
    try:
        session = onnxruntime.InferenceSession(path, options, providers, enable_fallback=False)
    except Exception as error:  # its errors share no other base
        raise WeightsError(f"{path}: ONNX Runtime cannot load it ({error}).") from error
    if providers != [_CPU] and session.get_providers() == [_CPU]:
        raise SetupError("ONNX Runtime could not start on the GPU; its own message is above.")
    return session


def _read_metadata(session: Any, path: Path) -> tuple[dict[str, Any], Usage]:
    metadata = session.get_modelmeta().custom_metadata_map
    try:
        usage = json.loads(metadata["usage"])
        if usage["format"] > FORMAT:
            raise WeightsError(f"{path} is from a later release of morcnn. Upgrade this one.")
        return {key: json.loads(metadata[key]) for key in ("classes", "input")}, Usage(**usage)
    except (KeyError, TypeError, json.JSONDecodeError):
        raise WeightsError(
            f"{path} does not say how to run it. Write it with morcnn export, and keep its metadata."
        ) from None


class OnnxNetwork:
    """See :class:`~morcnn.inference.network.Network`. A smaller image is padded to the file's size."""

    def __init__(
        self, weights: str | Path, *, device: str | int | None, least_score: float | None
    ) -> None:
        self.session = _open_session(Path(weights), device)
        self.description, usage = _read_metadata(self.session, Path(weights))
        self.usage, self.log = usage, list[str]()
        self.sensors = Sensors(usage.two_streams, usage.half, usage.survives_one)
        self._shapes = {own.name: own.shape for own in self.session.get_inputs()}
        self.batch_size, height, width, _ = next(iter(self._shapes.values()))
        self.fixed_size: Size | None = width, height
        if least_score is None:
            least_score = DEFAULT_LEAST_SCORE if usage.least_score is None else usage.least_score
        if least_score < (usage.least_score or 0):
            raise ConfigError(
                f"{weights} drops scores up to {usage.least_score:g} itself. For a lower least_score, "
                "export it again with --least-score or --no-nms."
            )
        self._least_score = least_score

    def start(self, size: Size, area_ratio: float) -> int:
        return self.batch_size

    def find(self, images: Sequence[np.ndarray], sizes: Sequence[Size]) -> list[Detections]:
        outputs = self.session.run(None, self.feed(images))
        has_nms = self.usage.least_score is not None
        each_image = [outputs] if has_nms else zip(*outputs, strict=True)
        results = []
        for image, (width, height), arrays in zip(images, sizes, each_image, strict=False):
            found = Detections(*arrays).select(arrays[1] > self._least_score)
            if not has_nms:
                found = suppress(found, self.usage.iou_threshold)
                found = found.select(slice(self.usage.max_per_img))
            undo_resize = np.diag([width / image.shape[1], height / image.shape[0], 1])[:2]
            results.append(found._replace(boxes=transform_boxes(found.boxes, undo_resize)))
        return results

    def reached_limit(self, found: int) -> bool:
        return found >= self.usage.max_per_img

    def feed(self, images: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        feed = {name: np.zeros(shape, np.float32) for name, shape in self._shapes.items()}
        for place, image in enumerate(images):
            height, width = image.shape[:2]
            parts = unstacked(image) if self.sensors.two_streams else [image]
            for batch, part, colour in zip(feed.values(), parts, self.usage.padding, strict=True):
                batch[place, :height, :width] = cv2.cvtColor(part, cv2.COLOR_BGR2RGB)
                batch[place, height:] = batch[place, :, width:] = colour
        return feed
