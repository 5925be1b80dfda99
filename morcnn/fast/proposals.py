"""An RPN's padded proposals, behind the list that mmdet passes from one stage to the next."""

import functools
from collections import UserList
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.structures import InstanceData
from mmrotate.structures.bbox import RotatedBoxes
from torch import Tensor

from morcnn.fast.batches import Boxes
from morcnn.ops.boxes import enclosing


class Proposals(UserList[InstanceData]):
    """The list is made only if someone looks at it, because that waits for the GPU."""

    padded: Boxes
    logits: Tensor
    horizontal: bool

    @classmethod
    def of(cls, padded: Boxes, logits: Tensor, horizontal: bool) -> "Proposals":
        proposals = cls.__new__(cls)
        proposals.padded, proposals.logits, proposals.horizontal = padded, logits, horizontal
        return proposals

    @functools.cached_property
    def data(self) -> list[InstanceData]:  # type: ignore[override]
        images = []
        for boxes, logits, valid in zip(
            self.padded.boxes, self.logits, self.padded.valid, strict=True
        ):
            own = (
                HorizontalBoxes(enclosing(boxes[valid]))
                if self.horizontal
                else RotatedBoxes(boxes[valid])
            )
            image = InstanceData(bboxes=own)
            image.scores = logits[valid].sigmoid()
            image.labels = torch.zeros_like(image.scores, dtype=torch.long)
            images.append(image)
        return images

    def __copy__(self) -> Any:
        return list(self)


def padded(proposals: Sequence[InstanceData]) -> Boxes:
    """Whoever has looked at the list may have changed it."""
    if isinstance(proposals, Proposals) and "data" not in vars(proposals):
        return proposals.padded
    return Boxes.from_instances([InstanceData(bboxes=own.bboxes) for own in proposals])
