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
from morcnn.data.inputs.orientation import Orientation
from morcnn.data.inputs.scene import Scene
from morcnn.errors import DataError

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".ts", ".mts", ".m2ts"),
    *(".mpg", ".mpeg", ".wmv", ".flv", ".mxf", ".3gp", ".h264", ".h265", ".hevc"),
)
_CONTAINERS = "mov,avi,matroska,mpegts,mpeg,asf,flv,mxf,h264,hevc"
"""FFmpeg's others include playlists, which name further files and URLs to read."""
_DEEP_GREYS = ("gray10le", "gray12le", "gray14le", "gray16le", "grayf32le")
_HARMLESS = "APP fields"
"""FFmpeg complains of the makers' notes in many cameras' Motion JPEG."""
_SETTLING_SECONDS = 0.5


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and path.is_file()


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
    return _orientation(frame).displayed(frame.to_ndarray(format=kind))


def _orientation(frame: Any) -> Orientation:
    """By the display matrix, which takes (x, y) to (ax + cy, bx + dy)."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)


@contextlib.contextmanager
def _ffmpeg_errors() -> Iterator[list[Any]]:
    """Readers and decoders skip or conceal damage with no sign but a line in FFmpeg's log."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    try:
        with av.logging.Capture(local=False) as lines:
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
            self._container = av.open(self._file, "r", options=allowed)
            self._stream = self._container.streams.video[0]
            self.rate = float(self._stream.guessed_rate or 25)
        except (av.FFmpegError, OSError, IndexError, ValueError):
            self._file.close()
            raise DataError(f"{path}: not a video, or damaged") from None

    def close(self) -> None:
        self._container.close()
        self._file.close()

    @property
    def start(self) -> float:
        """Of the first frame, by the file's own clock."""
        return float((self._stream.start_time or 0) * self._stream.time_base)

    @property
    def stated_seconds(self) -> float | None:
        """The length that the header gives."""
        stream = self._stream
        if self._container.format.name == "avi":  # its duration is guessed from the file's size
            return float(stream.frames * stream.time_base)
        if stream.duration:
            return float(stream.duration * stream.time_base)
        with contextlib.suppress(KeyError, ValueError):  # Matroska states the end, as a tag
            hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
            return 3600 * hours + 60 * minutes + seconds - self.start
        alone = len(self._container.streams) == 1 and self._container.duration
        return self._container.duration / av.time_base - self.start if alone else None

    def _decoded(self) -> Iterator[Any]:
        """The decoder's frames, and None at each piece of damage."""
        packets = self._container.demux(self._stream)
        for number in itertools.count():
            try:
                with _ffmpeg_errors() as errors:
                    packet = next(packets, None)
                    frames = [] if packet is None else packet.decode()
                logged = any(_HARMLESS not in text for _, _, text in errors)
                if packet is None:
                    yield from [None] * logged
                    return
                lacks_beginning = number == 0 and not packet.is_keyframe
                if logged or packet.is_corrupt or lacks_beginning:
                    yield None
                yield from frames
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
                start = self.start if damaged_at else stamp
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
    leading, frames = _on_one_clock(leader, other)
    nearest, following = next(frames, None), next(frames, None)
    previous, used = -math.inf, None
    for frame in leading:
        while nearest and following and _gap(following, frame) < _gap(nearest, frame):
            if (
                nearest is not used
                and min(abs(nearest.seconds - previous), _gap(nearest, frame)) > reach
            ):
                yield nearest.seconds, {other_name: nearest.image}
            nearest, following = following, next(frames, None)
        images, previous = {name: frame.image}, frame.seconds
        if nearest and (
            _gap(nearest, frame) <= reach or _still_shown(nearest, other, frame.seconds)
        ):
            images[other_name], used = nearest.image, nearest
        yield frame.seconds, images
    for rest in filter(None, itertools.chain((nearest, following), frames)):
        if rest is not used and rest.seconds - previous > max(reach, 0.98 / leader.rate):
            yield rest.seconds, {other_name: rest.image}


def _on_one_clock(*videos: Video) -> list[Iterator[Frame]]:
    """Two cameras' clocks are unrelated, so both start at 0. But if the videos end together by
    their own clocks and differ in length, one lacks its beginning."""
    starts = np.array([video.start for video in videos])
    lengths = np.array([video.stated_seconds or np.nan for video in videos])
    shared = np.ptp(starts + lengths) < np.ptp(lengths) / 2

    def delayed(video: Video) -> Iterator[Frame]:
        delay = video.start - float(starts.min()) if shared else 0
        return (Frame(frame.seconds + delay, frame.image) for frame in video)

    return list(map(delayed, videos))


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
