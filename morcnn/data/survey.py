"""What a data set holds, and how its two label sets agree."""

from collections import Counter
from typing import Any

import numpy as np

from morcnn.data.datasets.base import CheckedDataset
from morcnn.data.labels import Labels
from morcnn.data.transforms.cmlf import match

AGREEMENTS = {
    "matched": "infrared boxes with a visible box of their class above IoU 0.7",
    "relabelled": "infrared boxes that CMLF gives the visible box's class",
    "infrared only": "infrared boxes with no visible box above 0.7",
    "added": "visible boxes that CMLF adds",
    "near misses": "of those added, the ones above IoU 0.3 with an unmatched infrared box: likely doubles",
}


def agreement(visible: Labels, infrared: Labels) -> Counter[str]:
    iou, pairs = match(visible, infrared)
    matched, added = pairs.any(0), np.logical_not(pairs.any(1))
    same = (
        visible.classes[iou.argmax(0)[matched]] == infrared.classes[matched]
        if matched.any()
        else np.zeros(0, bool)
    )
    counts = same, ~same, ~matched, added, (iou[added][:, ~matched] > 0.3).any(1)
    return Counter({name: int(which.sum()) for name, which in zip(AGREEMENTS, counts, strict=True)})


def survey(dataset: CheckedDataset) -> dict[str, Any]:
    classes, agreed = dataset.metainfo["classes"], Counter[str]()
    counts: dict[str, Any] = {}
    empty = 0
    for sets in (dataset.get_data_info(i)["annotations"] for i in range(len(dataset))):
        for name, labels in sets.items():
            counts[name] = counts.get(name, 0) + np.bincount(labels.classes, minlength=len(classes))
        empty += not any(len(labels.classes) for labels in sets.values())
        if len(sets) == 2:
            agreed.update(agreement(sets["visible"], sets["infrared"]))
    return {
        "samples": len(dataset),
        "without_objects": empty,
        "objects": {
            name: dict(zip(classes, own.tolist(), strict=True)) for name, own in counts.items()
        },
        "agreement": dict(agreed),
        "repairs": dict(dataset.notes),
        "problems": dataset.problems,
    }
