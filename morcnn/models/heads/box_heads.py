"""Call a box head that may relate an image's RoIs to each other."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor


def rois_per_image(rois: Tensor) -> list[int]:
    """``rois`` are in the order of their images, whose index is their first column."""
    return rois[:, 0].long().bincount().tolist()


def run_box_head(
    head: Any, pooled: Tensor, counts: Sequence[int], valid: Tensor | None = None, **more: Tensor
) -> tuple[Tensor, Tensor]:
    """Logits and deltas. A head that sets ``relates_rois`` is also told how many of the RoIs each
    image has and, in a padded batch, which are ``valid``."""
    if getattr(head, "relates_rois", False):
        return head(pooled, counts=counts, valid=valid, **more)
    return head(pooled, **more)
