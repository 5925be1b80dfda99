"""Curves, the confusion matrix and the worst images."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from morcnn.data.images import write_image
from morcnn.evaluation.average_precision import Matches
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.drawing import draw_source
from morcnn.evaluation.figures import figure
from morcnn.evaluation.fonts import legible
from morcnn.evaluation.metric import RotatedAPMetric
from morcnn.evaluation.report import Report, ap_name, describe
from morcnn.evaluation.results import ImageResult
from morcnn.system.files import file_name

LEAST_SCORE = 0.3
"""Of the detections that the confusion matrix and the worst images count."""
_WORST = 8


def draw_training(
    losses: Sequence[tuple[int, float]],
    scores: Sequence[tuple[int, float]],
    score_name: str,
    path: Path,
) -> None:
    panels = [("training loss", losses, None), *([(score_name, scores, "o")] if scores else [])]
    with figure(path, 5.5 * len(panels), 3.8) as canvas:
        for axes, (title, points, marker) in zip(
            canvas.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            axes.plot(*np.reshape(points, (-1, 2)).T, marker=marker)
            axes.set(title=title, xlabel="step", ylim=(0, None))


def _confident(image: ImageResult) -> Detections:
    return image.detections.select(image.detections.scores >= LEAST_SCORE)


def confusion_matrix(images: Sequence[ImageResult], count: int, threshold: float) -> np.ndarray:
    """Rows are true classes and columns detected ones, matched by place alone. The last is background."""
    found, truths = [_confident(image) for image in images], [image.truth for image in images]
    matches = Matches(
        [d._replace(labels=0 * d.labels) for d in found],
        [t._replace(classes=0 * t.classes) for t in truths],
    )
    detected = np.concatenate([d.labels for d in found])[matches.order]
    classes, (true, false) = (
        np.concatenate([t.classes for t in truths]),
        matches.outcomes(threshold),
    )
    missed = ~matches.truth.difficult
    missed[matches.nearest[true]] = False
    matrix = np.zeros((count + 1, count + 1), int)
    for cells in (
        (classes[matches.nearest[true]], detected[true]),
        (count, detected[false]),
        (classes[missed], count),
    ):
        np.add.at(matrix, cells, 1)
    return matrix


def mistakes(images: Sequence[ImageResult], threshold: float) -> np.ndarray:
    """Each image's false detections plus its missed objects."""
    found = [_confident(image) for image in images]
    matches = Matches(found, [image.truth for image in images])
    owner = np.repeat(np.arange(len(images)), [len(d.scores) for d in found])[matches.order]
    true, false = (
        np.bincount(owner[which], minlength=len(images)) for which in matches.outcomes(threshold)
    )
    return false + np.array([(~image.truth.difficult).sum() for image in images]) - true


def _draw_precision_recall(matches: Matches, report: Report, path: Path) -> None:
    threshold, rows = report["iou_thresholds"][0], report["classes"]
    shown = legible(list(rows))
    with figure(path, 8, 5, shown.families) as canvas:
        axes, lines, names = canvas.subplots(), [], []
        for i, (curve, name, row) in enumerate(
            zip(matches.curves(threshold, len(rows)), shown.names, rows.values(), strict=True)
        ):
            if row["objects"]:
                recall, precision = (
                    np.r_[0, curve[0], curve[0][-1:]],
                    np.r_[1, curve[1], 0 * curve[1][-1:]],
                )
                lines += axes.plot(
                    recall, precision, color=f"C{i % 10}", linestyle=("-", "--", ":")[i // 10 % 3]
                )
                names.append(f"{row[ap_name(threshold)]:.3f} {name}")
        axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.01), ylim=(0, 1.01))
        axes.set_title(describe(report), fontsize=9)
        canvas.legend(
            lines, names, loc="outside right upper", title=ap_name(threshold), frameon=False
        )


def _draw_confusion(matrix: np.ndarray, classes: Sequence[str], path: Path) -> None:
    shares, side = matrix / matrix.sum(1, keepdims=True).clip(1), min(2.5 + 0.45 * len(matrix), 30)
    shown = legible(classes)
    with figure(path, side, side, shown.families) as canvas:
        axes = canvas.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(matrix):
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(
                column, row, matrix[row, column], ha="center", va="center", color=colour, size=8
            )
        axes.set_xticks(range(len(matrix)), [*shown.names, "missed"], rotation=45, ha="right")
        axes.set_yticks(range(len(matrix)), [*shown.names, "background"])
        axes.set(xlabel=f"detected, with a score of {LEAST_SCORE} or more", ylabel="true")


def draw_test(metric: RotatedAPMetric, folder: Path) -> None:
    """Write ``pr_curves.png``, ``confusion.png`` and ``worst/``, at the metric's first IoU threshold."""
    assert metric.report
    classes, threshold = list(metric.report["classes"]), metric.thresholds[0]
    _draw_precision_recall(metric.matches, metric.report, folder / "pr_curves.png")
    _draw_confusion(
        confusion_matrix(metric.scored, len(classes), threshold), classes, folder / "confusion.png"
    )
    for earlier in folder.glob("worst/[1-9]-*.jpg"):
        earlier.unlink()
    counts = mistakes(metric.inputs, threshold)
    for rank, i in enumerate(np.argsort(-counts, kind="stable")[:_WORST], 1):
        if counts[i] and (image := metric.inputs[i]).source:
            boxes, scores, labels = _confident(image)
            picture = draw_source(image.source, classes, boxes, labels, scores, image.truth.boxes)
            write_image(folder / "worst" / file_name(f"{rank}-{image.id}.jpg"), picture)
