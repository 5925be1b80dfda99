"""Apply a stock head's loss modules to a padded batch of samples."""

from typing import Any

import torch
from mmdet.models.losses import CrossEntropyLoss, L1Loss, SmoothL1Loss
from torch import Tensor

from morcnn.fast import coding
from morcnn.fast.sampling import Samples
from morcnn.fast.takeover import require_unchanged, require_values

CLASS_LOSSES = {CrossEntropyLoss}
"""Those to which an RoI with no weight makes no difference."""


def check_losses(head: Any, *, sigmoid: bool) -> None:
    require_unchanged(head.loss_cls, CLASS_LOSSES)
    require_values(head.loss_cls, reduction="mean", use_sigmoid=sigmoid, use_mask=False)
    require_unchanged(head.loss_bbox, (SmoothL1Loss, L1Loss))
    require_values(head.loss_bbox, reduction="mean")
    require_values(head, reg_decoded_bbox=False)


def box_loss(head: Any, priors: Tensor, deltas: Tensor, samples: Samples, count: Tensor) -> Tensor:
    """The regression loss of the positives, over ``count``."""
    positive = samples.positive
    targets = torch.where(positive[..., None], samples.targets, priors)
    targets = coding.encode(head.bbox_coder, priors, targets)
    # mmdet's losses would stop to look at a weight argument, so the mask is applied here.
    losses = head.loss_bbox(
        deltas.float().flatten(0, 1), targets.flatten(0, 1), reduction_override="none"
    )
    losses = losses.view(*positive.shape, -1).sum(-1)
    return torch.where(positive, losses, 0).sum() / count


def class_loss(
    head: Any, logits: Tensor, targets: Tensor, samples: Samples, count: Tensor
) -> Tensor:
    """``targets`` is (B, K) class indices, or binary and shaped like the logits."""
    weights = samples.used.float().view(targets.shape).flatten(0, 1)
    return head.loss_cls(
        logits.float().flatten(0, 1), targets.flatten(0, 1), weights, avg_factor=count
    )
