"""Cut one large map and its vector labels into tiles, with a part of its area kept for validation."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from morcnn.data.formats.dota import TextRow, format_dota, parse_dota
from morcnn.data.formats.text import parse_rows, read_text
from morcnn.data.inputs.scene import Scene
from morcnn.data.inputs.source import Size, Window
from morcnn.data.labels import plain_name
from morcnn.data.pairing import Group
from morcnn.data.split_folder import SplitFolder
from morcnn.data.splitting import Splitter
from morcnn.errors import ConfigError, DataError
from morcnn.system.files import write_text

LABELS = "labels"


def divide(
    size: Size, rows: Sequence[TextRow], holdout: float
) -> dict[str, tuple[Window, list[TextRow]]]:
    """Each split's area and objects. One straight cut leaves that share of the objects for ``val``.

    It runs across the direction in which the objects are spread the most.
    """
    if not 0 <= holdout < 1:
        raise ConfigError(f"--holdout is {holdout}; it must be a share of the objects, below 1.")
    if not holdout:
        return {"train": ((0, 0, *size), list(rows))}
    centres = np.reshape([row.corners for row in rows], (-1, 4, 2)).mean(1)
    axis = int(centres.std(0).argmax())
    cut = int(np.quantile(centres[:, axis], 1 - holdout, method="midpoint"))
    held = centres[:, axis] >= cut
    if held.all() or not 0 < cut < size[axis]:
        raise DataError(f"{len(rows)} objects are too few to hold any out; give --holdout 0.")
    width, height = size
    sides = [list(itertools.compress(rows, which)) for which in (~held, held)]
    before = (0, 0, width, cut) if axis else (0, 0, cut, height)
    after = (0, cut, width, height - cut) if axis else (cut, 0, width - cut, height)
    return {"train": (before, sides[0]), "val": (after, sides[1])}


@dataclass(frozen=True, kw_only=True)
class AreaSplitter(Splitter):
    """For one area of a map, whose objects are given. No tile shows anything beyond it."""

    area: Window
    rows: Sequence[TextRow]

    def split_area(self, name: str, images: Sequence[Path]) -> int:
        """Returns the number of tiles."""
        return self.cut([Group(name, tuple(map(str, images)), (), None)], images[0], "dota")

    def _made_from(self, group: Group) -> list[list[int]]:
        labels = hashlib.sha256(format_dota(self.rows).encode()).digest()[:8]
        return [*super()._made_from(group), list(self.area), list(labels)]

    def _area(self, scene: Scene) -> Window:
        return self.area

    def _label_sets(self, scene: Scene, group: Group) -> list[list[TextRow]]:
        return [list(self.rows)]


def write_data_file(out: Path, tile_folders: Sequence[str], size: int) -> Path:
    """``data.yaml``, for all the maps that were cut into ``out``. One that is there only gains classes."""
    path, splits = out / "data.yaml", [own for own in ("train", "val") if (out / own).is_dir()]
    content = {split: f"{split}/{tile_folders[0]}" for split in splits}
    if len(tile_folders) == 2:
        content["infrared"] = f"{{split}}/{tile_folders[1]}"
    before = yaml.safe_load(read_text(path)) if path.exists() else {}
    files = (file for own in splits for file in (SplitFolder(out / own).whole / LABELS).iterdir())
    found = {row.words[:-2] for file in files for row in parse_rows(file, parse_dota)}
    names: dict[str, str] = {}
    for name in *before.get("names", ()), *sorted(found):
        names.setdefault(plain_name(str(name)), name)
    after = content | {"size": size} | before | {"names": list(names.values())}
    if after != before:
        write_text(path, yaml.safe_dump(after, allow_unicode=True, sort_keys=False))
    return path
