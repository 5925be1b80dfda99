"""Data sets whose images and labels lie in parallel folders, matched by file stem."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.base import SHARED, CheckedDataset
from morcnn.data.folders import files_by_stem, find_folder
from morcnn.data.formats.dota import read_dota
from morcnn.data.formats.dronevehicle import read_dronevehicle
from morcnn.data.formats.robndbox import read_robndbox
from morcnn.data.formats.yolo import read_yolo
from morcnn.data.images import IMAGE_SUFFIXES
from morcnn.data.labels import Labels, Row, to_labels
from morcnn.data.scan import Entry, Reader
from morcnn.data.tiles import UNFINISHED, WHOLE, Tile
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.errors import ConfigError, DataError
from morcnn.modalities import MODALITIES

LABEL_FORMATS: dict[str, tuple[Reader, str]] = {
    "dota": (read_dota, ".txt"),
    "yolo": (read_yolo, ".txt"),
    "dronevehicle": (read_dronevehicle, ".xml"),
    "robndbox": (read_robndbox, ".xml"),
}


class FolderDataset(CheckedDataset):
    """Folders are relative to ``data_root``; ``{split}`` in a name stands for the split.

    Images named like tiles are merged for scoring, against the whole images' labels: those that
    ``morcnn split`` kept or, for tiles cut by another tool, the folder ``whole_labels``.

    Where neither ``{split}`` nor ``ids`` divides the images, ``holdout`` is the share of them that
    makes every split but train. It is chosen by a hash of the names, a tile going with its image.
    """

    FORMATS = LABEL_FORMATS

    def __init__(
        self,
        data_root: str | Path,
        *,
        image_folders: Sequence[str],
        labels: str | Mapping[str, str] | None,
        label_format: str,
        whole_labels: str | None = None,
        holdout: float = 0,
        **options: Any,
    ) -> None:
        if label_format not in self.FORMATS:
            raise ConfigError(
                f"label_format is '{label_format}'; it can be {', '.join(self.FORMATS)}."
            )
        if isinstance(labels, Mapping) and not set(labels) <= set(MODALITIES):
            raise ConfigError(
                f"labels names {list(labels)}; the label sets are visible and infrared."
            )
        self.image_folders, self.label_format = image_folders, label_format
        self.label_folders = (
            {SHARED: labels} if isinstance(labels, str | Path) else dict(labels or {})
        )
        if not 0 <= holdout < 1:
            raise ConfigError(f"holdout is {holdout}; it must be a share of the images, below 1.")
        self.whole_labels, self.holdout = whole_labels, holdout
        self.reader, self.label_suffix = self.FORMATS[label_format]
        super().__init__(data_root, **options)

    def folder(self, name: str) -> Path:
        return find_folder(self.data_root, str(name).replace("{split}", self.split))

    def entries(self) -> list[Entry]:
        folders = [
            self.folder(name) for name in (*self.image_folders, *self.label_folders.values())
        ]
        if (folders[0].parent / WHOLE / UNFINISHED).exists():
            raise DataError(f"{folders[0].parent} is only partly split; run morcnn split again.")
        count = len(self.image_folders)
        listings = [files_by_stem(folder, IMAGE_SUFFIXES) for folder in folders[:count]]
        listings += [files_by_stem(folder, [self.label_suffix]) for folder in folders[count:]]
        if self.ids is None:
            stems = sorted(set().union(*listings) - ({"classes"} - set(listings[0])))
        else:
            stems = [self._stem(name, listings[0]) for name in self.listed_ids(self.ids)]
        # YOLO's tools write no file for an image without objects.
        optional = [
            i >= count and self.label_format == "yolo" and bool(listings[i])
            for i in range(len(folders))
        ]
        entries = []
        for stem in stems:
            files = [listing.get(stem) for listing in listings]
            lacking = [i for i, file in enumerate(files) if not (file or optional[i])]
            if lacking:
                what = "image" if lacking[0] < count else "label file"
                known = next(filter(None, files), f"id {stem}")
                self.problems.append(f"{known}: no {what} of that name in {folders[lacking[0]]}")
                continue
            if None in files:
                self.notes["images with no label file taken as empty"] += 1
            images = tuple(map(str, files[:count]))
            sources: list[str | list[Row]] = [file or [] for file in files[count:]]
            name = os.path.basename(images[0]).rpartition(".")[0]
            entries.append(Entry(name, images, dict(zip(self.label_folders, sources, strict=True))))
        divided = self.ids is not None or "{split}" in str(self.image_folders[0])
        return self._own_share(entries) if self.holdout and not divided else entries

    def _own_share(self, entries: list[Entry]) -> list[Entry]:
        names = [tile.image if (tile := Tile.named(entry.id)) else entry.id for entry in entries]
        ranked = sorted(set(names), key=lambda name: hashlib.sha256(os.fsencode(name)).digest())
        held = set(ranked[: math.ceil(self.holdout * len(ranked))])
        return [
            e
            for e, name in zip(entries, names, strict=True)
            if (name in held) != (self.split == "train")
        ]

    def whole_annotations(self, images: Iterable[str]) -> dict[str, dict[str, Labels]]:
        """The label sets of the images that the tiles were cut from; empty if they are not at hand."""
        found: dict[str, dict[str, Labels]] = {}
        for name, tiles in self.label_folders.items():
            folder = self.folder(tiles)
            folder = (
                self.folder(self.whole_labels)
                if self.whole_labels
                else folder.parent / WHOLE / folder.name
            )
            if not folder.is_dir():
                return {}
            files, size = files_by_stem(folder, [".txt"]), (1 << 24, 1 << 24)
            for image in images:
                if (path := files.get(image.casefold())) is None:
                    raise DataError(f"{folder} has no labels for {image}, which has tiles.")
                rows = read_dota(path, self.class_table, size, Counter())
                found.setdefault(image, {})[name] = to_labels(rows, size, path, Counter())
        return found

    def load_data_list(self) -> list[dict[str, Any]]:
        samples = super().load_data_list()
        tiles = [tile for sample in samples if (tile := Tile.named(sample["img_id"]))]
        if self.test_mode and len(tiles) == len(samples):
            wholes = self.whole_annotations({tile.image for tile in tiles})
            truths = {
                image: chosen_labels(sets, samples[0]["label_set"])
                for image, sets in wholes.items()
            }
            for sample, tile in zip(samples, tiles, strict=True):
                truth = truths[tile.image]._asdict() if truths else None
                sample["whole"] = {"id": tile.image, "matrix": tile.to_whole, "truth": truth}
        return samples

    @staticmethod
    def _stem(name: str, images: Mapping[str, str]) -> str:
        """An id may be written as its image's file name or path."""
        name = name.casefold()
        return name if name in images else Path(name.replace("\\", "/")).stem


@DATASETS.register_module()
class TwoStreamDataset(FolderDataset):
    """A user's own pairs.

    Args:
        visible, infrared: the image folders.
        labels: one label folder, ``dict(visible=..., infrared=...)`` for two sets, or None.
        label_format: ``dota``, ``yolo`` (YOLO-OBB) or ``dronevehicle`` (XML).
        **options: see :class:`CheckedDataset`; ``classes`` is needed.
    """

    def __init__(
        self,
        data_root: str | Path,
        *,
        visible: str = "visible",
        infrared: str = "infrared",
        labels: str | Mapping[str, str] | None = "labels",
        label_format: str = "dota",
        **options: Any,
    ) -> None:
        folders = visible, infrared
        super().__init__(
            data_root, image_folders=folders, labels=labels, label_format=label_format, **options
        )
