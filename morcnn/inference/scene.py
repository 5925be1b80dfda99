"""What a detector looks at: one image or a pair, on one grid, read by window."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from morcnn.data.images import Size, checked_size, read_image, stack_images, stacked
from morcnn.errors import DataError

Input = str | Path | np.ndarray
Window = tuple[int, int, int, int]
"""x, y, width, height."""
RASTER_SUFFIXES = (".tif", ".tiff", ".jp2")
_MOST_PIXELS_IN_MEMORY = 1 << 26


class Scene(Protocol):
    size: Size
    crs: Any
    transform: Any
    """rasterio's CRS and affine transform from pixels to it, or None."""

    def read(self, window: Window, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        """The window, resized, as BGR levels of 0..255; and where it has data, if not everywhere."""


class ImageScene:
    crs = transform = None

    def __init__(self, stack: np.ndarray) -> None:
        self.stack, self.size = stack, (stack.shape[1], stack.shape[0])

    def read(self, window: Window, size: Size) -> tuple[np.ndarray, None]:
        x, y, width, height = window
        part = self.stack[y : y + height, x : x + width]
        return (part if size == (width, height) else cv2.resize(part, size)), None


class HalfScene:
    """One image as a pair whose other image is black. ``place`` is 0 for visible, 1 for infrared."""

    def __init__(self, scene: Scene, place: int) -> None:
        self.scene, self.place = scene, place
        self.size, self.crs, self.transform = scene.size, scene.crs, scene.transform

    def read(self, window: Window, size: Size) -> tuple[np.ndarray, np.ndarray | None]:
        image, known = self.scene.read(window, size)
        return stacked([image if i == self.place else np.zeros_like(image) for i in (0, 1)]), known


def _as_bgr(array: Any, name: str) -> np.ndarray:
    image = np.asarray(array)
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        raise DataError(f"{name}: expected (H, W) or (H, W, 3) RGB; got {image.shape}")
    return np.ascontiguousarray(image.repeat(3, 2) if image.shape[2] == 1 else image[..., 2::-1])


def _by_window(path: str | Path) -> bool:
    """TIFFs may be maps, and large files must not be decoded whole."""
    if Path(path).suffix.lower() in RASTER_SUFFIXES:
        return True
    width, height = checked_size(path)
    return width * height > _MOST_PIXELS_IN_MEMORY


@contextmanager
def open_scene(
    inputs: Sequence[Input], frame: str | None, ranges: Sequence[Sequence[float] | None]
) -> Iterator[Scene]:
    """``ranges`` holds each input's values for black and white, or None for its type's."""
    paths = [item for item in inputs if isinstance(item, str | Path)]
    for path in paths:
        if not Path(path).is_file():
            raise DataError(f"{path}: no such file")
    if len(paths) == len(inputs) and any(list(map(_by_window, paths))):
        from morcnn.inference.rasters import open_rasters

        with open_rasters(paths, frame, ranges) as scene:
            if scene:
                yield scene
                return
    names = [
        item if isinstance(item, str | Path) else f"array {i + 1}" for i, item in enumerate(inputs)
    ]
    images = [
        read_image(x) if isinstance(x, str | Path) else _as_bgr(x, str(name))
        for x, name in zip(inputs, names, strict=True)
    ]
    yield ImageScene(stack_images(images, names, frame=frame, ranges=ranges))
