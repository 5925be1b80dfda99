"""Data sets whose images and labels lie in parallel folders, matched by file stem."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.base import CheckedDataset
from morcnn.data.folders import find_folder, locate_place
from morcnn.data.formats.dota import read_dota, read_numbered_dota
from morcnn.data.formats.label_files import (
    AUTO,
    LABEL_FORMATS,
    LISTING_FORMATS,
    LabelFormat,
    check_format_name,
    listing_file,
    recognise_format,
)
from morcnn.data.formats.listing import ListedImage
from morcnn.data.holdout import held_out
from morcnn.data.label_places import label_places
from morcnn.data.labels import Labels, to_labels
from morcnn.data.listed_labels import listed_by_stem
from morcnn.data.modalities import MODALITIES, SHARED
from morcnn.data.pairing import Pairing, files_by_stem
from morcnn.data.patterns import split_pattern
from morcnn.data.scan import Entry
from morcnn.data.split_folder import SplitFolder
from morcnn.data.tiles import Tile
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.errors import ConfigError, DataError

_VALIDATION_NAMES = ("val", "valid", "validation")


class FolderDataset(CheckedDataset):
    """Folders are relative to ``data_root``; ``{split}`` in a name stands for the split.
    A name may end in a pattern, and the labels may be one file.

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
        check_format_name(label_format)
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
        present = filter(None, (locate_place(self.data_root, own) for own in names))
        return next(present, None) or find_folder(self.data_root, names[0])

    def _tile_format(self, folder: Path) -> LabelFormat | None:
        """``morcnn split`` writes DOTA text; its tiles also take their source's ``label_format``."""
        if (tiles := SplitFolder.around(folder)) is None:
            return None
        if tiles.unfinished.exists():
            raise DataError(f"{tiles.root} is only partly split; run morcnn split again.")
        if self.description.border:
            raise ConfigError(f"{folder} holds tiles, which have no border to crop; set border=0.")
        if self.label_format not in (AUTO, "dota", tiles.source_format):
            return None
        return LabelFormat(
            read_numbered_dota if tiles.source_format == "yolo" else read_dota, ".txt"
        )

    def entries(self) -> list[Entry]:
        images = list(map(self.folder, self.image_folders))
        labels = {name: self.folder(own) for name, own in self.label_folders.items()}
        name, of_tiles = self.label_format, self._tile_format(images[0])
        if name == AUTO:
            name = recognise_format(next(iter(labels.values()))) if labels else "dota"
        if labels and name in LISTING_FORMATS:
            entries = self._listed_entries(images, labels, name)
        else:
            label_format = of_tiles or LABEL_FORMATS.get(name, LABEL_FORMATS["dota"])
            entries = self._paired_entries(images, labels, label_format, name == "yolo")
        return self._own_share(entries) if self.holdout and self.split != "all" else entries

    def _pair(self, *arguments: Any, **options: Any) -> Pairing:
        pairing = Pairing(*arguments, one_file=self.description.bands_differ, **options)
        if others := pairing.passed_over:
            self.notes[f"files of other kinds left out, such as {others[0]}"] += len(others)
        return pairing

    def _serving_other_splits(self, images: list[Path], labels: dict[str, Path]) -> set[Path]:
        """The folders that may hold more than this split's files."""
        if "{split}" in str(self.image_folders[0]):
            names = *self.image_folders, *self.label_folders.values()
            places = zip((*images, *labels.values()), names, strict=True)
            return {place for place, name in places if "{split}" not in str(name)}
        return set(labels.values()) - {images[0]} if self.shared_labels else set()

    def _paired_entries(
        self, images: list[Path], labels: dict[str, Path], kind: LabelFormat, optional: bool
    ) -> list[Entry]:
        """With a label file for each image."""
        if file := next(filter(Path.is_file, labels.values()), None):
            raise DataError(f"{file} is not in COCO's or CVAT's format; name the labels' folder.")
        self.reader, places = kind.read, label_places(labels, images, kind.suffix)
        pairing = self._pair(images, list(places.values()), kind.suffix, labels_optional=optional)
        if self.ids is not None:
            stems = pairing.listed_stems(self.listed_ids(self.ids))
        else:
            shared = self._serving_other_splits(images, labels)
            shared |= {own for own in places.values() if split_pattern(own)[0] in shared}
            stems = pairing.stems(shared)
        entries = []
        for name, files, label_files, problem in map(pairing.group, stems):
            if problem:
                self.problems.append(problem)
                continue
            if None in label_files:
                self.notes["images with no label file taken as empty"] += 1
            sets: Any = zip(places, [path or [] for path in label_files], strict=True)
            entries.append(Entry(name, tuple(map(str, files)), dict(sets)))
        return entries

    def _listed_entries(
        self, images: list[Path], labels: dict[str, Path], label_format: str
    ) -> list[Entry]:
        """With one label file for all, which also says which images there are."""
        pairing, sets = self._pair(images), dict[str, dict[str, ListedImage]]()
        for name, place in labels.items():
            path = listing_file(place, label_format)
            found = listed_by_stem(path, label_format, self.class_table, pairing, self.notes)
            unowned = found.pop(None, {})
            owned = {own: found[i] | unowned for i, own in enumerate(MODALITIES) if i in found}
            sets |= owned or {name: unowned}
        stems = sorted({stem for listed in sets.values() for stem in listed})
        unlisted = len(pairing.images[0].keys() - stems)
        self.notes += Counter({"images that the label file does not list left out": unlisted})
        if self.ids is not None:
            stems = pairing.listed_stems(self.listed_ids(self.ids))
        elif self._serving_other_splits(images, labels) & set(labels.values()):
            stems = [stem for stem in stems if stem in pairing.images[0]]
        entries = []
        for stem in stems:
            group = pairing.group(stem)
            if group.problem or not all(stem in listed for listed in sets.values()):
                self.problems.append(group.problem or f"{group.images[0]}: not listed in {path}")
                continue
            own = {name: listed[stem] for name, listed in sets.items()}
            rows: Any = {k: x.rows + x.crowds if self.test_mode else x.rows for k, x in own.items()}
            sizes = {name: image.size for name, image in own.items()}
            entries.append(Entry(group.name, tuple(map(str, group.images)), rows, sizes))
        return entries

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
                folder, read = self.folder(self.whole_labels), LABEL_FORMATS["dota"].read
            elif (tiles := SplitFolder.around(folder)) and tiles.whole_labels(folder).is_dir():
                folder, read = (
                    tiles.whole_labels(folder),
                    (self._tile_format(folder) or LABEL_FORMATS["dota"]).read,
                )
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
        visible, infrared: the image folders, or patterns such as ``flight/*_T.JPG``.
        labels: one label folder or file, ``dict(visible=..., infrared=...)`` for two sets, or None.
        label_format: one of those in docs/datasets.md. By default as the content shows.
        **options: see :class:`CheckedDataset`; ``classes`` is needed.
    """

    def __init__(
        self,
        data_root: str | Path,
        *,
        visible: str = "visible",
        infrared: str = "infrared",
        labels: str | Mapping[str, str] | None = "labels",
        label_format: str = AUTO,
        **options: Any,
    ) -> None:
        folders = visible, infrared
        super().__init__(
            data_root, image_folders=folders, labels=labels, label_format=label_format, **options
        )
