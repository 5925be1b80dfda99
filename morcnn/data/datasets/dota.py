"""DOTA (Xia et al., 2018), and any single images laid out like it."""

from pathlib import Path
from typing import Any

from mmrotate.datasets import DOTADataset
from mmrotate.registry import DATASETS

from morcnn.data.datasets.folders import FolderDataset
from morcnn.data.folders import locate_place
from morcnn.data.scan import Entry


@DATASETS.register_module()
class CheckedDOTADataset(FolderDataset):
    """Whole images as released, or their tiles. By default the 15 classes of v1.0.

    Args:
        images, labels: the folders. A test split may lack its labels.
        **options: see :class:`FolderDataset` and :class:`CheckedDataset`.
    """

    METAINFO = {"classes": DOTADataset.METAINFO["classes"]}

    def __init__(
        self,
        data_root: str | Path,
        *,
        images: str = "{split}/images",
        labels: str | None = "{split}/labelTxt",
        label_format: str = "auto",
        **options: Any,
    ) -> None:
        super().__init__(
            data_root, image_folders=[images], labels=labels, label_format=label_format, **options
        )

    def entries(self) -> list[Entry]:
        if self.test_mode and self.split == "test" and not self.holdout:
            folders = self.label_folders.items()
            self.label_folders = {
                k: v
                for k, v in folders
                if locate_place(self.data_root, v.replace("{split}", "test"))
            }
        return super().entries()
