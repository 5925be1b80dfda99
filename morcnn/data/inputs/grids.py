"""Put a pair's images on one grid, and measure that grid on the ground."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from morcnn.data.images import warped
from morcnn.data.inputs.rig import Rig, chained, inverted, resizing
from morcnn.data.inputs.source import MOST_PIXELS_AT_ONCE, Pixels, Size, Source, Window
from morcnn.errors import DataError

_ANY_PLANE = "EPSG:3857"
"""Stands in for the coordinate system that two maps share, which GDAL need not know."""


class OnGrid(Source):
    """``source`` in the pixels of another image, of that ``size``."""

    matrix: np.ndarray
    """2x3, from the source's pixels to the grid's."""

    def __init__(self, source: Source, size: Size) -> None:
        self.source, self.name, self.size = source, source.name, size
        self.inherited = source.inherited

    def check(self) -> None:
        self.source.check()


class Resized(OnGrid):
    """For images that show the same ground from edge to edge."""

    def __init__(self, source: Source, grid: Source) -> None:
        super().__init__(source, grid.size)
        self.factors = np.divide(grid.size, source.size)
        self.matrix = np.eye(2, 3) * self.factors[:, None]
        if source.transform is not None:
            self.transform = source.transform @ source.transform.scale(*1 / self.factors)
            self.crs = source.crs

    def _resized(self, window: Window, size: Size) -> Pixels:
        start = np.floor(window[:2] / self.factors).astype(int)
        end = np.round(np.add(window[:2], window[2:]) / self.factors).astype(int)
        own: Any = (*start.tolist(), *np.maximum(end - start, 1).tolist())
        if own[2] * own[3] > MOST_PIXELS_AT_ONCE:
            return self.source.read(own, size)
        shrinking = own[2] > size[0]
        return self.source.read(own).resized(
            size, cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
        )

    @functools.cached_property
    def _whole(self) -> Pixels:
        return self._resized((0, 0, *self.size), self.size)

    def read(self, window: Window, size: Size | None = None) -> Pixels:
        if math.prod(self.size) <= MOST_PIXELS_AT_ONCE:
            return self._whole.cropped(window).resized(size)
        return self._resized(window, size or window[2:])


class Registered(OnGrid):
    """The part of a rig's visible image that its infrared camera sees."""

    def __init__(self, source: Source, rig: Rig) -> None:
        super().__init__(source, rig.infrared_size)
        self.matrix = inverted(np.array(rig.matrix))

    @functools.cached_property
    def _whole(self) -> Pixels:
        # Warping only interpolates, so the image is first averaged down to the grid's resolution.
        zoom = min(1, math.sqrt(abs(np.linalg.det(self.matrix[:, :2]))))
        width, height = (max(1, round(side * zoom)) for side in self.source.size)
        values, known = self.source.read((0, 0, *self.source.size)).resized(
            (width, height), cv2.INTER_AREA
        )
        matrix = chained(resizing((width, height), self.source.size), self.matrix)
        mask = np.full((height, width), 255, np.uint8) if known is None else known * np.uint8(255)
        covered = warped(mask, matrix, self.size) == 255
        return Pixels.of(np.atleast_3d(warped(values, matrix, self.size)), covered)

    def read(self, window: Window, size: Size | None = None) -> Pixels:
        return self._whole.cropped(window).resized(size)


