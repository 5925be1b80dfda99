"""Where stock code cannot run, or is wrong. Our commands mend these even without the fast path."""

from typing import Any

import torch
from mmdet.models.losses import weight_reduce_loss
from mmdet.structures import DetDataSample
from mmrotate.models.losses import RotatedIoULoss
from torch import Tensor

from morcnn.fast.detector import DETECTORS
from morcnn.fast.takeover import FastPath, Takeover, require
from morcnn.models.detectors import DetectorMixin
from morcnn.models.rescaling import rescale_predictions
from morcnn.ops import paired_iou


class IoULossOnAnyDevice(Takeover):
    """mmcv's differentiable IoU has a CUDA kernel only."""

    def fast(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: Any = None,
        reduction_override: str | None = None,
        **more: Any,
    ) -> Tensor:
        loss = self.part
        require(not (pred.is_cuda or more), "mmcv can compute it")
        # A negative side gives the same corners, which are what mmcv intersects.
        pred = torch.cat([pred[:, :2], pred[:, 2:4].abs(), pred[:, 4:]], 1)
        iou = paired_iou(pred, target).clamp(min=loss.eps)
        losses = {"linear": 1 - iou, "square": 1 - iou**2, "log": -iou.log()}[loss.mode]
        if weight is not None and weight.ndim > 1:
            weight = weight.mean(-1)
        reduction = reduction_override or loss.reduction
        return loss.loss_weight * weight_reduce_loss(losses, weight, reduction, avg_factor)


class RightRescaling(Takeover):
    """See ``morcnn.models.rescaling``."""

    method = "predict"

    def fast(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        samples = self.own(batch_inputs, batch_data_samples, rescale=False)
        if rescale:
            rescale_predictions(samples)
        return samples


def repair(model: Any) -> Any:
    path = FastPath("float32", False, print)  # a repair has no settings, and nothing to log
    mendings: list[Takeover] = [
        IoULossOnAnyDevice(path, module)
        for module in model.modules()
        if type(module).forward is RotatedIoULoss.forward
    ]
    if type(model) in DETECTORS and not (isinstance(model, DetectorMixin) or model.with_mask):
        mendings.append(RightRescaling(path, model))
    for mending in mendings:
        if mending.method not in vars(mending.part):
            mending.install()
    return model
