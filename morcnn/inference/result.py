"""What a detector found, and the forms that it is saved in."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from morcnn.data.geometry import box_corners
from morcnn.data.inputs.grids import on_earth, project
from morcnn.errors import DataError


@dataclass(frozen=True)
class Result:
    """Detections, best first, in the input's own pixels."""

    boxes: np.ndarray
    """(N, 5): cx, cy, w, h, radians clockwise."""
    scores: np.ndarray
    labels: np.ndarray
    """Indices into ``classes``."""
    classes: Sequence[str]
    size: tuple[int, int]
    """The input's width and height."""
    crs: Any = None
    transform: Any = None
    reading: str = ""
    """Whether the input was taken as a frame or as a scene, and at what zoom."""
    notes: Sequence[str] = ()
    """What may be missing, and why."""

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2)."""
        return box_corners(self.boxes.astype(float))

    def _properties(self) -> list[dict[str, Any]]:
        rows = zip(
            self.names,
            self.labels.tolist(),
            self.scores.astype(float).round(6).tolist(),
            strict=True,
        )
        return [{"class": name, "label": label, "score": score} for name, label, score in rows]

    def to_dict(self) -> dict[str, Any]:
        rows = zip(
            self._properties(),
            self.boxes.astype(float).round(4).tolist(),
            self.corners.round(2).tolist(),
            strict=True,
        )
        detections = [own | {"box": box, "corners": corners} for own, box, corners in rows]
        notes = {"notes": list(self.notes)} if self.notes else {}
        return {"width": self.size[0], "height": self.size[1], "detections": detections, **notes}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False) + "\n"

    def to_dota(self) -> str:
        """Lines of ``x1 y1 ... x4 y4 class score``, with hyphens for a class's spaces."""
        names = [re.sub(r"\s+", "-", name) for name in self.names]
        rows = zip(self.corners.reshape(-1, 8).tolist(), names, self.scores.tolist(), strict=True)
        return "".join(
            f"{' '.join(f'{v:.2f}' for v in quad)} {name} {score:.6f}\n"
            for quad, name, score in rows
        )

    def to_geojson(self) -> str:
        """RFC 7946: polygons in WGS84 longitude and latitude, anticlockwise."""
        if not on_earth(self.crs):
            raise DataError(
                "GeoJSON needs an input whose coordinate system places it on the Earth."
            )
        (a, b, c, d, e, f), (x, y) = self.transform[:6], self.corners.reshape(-1, 2).T
        places = project(self.crs, "EPSG:4326", a * x + b * y + c, d * x + e * y + f)
        if not (np.abs(places.T) <= (360, 90)).all():
            raise DataError("the coordinates do not suit their coordinate system")
        rings: np.ndarray = places.T.reshape(-1, 4, 2)
        rings[..., 0] = (rings[..., 0] + 180) % 360 - 180
        rings[..., 0] = np.unwrap(
            rings[..., 0], period=360
        )  # a box on the antimeridian stays small
        (ux, uy), (vx, vy) = (rings[:, 1] - rings[:, 0]).T, (rings[:, 2] - rings[:, 1]).T
        rings = np.where((ux * vy < uy * vx)[:, None, None], rings[:, ::-1], rings)[
            :, [0, 1, 2, 3, 0]
        ]
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Polygon", "coordinates": [ring]},
                "properties": own,
            }
            for ring, own in zip(rings.round(9).tolist(), self._properties(), strict=True)
        ]
        return (
            json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False)
            + "\n"
        )
