"""Run a detector over files, folders or videos, and save what it finds."""

import sys
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from morcnn.data.images import write_image
from morcnn.data.inputs.grids import on_earth
from morcnn.data.inputs.video import is_video
from morcnn.data.pairing import Pairing
from morcnn.data.patterns import is_pattern, split_pattern
from morcnn.errors import ConfigError, DataError
from morcnn.inference import table
from morcnn.inference.detector import Detector
from morcnn.inference.result import Result
from morcnn.inference.videos import VideoJob, frame_files
from morcnn.system.files import remove_abandoned, replacing, write_text

Files = dict[str, Path]
"""By modality."""
_SUFFIXES = {"json": ".json", "dota": ".txt", "geojson": ".geojson"}


def _first(files: Files) -> Path:
    return next(iter(files.values()))


def _is_many(path: Path) -> bool:
    return path.is_dir() or is_pattern(path)


def _say(text: str) -> None:
    tqdm.write(text, sys.stderr)


@dataclass
class Job:
    """Results go to ``out/<stem>.<format>`` or into one table, and pictures to ``out/pictures``.

    The counts and ``problems`` are up to date whenever it stops.
    """

    detector: Detector
    out: Path
    format: str = "json"
    pictures: bool = True
    fusion_maps: bool = False
    overwrite: bool = False
    inputs: int = field(default=0, init=False)
    done: int = field(default=0, init=False)
    found: int = field(default=0, init=False)
    problems: list[str] = field(default_factory=list, init=False)
    _table: table.Table | None = field(default=None, init=False)
    _readings: set[str] = field(default_factory=set, init=False)

    def run(self, inputs: Files) -> None:
        if self.fusion_maps:
            from morcnn.inference.fusion_maps import check_smff  # it loads the framework

            check_smff(self.detector)
        self.detector.modalities_for(list(inputs))
        groups = self._groups(inputs)
        self.inputs = len(groups) + len(self.problems)
        self._check_out(inputs, list(groups))
        if self.format != "csv":
            self._run_all(groups)
            return
        where, stop = ("frame", "seconds") if is_video(_first(inputs)) else (), None
        with (
            replacing(self.out / table.NAME) as temporary,
            closing(table.Table(temporary, "file", *where)) as self._table,
        ):
            try:
                self._run_all(groups)
            except KeyboardInterrupt as error:  # the rows so far are kept
                stop = error
        if stop:
            raise stop

    def _run_all(self, groups: dict[str, Files]) -> None:
        silent = len(groups) == 1 or not sys.stderr.isatty()
        for stem, files in tqdm(groups.items(), "inputs", mininterval=1, disable=silent):
            if (
                len(files) < len(self.detector.modalities)
                and not self.detector.description.one_file
            ):
                _say(f"{_first(files)}: taken as {next(iter(files))}, alone")
            try:
                if is_video(_first(files)):
                    self._video(files)
                else:
                    self._still(stem, files)
            except DataError as error:
                self.problems.append(str(error))

    def _result_name(self, stem: str) -> str:
        return table.NAME if self.format == "csv" else stem + _SUFFIXES[self.format]

    def _check_out(self, inputs: Files, stems: list[str]) -> None:
        frames = is_video(_first(inputs))
        for stem in stems if not self.overwrite else ():
            names = self._result_name(stem), f"pictures/{stem}.jpg", f"pictures/{stem}.mp4"
            earlier = [self.out / name for name in names if (self.out / name).exists()]
            if earlier := earlier + (frame_files(self.out, stem) if frames else []):
                raise ConfigError(f"{earlier[0]} exists. Choose another --out, or add --overwrite.")
        pictures = (self.out / "pictures").resolve()
        if any(path.resolve().is_relative_to(pictures) for path in inputs.values()):
            raise ConfigError(f"The pictures would replace the inputs in {self.out / 'pictures'}.")
        remove_abandoned(self.out)

    def _groups(self, inputs: Files) -> dict[str, Files]:
        """By the stem of their results."""
        paths = list(inputs.values())
        for path in paths:
            if not split_pattern(path)[0].exists():
                raise DataError(f"{path}: no such file or folder")
        if len({(_is_many(path), is_video(path)) for path in paths}) > 1:
            raise ConfigError("Give two images, two folders or two videos.")
        one_file = self.detector.description.bands_differ
        if not _is_many(paths[0]):
            if len(paths) == 2 and paths[0].samefile(paths[1]) and not one_file:
                raise DataError(f"{paths[0]} is given as both the visible and the infrared input")
            return {paths[0].stem: inputs}
        pairing = Pairing(paths, outside=[self.out / "pictures"], one_file=one_file)
        for other in pairing.passed_over:
            _say(f"{other}: left out; a folder is searched for the usual kinds of still image only")
        groups = list(map(pairing.group, pairing.stems()))
        if not groups:
            raise DataError(f"{paths[0]} holds no images.")
        # Where no name matches, no sensor has failed: the folders name their files differently.
        if not (self.detector.survives_one_sensor and any(not own.problem for own in groups)):
            self.problems += [own.problem for own in groups if own.problem]
            groups = [own for own in groups if not own.problem]
        return {
            own.name: {name: Path(x) for name, x in zip(inputs, own.images, strict=True) if x}
            for own in groups
        }

    def _still(self, stem: str, files: Files) -> None:
        with self.detector.open(**files) as scene:
            if self.format == "geojson" and not on_earth(scene.crs):
                kind = "only a local" if scene.crs else "no"
                raise DataError(
                    f"{scene.name} has {kind} coordinate system, and GeoJSON needs longitude and "
                    "latitude. Assign it one, or use --format json."
                )
            result = self.detector.detect(scene)
            if result.reading not in self._readings:
                self._readings.add(result.reading)
                _say(f"{scene.name}{' and its like' if self.inputs > 1 else ''}: {result.reading}")
            for note in result.notes:
                _say(f"{scene.name}: {note}")
            if self._table:
                self._table.add(result, scene.name)
            else:
                write_text(self.out / self._result_name(stem), self._as_text(result, scene.name))
            self.done, self.found = self.done + 1, self.found + len(result)
            if self.pictures:
                with replacing(self.out / "pictures" / f"{stem}.jpg") as temporary:
                    write_image(temporary, self.detector.draw(scene, result))
            if self.fusion_maps:
                from morcnn.inference.fusion_maps import draw_fusion_maps

                draw_fusion_maps(self.detector, scene, self.out / "pictures" / f"{stem}_smff.png")

    def _as_text(self, result: Result, name: str) -> str:
        try:
            return getattr(result, f"to_{self.format}")()
        except DataError as error:
            raise DataError(f"{name}: {error}") from None

    def _video(self, files: Files) -> None:
        if self.format == "geojson" or self.fusion_maps:
            raise ConfigError("GeoJSON and SMFF's maps are for still images.")
        job = VideoJob(self.detector, files, self.out, self.format, self.pictures, self._table)
        try:
            job.run()
        finally:
            for note, count in job.notes.items():
                _say(f"{job.first}, {count:,} frames: {note}")
            self.done, self.found = self.done + bool(job.frames), self.found + job.found
            self.problems += job.problems
