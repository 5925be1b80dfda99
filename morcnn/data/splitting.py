"""Cut images or pairs, and their labels, into tiles on disk."""

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from morcnn.data import tile_labels
from morcnn.data.folders import find_folder
from morcnn.data.formats.dota import TextRow, format_dota
from morcnn.data.formats.label_files import AUTO, LABEL_FORMATS, check_format_name, recognise_format
from morcnn.data.inputs.description import BandsOption, InputDescription
from morcnn.data.inputs.scene import Scene, open_scene
from morcnn.data.inputs.source import Window
from morcnn.data.modalities import MODALITIES
from morcnn.data.pairing import Group, Pairing
from morcnn.data.split_folder import SplitFolder
from morcnn.data.tile_images import write_tile
from morcnn.data.tiles import Tile, tile_origins
from morcnn.errors import ConfigError, DataError
from morcnn.system.files import exclusive, remove_abandoned, write_json, write_text
from morcnn.system.parallel import parallel_map


class Outcome(NamedTuple):
    images: int
    tiles: int
    passed_over: Sequence[str]


@dataclass(frozen=True)
class Splitter:
    """``out`` gets folders named like the source's.

    At scale s a tile covers ``size / s`` pixels; the training pipeline resizes it to ``size``.
    """

    out: Path
    image_folders: tuple[str, ...]
    label_folders: tuple[str, ...]
    size: int = 1024
    overlap: int = 200
    scales: tuple[float, ...] = (1.0,)
    suffix: str | None = None
    """By default PNG, or TIFF for values that PNG cannot hold."""
    frame: str | None = None
    label_format: str | None = None
    """By default as their content shows."""
    visible_bands: BandsOption = None
    infrared_bands: BandsOption = None
    """With one folder of images, these make each file a pair."""

    def __post_init__(self) -> None:
        if not (
            0 <= self.overlap <= 0.9 * self.size
            and all(32 <= self.size / max(s, 1e-9) <= 16384 for s in self.scales)
        ):
            raise ConfigError(
                "Tiles must be 32 to 16,384 px at each scale, and overlap by at most 90%."
            )
        if len(self.image_folders) > 2 or len(self.label_folders) > 2:
            raise ConfigError("Give one or two folders of images, and at most two of labels.")
        for folders in self.image_folders, self.label_folders:
            if len(set(self._names(folders))) < len(folders):
                raise ConfigError(f"{folders[0]} is given for both sensors; each needs its own.")

    def _names(self, folders: Sequence[str]) -> list[str]:
        """The tiles' folders: the last part of the source's, or as much as tells them apart."""
        kinds = self.image_folders, self.label_folders
        distinct = all(len({Path(name).name for name in own}) == len(own) for own in kinds)
        parts = ([p for p in Path(name).parts if p not in ("/", "..")] for name in folders)
        return ["/".join(own[-1:] if distinct else own) for own in parts]

    @property
    def tile_folders(self) -> list[str]:
        one_file = self.infrared_bands and len(self.image_folders) == 1
        return list(MODALITIES) if one_file else self._names(self.image_folders)

    def open(self, images: Sequence[Any]) -> contextlib.AbstractContextManager[Scene]:
        """One file serves both streams if no other is given."""
        count = len(self.tile_folders)
        description = InputDescription().with_options(
            paired=count == 2,
            frame=self.frame,
            visible_bands=self.visible_bands,
            infrared_bands=self.infrared_bands,
        )
        files = images[0], images[-1]
        return open_scene(dict(zip(MODALITIES[:count], files, strict=False)), description)

    @property
    def _folder(self) -> SplitFolder:
        return SplitFolder(self.out)

    def split(self, source: Path, workers: int | None = None) -> Outcome:
        """Images finished by an earlier call are skipped, and the tiles of deleted ones go."""
        if source.resolve() == self.out.resolve():
            raise ConfigError("The tiles need a folder of their own.")
        images = [find_folder(source, name) for name in self.image_folders]
        labels = [find_folder(source, name) for name in self.label_folders]
        label_format = self._format_of(labels)
        pairing = Pairing(
            images,
            labels,
            LABEL_FORMATS[label_format].suffix,
            labels_optional=label_format == "yolo",
            outside=[self.out],
        )
        if not pairing.images[0]:
            raise DataError(f"{images[0]} holds no images.")
        shared = [own for own in labels if not own.resolve().is_relative_to(source.resolve())]
        groups = list(map(pairing.group, pairing.stems(shared)))
        problems = [group.problem for group in groups if group.problem]
        jobs = [group for group in groups if not group.problem]
        tiles = self.cut(jobs, images[0], label_format, problems, workers)
        return Outcome(len(jobs), tiles, pairing.passed_over)

    def cut(
        self,
        groups: Sequence[Group],
        source: Path,
        label_format: str,
        problems: Sequence[str] = (),
        workers: int | None = None,
    ) -> int:
        """Returns the number of tiles. ``problems`` are reported together with those that arise."""
        # The largest first, so that no core ends with one.
        jobs = sorted(groups, key=lambda group: -os.path.getsize(str(group.images[0])))
        with exclusive(self.out, "another morcnn split"):
            self._claim_folder(label_format)
            self._remove_all_but({group.name for group in jobs}, source)
            work = replace(self, label_format=label_format)._try_image
            results = list(parallel_map(work, jobs, f"splitting {source.name}", workers=workers))
            problems = [*problems, *(result for result in results if isinstance(result, str))]
            if problems:
                heading = f"{len(problems)} images were not split:"
                advice = (
                    "The others are done. Mend or remove these, then run the same command again."
                )
                raise DataError("\n  ".join([heading, *problems[:20]]) + f"\n{advice}")
            self._folder.unfinished.unlink()
        return sum(map(int, results))

    def _format_of(self, folders: Sequence[Path]) -> str:
        check_format_name(name := self.label_format or AUTO)
        if name == AUTO:
            name = recognise_format(folders[0]) if folders else "dota"
        if name not in LABEL_FORMATS:
            raise DataError(
                f"These are {name} labels, and split needs a label file for each image "
                f"({', '.join(LABEL_FORMATS)}), or one map with vector labels."
            )
        return name

    def _claim_folder(self, label_format: str) -> None:
        """Tiles cut in two ways must not mix, nor join files that we did not write."""
        folder, folders = self._folder, (self.image_folders, self.label_folders)
        cutting = [*folders, self.size, self.overlap, self.scales, self.suffix or ".png"]
        bands = [self.visible_bands, self.infrared_bands]
        settings = repr(cutting + bands if any(bands) else cutting)
        if not (folder.settings.exists() and folder.settings.read_text("utf-8") == settings):
            if folder.settings.exists() and any(folder.whole.rglob("*.json")):
                raise ConfigError(
                    f"{self.out} holds tiles that were cut with other settings; choose another folder."
                )
            names = [*self.tile_folders, *self._names(self.label_folders)]
            if any(path.is_file() for name in names for path in (self.out / name).rglob("*")):
                raise ConfigError(f"{self.out} holds other files; choose another folder.")
        write_text(folder.unfinished, "")
        write_text(folder.settings, settings)
        folder.note_source_format(label_format)
        remove_abandoned(self.out)

    def _record(self, name: str) -> Path:
        return self._folder.whole / f"{name}.json"

    def _read_record(self, name: str) -> dict[str, Any]:
        with contextlib.suppress(FileNotFoundError, ValueError):
            record = json.loads(self._record(name).read_bytes())
            folder = name[: name.rfind("/") + 1]
            return record | {"tiles": [folder + Path(tile).name for tile in record["tiles"]]}
        return {"tiles": []}

    def _image_paths(self, tile: str, suffix: str) -> list[Path]:
        return [self.out / name / f"{tile}{suffix}" for name in self.tile_folders]

    def _label_paths(self, root: Path, name: str) -> list[Path]:
        return [root / folder / f"{name}.txt" for folder in self._names(self.label_folders)]

    def _tile_paths(self, tile: str) -> list[list[Path]]:
        """For each of a tile's files, the names that it may have."""
        suffixes = [self.suffix] if self.suffix else [".png", ".tif"]
        images = zip(*(self._image_paths(tile, suffix) for suffix in suffixes), strict=True)
        return [*map(list, images), *([path] for path in self._label_paths(self.out, tile))]

    def _remove(self, name: str) -> None:
        paths = self._label_paths(self._folder.whole, name)
        for tile in self._read_record(name)["tiles"]:
            paths += [path for names in self._tile_paths(tile) for path in names]
        for path in *paths, self._record(name):
            path.unlink(missing_ok=True)

    def _remove_all_but(self, names: set[str], source: Path) -> None:
        """Tiles from another source, such as ``val`` joined to ``train``, stay while their image does."""
        whole = self._folder.whole
        for record in list(whole.rglob("*.json")):
            if (name := record.relative_to(whole).with_suffix("").as_posix()) not in names:
                image = Path(self._read_record(name).get("image", source.absolute()))
                if image.is_relative_to(source.absolute()) or not image.exists():
                    self._remove(name)

    def _made_from(self, group: Group) -> list[list[int]]:
        """It changes whenever the tiles would."""
        files = filter(None, (*group.images, *group.labels))
        stamps = [[own.st_size, own.st_mtime_ns] for own in map(os.stat, files)]
        return stamps + ([[MODALITIES.index(self.frame)]] if self.frame else [])

    def _try_image(self, group: Group) -> int | str:
        stamps, done = self._made_from(group), self._read_record(group.name)
        present = (any(map(Path.exists, own)) for t in done["tiles"] for own in self._tile_paths(t))
        if done.get("made_from") == stamps and all(present):
            return len(done["tiles"])
        image = Path(str(group.images[0]))
        if (earlier := Path(done.get("image", image))).exists() and not earlier.samefile(image):
            return f"{image}: its tiles would replace those of {earlier}; rename it, or use another folder"
        self._remove(group.name)
        try:
            with self.open(group.images) as scene:
                return self._split_scene(scene, group, stamps)
        except DataError as error:
            self._remove(group.name)
            return str(error)

    def _area(self, scene: Scene) -> Window:
        return 0, 0, *scene.size

    def _split_scene(self, scene: Scene, group: Group, stamps: list[list[int]]) -> int:
        tiles, area = [], self._area(scene)
        for scale in dict.fromkeys(self.scales):
            side, overlap = int(self.size / scale), int(self.overlap / scale)
            origins = tile_origins(area[2:], side, overlap)
            tiles += [Tile(group.name, side, area[0] + x, area[1] + y) for x, y in origins]
        label_sets = self._label_sets(scene, group)
        record = {"tiles": [tile.name for tile in tiles], "image": os.path.abspath(scene.name)}
        write_json(self._record(group.name), record)  # so that they can go if this is cut short
        folders = [self.out / name for name in self.tile_folders]
        for tile in sorted(tiles, key=lambda tile: tile.y):  # as most files are stored
            write_tile(scene, tile, area, folders, self.suffix)
        for i, rows in enumerate(label_sets):
            write_text(self._label_paths(self._folder.whole, group.name)[i], format_dota(rows))
            for tile, own in zip(tiles, tile_labels.rows_by_tile(rows, tiles), strict=True):
                write_text(self._label_paths(self.out, tile.name)[i], format_dota(own))
        write_json(self._record(group.name), record | {"made_from": stamps})
        return len(tiles)

    def _label_sets(self, scene: Scene, group: Group) -> list[list[TextRow]]:
        """A pair's one set is in the pair's pixels; of two, each is in its own image's."""
        owners = MODALITIES if len(group.labels) == len(group.images) == 2 else ("", "")
        sets = []
        for path, owner in zip(group.labels, owners, strict=False):
            size = scene.own_sizes.get(owner, scene.size)
            rows = tile_labels.read_rows(path, str(self.label_format), size) if path else []
            matrix = scene.from_own_pixels(owner)
            sets.append(rows if matrix is None else tile_labels.moved(rows, matrix))
        return sets
