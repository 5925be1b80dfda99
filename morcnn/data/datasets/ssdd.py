"""SSDD (Zhang et al., 2021), in MMRotate's layout."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.folders import FolderDataset
from morcnn.data.holdout import block_share
from morcnn.data.scan import Entry
from morcnn.errors import ConfigError

_FOLDERS = {
    **dict.fromkeys(("train", "val", "trainval"), "train"),
    "test": "test/all",
    "inshore": "test/inshore",
    "offshore": "test/offshore",
}


@DATASETS.register_module()
class CheckedSSDDDataset(FolderDataset):
    """1,160 SAR images of ships: 928 in ``trainval`` and 232 in ``test``.

    The release has no validation split. ``val`` is every tenth block of 20 names in ``trainval``,
    and ``train`` is the rest. ``inshore`` and ``offshore`` are the two parts of ``test``.
    """

    RELEASED = True
    METAINFO = {"classes": ("ship",)}

    def __init__(self, data_root: str | Path, *, split: str = "train", **options: Any) -> None:
        if split not in _FOLDERS:
            raise ConfigError(f"split is '{split}'; SSDD has {', '.join(_FOLDERS)}.")
        released: dict[str, Any] = {
            "image_folders": [f"{_FOLDERS[split]}/images"],
            "labels": f"{_FOLDERS[split]}/labelTxt",
            "label_format": "dota",
        }
        super().__init__(data_root, split=split, **(released | options))

    def entries(self) -> list[Entry]:
        entries = super().entries()
        return (
            entries
            if self.ids is not None
            else block_share(entries, self.split, block=20, every=10)
        )
