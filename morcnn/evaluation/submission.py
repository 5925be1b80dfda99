"""The zip file that DOTA's server takes for Task 1."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from morcnn.data.geometry import box_corners
from morcnn.evaluation.results import ImageResult
from morcnn.system.files import file_name, replacing


def write_submission(path: Path, images: Sequence[ImageResult], classes: Sequence[str]) -> None:
    """One ``Task1_<class>.txt`` per class, with lines of ``image score x1 y1 ... x4 y4``."""
    with (
        replacing(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for label, name in enumerate(classes):
            lines = []
            for image in images:
                boxes, scores, _ = image.detections.select(image.detections.labels == label)
                for score, quad in zip(
                    scores.tolist(), box_corners(boxes).reshape(-1, 8).tolist(), strict=True
                ):
                    lines.append(f"{image.id} {score:.9g} {' '.join(f'{v:.2f}' for v in quad)}\n")
            archive.writestr(
                file_name(f"Task1_{name}.txt"), "".join(lines).encode(errors="surrogateescape")
            )
