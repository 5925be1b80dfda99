"""The few pairs of a rig that are compared: from two images, folders, patterns or videos."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.reader import Input
from morcnn.data.inputs.scene import open_scene
from morcnn.data.inputs.source import Size
from morcnn.data.inputs.video import Video, is_video, paired_frames
from morcnn.data.modalities import MODALITIES
from morcnn.data.pairing import Pairing
from morcnn.data.patterns import split_pattern
from morcnn.errors import ConfigError, DataError
from morcnn.registration.matching import shrunk, within

MOST_PAIRS = 16
_MOST_SIDE = 1600


class Picture(NamedTuple):
    grey: np.ndarray
    """float32 levels, shrunk if the image is large."""
    size: Size
    """The image's own."""


def evenly(items: Sequence, count: int = MOST_PAIRS) -> list:
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, count).astype(int)) if items]


def _picture(modality: str, given: Input) -> Picture:
    with open_scene({modality: given}, InputDescription()) as scene:
        levels = scene.read(size=within(scene.size, 2 * _MOST_SIDE)).values
        grey = levels.mean(2, np.float32)
        return Picture(shrunk(grey, within(scene.size, _MOST_SIDE)), scene.size)


def _pictures(pair: Mapping[str, Input]) -> list[Picture]:
    return [_picture(modality, pair[modality]) for modality in MODALITIES]


def _from_videos(paths: Sequence[Path]) -> Iterator[list[Picture]]:
    with ExitStack() as stack:
        videos = {
            name: stack.enter_context(closing(Video(path)))
            for name, path in zip(MODALITIES, paths, strict=True)
        }
        step, due = (videos["visible"].stated_seconds or MOST_PAIRS) / MOST_PAIRS, 0.0
        for seconds, images in paired_frames(videos):
            if len(images) == 2 and seconds >= due:
                yield _pictures(images)
                if (due := due + step) > step * (MOST_PAIRS - 0.5):
                    return


def _from_folders(paths: Sequence[Path]) -> Iterator[list[Picture]]:
    pairing = Pairing(paths)
    groups = [own for own in map(pairing.group, pairing.stems()) if not own.problem]
    for group in evenly(groups):
        yield _pictures(dict(zip(MODALITIES, group.images, strict=True)))


def read_pairs(visible: Path, infrared: Path) -> list[list[Picture]]:
    """Evenly spaced, and all of the same sizes."""
    paths = visible, infrared
    for path in paths:
        if not split_pattern(path)[0].exists():
            raise DataError(f"{path}: no such file or folder")
    if len({(path.is_file(), is_video(path)) for path in paths}) > 1:
        raise ConfigError("Give two images, two folders or patterns, or two videos.")
    if is_video(visible):
        pairs = list(_from_videos(paths))
    elif visible.is_file():
        pairs = [_pictures({"visible": visible, "infrared": infrared})]
    else:
        pairs = list(_from_folders(paths))
    if not pairs:
        raise DataError(f"No image of {visible} has a partner in {infrared}.")
    sizes = Counter(" with ".join(f"{w}x{h}" for _, (w, h) in pair) for pair in pairs)
    if len(sizes) > 1:
        raise DataError(
            f"{visible} and {infrared} hold pairs of several sizes: {', '.join(sizes)}. "
            "Register the pairs of one camera setting at a time."
        )
    return pairs
