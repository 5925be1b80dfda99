"""Run a detector over files, folders or videos, and save what it finds."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
from tqdm import tqdm

from morcnn.data.folders import files_by_stem
from morcnn.data.images import IMAGE_SUFFIXES, write_image
from morcnn.errors import ConfigError, DataError
from morcnn.files import replacing, write_text
from morcnn.inference.detector import Detector
from morcnn.inference.fusion_maps import check_smff, draw_fusion_maps
from morcnn.inference.scene import RASTER_SUFFIXES

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".webm")
Files = dict[str, Path]
"""By modality."""
_SUFFIXES = {"json": ".json", "dota": ".txt", "geojson": ".geojson"}


def _frames(paths: Sequence[Path]) -> Iterator[Any]:
    """First the frame rate and count; then each frame of all the videos together, as RGB."""
    with ExitStack() as stack:
        videos = [cv2.VideoCapture(str(path.absolute())) for path in paths]
        for path, video in zip(paths, videos, strict=True):
            stack.callback(video.release)
            if not video.isOpened():
                raise DataError(f"{path}: not a video, or damaged")
        rates = [video.get(cv2.CAP_PROP_FPS) or 25 for video in videos]
        if max(rates) > 1.002 * min(rates):
            raise DataError(
                f"{paths[0]} has {rates[0]:g} frames a second but {paths[1]} has {rates[1]:g}"
            )
        yield rates[0], int(min(video.get(cv2.CAP_PROP_FRAME_COUNT) for video in videos))
        while True:
            read, images = zip(*(video.read() for video in videos), strict=True)
            if not all(read):
                if any(read):
                    print(
                        f"{paths[read.index(False)]} ends first; the other's last frames are left out.",
                        file=sys.stderr,
                    )
                return
            yield [image[..., ::-1] for image in images]


def _first(files: Files) -> Path:
    return next(iter(files.values()))


@dataclass
class Job:
    """Results go to ``out/<stem>.<format>``, and pictures to ``out/pictures``."""

    detector: Detector
    out: Path
    format: str = "json"
    pictures: bool = True
    fusion_maps: bool = False
    overwrite: bool = False

    def run(self, inputs: Files) -> tuple[int, int, list[str]]:
        """Returns the numbers of inputs done and of detections, and what could not be read."""
        if self.fusion_maps:
            check_smff(self.detector)
        self.detector.modalities_for(list(inputs))
        groups, problems = self._groups(inputs)
        for stem in (_first(files).stem for files in groups):
            names = (
                stem + _SUFFIXES[self.format],
                f"{stem}_000000.txt",
                f"pictures/{stem}.jpg",
                f"pictures/{stem}.mp4",
            )
            for path in (self.out / name for name in names):
                if path.exists() and not self.overwrite:
                    raise ConfigError(f"{path} exists. Choose another --out, or add --overwrite.")
        folders = {(path if path.is_dir() else path.parent).resolve() for path in inputs.values()}
        if (self.out / "pictures").resolve() in folders:
            raise ConfigError(f"The pictures would replace the inputs in {self.out / 'pictures'}.")
        counts = []
        for files in tqdm(groups, "inputs", delay=2, mininterval=1):
            if len(files) < len(self.detector.modalities):
                print(f"{_first(files)}: taken as {next(iter(files))}, alone", file=sys.stderr)
            try:
                counts.append(
                    self._video(files)
                    if _first(files).suffix.lower() in VIDEO_SUFFIXES
                    else self._still(files)
                )
            except DataError as error:
                problems.append(str(error))
        return len(counts), sum(counts), problems

    def _groups(self, inputs: Files) -> tuple[list[Files], list[str]]:
        paths = list(inputs.values())
        for path in paths:
            if not path.exists():
                raise DataError(f"{path}: no such file or folder")
        if len({(path.is_dir(), path.suffix.lower() in VIDEO_SUFFIXES) for path in paths}) > 1:
            raise ConfigError("Give two images, two folders or two videos.")
        if not paths[0].is_dir():
            return [inputs], []
        listings = {
            name: files_by_stem(folder, IMAGE_SUFFIXES + RASTER_SUFFIXES)
            for name, folder in inputs.items()
        }
        found = [
            {name: Path(own[stem]) for name, own in listings.items() if stem in own}
            for stem in sorted(set().union(*listings.values()))
        ]
        if not found:
            raise DataError(f"{paths[0]} holds no images.")
        whole = [files for files in found if len(files) == len(inputs)]
        # Where no name matches, no sensor has failed: the folders name their files differently.
        if whole and self.detector.survives_one_sensor:
            return found, []
        return whole, [
            f"{_first(files)}: no image of that name in the other folder"
            for files in found
            if len(files) < len(inputs)
        ]

    def _still(self, files: Files) -> int:
        stem = _first(files).stem
        with self.detector.open(**files) as scene:
            if self.format == "geojson" and scene.crs is None:
                raise DataError(f"{_first(files)} has no coordinate system, which GeoJSON needs")
            result = self.detector.detect(scene)
            write_text(
                self.out / (stem + _SUFFIXES[self.format]), getattr(result, f"to_{self.format}")()
            )
            if self.pictures:
                write_image(
                    self.out / "pictures" / f"{stem}.jpg", self.detector.draw(scene, result)
                )
            if self.fusion_maps:
                draw_fusion_maps(self.detector, scene, self.out / "pictures" / f"{stem}_smff.png")
        return len(result)

    def _video(self, files: Files) -> int:
        if self.format == "geojson" or self.fusion_maps:
            raise ConfigError("GeoJSON and SMFF's maps are for still images.")
        stem, frames, total, writer = _first(files).stem, _frames(list(files.values())), 0, None
        rate, count = next(frames)
        with ExitStack() as stack:
            if self.format == "json":  # a list of frames, written as they come
                temporary = stack.enter_context(replacing(self.out / f"{stem}.json"))
                listing = stack.enter_context(temporary.open("w", encoding="utf-8"))
                listing.write("[")
                stack.callback(listing.write, "\n]\n")
            for number, images in enumerate(tqdm(frames, "frames", count, delay=2, mininterval=1)):
                with self.detector.open(**dict(zip(files, images, strict=True))) as scene:
                    result = self.detector.detect(scene)
                    picture = self.detector.draw(scene, result) if self.pictures else None
                total += len(result)
                if self.format == "json":
                    own = {"frame": number, "seconds": round(number / rate, 4), **result.to_dict()}
                    listing.write((",\n" if number else "\n") + json.dumps(own, ensure_ascii=False))
                else:
                    write_text(self.out / f"{stem}_{number:06d}.txt", result.to_dota())
                if picture is not None:
                    if writer is None:
                        path = stack.enter_context(replacing(self.out / "pictures" / f"{stem}.mp4"))
                        writer = cv2.VideoWriter(
                            str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, picture.shape[1::-1]
                        )
                        stack.callback(writer.release)
                    writer.write(picture)
        return total
