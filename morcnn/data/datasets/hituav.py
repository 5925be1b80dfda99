"""HIT-UAV (Suo et al., 2023; CC BY 4.0)."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.folders import FolderDataset
from morcnn.data.folders import locate_folder
from morcnn.data.scan import Entry


@DATASETS.register_module()
class CheckedHITUAVDataset(FolderDataset):
    """2,898 thermal drone images of 640x512 pixels. ``DontCare`` is no class, and is dropped.

    ``data_root`` is the authors' ``rotate_xml`` folder, or their repository. ``split`` names a
    list in ``ImageSets/Main``: train, val, trainval or test.
    """

    RELEASED = True
    METAINFO = {"classes": ("Person", "Car", "Bicycle", "OtherVehicle")}
    ALIASES = {"DontCare": None}

    def __init__(self, data_root: str | Path, **options: Any) -> None:
        released: dict[str, Any] = {
            "image_folders": ["JPEGImages"],
            "labels": "Annotations",
            "label_format": "robndbox",
        }
        super().__init__(
            locate_folder(data_root, "rotate_xml") or data_root, **(released | options)
        )

    def entries(self) -> list[Entry]:
        if self.ids is None:
            self.ids = str(self.folder("ImageSets/Main") / f"{self.split}.txt")
        return super().entries()
