"""Class-balanced sampling that also shows the backgrounds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmdet.datasets.samplers import ClassAwareSampler
from mmrotate.registry import DATA_SAMPLERS


def _classes_in(sample: dict[str, Any]) -> set[int]:
    if "annotations" in sample:
        return {c for labels in sample["annotations"].values() for c in labels.classes.tolist()}
    return {instance["bbox_label"] for instance in sample.get("instances", ())}


@DATA_SAMPLERS.register_module()
class ClassBalancedSampler(ClassAwareSampler):
    """mmdet's class-aware sampling, but each image without objects is drawn once an epoch.

    It also takes wrapped data sets, such as ``ConcatDataset``.
    """

    def get_cat2imgs(self) -> dict[int, list[int]]:
        images: dict[int, list[int]] = {c: [] for c in range(len(self.dataset.metainfo["classes"]))}
        self.backgrounds = []
        for index in range(len(self.dataset)):
            classes = _classes_in(self.dataset.get_data_info(index))
            for label in classes:
                images[label].append(index)
            if not classes:
                self.backgrounds.append(index)
        return images

    def __iter__(self) -> Iterator[int]:
        indices = np.array(list(super().__iter__()))
        own = self.backgrounds[self.rank :: self.world_size]
        rng = np.random.default_rng([self.seed, self.epoch, self.rank])
        indices[rng.permutation(len(indices))[: len(own)]] = own
        return iter(indices.tolist())
