"""Generated aerial scenes, for the demo and the tests. No real imagery is involved."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement

import cv2
import numpy as np

from morcnn.data.geometry import box_corners
from morcnn.data.images import write_image


class Kind(NamedTuple):
    name: str
    """Spelled as in DroneVehicle's files."""
    share: float
    length: float
    width: float
    colour: tuple[int, int, int]
    heat: tuple[int, ...]
    """Infrared levels along the body, from the back."""


KINDS = (
    Kind("car", 0.32, 22, 11, (50, 50, 215), (185, 185, 250)),
    Kind("truck", 0.17, 34, 15, (215, 120, 40), (150, 150, 150, 255)),
    Kind("bus", 0.17, 48, 14, (40, 205, 235), (245, 170, 245, 170, 245)),
    Kind("van", 0.17, 27, 13, (235, 235, 235), (245, 245, 245)),
    Kind("feright_car", 0.17, 42, 17, (70, 180, 60), (15, 15, 15, 15, 250)),
)
_CONFUSED_IN_INFRARED = {"van": "car", "feright_car": "truck"}
Objects = list[tuple[str, np.ndarray]]
"""Class names and (5,) boxes."""


def texture(
    rng: np.random.Generator, size: tuple[int, int], cell: int, channels: int
) -> np.ndarray:
    """Smooth noise of unit scale, (H, W, channels)."""
    coarse = rng.standard_normal((size[1] // cell + 2, size[0] // cell + 2, channels), np.float32)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC).reshape(
        size[1], size[0], channels
    )


def paint(
    image: np.ndarray,
    box: np.ndarray,
    colour: object,
    part: tuple[float, float] = (0, 1),
    width: float = 1,
) -> None:
    """Fill ``part`` of a box's length and a centred share of its width, with smooth edges."""
    x, y, w, h, angle = box
    shift = (sum(part) - 1) * w / 2
    # OpenCV's smoothing adds about half a pixel all round.
    piece = [
        x + shift * np.cos(angle),
        y + shift * np.sin(angle),
        w * (part[1] - part[0]) - 0.5,
        h * width - 1,
        angle,
    ]
    points = np.round((box_corners(np.array([piece]))[0] - 0.5) * 16).astype(np.int32)
    levels = np.broadcast_to(np.clip(np.asarray(colour), 0, 255), 3).tolist()
    cv2.fillConvexPoly(image, points, levels, cv2.LINE_AA, shift=4)


def free_place(
    rng: np.random.Generator,
    size: tuple[int, int],
    length: float,
    width: float,
    taken: list[np.ndarray],
) -> np.ndarray | None:
    """A box in the picture and clear of those ``taken``, which it joins; None if none is found."""

    def grown(box: np.ndarray) -> tuple[tuple[float, float], tuple[float, float], float]:
        return (box[0], box[1]), (box[2] + 6, box[3] + 4), float(np.degrees(box[4]))

    for _ in range(20):
        centre = rng.uniform(length / 3, np.subtract(size, length / 3))
        box = np.array([*centre, length, width, rng.uniform(-np.pi, np.pi)])
        if not any(
            cv2.rotatedRectangleIntersection(grown(box), grown(other))[0] for other in taken
        ):
            taken.append(box)
            return box
    return None


def object_count(rng: np.random.Generator, size: tuple[int, int]) -> int:
    """Five to ten for each 160x128 pixels."""
    return int(rng.integers(5, 11)) * size[0] * size[1] // 20480


def paired_scene(
    rng: np.random.Generator, size: tuple[int, int], objects: int | None = None
) -> tuple[tuple[np.ndarray, Objects], ...]:
    """A visible and an infrared picture of the same vehicles, each with its own labels."""
    night = rng.random() < 0.4
    ground = texture(rng, size, 24, 1)
    visible = rng.uniform(85, 125, 3) + 14 * ground + 7 * texture(rng, size, 8, 3)
    infrared = np.repeat(rng.uniform(70, 100) + 8 * ground + 5 * texture(rng, size, 12, 1), 3, 2)
    visible, infrared = (image.clip(0, 255).astype(np.uint8) for image in (visible, infrared))
    road = np.array([*rng.uniform(0.2, 0.8, 2) * size, 3 * size[0], 36, rng.uniform(0, np.pi)])
    paint(visible, road, 75)
    paint(visible, road, 150, width=0.06)
    paint(infrared, road, 105)
    seen: tuple[Objects, Objects] = ([], [])
    taken: list[np.ndarray] = []
    for _ in range(objects or object_count(rng, size)):
        kind = KINDS[rng.choice(len(KINDS), p=[kind.share for kind in KINDS])]
        scale = rng.uniform(0.9, 1.1)
        if (box := free_place(rng, size, kind.length * scale, kind.width * scale, taken)) is None:
            continue
        one_sensor = rng.random() < (0.25 if night else 0.1)  # unlit by night, cold by day
        if not (one_sensor and night):
            shown = box.copy()
            if rng.random() < 0.25:  # it moved between the two exposures
                shown[:2] += rng.uniform(1, 4) * np.array([np.cos(box[4]), np.sin(box[4])])
            paint(visible, shown, kind.colour + rng.normal(0, 14, 3))
            paint(visible, shown, 35, (0.68, 0.8), 0.8)
            seen[0].append((kind.name, shown))
        if not (one_sensor and not night):
            for i, heat in enumerate(kind.heat + rng.normal(0, 6, len(kind.heat))):
                paint(infrared, box, heat, (i / len(kind.heat), (i + 1) / len(kind.heat)))
            mistaken = rng.random() < 0.1
            seen[1].append(
                (_CONFUSED_IN_INFRARED.get(kind.name, kind.name) if mistaken else kind.name, box)
            )
    light = rng.uniform(0.3, 0.5) if night else rng.uniform(0.9, 1.1)
    visible = visible * light + rng.normal(0, 4, visible.shape)
    infrared = cv2.GaussianBlur(infrared, (0, 0), 0.7) + rng.normal(0, 3, (*infrared.shape[:2], 1))
    pictures = (image.clip(0, 255).astype(np.uint8) for image in (visible, infrared))
    return tuple(zip(pictures, seen, strict=True))


def write_dronevehicle(
    root: Path,
    split: str,
    count: int,
    seed: int,
    size: tuple[int, int] = (160, 128),
    objects: int | None = None,
) -> None:
    """Write ``count`` scenes in DroneVehicle's released layout, white border included."""
    for number in range(1, count + 1):
        scene = paired_scene(np.random.default_rng([seed, number]), size, objects)
        for suffix, (picture, seen) in zip(("", "r"), scene, strict=True):
            framed = np.pad(picture, ((100, 100), (100, 100), (0, 0)), constant_values=255)
            write_image(root / split / f"{split}img{suffix}" / f"{number:05d}.jpg", framed)
            annotation = Element("annotation")
            for name, box in seen:
                element = SubElement(annotation, "object")
                SubElement(element, "name").text = name
                polygon = SubElement(element, "polygon")
                for i, corner in enumerate(box_corners(box[None])[0] + 100, 1):
                    for axis, value in zip("xy", corner, strict=True):
                        SubElement(polygon, f"{axis}{i}").text = str(round(value))
            path = root / split / f"{split}label{suffix}" / f"{number:05d}.xml"
            path.parent.mkdir(exist_ok=True)
            ElementTree(annotation).write(path)
