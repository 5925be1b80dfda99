"""Mosaic, scale jitter, rotation and mix-up, made from the images of one batch.

Each image is then read once and not four times, with no cache, and a seed gives the same batch
whatever the number of workers.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import FUNCTIONS
from mmengine.structures import InstanceData
from mmrotate.structures.bbox import RotatedBoxes

from morcnn.data.geometry import cut_to_window, transform_boxes
from morcnn.data.images import warped
from morcnn.data.inputs.source import Window
from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError

_LABEL_SETS = "gt_instances", *(f"{name}_instances" for name in MODALITIES)
_GREY = 114
"""For what no image covers. It is near zero once normalised."""
_LEAST_SHOWN = 0.3
"""The share of a box that a cut must leave, for it to stay an object."""
_LEAST_SIDE = 1.5
"""In pixels, after scaling."""


class _Picture(NamedTuple):
    pixels: np.ndarray
    """(H, W, 3 or 6)."""
    objects: dict[str, np.ndarray]
    """Each label set as (N, 6): a box and its class."""


def _unpacked(packed: dict[str, Any]) -> _Picture:
    sample, pixels = packed["data_samples"], packed["inputs"].permute(1, 2, 0).numpy()
    if "picture_mask" in sample:
        pixels = np.where(sample.picture_mask.numpy()[..., None], pixels, _GREY)
    objects = {
        name: np.column_stack([get_box_tensor(own.bboxes).numpy(), own.labels.numpy()])
        for name in _LABEL_SETS
        if (own := sample.get(name)) is not None
    }
    if objects["gt_instances"].shape[1] != 6:
        raise ConfigError("A mosaic needs rotated boxes; put ConvertBoxType in the pipeline.")
    return _Picture(np.ascontiguousarray(pixels), objects)


def _sample(picture: _Picture, like: DetDataSample) -> DetDataSample:
    about = {key: like.get(key) for key in ("img_id", "img_path", "label_set") if key in like}
    sample = DetDataSample(metainfo=about | {"img_shape": picture.pixels.shape[:2]})
    for name, rows in picture.objects.items():
        boxes = RotatedBoxes(rows[:, :5], torch.float32)
        labels = torch.from_numpy(rows[:, 5].astype(np.int64))
        setattr(sample, name, InstanceData(bboxes=boxes, labels=labels))
    return sample


def _all_objects(pictures: Sequence[_Picture]) -> dict[str, np.ndarray]:
    """A picture with one label set for both modalities gives that to each."""
    names = dict.fromkeys(name for picture in pictures for name in picture.objects)
    return {
        name: np.concatenate(
            [own.objects.get(name, own.objects["gt_instances"]) for own in pictures]
        )
        for name in names
    }


@FUNCTIONS.register_module()
def mosaic_collate(
    batch: Sequence[dict[str, Any]],
    *,
    size: int | Sequence[int] | None = None,
    mosaic: float = 1.0,
    mixup: float = 0.0,
    zoom: Sequence[float] = (0.6, 1.5),
    rotate: float = 0.0,
    on_object: float = 0.5,
) -> dict[str, Any]:
    """A loader's ``collate_fn``. It moves both images of a pair and every label set alike.

    Args:
        size: of each picture that the network sees: a side, or width and height. By default the
            images' own. A smaller one makes a step quicker, and cuts more of the large objects.
        mosaic: the share of pictures that are made of four images. The others are cut from one.
        mixup: the share that are then blended with another.
        zoom: the range of the factor by which each image is resized.
        rotate: the share of images that are turned, by any angle. Only views from above have no up.
        on_object: the share of cuts that are made around an object; the others lie anywhere.
    """
    sources = [_unpacked(packed) for packed in batch]
    size = size or np.max([source.pixels.shape[1::-1] for source in sources], 0).tolist()
    width, height = (size, size) if isinstance(size, int) else size
    if not all(0 <= share <= 1 for share in (mosaic, mixup, rotate, on_object)):
        raise ConfigError("mosaic, mixup, rotate and on_object are shares, from 0 to 1.")
    if min(width, height) < 32 or len(zoom) != 2 or min(zoom) <= 0:
        raise ConfigError("A mosaic's size is at least 32, and zoom is two factors above 0.")
    dtype = np.result_type(*(source.pixels for source in sources))

    def compose(first: int) -> _Picture:
        canvas = np.empty((height, width, sources[0].pixels.shape[2]), dtype)
        windows = (
            _quarters(width, height) if np.random.random() < mosaic else [(0, 0, width, height)]
        )
        pieces = []
        for offset, (left, top, w, h) in enumerate(windows):
            source = sources[(first + offset) % len(sources)]
            matrix = _placement(source, (w, h), zoom, rotate, on_object)
            piece = _cut(source, matrix, (w, h))
            canvas[top : top + h, left : left + w] = piece.pixels
            for rows in piece.objects.values():
                rows[:, :2] += left, top
            pieces.append(piece)
        return _Picture(canvas, _all_objects(pieces))

    pictures = []
    for i in range(len(sources)):
        picture = compose(i)
        if np.random.random() < mixup:
            other = compose(np.random.randint(len(sources)))
            blend = cv2.addWeighted(picture.pixels, 0.5, other.pixels, 0.5, 0)
            picture = _Picture(blend, _all_objects([picture, other]))
        pictures.append(picture)
    return {
        "inputs": torch.from_numpy(np.stack([own.pixels for own in pictures])).permute(0, 3, 1, 2),
        "data_samples": [
            _sample(own, packed["data_samples"])
            for own, packed in zip(pictures, batch, strict=True)
        ],
    }


def _quarters(width: int, height: int) -> list[Window]:
    x, y = (round(side * np.random.uniform(0.25, 0.75)) for side in (width, height))
    right, below = width - x, height - y
    return [(0, 0, x, y), (x, 0, right, y), (0, y, x, below), (x, y, right, below)]


def _placement(
    source: _Picture, size: tuple[int, int], zoom: Sequence[float], rotate: float, on_object: float
) -> np.ndarray:
    """A random affine matrix from ``source`` into a piece of that size."""
    scale = math.exp(np.random.uniform(*np.log(zoom)))
    angle = np.random.uniform(-math.pi, math.pi) if np.random.random() < rotate else 0.0
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    linear, half = np.array([[cos, -sin], [sin, cos]]), np.array(size) / 2
    middle, objects = np.array(source.pixels.shape[1::-1]) / 2, source.objects["gt_instances"]

    # The point of the source that lands in the middle of the piece, and how far it may stray.
    room, shift = np.abs(middle - half / scale), np.random.uniform(-1, 1, 2)
    if len(objects) and np.random.random() < on_object:
        near_object = objects[np.random.randint(len(objects)), :2] + 0.7 * shift * half / scale
        centre = near_object.clip(middle - room, middle + room)
    else:
        centre = middle + shift * room
    return np.column_stack([linear, half - linear @ centre])


def _cut(source: _Picture, matrix: np.ndarray, size: tuple[int, int]) -> _Picture:
    objects = {}
    for name, rows in source.objects.items():
        whole = transform_boxes(rows[:, :5], matrix)
        shown = cut_to_window(whole, size)
        kept = shown[:, 2] * shown[:, 3] >= _LEAST_SHOWN * whole[:, 2] * whole[:, 3]
        kept &= shown[:, 3] >= _LEAST_SIDE
        objects[name] = np.column_stack([shown, rows[:, 5]])[kept]
    return _Picture(warped(source.pixels, matrix, size, _GREY), objects)
