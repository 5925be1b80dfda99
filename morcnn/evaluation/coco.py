"""COCO's AP for horizontal boxes, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from morcnn.data.geometry import are_horizontal, made_horizontal
from morcnn.evaluation.results import ImageResult
from morcnn.evaluation.tables import format_table

KEYS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
"""In the order of ``COCOeval.stats``."""


def _annotations(
    image: int, boxes: np.ndarray, labels: np.ndarray, key: str, values: np.ndarray
) -> list[dict[str, Any]]:
    rows = zip(made_horizontal(boxes).tolist(), labels.tolist(), values.tolist(), strict=True)
    return [
        {"image_id": image, "category_id": label, key: value}
        | {"bbox": [x - w / 2, y - h / 2, w, h], "area": w * h}
        for (x, y, w, h, _), label, value in rows
    ]


def _indexed(annotations: list[dict[str, Any]], images: int, classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": i} for i in range(images)],
        "categories": [{"id": i} for i in range(classes)],
        "annotations": [own | {"id": i} for i, own in enumerate(annotations, 1)],
    }
    coco.createIndex()
    return coco


def coco_scores(images: Sequence[ImageResult], classes: int) -> dict[str, float | None] | None:
    """None unless every object is a horizontal box. The detections are made horizontal, as
    ``predict`` gives them, and difficult objects count as crowds."""
    if not are_horizontal(np.concatenate([image.truth.boxes for image in images])):
        return None
    objects, found = [], []
    for i, image in enumerate(images):
        boxes, scores, labels = image.detections
        found += _annotations(i, boxes, labels, "score", scores)
        objects += _annotations(i, *image.truth[:2], "iscrowd", image.truth.difficult)
    with contextlib.redirect_stdout(io.StringIO()):
        sides = (_indexed(own, len(images), classes) for own in (objects, found))
        evaluation = COCOeval(*sides, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    pairs = zip(KEYS, evaluation.stats.tolist(), strict=True)
    return {key: value if value >= 0 else None for key, value in pairs}


def format_coco(scores: dict[str, float | None]) -> str:
    table = format_table([list(scores), list(scores.values())])
    return f"{table}\nThe labels are horizontal boxes, so these are COCO's scores, by pycocotools."
