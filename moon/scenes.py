"""Generated one-modality scenes with long-tailed classes, for the demo and the tests."""

from pathlib import Path

import numpy as np

from morcnn.data.formats.dota import TextRow, format_dota
from morcnn.data.geometry import box_corners
from morcnn.data.images import write_image
from morcnn.data.scenes import Objects, free_place, object_count, paint, texture
from morcnn.system.files import write_text

# name: share of the objects, length, width, body colour, and a marking's place, width and colour
KINDS = {
    "small-vehicle": (0.46, 20, 10, (60, 60, 210), ((0.65, 0.8), 0.8, 35)),
    "large-vehicle": (0.24, 34, 13, (225, 225, 225), ((0.78, 1.0), 1.0, (200, 110, 40))),
    "ship": (0.14, 44, 14, (190, 130, 60), ((0.15, 0.45), 0.6, 240)),
    "tennis-court": (0.08, 46, 24, (70, 170, 60), ((0.47, 0.53), 1.0, 240)),
    "swimming-pool": (0.05, 32, 20, (235, 235, 235), ((0.1, 0.9), 0.75, (225, 205, 40))),
    "bridge": (0.03, 54, 16, (40, 40, 40), ((0.0, 1.0), 0.25, (40, 205, 235))),
}


def long_tailed_scene(
    rng: np.random.Generator, size: tuple[int, int], count: int | None = None
) -> tuple[np.ndarray, Objects]:
    ground = rng.uniform(85, 125, 3) + 14 * texture(rng, size, 24, 1) + 7 * texture(rng, size, 8, 3)
    picture = ground.clip(0, 255).astype(np.uint8)
    count = count or object_count(rng, size)
    names = rng.choice(list(KINDS), count, p=[kind[0] for kind in KINDS.values()]).tolist()
    objects: Objects = []
    taken: list[np.ndarray] = []
    for name in sorted(names, key=lambda name: KINDS[name][0]):  # the rare and large first
        _, length, width, colour, (part, share, marking) = KINDS[name]
        scale = rng.uniform(0.85, 1.15)
        if (box := free_place(rng, size, length * scale, width * scale, taken)) is not None:
            paint(picture, box, colour + rng.normal(0, 14, 3))
            paint(picture, box, marking, part, share)
            objects.append((name, box))
    lit = picture * rng.uniform(0.8, 1.1) + rng.normal(0, 4, picture.shape)
    return lit.clip(0, 255).astype(np.uint8), objects


def write_dota(
    root: Path,
    split: str,
    count: int,
    seed: int,
    size: tuple[int, int] = (160, 128),
    objects: int | None = None,
) -> None:
    """Write ``count`` scenes in DOTA's released layout."""
    for number in range(count):
        picture, seen = long_tailed_scene(np.random.default_rng([seed, number]), size, objects)
        rows = [
            TextRow(box_corners(box[None]).round(1).ravel().tolist(), f"{name} 0")
            for name, box in seen
        ]
        write_image(root / split / "images" / f"P{number:04d}.png", picture)
        write_text(
            root / split / "labelTxt" / f"P{number:04d}.txt",
            "imagesource:generated\ngsd:null\n" + format_dota(rows),
        )
