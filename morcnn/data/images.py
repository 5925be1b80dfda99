"""Images as arrays: stack a pair's channels, resize, and write."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from morcnn.data.inputs.tile_notes import NOTE_KEY
from morcnn.data.modalities import CHANNELS
from morcnn.data.png import encode_png


def stacked(images: Sequence[np.ndarray]) -> np.ndarray:
    """(H, W, 1 or 3) images -> (H, W, 3 for each).

    OpenCV moves channels several times faster than NumPy, which copies three bytes at a time.
    """
    if len(images) == 1 and images[0].shape[2] == CHANNELS:
        return images[0]
    stack = np.empty((*images[0].shape[:2], CHANNELS * len(images)), np.result_type(*images))
    moves, first = [], 0
    for place, image in enumerate(images):
        for channel in range(CHANNELS):
            moves += [first + channel % image.shape[2], CHANNELS * place + channel]
        first += image.shape[2]
    cv2.mixChannels([image.astype(stack.dtype, copy=False) for image in images], [stack], moves)
    return stack


def unstacked(stack: np.ndarray) -> list[np.ndarray]:
    pair = [np.empty((*stack.shape[:2], CHANNELS), stack.dtype) for _ in range(2)]
    cv2.mixChannels([stack], pair, np.arange(2 * CHANNELS).repeat(2).tolist())
    return pair


def resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The one way in which levels are brought to the network's size."""
    return image if image.shape[1::-1] == size else cv2.resize(image, size)


def warped(
    image: np.ndarray, matrix: np.ndarray, size: tuple[int, int], fill: int = 0
) -> np.ndarray:
    """``matrix`` is 2x3, and moves points as it would a box's: pixel ``i`` covers ``[i, i + 1)``."""
    if image.shape[2:] == (2 * CHANNELS,):  # OpenCV has fast code for up to four channels
        return stacked([warped(part, matrix, size, fill) for part in unstacked(image)])
    between_centres = np.column_stack([matrix[:, :2], matrix @ (0.5, 0.5, 1) - 0.5])
    return cv2.warpAffine(image, between_centres, size, borderValue=(fill,) * CHANNELS)


def _encode_tiff(image: np.ndarray, note: str | None) -> bytes:
    import warnings

    import rasterio

    height, width, count = image.shape
    shape = {"width": width, "height": height, "count": count, "dtype": image.dtype}
    packing = {"compress": "deflate", "zlevel": 1, "predictor": 3 if image.dtype.kind == "f" else 2}
    with warnings.catch_warnings(), rasterio.MemoryFile() as memory:
        warnings.simplefilter("ignore")  # that it is no map
        colours = "minisblack" if count == 1 else "rgb"
        with memory.open("GTiff", photometric=colours, **shape, **packing) as file:
            file.update_tags(**{NOTE_KEY: note} if note else {})
            file.write(image.transpose(2, 0, 1)[::-1])
        return memory.read()


def write_image(path: Path, image: np.ndarray, note: str | None = None) -> None:
    """Write a grey or BGR image. PNG and TIFF keep a tile's ``note``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        content = encode_png(np.atleast_3d(image), {NOTE_KEY: note} if note else {})
    elif path.suffix == ".tif":
        content = _encode_tiff(np.atleast_3d(image), note)
    else:
        content = cv2.imencode(path.suffix, image)[1].tobytes()
    path.write_bytes(content)
