"""Each class's size, shape and counts, and their combination index (Eq. 3)."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from morcnn.data.datasets.base import CheckedDataset
from morcnn.data.labels import Labels
from morcnn.data.tiles import Tile
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.errors import ConfigError, DataError

_LEAST_DENOMINATOR = 1e-3


def combination_index(size: Any, aspect_ratio: Any, instances: Any, images: Any) -> Any:
    """``sqrt(size) / (aspect_ratio - 1 / mean(aspect_ratio)) · ln(instances / images)`` per class.

    A class with no instances gets NaN and stays out of the mean. The denominator vanishes only if
    every box of every class is square; it is kept at 0.001 or more, which keeps the classes' order.
    Returns an array, or a differentiable tensor if any argument is one.

    Args:
        size: the mean box area in pixels.
        aspect_ratio: the mean of long side over short side.
        instances: the number of objects.
        images: the number of images that hold one.
    """
    given = size, aspect_ratio, instances, images
    columns = [
        x.double() if torch.is_tensor(x) else torch.tensor(np.array(x, float)) for x in given
    ]
    if len({column.shape for column in columns}) > 1 or columns[0].ndim != 1:
        raise ValueError("size, aspect_ratio, instances and images need one value per class each")
    present = columns[2] > 0
    area, ratio, objects, holders = (column[present] for column in columns)
    if not ((area > 0) & (ratio >= 1) & (holders > 0)).all():
        raise ValueError("a class with instances needs size > 0, aspect_ratio >= 1 and images > 0")
    denominator = (ratio - 1 / ratio.mean()).clamp(min=_LEAST_DENOMINATOR)
    values = area.sqrt() / denominator * (objects / holders).log()
    index = torch.full_like(columns[0], torch.nan).masked_scatter(present, values)
    return index if any(map(torch.is_tensor, given)) else index.numpy()


class ClassStatistics(NamedTuple):
    classes: Sequence[str]
    size: np.ndarray
    aspect_ratio: np.ndarray
    instances: np.ndarray
    images: np.ndarray
    index: np.ndarray  # type: ignore[assignment]


def of_labels(images: Iterable[Labels], classes: Sequence[str]) -> ClassStatistics:
    totals = np.zeros((4, len(classes)))
    for boxes, labels, _ in images:
        long, short = boxes[:, 2:4].max(1).astype(float), boxes[:, 2:4].min(1).astype(float)
        for total, weights in zip(totals, (long * short, long / short, None), strict=False):
            total += np.bincount(labels, weights, len(classes))
        totals[3, np.unique(labels)] += 1
    instances, holders = totals[2:].astype(int)
    if not instances.any():
        raise DataError("The training set has no objects to divide.")
    size, ratio = totals[:2] / np.where(instances, instances, np.nan)
    return ClassStatistics(
        classes, size, ratio, instances, holders, combination_index(size, ratio, instances, holders)
    )


def _labels_of(dataset: Any) -> Iterable[Labels]:
    """Tiles overlap and would count objects twice, so their whole images are used where known."""
    if not isinstance(dataset, CheckedDataset):
        raise ConfigError(
            f"Subspaces are computed from morcnn's data sets, not {type(dataset).__name__}."
        )
    samples = [dataset.get_data_info(i) for i in range(len(dataset))]
    sets = [sample["annotations"] for sample in samples]
    if all(tiles := [Tile.named(sample["img_id"]) for sample in samples]):
        sets = (
            list(dataset.whole_annotations({tile.image for tile in tiles if tile}).values()) or sets
        )
    return (chosen_labels(own, samples[0]["label_set"]) for own in sets)


def of_datasets(datasets: Sequence[Any]) -> ClassStatistics:
    labels = [own for dataset in datasets for own in _labels_of(dataset)]
    return of_labels(labels, datasets[0].metainfo["classes"])
