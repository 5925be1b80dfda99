"""MSRS (Tang et al., 2022), with upright boxes in YOLO's text."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.folders import TwoStreamDataset
from morcnn.data.holdout import block_share
from morcnn.data.scan import Entry
from morcnn.errors import ConfigError

_FOLDERS = {**dict.fromkeys(("train", "val", "trainval"), "train"), "test": "test"}


@DATASETS.register_module()
class TwoStreamMSRSDataset(TwoStreamDataset):
    """Street-level visible and thermal pairs of 640x480 pixels, by day and by night.

    ``train`` and ``test`` each hold ``visible``, ``infrared`` and ``labels``. There is no validation
    split: ``val`` is every fifth block of 15 names in ``trainval``, and ``train`` is the rest.
    """

    RELEASED = True
    METAINFO = {"classes": ("person", "bicycle", "car")}

    def __init__(self, data_root: str | Path, *, split: str = "train", **options: Any) -> None:
        if split not in _FOLDERS:
            raise ConfigError(f"split is '{split}'; MSRS has {', '.join(_FOLDERS)}.")
        released: dict[str, Any] = {
            name: f"{_FOLDERS[split]}/{name}" for name in ("visible", "infrared", "labels")
        }
        super().__init__(data_root, split=split, **(released | {"label_format": "yolo"} | options))

    def entries(self) -> list[Entry]:
        entries = super().entries()
        return (
            entries if self.ids is not None else block_share(entries, self.split, block=15, every=5)
        )
