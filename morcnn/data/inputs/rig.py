"""Two cameras fixed side by side: where the infrared image lies in the visible one.

A file holds ``{"format_version": 1, "matrix": ..., "visible_size": ..., "infrared_size": ...}``.
"""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from morcnn.data.formats.json_files import JsonFile
from morcnn.data.inputs.source import Size
from morcnn.errors import DataError
from morcnn.system.files import write_json

FORMAT_VERSION = 1


def chained(*matrices: np.ndarray) -> np.ndarray:
    """The 2x3 matrix that applies these in turn."""
    whole = np.eye(3)
    for matrix in matrices:
        whole = np.vstack([matrix, (0, 0, 1)]) @ whole
    return whole[:2]


def inverted(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.vstack([matrix, (0, 0, 1)]))[:2]


def resizing(size: Size, to_size: Size) -> np.ndarray:
    return np.eye(2, 3) * np.divide(to_size, size)[:, None]


@dataclass(frozen=True)
class Rig:
    matrix: tuple[tuple[float, ...], ...]
    """2x3, from the infrared image's pixels to the visible one's. Pixel ``i`` covers ``[i, i + 1)``."""
    visible_size: Size
    infrared_size: Size

    @classmethod
    def of(cls, matrix: Any, visible_size: Any, infrared_size: Any) -> "Rig":
        """Raises ValueError or TypeError for values that are no rig's."""
        values, sizes = np.array(matrix, float), np.array([visible_size, infrared_size], float)
        if values.shape != (2, 3) or sizes.shape != (2, 2):
            raise ValueError("it needs a 2x3 matrix, and a width and height for each image")
        in_range = (np.abs(values) < 1e6).all() and ((sizes >= 1) & (sizes < 1e6)).all()
        if not (in_range and abs(np.linalg.det(values[:, :2])) > 1e-4):
            raise ValueError("its numbers are out of range")
        visible, infrared = map(tuple, sizes.astype(int).tolist())
        return cls(tuple(map(tuple, values.tolist())), visible, infrared)

    @property
    def share_of_width(self) -> float:
        """Of the visible image, that the infrared one shows."""
        along = math.hypot(self.matrix[0][0], self.matrix[1][0])
        return along * self.infrared_size[0] / self.visible_size[0]

    def for_sizes(self, sizes: Mapping[str, Size], name: str) -> "Rig":
        """For the same views at other resolutions. ``sizes`` is by modality, and may lack one."""
        own = {"visible": self.visible_size, "infrared": self.infrared_size}
        for modality, (width, height) in sizes.items():
            if not math.isclose(width / height, np.divide(*own[modality]), rel_tol=0.01):
                raise DataError(
                    f"{name}: the {modality} image is {width}x{height}, but the cameras were "
                    f"registered on one of {own[modality][0]}x{own[modality][1]}, so it shows another "
                    "view. Run morcnn register on these files and give the result as rig (--rig), "
                    "or 'none' if they are aligned already."
                )
        visible, infrared = (own | dict(sizes)).values()
        steps = resizing(infrared, self.infrared_size), np.array(self.matrix)
        return Rig.of(chained(*steps, resizing(self.visible_size, visible)), visible, infrared)

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})

    @classmethod
    def read(cls, path: str | Path) -> "Rig":
        file = JsonFile(path)
        match file.content:
            case {"format_version": int(version)} if version > FORMAT_VERSION:
                raise DataError(f"{path} is from a later release of morcnn; upgrade to read it.")
            case dict(content):
                keys = [field.name for field in dataclasses.fields(cls)]
                return file.parse_each([content], lambda own: cls.of(*(own[k] for k in keys)))[0]
        raise DataError(f"{path}: not a file that morcnn register wrote")
