"""HRSC2016 (Liu et al., 2017)."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.folders import FolderDataset
from morcnn.data.scan import Entry


@DATASETS.register_module()
class CheckedHRSCDataset(FolderDataset):
    """1,061 images of ships, as one class.

    ``split`` names a list in ``ImageSets``: train, val, trainval or test. The folders hold
    more images than the benchmark uses, so they are read by that list, or by ``ids``.
    """

    RELEASED = True
    METAINFO = {"classes": ("ship",)}

    def __init__(self, data_root: str | Path, *, split: str = "trainval", **options: Any) -> None:
        released: dict[str, Any] = {
            "image_folders": ["FullDataSet/AllImages"],
            "labels": "FullDataSet/Annotations",
        }
        super().__init__(data_root, split=split, label_format="hrsc", **(released | options))

    def entries(self) -> list[Entry]:
        if self.ids is None:
            self.ids = str(self.folder("ImageSets") / f"{self.split}.txt")
        return super().entries()
