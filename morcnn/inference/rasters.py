"""Maps and very large images, read by window through rasterio."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_bounds
from rasterio.windows import Window as RasterWindow

from morcnn.data.images import Size, common_size, stack_images
from morcnn.errors import DataError
from morcnn.inference.scene import ImageScene, Scene, Window

_SMALL = 1 << 24
_MOST_SIDE = 1 << 18
_BGR = ColorInterp.blue, ColorInterp.green, ColorInterp.red


def _open(path: str | Path) -> Any:
    """Image formats only: GDAL's others can name further files and URLs to read."""
    return rasterio.io.DatasetReader(
        str(Path(path).absolute()), driver=["GTiff", "JP2OpenJPEG", "PNG", "JPEG", "BMP"]
    )


def _bands(raster: Any) -> list[int]:
    """Blue, green and red where the file names them; else its first three as RGB, or its one."""
    kinds = raster.colorinterp
    if kinds[0] == ColorInterp.palette:
        raise DataError(f"{raster.name}: a palette image; convert it to RGB")
    if set(_BGR) <= set(kinds):
        return [kinds.index(kind) + 1 for kind in _BGR]
    return [3, 2, 1] if len(kinds) >= 3 else [1]


class RasterScene:
    crs: Any
    transform: Any

    def __init__(
        self,
        rasters: Sequence[Any],
        names: Sequence[object],
        size: Size,
        ranges: Sequence[Any],
        mapped: Any,
    ) -> None:
        self.rasters, self.names, self.size, self.ranges = rasters, names, size, ranges
        self.crs, self.transform = (mapped.crs, mapped.transform) if mapped else (None, None)
        if mapped:
            self.transform *= rasterio.Affine.scale(mapped.width / size[0], mapped.height / size[1])

    def read(self, window: Window, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        (x, y, width, height), images, known = window, [], np.ones(size[::-1], bool)
        whole = width * height <= _SMALL  # then resized as in training, not by GDAL
        shape = (height, width) if whole else size[::-1]
        for raster in self.rasters:
            sx, sy = raster.width / self.size[0], raster.height / self.size[1]
            own, bands = RasterWindow(x * sx, y * sy, width * sx, height * sy), _bands(raster)
            pixels = raster.read(
                bands, window=own, out_shape=(len(bands), *shape), resampling=Resampling.bilinear
            )
            if any(MaskFlags.all_valid not in raster.mask_flag_enums[band - 1] for band in bands):
                known &= raster.read_masks(
                    bands, window=own, out_shape=(len(bands), *size[::-1])
                ).any(0)
            images.append(np.dstack([*pixels] * (3 // len(bands))))
        scene = ImageScene(stack_images(images, self.names, ranges=self.ranges))
        return scene.read((0, 0, *scene.size), size)[0], None if known.all() else known


def _on_grid_of(raster: Any, grid: Any) -> Any:
    west, south, east, north = transform_bounds(raster.crs, grid.crs, *raster.bounds)
    xs, ys = sorted(grid.bounds[::2]), sorted(grid.bounds[1::2])
    if (
        max(west, east) <= xs[0]
        or min(west, east) >= xs[1]
        or max(south, north) <= ys[0]
        or min(south, north) >= ys[1]
    ):
        raise DataError(f"{raster.name} and {grid.name} cover different ground")
    masked = raster.nodata is not None or ColorInterp.alpha in raster.colorinterp
    shape = {
        "crs": grid.crs,
        "transform": grid.transform,
        "width": grid.width,
        "height": grid.height,
    }
    return WarpedVRT(raster, **shape, resampling=Resampling.bilinear, add_alpha=not masked)


@contextmanager
def open_rasters(
    paths: Sequence[str | Path], frame: str | None, ranges: Sequence[Any]
) -> Iterator[Scene | None]:
    """Two maps are put on the grid of ``frame``, by default the visible one's.

    Gives None for small files that are no maps: those are decoded just as in training.
    """
    try:
        with ExitStack() as stack, warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            stack.enter_context(rasterio.Env(GDAL_CACHEMAX=512 << 20))
            rasters = [stack.enter_context(_open(path)) for path in paths]
            for raster in rasters:
                if max(raster.shape) > _MOST_SIDE:
                    raise DataError(
                        f"{raster.name}: {raster.width}x{raster.height}; the limit is {_MOST_SIDE:,} a side"
                    )
            maps = [raster for raster in rasters if raster.crs]
            plain = all(
                r.width * r.height <= _SMALL and r.nodata is None and r.driver != "JP2OpenJPEG"
                for r in rasters
            )
            if plain and not maps:
                yield None
                return
            if len(maps) == 2:
                grid = maps[frame == "infrared"]
                same = [
                    (r.crs, r.transform, r.shape) == (grid.crs, grid.transform, grid.shape)
                    for r in rasters
                ]
                rasters = [
                    r if ok else stack.enter_context(_on_grid_of(r, grid))
                    for r, ok in zip(rasters, same, strict=True)
                ]
                maps = [grid]
            size = common_size([(r.width, r.height) for r in rasters], frame, paths)
            yield RasterScene(rasters, paths, size, ranges, next(iter(maps), None))
    except RasterioError as error:
        raise DataError(f"{' or '.join(map(str, paths))}: {error.__cause__ or error}") from None
