"""The study's three data sets. Training scenes go to disk; held-out ones stay in memory."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.ablations.scenes import Scene, long_tailed_scene, paired_scene
from morcnn.data.datasets.vedai import TwoStreamVEDAIDataset
from morcnn.data.formats.dota import TextRow, format_dota
from morcnn.data.geometry import box_corners
from morcnn.data.images import unstacked, write_image
from morcnn.data.inputs.scene import open_scene
from morcnn.data.modalities import MODALITIES
from morcnn.system.files import write_text

SPLITS = {"train": 800, "val": 300, "test": 400}
_CROP = 64


def generated_scene(task: str, split: str, number: int, displacement: float | None = None) -> Scene:
    rng = np.random.default_rng([list(SPLITS).index(split), number])
    return long_tailed_scene(rng) if task == "moon" else paired_scene(rng, displacement)


@functools.cache
def generated(task: str, split: str, displacement: float | None = None) -> list[Scene]:
    return [generated_scene(task, split, number, displacement) for number in range(SPLITS[split])]


def vedai(root: Path, fold: str, split: str) -> Iterator[Scene]:
    """Whole pairs, with every class as ``vehicle``."""
    dataset = TwoStreamVEDAIDataset(root, fold=fold, split=split)
    for sample in map(dataset.get_data_info, range(len(dataset))):
        with open_scene(**sample["source"]) as pair:
            images = dict(zip(MODALITIES, unstacked(pair.read().values), strict=True))
        objects = [("vehicle", box) for box in sample["annotations"]["shared"].boxes]
        yield Scene(images, dict.fromkeys(MODALITIES, objects), objects, [])


def crops(scenes: Iterable[Scene], count: int) -> Iterator[Scene]:
    """Most of a VEDAI image is empty, so three crops in four are placed over an object."""
    rng, wholes = np.random.default_rng(0), list(scenes)
    centres = [(scene, box[:2]) for scene in wholes for _, box in scene.truth]
    for number in range(count):
        scene, centre = centres[number % len(centres)]
        last = np.subtract(scene.images["visible"].shape[1::-1], _CROP)
        near = centre - rng.uniform(8, _CROP - 8, 2)
        x, y = (near if rng.random() < 0.75 else rng.uniform(0, last)).clip(0, last).astype(int)
        images = {k: image[y : y + _CROP, x : x + _CROP] for k, image in scene.images.items()}
        moved = [(name, box - [x, y, 0, 0, 0]) for name, box in scene.truth]
        objects = [(name, box) for name, box in moved if 0 <= min(box[:2]) <= max(box[:2]) < _CROP]
        yield Scene(images, dict.fromkeys(images, objects), objects, [])


def write_scenes(root: Path, scenes: Iterable[Scene]) -> None:
    for number, scene in enumerate(scenes):
        for modality, image in scene.images.items():
            rows = [
                TextRow(box_corners(box[None]).round(2).ravel().tolist(), f"{name} 0")
                for name, box in scene.labels[modality]
            ]
            write_image(root / modality / f"{number:04d}.png", np.ascontiguousarray(image))
            write_text(root / f"{modality}-labels" / f"{number:04d}.txt", format_dota(rows))
