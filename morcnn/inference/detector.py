"""A trained model as a function of images."""

import itertools
import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

from morcnn.data.geometry import box_corners, made_horizontal, transform_boxes
from morcnn.data.images import unstacked
from morcnn.data.inputs.description import BandsOption, InputDescription, RangeOption, RigOption
from morcnn.data.inputs.levels import is_blank
from morcnn.data.inputs.reader import Input
from morcnn.data.inputs.rig import inverted
from morcnn.data.inputs.scene import Scene, open_scene
from morcnn.data.inputs.source import Pixels, Window
from morcnn.data.inputs.windows import ZOOMS, Plan, plan, seam_distance
from morcnn.data.labels import ClassTable, LineError
from morcnn.data.modalities import CHANNELS, MODALITIES
from morcnn.errors import BlankImage, ConfigError, DataError
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.drawing import draw_scene
from morcnn.evaluation.merging import merge_detections, suppress
from morcnn.inference.network import Network, is_onnx
from morcnn.inference.onnx_network import OnnxNetwork
from morcnn.inference.result import Result

_MERGE_IOU, _AGNOSTIC_IOU = 0.1, 0.5


class Detector:
    """``Detector(weights)(visible, infrared)`` gives a :class:`Result`. It needs no config.

    Args:
        weights: ``model.safetensors``, a checkpoint that morcnn wrote, or an exported ``.onnx`` file.
        config: the model's, for a checkpoint that another tool wrote.
        fast: False runs the model's own code alone. ``log`` lists what the fast path did.
        device: ``cpu``, ``cuda`` or a GPU's number; by default the GPU, if there is one, and
            for ONNX the CPU.
        precision: ``auto``, ``float32`` or ``bfloat16``.
        least_score: detections at or below it are left out. By default 0.25, or an ONNX file's own.
        classes: the names of the only classes to report.
        agnostic_nms: of overlapping boxes of different classes, report only the best.
        rig: a file from ``morcnn register``, or ``none`` for aligned pairs. By default as in training.
        visible_bands, infrared_bands: the bands to read, counted from 1. By default as in training.
        frame: where a pair's sizes or views differ, the modality whose pixels the results are in.
        visible_range, infrared_range: the stored values for black and white, or ``auto`` to stretch
            each deep image over its own. By default as in training.
        border: pixels to crop from each side. By default the training files', where an input has it.
        zoom: the factor by which inputs are resized. By default as in training.
        tile, overlap: the side of the windows of a large scene, and their overlap, in its pixels.
    """

    def __init__(
        self,
        weights: str | Path,
        *,
        config: str | Path | None = None,
        fast: bool = True,
        device: str | int | None = None,
        precision: str = "auto",
        least_score: float | None = None,
        classes: Sequence[str] | None = None,
        agnostic_nms: bool = False,
        rig: RigOption = None,
        visible_bands: BandsOption = None,
        infrared_bands: BandsOption = None,
        frame: str | None = None,
        visible_range: RangeOption = None,
        infrared_range: RangeOption = None,
        border: int | None = None,
        zoom: float | None = None,
        tile: int | None = None,
        overlap: int | None = None,
    ) -> None:
        if (
            not 0 <= (least_score or 0) <= 1
            or (zoom is not None and not ZOOMS[0] <= zoom <= ZOOMS[1])
            or (tile is not None and not 32 <= tile * (zoom or 1) <= 8192)
        ):
            raise ConfigError(
                "least_score lies in 0..1, zoom in 0.01..16, and tile times zoom in 32..8192."
            )
        if any(own != int(own) for own in (tile or 0, overlap or 0)):
            raise ConfigError("tile and overlap are whole numbers of pixels.")
        tile, overlap = tile and int(tile), overlap and int(overlap)
        self.network: Network
        if is_onnx(weights):
            if config or not fast or precision != "auto":
                raise ConfigError(
                    "An ONNX file runs as exported: it takes no config, fast or precision."
                )
            self.network = OnnxNetwork(weights, device=device, least_score=least_score)
        else:
            from morcnn.inference.torch_network import TorchNetwork  # it loads the framework

            self.network = TorchNetwork(
                weights,
                config=config,
                fast=fast,
                device=device,
                precision=precision,
                least_score=least_score,
            )
        stored, self.log = self.network.description, self.network.log
        self.classes = tuple(stored["classes"])
        self._in_use = threading.Lock()  # a call changes the network's limits on boxes
        two_streams, half, self.survives_one_sensor = self.network.sensors
        self.modalities = MODALITIES if two_streams else (half or "visible",)
        self.description = InputDescription.from_dict(stored["input"]).with_options(
            paired=two_streams or bool(half and visible_range and infrared_range),
            frame=frame,
            border=border,
            visible_range=visible_range,
            infrared_range=infrared_range,
            visible_bands=visible_bands,
            infrared_bands=infrared_bands,
            rig=rig,
        )
        self._reported, self._agnostic_nms = _numbers_of(classes, self.classes), agnostic_nms
        self.border, self.zoom, self.tile, self.overlap = border, zoom, tile, overlap

    def __call__(self, visible: Input | None = None, infrared: Input | None = None) -> Result:
        """Inputs are paths, or RGB or one-channel arrays. A one-modality model takes one, and weights
        trained with ``modality_dropout`` take either or both."""
        with self.open(visible, infrared) as scene:
            return self.detect(scene)

    def modalities_for(self, given: Sequence[str]) -> Sequence[str]:
        """The modalities that the model will see, given inputs under these names."""
        if len(given) == 1 and self.description.one_file:
            return self.modalities
        if len(given) == 1 and self.survives_one_sensor:
            return given
        if len(given) < len(self.modalities):
            hint = " Only weights trained with modality_dropout can do without one."
            raise ConfigError(
                f"These weights need {' and '.join(self.modalities)} input.{hint if given else ''}"
            )
        if len(given) > len(self.modalities) and not self.network.sensors.half:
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
        inputs: dict[str, Input | None] = dict.fromkeys(self.modalities)
        inputs |= {name: given.get(name, next(iter(given.values()))) for name in seen}
        with open_scene(inputs, self.description, find_border=self.border is None) as scene:
            scene.check_not_swapped()
            yield scene

    def plan(self, scene: Scene) -> Plan:
        return plan(scene, self.zoom, self.tile, self.overlap, self.network.fixed_size)

    def detect(self, scene: Scene) -> Result:
        windows, notes = self.plan(scene), Counter[str]()
        nothing = Detections(
            np.zeros((0, 5), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64)
        )
        parts, whole = [(nothing, np.eye(2, 3))], [np.zeros(0, bool)]
        with self._in_use:
            detected = list(self._detect_windows(scene, windows, notes))
        for window, found in detected:
            # The neighbouring window sees whatever lies this near a seam better.
            inner = seam_distance(found.boxes[:, :2], window, scene.size) >= 0.4 * windows.overlap
            found = found.select(inner)
            parts.append((found, np.column_stack([np.eye(2), window[:2]])))
            whole.append(seam_distance(box_corners(found.boxes), window, scene.size).min(1) > 2)
        boxes, scores, labels = self._chosen(
            parts[1][0]
            if len(parts) == 2 and len(windows.windows) == 1
            else merge_detections(parts, _MERGE_IOU, np.concatenate(whole))
        )
        boxes[:, :2] += scene.border
        counted = [
            f"{count:,} of {len(windows.windows):,} windows {note}" for note, count in notes.items()
        ]
        place = scene.file_size, scene.crs, scene.transform
        if scene.rig and (matrix := scene.to_visible) is not None:
            boxes, place = transform_boxes(boxes, matrix), (scene.rig.visible_size, None, None)
        if self.description.horizontal:
            boxes = made_horizontal(boxes)
        return Result(boxes, scores, labels, self.classes, *place, windows.summary, counted)

    def _chosen(self, found: Detections) -> Detections:
        found = found.select(np.isin(found.labels, self._reported))
        if not self._agnostic_nms:
            return found
        ranked = found.select(np.argsort(-found.scores, kind="stable"))
        return suppress(ranked, _AGNOSTIC_IOU, across_classes=True)

    def _detect_windows(
        self, scene: Scene, windows: Plan, notes: Counter[str]
    ) -> Iterator[tuple[Window, Detections]]:
        trained = self.description
        area_ratio = math.prod(windows.size) / math.prod(trained.network_size(trained.usual))
        count = self.network.start(windows.size, area_ratio if self.tile else 1)
        usable = self._usable_windows(scene, windows, notes)
        while batch := list(itertools.islice(usable, count)):
            results = self.detect_batch(batch)
            for _, found in results:
                if self.network.reached_limit(len(found.scores)):
                    notes[
                        "reached the limit on boxes, so objects may be missing; give a smaller --tile"
                    ] += 1
            yield from results

    def _usable_windows(
        self, scene: Scene, windows: Plan, notes: Counter[str]
    ) -> Iterator[tuple[Window, Pixels]]:
        """Those with data, and with both images where the weights need both."""
        single, usable, blanks = len(windows.windows) == 1, False, []
        for window in tqdm(windows.windows, "windows", leave=False, delay=2, disable=single):
            pixels = scene.read(window, windows.size)
            if pixels.known is not None and not pixels.known.any():
                notes["left out: an image has no data there"] += 1
                continue
            blank = _blank_half(pixels)
            if blank and not self.survives_one_sensor:
                notes[f"left out: the {blank} image is blank there"] += 1
                blanks.append(blank)
                continue
            if blank:  # exactly so, for the network to tell
                first = CHANNELS * MODALITIES.index(blank)
                pixels.values[..., first : first + CHANNELS] = 0
            usable = True
            yield window, pixels
        if blanks and not usable:
            raise BlankImage(scene.sources[blanks[0]].name, blanks[0])
        if not usable:
            names = " and ".join(source.name for source in scene.sources.values())
            raise DataError(
                f"{names}: no pixel has data{'' if len(scene.sources) == 1 else ' in both'}"
            )

    def detect_batch(
        self, batch: Sequence[tuple[Window, Pixels]]
    ) -> list[tuple[Window, Detections]]:
        """Each item is a window and what ``Scene.read`` gave for it. Boxes are in the window's pixels."""
        images, sizes = [pixels.values for _, pixels in batch], [own[2:] for own, _ in batch]
        results = []
        for (window, (_, known)), found in zip(
            batch, self.network.find(images, sizes), strict=True
        ):
            if known is not None:  # nothing is found where there is no data
                centres = found.boxes[:, :2] * known.shape[::-1] / window[2:]
                x, y = centres.clip(0, np.array(known.shape[::-1]) - 1).astype(int).T
                found = found.select(known[y, x])
            results.append((window, found))
        return results

    def draw(self, scene: Scene, result: Result) -> np.ndarray:
        """A BGR picture of what the network saw, with the modalities side by side."""
        matrix = scene.to_visible
        boxes = result.boxes if matrix is None else transform_boxes(result.boxes, inverted(matrix))
        boxes = boxes - [scene.border, scene.border, 0, 0, 0]
        return draw_scene(scene, self.classes, boxes, result.labels, result.scores)


def _numbers_of(names: Sequence[str] | None, classes: tuple[str, ...]) -> list[int]:
    """By default all."""
    if names is None:
        return list(range(len(classes)))
    table = ClassTable(classes)
    try:
        return [table.index(str(own), Counter()) or 0 for own in np.atleast_1d(names)]
    except LineError as error:
        raise ConfigError(str(error)) from None


def _blank_half(pixels: Pixels) -> str | None:
    """The modality that shows nothing while the other does."""
    if pixels.values.shape[2] == CHANNELS:
        return None
    known = pixels.values if pixels.known is None else pixels.values[pixels.known][None]
    visible, infrared = map(is_blank, unstacked(known))
    return None if visible == infrared else MODALITIES[infrared]
