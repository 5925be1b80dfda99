"""Boxes of a whole batch in tensors of one size."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from morcnn.ops.boxes import from_horizontal
from morcnn.ops.device import constant

FILLER = (-1e4, -1e4, 1.0, 1.0, 0.0)
"""The box in unused places: far from any image, and safe to divide by."""


class Boxes(NamedTuple):
    """Labelled objects or proposals."""

    boxes: Tensor
    """(B, K, 5), with K at least 1."""
    labels: Tensor
    """(B, K); -1 in unused places."""

    @property
    def valid(self) -> Tensor:
        return self.labels >= 0

    @classmethod
    def from_instances(cls, images: Sequence[InstanceData], least_size: int = 1) -> "Boxes":
        tensors = [get_box_tensor(image.bboxes) for image in images]
        size, device = max(least_size, *map(len, tensors)), tensors[0].device
        boxes = constant(FILLER, device).repeat(len(images), size, 1)
        labels = torch.full(boxes.shape[:2], -1, device=device)
        for i, (image, own) in enumerate(zip(images, tensors, strict=True)):
            boxes[i, : len(own)] = from_horizontal(own) if own.shape[-1] == 4 else own
            labels[i, : len(own)] = image.get("labels", 0)
        return cls(boxes, labels)

    @classmethod
    def masked(cls, boxes: Tensor, valid: Tensor) -> "Boxes":
        """Proposals: ``boxes`` where ``valid``."""
        filled = torch.where(valid[..., None], boxes, constant(FILLER, boxes.device))
        return cls(filled, valid.long() - 1)


def take(values: Tensor, index: Tensor) -> Tensor:
    """``values[b, index[b, k]]``: (B, N, D), (B, K) -> (B, K, D)."""
    return values.gather(1, index[..., None].expand(-1, -1, values.shape[-1]))


def image_limits(samples: Sequence[Any], device: torch.device, shape: str = "img_shape") -> Tensor:
    """Each image's width and height, by default before padding: (B, 1, 2)."""
    sizes = (sample.get(shape) for sample in samples)
    return torch.stack([constant((float(s[1]), float(s[0])), device) for s in sizes])[:, None]
