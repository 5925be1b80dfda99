"""DroneVehicle (Sun et al., 2022)."""

from pathlib import Path
from typing import Any

from mmrotate.registry import DATASETS

from morcnn.data.datasets.folders import TwoStreamDataset


@DATASETS.register_module()
class TwoStreamDroneVehicleDataset(TwoStreamDataset):
    """28,439 pairs of 640x512 pixels inside a 100 px border, each modality labelled on its own.

    ``split`` is train, val or test. A folder's suffix ``r`` means infrared. The released train split
    has empty and truncated images and labels without images, so training leaves those out.
    """

    RELEASED = True
    METAINFO = {"classes": ("car", "truck", "bus", "van", "freight-car")}
    ALIASES = {"feright car": "freight-car", "feright": "freight-car", "truvk": "truck", "*": None}

    def __init__(self, data_root: str | Path, **options: Any) -> None:
        released: dict[str, Any] = {
            "visible": "{split}/{split}img",
            "infrared": "{split}/{split}imgr",
            "labels": {"visible": "{split}/{split}label", "infrared": "{split}/{split}labelr"},
            "label_format": "dronevehicle",
            "border": 100,
            "skip_bad": options.get("split", "train") == "train" and not options.get("test_mode"),
        }
        super().__init__(data_root, **(released | options))
