"""Settle how 16-bit infrared is scaled, once, so that training, scoring and prediction agree."""

import contextlib
from collections.abc import Sequence

import numpy as np
from mmengine import Config
from mmengine.logging import print_log
from mmrotate.registry import DATASETS

from morcnn.data.datasets.base import CheckedDataset
from morcnn.data.images import read_image
from morcnn.engine.config import dataset_configs
from morcnn.errors import DataError

_IMAGES_MEASURED = 100


def use_infrared_range(cfg: Config, value_range: Sequence[float] | None) -> None:
    """For the data sets that state none of their own."""
    for dataset in dataset_configs(cfg) if value_range else ():
        dataset["infrared_range"] = dataset.get("infrared_range") or value_range


def fit_infrared_range(cfg: Config) -> None:
    """Thermal cameras often fill a sliver of 16 bits, which bfloat16 would round to a few levels.

    If the training images span less than a quarter of the range, that span becomes black to white.
    """
    own = next(iter(dataset_configs(cfg, ("train_dataloader",))), None)
    if own is None or own.get("infrared_range"):
        return
    dataset = DATASETS.build({**own, "lazy_init": True})
    if not isinstance(dataset, CheckedDataset):
        return
    paths, ends = [entry.images[1] for entry in dataset.entries() if len(entry.images) == 2], []
    for path in paths[:: len(paths) // _IMAGES_MEASURED + 1]:
        with contextlib.suppress(DataError):  # the data set's own check names it
            if (image := read_image(path)).dtype != np.uint16:
                return
            if (values := image[image > 0]).size:  # zero is padding or no data
                ends += np.percentile(values, [0.1, 99.9]).tolist()
    if ends and (span := max(ends) - min(ends)) < 1 << 14:
        value_range = float(min(ends) - 0.1 * span) // 1, float(max(ends) + 0.1 * span) // 1 + 1
        print_log(f"16-bit infrared: using infrared_range={value_range}", logger="current")
        use_infrared_range(cfg, value_range)
