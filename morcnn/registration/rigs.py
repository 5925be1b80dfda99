"""A rig from its pairs or from given points, and a picture to judge it by."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from morcnn.data.formats.text import parse_rows
from morcnn.data.images import warped
from morcnn.data.inputs.rig import Rig, chained, inverted, resizing
from morcnn.data.labels import LineError, numbers
from morcnn.errors import DataError
from morcnn.registration import matching
from morcnn.registration.samples import Picture, evenly

Pairs = Sequence[Sequence[Picture]]
_MOST_POINT_ERROR = 0.01
"""As a share of the infrared image's longer side."""


def _enlarging(picture: Picture) -> np.ndarray:
    """From the pixels of ``grey`` to the image's own."""
    return resizing(matching.size_of(picture.grey), picture.size)


def from_pairs(pairs: Pairs) -> tuple[Rig, str]:
    """Also returns how well it fits, in words."""
    visibles, infrareds = ([pair[i].grey for pair in pairs] for i in (0, 1))
    found, (visible, infrared) = matching.match(visibles, infrareds), pairs[0]
    agreement = (
        f"{found.agreeing} of {matching.BLOCKS**2} parts of the image, and "
        f"{round(found.share_of_pairs * len(pairs))} of {len(pairs)} pairs, agree"
    )
    if not found.is_certain:
        raise DataError(
            f"These pairs cannot be registered: only {agreement} on a mapping. Give "
            "more pairs, of varied scenes by day and from one rig, the visible ones first; or mark "
            "three or more spots in both images, and give them with --points."
        )
    matrix = chained(inverted(_enlarging(infrared)), found.matrix, _enlarging(visible))
    return Rig.of(matrix, visible.size, infrared.size), agreement


def _point_row(fields: list[str]) -> list[float]:
    if len(fields) != 4:
        raise LineError(f"{len(fields)} fields; expected x and y in the visible, then the infrared")
    return numbers(fields)


def from_points(path: Path, pairs: Pairs) -> tuple[Rig, str]:
    """By least squares, from rows of ``visible x, visible y, infrared x, infrared y``."""
    rows, (visible, infrared) = np.reshape(parse_rows(path, _point_row), (-1, 4)), pairs[0]
    targets, points = rows[:, :2], np.column_stack([rows[:, 2:], np.ones(len(rows))])
    if ((rows < 0) | (rows > (*visible.size, *infrared.size))).any():
        raise DataError(f"{path}: a point lies outside its image. The visible x and y come first.")
    spreads = (np.linalg.svd(own - own.mean(0))[1] for own in (targets, rows[:, 2:]))
    if len(rows) < 3 or any(short <= 0.05 * long for long, short in spreads):
        raise DataError(f"{path}: three or more points are needed, and not along one line.")
    matrix = np.linalg.lstsq(points, targets, rcond=None)[0].T
    misses = np.column_stack([targets, points[:, 2]]) @ inverted(matrix).T - rows[:, 2:]
    errors = np.linalg.norm(misses, axis=1)
    worst = f"point {errors.argmax() + 1} is {errors.max():.1f} infrared pixels off"
    if errors.max() > _MOST_POINT_ERROR * max(infrared.size):
        raise DataError(f"{path}: the points do not fit one mapping; {worst}.")
    return Rig.of(matrix, visible.size, infrared.size), f"of {len(rows)} points, at worst {worst}"


def draw_overlay(rig: Rig, pairs: Pairs) -> np.ndarray:
    """A row for each of a few pairs: the visible image on the infrared one's grid, the infrared
    image, and the former under the latter's edges."""
    rows = []
    for visible, infrared in evenly(pairs, 3):
        size = matching.within(infrared.size, 640)
        to_grid = chained(inverted(np.array(rig.matrix)), resizing(infrared.size, size))
        panels = [
            warped(visible.grey, chained(_enlarging(visible), to_grid), size),
            matching.shrunk(infrared.grey, size),
        ]
        seen, felt = (
            cv2.normalize(own, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for own in panels
        )
        overlay = np.dstack([seen] * 3)
        overlay[cv2.Canny(cv2.GaussianBlur(felt, (0, 0), 1.2), 25, 60) > 0] = 0, 255, 255
        rows.append(np.hstack([np.dstack([seen] * 3), np.dstack([felt] * 3), overlay]))
    return np.vstack(rows)
