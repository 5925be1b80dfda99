"""VEDAI (Razakarivony and Jurie, 2016)."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.base import CheckedDataset
from morcnn.data.folders import find_folder
from morcnn.data.formats.vedai import CLASS_IDS, read_vedai, read_vedai_combined
from morcnn.data.labels import Row
from morcnn.data.modalities import SHARED
from morcnn.data.pairing import files_by_stem
from morcnn.data.scan import Entry
from morcnn.errors import ConfigError, DataError


@DATASETS.register_module()
class TwoStreamVEDAIDataset(CheckedDataset):
    """About 1,250 colour and near-infrared pairs with one label set, in ten folds.

    An image's own label file is preferred to the combined one. The seven motorcycles and buses
    lie outside the nine classes and are dropped.

    Args:
        fold: 1 to 10, or the name N of any lists ``N.txt`` and ``Ntest.txt`` beside the folds.
        split: train or test.
        resolution: 512 or 1024.
        **options: see :class:`CheckedDataset`. ``ids`` takes the place of a fold.
    """

    RELEASED = True
    METAINFO = {"classes": tuple(CLASS_IDS.values())[:9]}
    ALIASES = {"motorcycle": None, "bus": None}

    def __init__(
        self,
        data_root: str | Path,
        *,
        fold: int | str = 1,
        split: str = "train",
        resolution: int = 512,
        **options: Any,
    ) -> None:
        if split not in ("train", "test"):
            raise ConfigError(f"split is '{split}'; VEDAI has train and test.")
        name = f"fold{int(fold):02d}" if str(fold).isdecimal() else str(fold)
        self.id_list, self.resolution = name + ("test" if split == "test" else ""), resolution
        listed = options.get("ids") is not None or options.get("ann_file")
        super().__init__(data_root, split=split if listed else self.id_list, **options)

    def entries(self) -> list[Entry]:
        image_folder = find_folder(self.data_root, f"Vehicules{self.resolution}")
        label_folder = find_folder(self.data_root, f"Annotations{self.resolution}")
        images, texts = files_by_stem(image_folder, [".png"]), files_by_stem(label_folder, [".txt"])
        source = self._id_file(label_folder, texts) if self.ids is None else self.ids
        listed = self.listed_ids(source)
        if wrong := [name for name in listed if not name.isdecimal()]:
            raise DataError(f"{source}: {wrong[0][:40]!r} is not a VEDAI id, such as 00000042")
        names = list(dict.fromkeys(f"{int(name):08d}" for name in listed))
        combined: dict[int, list[Row]] = {}
        wanted = {int(name) for name in names if name not in texts}
        if wanted and (path := texts.get(f"annotation{self.resolution}")):
            combined = read_vedai_combined(path, wanted, self.class_table, self.notes)
        entries = []
        for name in names:
            pair = images.get(f"{name}_co"), images.get(f"{name}_ir")
            try:
                if not (pair[0] and pair[1]):
                    raise DataError(
                        f"{image_folder / name}_{'ir' if pair[0] else 'co'}.png: no such file"
                    )
                own = texts.get(name)
                rows = (
                    read_vedai(own, self.class_table, self.notes)
                    if own
                    else combined.get(int(name))
                )
            except DataError as error:
                self.problems.append(str(error))
                continue
            if rows is None:  # every VEDAI image holds objects, so this is no empty image
                self.notes[f"image with no oriented labels left out ({name})"] += 1
            else:
                entries.append(Entry(name, (pair[0], pair[1]), {SHARED: rows}))
        return entries

    def _id_file(self, label_folder: Path, texts: dict[str, str]) -> Path:
        """Both resolutions have the same folds, and some copies keep them with the 512 labels only."""
        own = Path(texts.get(self.id_list.casefold(), label_folder / f"{self.id_list}.txt"))
        other = Path(self.data_root, "Annotations512", own.name)
        return (other if other.exists() and not own.exists() else own).absolute()
