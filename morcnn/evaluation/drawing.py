"""Pictures of boxes, with a pair's modalities side by side."""

import colorsys
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from morcnn.data.geometry import box_corners, transform_boxes
from morcnn.data.inputs.scene import Scene, open_scene
from morcnn.evaluation.fonts import picture_font

_SIDES = (480, 2400)
"""A panel's longer side is brought within these, so that boxes and text can be read."""


def class_colour(label: int) -> tuple[int, ...]:
    """RGB, with successive classes far apart in hue."""
    return tuple(round(255 * v) for v in colorsys.hsv_to_rgb((0.14 + label * 0.382) % 1, 0.65, 1))


def draw_boxes(
    stack: np.ndarray,
    classes: Sequence[str],
    boxes: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray | None = None,
    truth: np.ndarray | None = None,
) -> np.ndarray:
    """A BGR picture of an (H, W, 3 or 6) image: ``boxes`` by class, over ``truth`` in thin white."""
    side = max(stack.shape[:2])
    zoom = float(np.clip(side, *_SIDES)) / side
    names, fonts = zip(*(picture_font(name, i) for i, name in enumerate(classes)), strict=True)
    panels = []
    for image in np.split(stack, stack.shape[2] // 3, 2):
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC
        rgb = cv2.resize(
            image[..., ::-1].astype(np.uint8), None, fx=zoom, fy=zoom, interpolation=method
        )
        outlines = box_corners(boxes) * zoom
        strokes: list[tuple[np.ndarray, tuple[int, ...], int]] = (
            []
            if truth is None
            else [(quad, (255, 255, 255), 1) for quad in box_corners(truth) * zoom]
        )
        strokes += [
            (quad, class_colour(label), 2) for quad, label in zip(outlines, labels, strict=True)
        ]
        for quad, colour, thickness in strokes:
            points = np.round((quad - 0.5).clip(-1e6, 1e6) * 16).astype(np.int32)
            cv2.polylines(rgb, [points], True, colour, thickness, cv2.LINE_AA, shift=4)
        panel = Image.fromarray(rgb)
        pen = ImageDraw.Draw(panel)
        crowded = len(boxes) > 20
        for row, label in enumerate(np.unique(labels) if crowded else ()):  # a legend for captions
            text = f"{names[label]}: {(labels == label).sum()}"
            pen.text(
                (6, 4 + 15 * row),
                text,
                class_colour(label),
                fonts[label],
                stroke_width=2,
                stroke_fill="black",
            )
        for i in range(0 if crowded else len(boxes)):
            font = fonts[labels[i]]
            text = names[labels[i]] + ("" if scores is None else f" {scores[i]:.2f}")
            x, y = outlines[i][outlines[i, :, 1].argmin()]
            place = np.clip(x - 8, 0, max(0, panel.width - font.getlength(text))), max(y - 15, 0)
            pen.text(
                place, text, class_colour(labels[i]), font, stroke_width=1, stroke_fill="black"
            )
        panels += [np.asarray(panel)[..., ::-1], np.full((panel.height, 4, 3), 255, np.uint8)]
    return np.concatenate(panels[:-1], 1)


def draw_scene(
    scene: Scene,
    classes: Sequence[str],
    boxes: np.ndarray,
    labels: np.ndarray,
    scores: np.ndarray,
    truth: np.ndarray | None = None,
) -> np.ndarray:
    """The levels that the network gets, with boxes in the scene's pixels; if it is large, an overview."""
    zoom = min(1, _SIDES[1] / max(scene.size))
    size = max(1, round(scene.size[0] * zoom)), max(1, round(scene.size[1] * zoom))
    shrink = zoom * np.eye(2, 3)
    truth = None if truth is None else transform_boxes(truth, shrink)
    image = scene.read(size=size).values
    return draw_boxes(image, classes, transform_boxes(boxes, shrink), labels, scores, truth)


def draw_source(source: Mapping[str, Any], *content: Any) -> np.ndarray:
    """:func:`draw_scene` for a data set's sample."""
    with open_scene(**source) as scene:
        return draw_scene(scene, *content)