class Warped(OnGrid):
    """For two maps. One without a coordinate system is taken to share the other's."""

    def __init__(self, source: Source, grid: Source) -> None:
        super().__init__(source, grid.size)
        self.transform, self.crs = grid.transform, grid.crs or source.crs
        self._grid_name = grid.name
        differ = source.crs and grid.crs and source.crs != grid.crs
        self._own_crs = source.crs if differ else _ANY_PLANE
        self._grid_crs = grid.crs if differ else _ANY_PLANE
        if differ and not (on_earth(source.crs) and on_earth(grid.crs)):
            raise DataError(f"{source.name} and {grid.name} have unrelated coordinate systems")
        if self._own_window((0, 0, *grid.size), margin=0) is None:
            raise DataError(f"{source.name} and {grid.name} cover different ground")
        corners = np.array([[0, 0], [grid.size[0], 0], [0, grid.size[1]]], float)
        self.matrix = np.linalg.solve(np.c_[self._own_points(corners), np.ones(3)], corners).T

    def _own_points(self, points: np.ndarray) -> np.ndarray:
        """(N, 2) in the grid's pixels, to the source's."""
        try:
            ground = project(self._grid_crs, self._own_crs, *(self.transform @ tuple(points.T)))
        except DataError as error:
            raise DataError(
                f"{self.name} cannot be put on the grid of {self._grid_name}: {error}"
            ) from None
        return np.transpose(~self.source.transform @ tuple(ground))

    def _own_window(self, window: Window, margin: int) -> Any:
        """The part of the source that the window shows; None if there is none."""
        steps = np.mgrid[0:1:5j, 0:1:5j].reshape(2, -1).T
        points = np.nan_to_num(self._own_points(window[:2] + steps * window[2:]))
        start = np.floor(points.min(0) - margin).clip(0, self.source.size).astype(int)
        end = np.ceil(points.max(0) + margin).clip(0, self.source.size).astype(int)
        return (*start.tolist(), *(end - start).tolist()) if (end > start).all() else None

    @functools.cached_property
    def _one_pixel(self) -> np.ndarray:
        return self.source.read((0, 0, 1, 1)).values

    def read(self, window: Window, size: Size | None = None) -> Pixels:
        from rasterio.warp import Resampling, reproject

        width, height = size or window[2:]
        kind, bands = self._one_pixel.dtype, self._one_pixel.shape[2]
        warped = np.full((bands, height, width), np.nan, np.float32)
        if own := self._own_window(window, margin=8):
            most = max(MOST_PIXELS_AT_ONCE, 2 * width * height)
            shrink = min(1, math.sqrt(most / (own[2] * own[3])))
            own_size = math.ceil(own[2] * shrink), math.ceil(own[3] * shrink)
            values, known = self.source.read(own, own_size)
            planes = values.transpose(2, 0, 1).astype(np.float32, order="C")
            if known is not None:
                planes[:, ~known] = np.nan
            reproject(
                planes,
                warped,
                src_transform=_window_transform(self.source.transform, own, own_size),
                dst_transform=_window_transform(self.transform, window, (width, height)),
                src_crs=self._own_crs,
                dst_crs=self._grid_crs,
                src_nodata=np.nan,
                dst_nodata=np.nan,
                resampling=Resampling.bilinear,
            )
        values, known = Pixels.of(warped.transpose(1, 2, 0))
        rounded = values if kind == np.float32 else values.round()
        return Pixels(rounded.astype(kind, order="C"), known)


def _window_transform(transform: Any, window: Window, size: Size) -> Any:
    scale = transform.scale(window[2] / size[0], window[3] / size[1])
    return transform @ transform.translation(*window[:2]) @ scale


def _same_grid(source: Source, grid: Source) -> bool:
    """To within a hundredth of a pixel."""
    if source.size != grid.size or (source.crs and grid.crs and source.crs != grid.crs):
        return False
    corners = np.array([[0, grid.size[0], 0], [0, 0, grid.size[1]]])
    return np.allclose(~grid.transform @ source.transform @ tuple(corners), corners, 0, 0.01)


def on_one_grid(
    sources: Mapping[str, Source], frame: str | None, rig: Rig | None
) -> dict[str, Source]:
    """By modality, in the pixels of ``frame``'s image. For two maps that is by default the visible one,
    and for a rig always the infrared one."""
    if rig and "visible" in sources:
        return {**sources, "visible": Registered(sources["visible"], rig)}
    if len(sources) < 2:
        return dict(sources)
    grid = sources[frame or "visible"]
    name, other = next(item for item in sources.items() if item[1] is not grid)
    if grid.transform is not None and other.transform is not None:
        other = other if _same_grid(other, grid) else Warped(other, grid)
    elif other.size != grid.size:
        if frame is None:
            both = " but ".join(f"{s.name} is {s.size[0]}x{s.size[1]}" for s in sources.values())
            raise DataError(
                f"{both}. If they show the same ground, set frame to 'visible' or 'infrared' "
                "(--frame) to resize the other image to that one. If one camera sees less than the "
                "other, as on most drones, run morcnn register."
            )
        other = Resized(other, grid)
    return {**sources, name: other}


def project(crs: Any, to_crs: Any, *coordinates: np.ndarray) -> np.ndarray:
    from rasterio.warp import transform

    try:
        return np.array(transform(crs, to_crs, *coordinates))
    except Exception as error:  # GDAL's errors have no public base class
        raise DataError(f"the coordinates do not suit their coordinate system ({error})") from None


def on_earth(crs: Any) -> bool:
    """A local system, such as a building site's, has no longitude and latitude."""
    return bool(crs) and (crs.is_geographic or crs.is_projected)


def ground_resolution(crs: Any, transform: Any, size: Size) -> float | None:
    """Metres per pixel at a map's centre, whatever its projection's units and distortion."""
    if not on_earth(crs):
        return None
    pixel = np.array([[0, 1, 0], [0, 0, 1]]) + np.array(size)[:, None] / 2
    try:
        corner, right, below = project(crs, "EPSG:4978", *(transform @ tuple(pixel)), np.zeros(3)).T
    except DataError:
        return None
    metres = math.sqrt(np.linalg.norm(np.cross(right - corner, below - corner)))
    return metres if 0 < metres < math.inf else None
