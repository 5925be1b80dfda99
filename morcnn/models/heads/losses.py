"""Apply a stock head's loss modules to a padded batch of samples."""

from typing import Any

import torch
from torch import Tensor

from morcnn.models.heads import coding
from morcnn.models.heads.sampling import Samples


def box_loss(head: Any, priors: Tensor, deltas: Tensor, samples: Samples) -> Tensor:
    """The regression loss of the positives, over the number of samples, as in mmdet."""
    positive = samples.positive
    targets = torch.where(positive[..., None], samples.targets, priors)
    if head.reg_decoded_bbox:
        predicted = coding.decode(head.bbox_coder, priors, deltas)
    else:
        predicted, targets = deltas.float(), coding.encode(head.bbox_coder, priors, targets)
    # mmdet's losses would stop to look at a weight argument, so the mask is applied here.
    losses = head.loss_bbox(
        predicted.flatten(0, 1), targets.flatten(0, 1), reduction_override="none"
    )
    losses = losses.view(*positive.shape, -1).sum(-1)
    return torch.where(positive, losses, 0).sum() / samples.used.sum().clamp(min=1)


def class_loss(head: Any, logits: Tensor, targets: Tensor, samples: Samples) -> Tensor:
    """``targets`` is (B, K) class indices, or binary and shaped like the logits."""
    weights = samples.used.float().view(targets.shape).flatten(0, 1)
    count = weights.sum().clamp(min=1)
    return head.loss_cls(
        logits.float().flatten(0, 1), targets.flatten(0, 1), weights, avg_factor=count
    )
