"""Videos, through PyAV: frames at their stored depth, paired by their timestamps."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from morcnn.data.inputs.levels import Spread
from morcnn.data.inputs.scene import Scene
from morcnn.errors import DataError

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".wmv", ".flv", ".mxf"),
)
_CONTAINERS = "mov,avi,matroska,mpegts,mpeg,asf,flv,mxf"
"""FFmpeg's others include playlists, which name further files and URLs to read."""
_DEEP_GREYS = ("gray10le", "gray12le", "gray14le", "gray16le", "grayf32le")
_SETTLING_SECONDS = 0.5


class Frame(NamedTuple):
    seconds: float
    """Since the video's start."""
    image: np.ndarray
    """RGB or one channel."""


def _image(frame: Any) -> np.ndarray:
    components = [own for own in frame.format.components if not own.is_alpha]
    deep, grey = components[0].bits > 8, len(components) == 1 and not frame.format.has_palette
    if frame.format.name in _DEEP_GREYS:
        kind = frame.format.name
    else:
        kind = ("gray16le" if deep else "gray") if grey else ("rgb48le" if deep else "rgb24")
    return np.rot90(frame.to_ndarray(format=kind), round(frame.rotation / 90))


@contextlib.contextmanager
def _ffmpeg_errors() -> Iterator[list[Any]]:
    """Some readers skip damage with no sign but a line in FFmpeg's log."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level)


class Video:
    """Iterate over its frames; ``damage`` then names what could not be read."""

    def __init__(self, path: Path) -> None:
        self.path, self.damage = path, list[str]()
        self._file = path.open("rb")
        self._container: Any
        self._stream: Any
        try:
            allowed = {"format_whitelist": _CONTAINERS}
            self._container = av.open(self._file, "r", options=allowed, metadata_errors="replace")
            self._stream = self._container.streams.video[0]
            self.rate = float(self._stream.guessed_rate or 25)
        except (av.FFmpegError, OSError, IndexError, ValueError):
            self._file.close()
            raise DataError(f"{path}: not a video, or damaged") from None

    def close(self) -> None:
        self._container.close()
        self._file.close()

    @property
    def stated_seconds(self) -> float | None:
        """The length that the header gives."""
        stream = self._stream
        if self._container.format.name == "avi":  # its duration is guessed from the file's size
            return float(stream.frames * stream.time_base)
        if stream.duration:
            return float(stream.duration * stream.time_base)
        start = float((stream.start_time or 0) * stream.time_base)
        with contextlib.suppress(KeyError, ValueError):  # Matroska states the end, as a tag
            hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
            return 3600 * hours + 60 * minutes + seconds - start
        alone = len(self._container.streams) == 1 and self._container.duration
        return self._container.duration / av.time_base - start if alone else None

    def _decoded(self) -> Iterator[Any]:
        """The decoder's frames, and None at each piece of damage."""
        packets = self._container.demux(self._stream)
        while True:
            try:
                with _ffmpeg_errors() as errors:
                    packet = next(packets, None)
                if errors or (packet is not None and packet.is_corrupt):
                    yield None
                if packet is None:
                    return
                yield from packet.decode()
            except av.FFmpegError:
                yield None

    def __iter__(self) -> Iterator[Frame]:
        period, stream = 1 / self.rate, self._stream
        start, seconds, end, damaged_at = None, -period, 0.0, []
        for frame in self._decoded():
            if frame is None or frame.is_corrupt:
                damaged_at.append(end)
                continue
            stamp = frame.time
            if start is None and stamp is not None:
                stated = stream.start_time is not None and damaged_at
                start = float(stream.start_time * stream.time_base) if stated else stamp
            timed = stamp is not None and stamp - start > seconds
            seconds = stamp - start if timed else seconds + period
            end = seconds + max(period, float((frame.duration or 0) * stream.time_base))
            yield Frame(seconds, _image(frame))
        if damaged_at:
            self.damage.append(f"{self.path} is damaged, first near {damaged_at[0]:.2f} s")
        if not end:
            self.damage.append(f"{self.path}: no frame can be read")
        elif (self.stated_seconds or 0) > end + 1.5 * period:
            self.damage.append(
                f"{self.path} is truncated: it ends at {end:.2f} s of {self.stated_seconds:.2f} s"
            )


def paired_frames(videos: Mapping[str, Video]) -> Iterator[tuple[float, dict[str, np.ndarray]]]:
    """Each frame of the first video, with its time and the second's nearest frame.

    A frame of either that has no partner within half a frame's time comes alone.
    """
    (name, leader), *others = videos.items()
    if not others:
        yield from ((frame.seconds, {name: frame.image}) for frame in leader)
        return
    other_name, other = others[0]
    reach = 0.52 / min(leader.rate, other.rate)
    frames = iter(other)
    nearest, following = next(frames, None), next(frames, None)
    previous = -math.inf
    for frame in leader:
        while nearest and following and _gap(following, frame) < _gap(nearest, frame):
            if min(abs(nearest.seconds - previous), _gap(nearest, frame)) > reach:
                yield nearest.seconds, {other_name: nearest.image}
            nearest, following = following, next(frames, None)
        images, previous = {name: frame.image}, frame.seconds
        if nearest and (
            _gap(nearest, frame) <= reach or _still_shown(nearest, other, frame.seconds)
        ):
            images[other_name] = nearest.image
        yield frame.seconds, images
    for rest in filter(None, itertools.chain((nearest, following), frames)):
        if rest.seconds - previous > max(reach, 0.98 / leader.rate):
            yield rest.seconds, {other_name: rest.image}


def _gap(a: Frame, b: Frame) -> float:
    return abs(a.seconds - b.seconds)


def _still_shown(frame: Frame, video: Video, seconds: float) -> bool:
    return 0 <= seconds - frame.seconds < 0.98 / video.rate


class GainControl:
    """Moves a deep video's range smoothly, as a thermal camera does, so that frames do not flicker."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[float, np.ndarray]] = {}

    def apply(self, scene: Scene, seconds: float) -> None:
        for name, source in scene.sources.items():
            fixed = scene.description.stream(name).value_range
            if fixed or source.read((0, 0, 1, 1)).values.dtype == np.uint8:
                continue
            own = np.array(scene.spread(name))
            before, smooth = self._last.get(name, (seconds, own))
            jumped = np.abs(own - smooth).max() > 0.25 * np.ptp(own)  # a cut, or a recalibration
            kept = 0 if jumped else math.exp((before - seconds) / _SETTLING_SECONDS)
            self._last[name] = seconds, own + kept * (smooth - own)
            scene.spreads[name] = Spread(*self._last[name][1].tolist())
