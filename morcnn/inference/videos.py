"""Run a detector over a video or a pair of them, and save what it finds as it goes."""

import glob
import json
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from tqdm import tqdm

from morcnn.data.inputs.video import GainControl, Video, paired_frames
from morcnn.errors import BlankImage, DataError
from morcnn.inference.detector import Detector
from morcnn.inference.table import Table
from morcnn.system.files import replacing, write_text

_TICK = Fraction(1, 90_000)


def frame_files(out: Path, stem: str) -> list[Path]:
    """A video's results in DOTA's format."""
    return list(out.glob(f"{glob.escape(stem)}_{'[0-9]' * 6}.txt"))


class _JsonList:
    def __init__(self, path: Path) -> None:
        self._file, self._separator = path.open("w", encoding="utf-8"), "\n"
        self._file.write("[")

    def add(self, item: Any) -> None:
        separator, self._separator = self._separator, ",\n"
        self._file.write(separator + json.dumps(item, ensure_ascii=False))

    def close(self) -> None:
        self._file.write("\n]\n")
        self._file.close()


class _Film:
    """H.264, with each picture at its own time."""

    def __init__(self, path: Path, rate: float) -> None:
        self._file, self._tick = path.open("wb"), -1
        self._container = av.open(self._file, "w", "mp4")
        nominal = Fraction(rate).limit_denominator(1001)
        self._stream: Any = self._container.add_stream("h264", nominal, {"preset": "veryfast"})
        self._stream.cctx.time_base = _TICK

    def add(self, picture: np.ndarray, seconds: float) -> None:
        height, width = picture.shape[:2]
        even = np.pad(picture, ((0, height % 2), (0, width % 2), (0, 0)))
        if self._tick < 0:
            self._stream.cctx.height, self._stream.cctx.width = even.shape[:2]
        frame = av.VideoFrame.from_ndarray(even, "bgr24")
        self._tick = max(self._tick + 1, round(seconds / _TICK))
        frame.pts, frame.time_base = self._tick, _TICK
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        if self._tick >= 0:
            self._container.mux(self._stream.encode())
        self._container.close()
        self._file.close()


class VideoJob:
    """After :meth:`run`, ``found`` counts the detections, and ``problems`` and ``notes`` are for the user."""

    def __init__(
        self,
        detector: Detector,
        files: Mapping[str, Path],
        out: Path,
        format: str,
        pictures: bool,
        table: Table | None = None,
    ) -> None:
        self.detector, self.files, self.out = detector, files, out
        self.format, self.pictures, self.table = format, pictures, table
        self.first = next(iter(files.values()))
        self.frames = self.found = 0
        self.problems: list[str] = []
        self.notes: Counter[str] = Counter()
        """How many frames each applies to."""
        self._unpaired: dict[str, list[float]] = {}

    def run(self) -> None:
        """Whatever stops it, the results so far are kept."""
        stop = None
        with ExitStack() as stack:
            videos = {
                name: stack.enter_context(closing(Video(path))) for name, path in self.files.items()
            }
            if self.format == "dota":  # an earlier, longer run's
                for earlier in frame_files(self.out, self.first.stem):
                    earlier.unlink()
            self._outputs, self._rate = stack, next(iter(videos.values())).rate
            self._listing: _JsonList | None = None
            self._film: _Film | None = None
            try:
                self._detect(videos)
            except (KeyboardInterrupt, DataError) as error:
                stop = error
        if isinstance(stop, KeyboardInterrupt):
            raise stop
        self.problems += [f"{self.first}: {stop}"] if stop else []
        self.problems += [damage for video in videos.values() for damage in video.damage]
        for name, times in self._unpaired.items():
            self.problems.append(
                f"{self.files[name]}: {len(times):,} frames from {times[0]:.2f} s to {times[-1]:.2f} s "
                "have no partner in the other video, and are left out"
            )
        if not (self.frames or self.problems):
            self.problems.append(f"{self.first}: every frame is blank in one of the videos")

    def _detect(self, videos: Mapping[str, Video]) -> None:
        gain, number = GainControl(), -1
        leader = next(iter(videos))
        count = round((videos[leader].stated_seconds or 0) * self._rate) or None
        for seconds, images in tqdm(paired_frames(videos), "frames", count, delay=2, mininterval=1):
            if len(images) < len(videos):
                (name,) = images
                if not self.detector.survives_one_sensor:
                    number += name == leader
                    self._unpaired.setdefault(name, []).append(seconds)
                    continue
                self.notes[f"taken as {name}, alone"] += 1
            number += 1
            with self.detector.open(**images) as scene:
                gain.apply(scene, seconds)
                try:
                    result = self.detector.detect(scene)
                except BlankImage as blank:
                    self.notes[f"left out: the {blank.modality} image is blank"] += 1
                    continue
                picture = self.detector.draw(scene, result) if self.pictures else None
            self.notes.update((result.reading, *result.notes))
            self.frames, self.found = self.frames + 1, self.found + len(result)
            if self.table:
                self.table.add(result, str(self.first), number, round(seconds, 4))
            elif self.format == "json":
                self._listing = self._listing or self._open(_JsonList, f"{self.first.stem}.json")
                self._listing.add(
                    {"frame": number, "seconds": round(seconds, 4), **result.to_dict()}
                )
            else:
                write_text(self.out / f"{self.first.stem}_{number:06d}.txt", result.to_dota())
            if picture is not None:
                name = f"pictures/{self.first.stem}.mp4"
                self._film = self._film or self._open(_Film, name, self._rate)
                self._film.add(picture, seconds)

    def _open(self, kind: Any, name: str, *arguments: Any) -> Any:
        temporary = self._outputs.enter_context(replacing(self.out / name))
        return self._outputs.enter_context(closing(kind(temporary, *arguments)))
