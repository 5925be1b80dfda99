"""Check and read images, and stack a pair's channels."""

import os
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from morcnn.data.png import encode_png
from morcnn.errors import ConfigError, DataError
from morcnn.modalities import MODALITIES

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
MOST_PIXELS = 1 << 30
"""OpenCV's own limit: 32,768 squared."""

Size = tuple[int, int]
"""Width and height."""
_LAST_BYTES = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"IEND\xaeB`\x82"}


def checked_size(path: str | Path) -> Size:
    """The size as displayed. A whole JPEG or PNG is told by its last bytes, without decoding."""
    host_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with open(path, "rb") as file, Image.open(file) as image:
            width, height = image.size
            if width * height > MOST_PIXELS:
                raise DataError(f"{path}: {width}x{height} pixels; the limit is {MOST_PIXELS:,}")
            if image.format not in _LAST_BYTES:
                return read_image(path).shape[1::-1]  # type: ignore[return-value]
            turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
            file.seek(-8, os.SEEK_END)
            if not file.read().endswith(_LAST_BYTES[image.format]):
                image.load()
            return (height, width) if turned else (width, height)
    except Image.UnidentifiedImageError:
        raise DataError(f"{path}: not an image, or damaged") from None
    except (OSError, SyntaxError) as error:
        raise DataError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    finally:
        Image.MAX_IMAGE_PIXELS = host_limit


def read_image(path: str | Path) -> np.ndarray:
    """(H, W, 3) BGR in the file's own depth, turned as its EXIF tag says, without alpha."""
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    except cv2.error:
        image = None
    if image is None:
        raise DataError(f"{path}: not an image, or damaged")
    return cv2.merge([image] * 3) if image.ndim == 2 else image[..., :3]


def write_image(path: Path, image: np.ndarray) -> None:
    """Unlike ``cv2.imwrite``, this takes any path and raises when it fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ordinary_png = (path.suffix, image.dtype, image.shape[2:]) == (".png", np.uint8, (3,))
    path.write_bytes(
        encode_png(image) if ordinary_png else cv2.imencode(path.suffix, image)[1].tobytes()
    )


def to_levels(image: np.ndarray, value_range: Sequence[float] | None, name: object) -> np.ndarray:
    """Scale ``value_range``, by default all that the type can hold, to 0..255 without rounding."""
    if image.dtype == np.uint8 and (value_range is None or value_range[1] > 255):
        return image  # a range meant for deeper images does not apply
    if value_range is None and image.dtype != np.uint16:
        raise DataError(
            f"{name}: {image.dtype} pixels have no range of their own. Save them as 8 or "
            "16 bits or, for infrared, state infrared_range=(low, high)."
        )
    low, high = value_range or (0, 65535)
    return np.nan_to_num((image.astype(np.float32) - low) * (255 / (high - low))).clip(0, 255)


def check_reading(frame: str | None, infrared_range: Sequence[float] | None) -> None:
    if frame not in (None, *MODALITIES):
        raise ConfigError(f"frame is '{frame}'; it can be visible or infrared.")
    if infrared_range and not (len(infrared_range) == 2 and infrared_range[0] < infrared_range[1]):
        raise ConfigError(f"infrared_range is {infrared_range}; it must be (low, high).")


def common_size(sizes: Sequence[Size], frame: str | None, names: Sequence[object]) -> Size:
    """The size of the image whose pixels the pair is measured in."""
    if len(set(sizes)) == 1:
        return sizes[0]
    if frame is None:
        both = " but ".join(f"{n} is {w}x{h}" for n, (w, h) in zip(names, sizes, strict=True))
        raise DataError(
            f"{both}. If they show the same ground, set frame to 'visible' or 'infrared' "
            "to resize the other image to that one."
        )
    return sizes[MODALITIES.index(frame)]


def stack_images(
    images: Sequence[np.ndarray],
    names: Sequence[object],
    border: int = 0,
    frame: str | None = None,
    ranges: Sequence[Sequence[float] | None] = (None, None),
) -> np.ndarray:
    """One image, or visible and infrared, as (H, W, 3 or 6) levels of 0..255, less the border."""
    width, height = common_size([(im.shape[1], im.shape[0]) for im in images], frame, names)
    parts = []
    for image, name, value_range in zip(images, names, ranges, strict=False):
        part = to_levels(image, value_range, name)
        if part.shape[:2] != (height, width):
            shrinking = part.shape[1] > width
            part = cv2.resize(
                part,
                (width, height),
                interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR,
            )
        parts.append(part[border : height - border, border : width - border])
    return parts[0] if len(parts) == 1 else stacked(parts)


# OpenCV moves channels several times faster than NumPy, which copies three bytes at a time.
_SAME_CHANNELS = np.arange(6).repeat(2).tolist()


def stacked(pair: Sequence[np.ndarray]) -> np.ndarray:
    """Two (H, W, 3) images -> (H, W, 6)."""
    stack = np.empty((*pair[0].shape[:2], 6), np.result_type(*pair))
    cv2.mixChannels(
        [part.astype(stack.dtype, copy=False) for part in pair], [stack], _SAME_CHANNELS
    )
    return stack


def unstacked(stack: np.ndarray) -> list[np.ndarray]:
    pair = [np.empty((*stack.shape[:2], 3), stack.dtype) for _ in range(2)]
    cv2.mixChannels([stack], pair, _SAME_CHANNELS)
    return pair


def read_stack(
    paths: Sequence[str | Path],
    border: int = 0,
    frame: str | None = None,
    infrared_range: Sequence[float] | None = None,
) -> np.ndarray:
    return stack_images(
        [read_image(path) for path in paths], paths, border, frame, (None, infrared_range)
    )
