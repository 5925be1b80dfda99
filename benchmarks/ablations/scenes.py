"""Generated scenes that are harder than the demo's: a colour says nothing about a class, classes
overlap in size, and there is clutter. Results compare only while this file stays as it is."""

from typing import NamedTuple

import cv2
import numpy as np

from morcnn.data.scenes import Objects, free_place, paint, texture

SIZE = (96, 96)
MOST_DISPLACEMENT = 4
"""Between the sensors, in pixels, unless a scene is asked for with its own."""


class Scene(NamedTuple):
    images: dict[str, np.ndarray]
    """BGR, by modality."""
    labels: dict[str, Objects]
    """What a labeller of each image would give."""
    truth: Objects
    """Every object, with its true class, where the infrared sensor has it."""
    shifts: list[np.ndarray]
    """For each true object, its (x, y) in the visible image less that in the infrared."""


class Kind(NamedTuple):
    share: float
    length: float
    width: float
    marks: tuple[tuple[float, float, float], ...]
    """Bands on the body: from and to what share of its length, and over what share of its width."""
    heat: tuple[float, ...] = ()
    """Infrared contrast along the body, from the back."""


# Infrared cannot tell a van from a car, and visible light hardly a freight car from a truck.
VEHICLES = {
    "car": Kind(0.42, 19, 9.5, ((0.6, 0.78, 0.8), (0.12, 0.26, 0.8)), (0.6, 0.6, 1)),
    "truck": Kind(0.18, 28, 11.5, ((0.68, 0.78, 1),), (0.5, 0.5, 0.5, 1)),
    "bus": Kind(0.14, 32, 11.5, ((0.1, 0.9, 0.3),), (1, 0.6, 0.6, 0.6)),
    "van": Kind(0.14, 21, 10, ((0.76, 0.92, 0.8),), (0.6, 0.6, 1)),
    "freight-car": Kind(0.12, 30, 12, ((0.72, 0.82, 1),), (-0.5, -0.5, -0.5, 1)),
}
# Each tail class has the size of a head class, and other markings.
LONG_TAIL = {
    "small-vehicle": Kind(0.46, 18, 9, ((0.6, 0.8, 0.8),)),
    "large-vehicle": Kind(0.22, 30, 11, ((0.72, 0.85, 1),)),
    "tennis-court": Kind(0.17, 30, 18, ((0.44, 0.56, 1),)),
    "ship": Kind(0.06, 30, 11, ((0.1, 0.45, 0.5),)),
    "swimming-pool": Kind(0.04, 27, 17, ((0.15, 0.85, 0.65),)),
    "bridge": Kind(0.025, 36, 11, ((0, 1, 0.3),)),
    "basketball-court": Kind(0.015, 30, 18, ((0, 0.25, 0.45), (0.75, 1, 0.45))),
    "helicopter": Kind(0.01, 20, 10, ((0, 1, 0.3), (0.4, 0.6, 1))),
}
TAIL = tuple(name for name, kind in LONG_TAIL.items() if kind.share < 0.1)


def _placed(rng: np.random.Generator, kinds: dict[str, Kind]) -> Objects:
    taken: list[np.ndarray] = []
    names = rng.choice(list(kinds), rng.integers(4, 9), p=[kind.share for kind in kinds.values()])
    objects = []
    for name in names.tolist():
        length, width = np.multiply(kinds[name][1:3], rng.uniform(0.85, 1.15))
        if (box := free_place(rng, SIZE, length, width, taken)) is not None:
            objects.append((name, box))
    return objects


def _ground(rng: np.random.Generator, channels: int) -> np.ndarray:
    """Texture, with strips and blobs that are no objects."""
    levels = rng.uniform(90, 130, channels) + 12 * texture(rng, SIZE, 24, 1)
    levels = np.broadcast_to(levels + 7 * texture(rng, SIZE, 6, channels), (*SIZE[::-1], 3))
    picture = np.ascontiguousarray(levels.clip(0, 255).astype(np.uint8))
    for _ in range(rng.integers(2, 6)):
        sides = (200, rng.uniform(3, 24)) if rng.random() < 0.3 else rng.uniform(4, 22, 2)
        box = np.array([*rng.uniform(0, SIZE), *sides, rng.uniform(0, np.pi)])
        paint(picture, box, 110 + rng.normal(0, 28) + rng.normal(0, 12, channels))
    return picture


def _paint_body(
    rng: np.random.Generator, picture: np.ndarray, box: np.ndarray, kind: Kind, contrast: float = 1
) -> None:
    sign = rng.choice([-1, 1], p=[0.3, 0.7])
    colour = sign * rng.uniform(45, 100) + rng.normal(0, 22, 3)
    paint(picture, box, 110 + contrast * colour)
    mark = colour - sign * rng.uniform(70, 130)
    for start, end, width in kind.marks:
        paint(picture, box, 110 + contrast * mark, (start, end), width)


def _exposed(rng: np.random.Generator, picture: np.ndarray, gain: float, grain: int) -> np.ndarray:
    noise = rng.normal(0, 5, (*picture.shape[:2], grain))
    return (picture * gain + noise).clip(0, 255).astype(np.uint8)


def _heading(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def paired_scene(rng: np.random.Generator, displacement: float | None = None) -> Scene:
    """Unlit objects are faint in the visible image and cold ones in the infrared, and lack a label
    there. One seed gives one scene at every ``displacement``."""
    night, drawn = rng.random() < 0.4, rng.uniform(0, MOST_DISPLACEMENT)
    shift = (drawn if displacement is None else displacement) * _heading(rng.uniform(0, 2 * np.pi))
    images = {"visible": _ground(rng, 3), "infrared": _ground(rng, 1)}
    scene = Scene(images, {"visible": [], "infrared": []}, _placed(rng, VEHICLES), [])
    for name, box in scene.truth:
        kind, faint = VEHICLES[name], rng.random() < (0.35 if night else 0.2)
        motion = (rng.random() < 0.2) * rng.uniform(0, 4) * _heading(box[4])
        scene.shifts.append(shift + motion)
        shown = box + [*scene.shifts[-1], 0, 0, 0]
        _paint_body(rng, images["visible"], shown, kind, 0.15 if faint and night else 1)
        if not (faint and night):
            scene.labels["visible"].append((name, shown))
        warmth = rng.uniform(70, 140) * (0.12 if faint and not night else 1)
        for i, heat in enumerate(kind.heat):
            part = i / len(kind.heat), (i + 1) / len(kind.heat)
            paint(images["infrared"], box, 110 + warmth * heat, part)
        mistaken = name == "van" and rng.random() < 0.4
        if not (faint and not night):
            scene.labels["infrared"].append(("car" if mistaken else name, box))
    light = rng.uniform(0.2, 0.45) if night else rng.uniform(0.85, 1.1)
    images["visible"] = _exposed(rng, images["visible"], light, 3)
    blurred = cv2.GaussianBlur(images["infrared"], (0, 0), 1)
    images["infrared"] = _exposed(rng, blurred, rng.uniform(0.85, 1.1), 1)
    return scene


def long_tailed_scene(rng: np.random.Generator) -> Scene:
    picture, objects = _ground(rng, 3), _placed(rng, LONG_TAIL)
    for name, box in objects:
        _paint_body(rng, picture, box, LONG_TAIL[name], rng.uniform(0.25, 0.8))
    picture = _exposed(rng, cv2.GaussianBlur(picture, (0, 0), 1.2), rng.uniform(0.4, 1), 3)
    return Scene({"visible": picture}, {"visible": objects}, objects, [])
