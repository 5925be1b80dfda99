"""Data sets whose images and labels lie in parallel folders, matched by file stem."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.base import SHARED, CheckedDataset
from morcnn.data.folders import find_folder, locate_folder
from morcnn.data.formats.dota import read_dota, read_numbered_dota
from morcnn.data.formats.label_files import LabelFormat, named_format
from morcnn.data.holdout import held_out
from morcnn.data.labels import Labels, to_labels
from morcnn.data.modalities import MODALITIES
from morcnn.data.pairing import Pairing, files_by_stem
from morcnn.data.scan import Entry
from morcnn.data.split_folder import SplitFolder
from morcnn.data.tiles import Tile
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.errors import ConfigError, DataError

_VALIDATION_NAMES = ("val", "valid", "validation")


class FolderDataset(CheckedDataset):
    """Folders are relative to ``data_root``; ``{split}`` in a name stands for the split.

    Images named like tiles are merged for scoring, against the whole images' labels: those that
    ``morcnn split`` kept or, for tiles cut by another tool, the folder ``whole_labels``.

    Args:
        holdout: where no ``{split}`` divides the images, the share of them that makes every split
            but ``train`` and ``all``. It is chosen by a hash of the names. Tiles and augmented
            copies go with their image.
        shared_labels: the label folders also serve images that lie elsewhere.
    """

    def __init__(
        self,
        data_root: str | Path,
        *,
        image_folders: Sequence[str],
        labels: str | Mapping[str, str] | None,
        label_format: str,
        whole_labels: str | None = None,
        holdout: float = 0,
        shared_labels: bool = False,
        **options: Any,
    ) -> None:
        self.reader = named_format(label_format).read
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
        divided = any("{split}" in str(own) for own in (image_folders[0], options.get("ids")))
        self.holdout = 0 if divided else holdout
        self.whole_labels, self.shared_labels = whole_labels, shared_labels
        self.paired = len(image_folders) == 2
        super().__init__(data_root, **options)

    def folder(self, name: str) -> Path:
        splits = _VALIDATION_NAMES if self.split == "val" else [self.split]
        names = [str(name).replace("{split}", split) for split in splits]
        present = (own for own in names if locate_folder(self.data_root, own))
        return find_folder(self.data_root, next(present, names[0]))

    def _format_in(self, images: Path) -> LabelFormat:
        """``morcnn split`` writes DOTA text; its tiles also take their source's ``label_format``."""
        if (tiles := SplitFolder.around(images)) is None:
            return named_format(self.label_format)
        if tiles.unfinished.exists():
            raise DataError(f"{tiles.root} is only partly split; run morcnn split again.")
        if self.label_format not in ("dota", tiles.source_format):
            return named_format(self.label_format)
        return LabelFormat(
            read_numbered_dota if tiles.source_format == "yolo" else read_dota, ".txt"
        )

    def entries(self) -> list[Entry]:
        names = *self.image_folders, *self.label_folders.values()
        folders, count = list(map(self.folder, names)), len(self.image_folders)
        self.reader, suffix = self._format_in(folders[0])
        if self.description.border and SplitFolder.around(folders[0]):
            raise ConfigError(
                f"{folders[0]} holds tiles, which have no border to crop; set border=0."
            )
        optional = self.label_format == "yolo"
        pairing = Pairing(folders[:count], folders[count:], suffix, labels_optional=optional)
        if self.ids is not None:
            stems = pairing.listed_stems(self.listed_ids(self.ids))
        elif "{split}" in str(names[0]):
            undivided = [f for f, n in zip(folders, names, strict=True) if "{split}" not in str(n)]
            stems = pairing.stems(shared=undivided)
        else:
            stems = pairing.stems(
                shared=set(folders[count:]) - {folders[0]} if self.shared_labels else ()
            )
        if others := pairing.passed_over:
            self.notes[f"files of other kinds left out, such as {others[0]}"] += len(others)
        entries = []
        for name, images, labels, problem in map(pairing.group, stems):
            if problem:
                self.problems.append(problem)
                continue
            if None in labels:
                self.notes["images with no label file taken as empty"] += 1
            sets: Any = zip(self.label_folders, [path or [] for path in labels], strict=True)
            entries.append(Entry(name, tuple(map(str, images)), dict(sets)))
        return self._own_share(entries) if self.holdout and self.split != "all" else entries

    def _own_share(self, entries: list[Entry]) -> list[Entry]:
        tops = {entry.id.casefold().partition("/")[0] for entry in entries if "/" in entry.id}
        if "train" in tops and tops & {*_VALIDATION_NAMES, "test"}:
            folder = self.image_folders[0]
            raise DataError(
                f"{Path(self.data_root, folder)} is divided into splits already, which a holdout "
                f"would mix. Name the folders as '{folder}/{{split}}' and so on."
            )
        held = held_out([entry.id for entry in entries], self.holdout)
        if self.split == "train" and len(held) == len(entries) > 0:
            raise DataError(
                f"holdout={self.holdout} leaves none of the {len(entries):,} images in "
                f"{self.data_root} to train on. Tiles and copies such as a_aug1 go with their original."
            )
        own = [entry for entry in entries if (entry.id in held) != (self.split == "train")]
        if self.split != "train":
            count = f"{len(own):,} of {len(entries):,}"
            self.share = f"the {count} that holdout={self.holdout} keeps from training"
        return own

    def whole_annotations(self, images: Iterable[str]) -> dict[str, dict[str, Labels]]:
        """The label sets of the images that the tiles were cut from; empty if they are not at hand."""
        found: dict[str, dict[str, Labels]] = {}
        for name, folder in ((name, self.folder(own)) for name, own in self.label_folders.items()):
            if self.whole_labels:
                folder, read = self.folder(self.whole_labels), named_format("dota").read
            elif (tiles := SplitFolder.around(folder)) and tiles.whole_labels(folder).is_dir():
                folder, read = tiles.whole_labels(folder), self._format_in(folder).read
            else:
                return {}
            files, size = files_by_stem(folder, [".txt"]), (1 << 24, 1 << 24)
            for image in images:
                if (path := files.get(image.casefold())) is None:
                    raise DataError(f"{folder} has no labels for {image}, which has tiles.")
                rows = read(path, self.class_table, size, Counter())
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


@DATASETS.register_module()
class TwoStreamDataset(FolderDataset):
    """A user's own pairs.

    Args:
        visible, infrared: the image folders.
        labels: one label folder, ``dict(visible=..., infrared=...)`` for two sets, or None.
        label_format: ``dota``, ``yolo`` (YOLO-OBB), or XML: ``robndbox`` or ``dronevehicle``.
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
