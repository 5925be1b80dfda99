"""What a :class:`~morcnn.Detector` needs of a model, whether torch or ONNX Runtime runs it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from morcnn.data.inputs.source import Size
from morcnn.evaluation.detections import Detections

DEFAULT_LEAST_SCORE = 0.25


class Sensors(NamedTuple):
    """Which images a model takes."""

    two_streams: bool
    half: str | None
    """The image of a pair that a one-stream model was trained on."""
    survives_one: bool


class Network(Protocol):
    description: dict[str, Any]
    """It has ``classes`` and ``input``."""
    sensors: Sensors
    fixed_size: Size | None
    """The largest image that it takes, if there is a limit."""
    log: list[str]

    def start(self, size: Size, area_ratio: float) -> int:
        """Prepare for images of this size, with that many times the training images' area.
        Returns how many to give at once."""

    def find(self, images: Sequence[np.ndarray], sizes: Sequence[Size]) -> list[Detections]:
        """From BGR levels to boxes, in the pixels of the ``sizes`` that they were resized from."""

    def reached_limit(self, found: int) -> bool:
        """Whether an image with that many detections may have lost some."""


def is_onnx(weights: str | Path) -> bool:
    return Path(weights).suffix.lower() == ".onnx"
