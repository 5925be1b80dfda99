"""Focal and GHM losses in an RoI head: the paper's Table 2 compares with them."""

import math
from typing import Any

import torch.nn.functional as F
from mmdet.models.losses import GHMC, accuracy
from mmrotate.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class SigmoidRoILoss(nn.Module):
    """Adapts mmdet's FocalLoss or GHMC to a box head, which would otherwise score by softmax.

    As in RetinaNet, each class starts at probability ``prior`` and the focal loss is per positive.
    """

    custom_cls_channels = custom_activation = custom_accuracy = True

    def __init__(self, *, loss: dict[str, Any], prior: float = 0.01) -> None:
        super().__init__()
        self.loss, self.shift = MODELS.build(loss), math.log(prior / (1 - prior))

    def get_cls_channels(self, num_classes: int) -> int:
        return num_classes

    def get_activation(self, logits: Tensor) -> Tensor:
        scores = (logits + self.shift).sigmoid()
        return F.pad(scores, (0, 1), value=0.5)  # the background wins where no class passes a half

    def get_accuracy(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return {"acc": accuracy(self.get_activation(logits), labels)}

    def forward(self, logits: Tensor, labels: Tensor, weights: Tensor, **_: Any) -> Tensor:
        targets = F.one_hot(labels, logits.shape[1] + 1)[:, :-1]
        logits, weights = logits + self.shift, weights[:, None].expand_as(logits)
        if isinstance(self.loss, GHMC):
            return self.loss(logits, targets, weights)
        return self.loss(logits, targets, weights, avg_factor=targets.sum().clamp(min=1))
