"""OGSOD-1.0 (Wang et al., 2023)."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.folders import TwoStreamDataset


@DATASETS.register_module()
class TwoStreamOGSODDataset(TwoStreamDataset):
    """Optical and SAR pairs of 256x256 pixels with one label set. ``split`` is train or test.

    ``data_root`` holds both downloads: the images and the oriented labels. The folder names
    come from others' loaders, not from the files; ``visible``, ``infrared`` and ``labels`` change them.
    """

    RELEASED = True
    METAINFO = {"classes": ("bridge", "storage_tank", "harbor")}

    def __init__(self, data_root: str | Path, **options: Any) -> None:
        released: dict[str, Any] = {
            "visible": "OGSOD-1.0/rgb/images/{split}",
            "infrared": "OGSOD-1.0/sar/images/{split}",
            "labels": "OGSOD-1.0(obb_label)/{split}/labelTxt",
        }
        super().__init__(data_root, **(released | options))

    def folder(self, name: str) -> Path:
        """``data_root`` may also be ``OGSOD-1.0`` itself, with the labels in it or beside it."""
        root, (top, _, rest) = Path(self.data_root), name.partition("/")
        if (root / "sar").is_dir() and top == "OGSOD-1.0":
            return super().folder(rest)
        beside = not any(root.glob(f"{top}*")) and (root / "sar").is_dir()
        return super().folder(f"../{name}" if beside else name)
