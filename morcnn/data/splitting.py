"""Cut images or pairs, and their DOTA-text labels, into tiles on disk."""

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from morcnn.data.folders import files_by_stem, find_folder
from morcnn.data.formats.dota import NamedRow, format_dota, parse_dota
from morcnn.data.formats.text import parse_rows
from morcnn.data.images import IMAGE_SUFFIXES, checked_size, read_image, write_image
from morcnn.data.tiles import UNFINISHED, WHOLE, Tile, tile_origins
from morcnn.errors import ConfigError, DataError
from morcnn.files import replacing, write_json, write_text
from morcnn.parallel import parallel_map

_LEAST_SHARE = 0.7
_CUT = 2
"""The difficulty with which DOTA's tools mark an object that a tile's edge cuts."""
_FILL = (104, 116, 124)
"""ImageNet's mean colour, for tiles larger than their image."""


def rows_by_tile(rows: Sequence[NamedRow], tiles: Sequence[Tile]) -> list[list[NamedRow]]:
    """Each tile gets, unclipped, the objects that it shows 70% of. One too large for that goes
    to the tile that shows most of it."""
    found: list[list[NamedRow]] = [[] for _ in tiles]
    if not rows:
        return found
    quads = np.array([row.corners for row in rows]).reshape(-1, 4, 2)
    shapes = shapely.convex_hull(shapely.linestrings(quads))
    x, y, side = np.array([(tile.x, tile.y, tile.side) for tile in tiles]).T
    windows = shapely.box(x, y, x + side, y + side)
    where, which = shapely.STRtree(shapes).query(windows)
    shares = np.ones(len(which))
    cut = ~shapely.covers(windows[where], shapes[which])
    inside = shapely.area(shapely.intersection(windows[where[cut]], shapes[which[cut]]))
    shares[cut] = inside / shapely.area(shapes[which[cut]]).clip(1e-9)
    best = np.zeros(len(rows))
    np.maximum.at(best, which, shares)
    kept = np.flatnonzero((shares >= np.minimum(best[which], _LEAST_SHARE)) & (shares > 0))
    for k in kept[np.argsort(which[kept], kind="stable")]:
        tile, row = tiles[where[k]], rows[which[k]]
        corners = (quads[which[k]] - (tile.x, tile.y)).ravel().tolist()
        found[where[k]].append(NamedRow(corners, row.name, _CUT if cut[k] else row.difficulty))
    return found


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
    suffix: str = ".png"

    def __post_init__(self) -> None:
        if not (
            0 <= self.overlap <= 0.9 * self.size
            and all(32 <= self.size / max(s, 1e-9) <= 16384 for s in self.scales)
        ):
            raise ConfigError(
                "Tiles must be 32 to 16,384 px at each scale, and overlap by at most 90%."
            )

    def split(self, source: Path, workers: int | None = None) -> tuple[int, int]:
        """Returns the numbers of images and tiles. Images finished by an earlier call are skipped."""
        if source.resolve() == self.out.resolve():
            raise ConfigError("The tiles need a folder of their own.")
        folders = [find_folder(source, name) for name in self.image_folders + self.label_folders]
        count = len(self.image_folders)
        listings = [
            files_by_stem(f, IMAGE_SUFFIXES if i < count else [".txt"])
            for i, f in enumerate(folders)
        ]
        jobs, problems = [], []
        for stem in sorted(set().union(*listings)):
            files = [listing[stem] for listing in listings if stem in listing]
            if lacking := [
                f for f, listing in zip(folders, listings, strict=True) if stem not in listing
            ]:
                problems.append(f"{files[0]}: nothing of that name in {lacking[0]}")
            else:
                jobs.append(files)
        if not jobs and not problems:
            raise DataError(f"{folders[0]} holds no images.")
        self._claim_folder()
        jobs.sort(
            key=lambda files: -os.path.getsize(files[0])
        )  # so that no core ends with a large one
        results = list(
            parallel_map(self._try_image, jobs, f"splitting {source.name}", workers=workers)
        )
        problems += [result for result in results if isinstance(result, str)]
        if problems:
            advice = "The others are done. Mend or remove these, then run the same command again."
            raise DataError(
                "\n  ".join([f"{len(problems)} images were not split:", *problems[:20]])
                + f"\n{advice}"
            )
        (self.out / WHOLE / UNFINISHED).unlink()
        return len(jobs), sum(map(int, results))

    def _claim_folder(self) -> None:
        """Tiles cut in two ways must not mix, nor join files that we did not write."""
        record, settings = (
            self.out / WHOLE / "settings",
            repr([v for k, v in vars(self).items() if k != "out"]),
        )
        if record.exists() and record.read_text("utf-8") != settings:
            raise ConfigError(
                f"{self.out} holds tiles that were cut with other settings; choose another folder."
            )
        names = [Path(name).name for name in self.image_folders + self.label_folders]
        if not record.exists() and any(any((self.out / name).glob("*")) for name in names):
            raise ConfigError(f"{self.out} holds other files; choose another folder.")
        write_text(self.out / WHOLE / UNFINISHED, "")
        write_text(record, settings)
        for abandoned in list(self.out.rglob(".partial-*")):
            abandoned.unlink()

    def _try_image(self, files: list[str]) -> int | str:
        try:
            return self._split_image(files)
        except DataError as error:
            return str(error)

    def _paths(self, name: str) -> list[Path]:
        images = [
            self.out / Path(folder).name / f"{name}{self.suffix}" for folder in self.image_folders
        ]
        return images + [
            self.out / Path(folder).name / f"{name}.txt" for folder in self.label_folders
        ]

    def _split_image(self, files: list[str]) -> int:
        stem, count = Path(files[0]).stem, len(self.image_folders)
        stamps = [[s.st_size, s.st_mtime_ns] for s in map(os.stat, files)]
        record = self.out / WHOLE / f"{stem}.json"
        with contextlib.suppress(FileNotFoundError, ValueError):
            done = json.loads(record.read_bytes())
            paths = [path for name in done["tiles"] for path in self._paths(Path(name).name)]
            if done["stamps"] == stamps and all(path.exists() for path in paths):
                return len(done["tiles"])
            for path in paths:
                path.unlink(missing_ok=True)
        label_sets = [parse_rows(path, parse_dota) for path in files[count:]]
        size, *others = {checked_size(path) for path in files[:count]}
        if others:
            raise DataError(f"{files[0]} and {files[1]} differ in size; put them on one grid first")
        tiles = []
        for scale in dict.fromkeys(self.scales):
            side, overlap = int(self.size / scale), int(self.overlap / scale)
            tiles += [Tile(stem, side, x, y) for x, y in tile_origins(size, side, overlap)]
        for i, file in enumerate(files[:count]):
            image = read_image(file)
            if image.dtype != np.uint8 and not (
                self.suffix == ".tif" or (self.suffix, image.dtype) == (".png", np.uint16)
            ):
                raise DataError(
                    f"{file}: {self.suffix} cannot hold {image.dtype} pixels; use --format tif"
                )
            for tile in tiles:
                with replacing(self._paths(tile.name)[i]) as temporary:
                    write_image(temporary, _cut(image, tile))
        for i, (folder, rows) in enumerate(zip(self.label_folders, label_sets, strict=True), count):
            write_text(self.out / WHOLE / Path(folder).name / f"{stem}.txt", format_dota(rows))
            for tile, own in zip(tiles, rows_by_tile(rows, tiles), strict=True):
                write_text(self._paths(tile.name)[i], format_dota(own))
        write_json(record, {"stamps": stamps, "tiles": [tile.name for tile in tiles]})
        return len(tiles)


def _cut(image: np.ndarray, tile: Tile) -> np.ndarray:
    side = int(tile.side)
    window = image[tile.y : tile.y + side, tile.x : tile.x + side]
    if window.shape[:2] == (side, side):
        return window
    row = np.full((side, 3), _FILL if image.dtype == np.uint8 else 0, image.dtype)
    padded = np.tile(row, (side, 1, 1))
    padded[: window.shape[0], : window.shape[1]] = window
    return padded
