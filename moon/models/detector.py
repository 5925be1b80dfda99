"""The MOON detector."""

from typing import Any

import torch
from mmrotate.registry import MODELS
from torch import Tensor

from morcnn.models.detector import BatchedDetector


@MODELS.register_module()
class MOON(BatchedDetector):
    """RoI Transformer. The RPN reads the pyramid, and the RoI head the ``branches`` made from it."""

    def __init__(self, *, branches: dict[str, Any] | None = None, **parts: Any) -> None:
        super().__init__(**parts)
        self.branches = (
            MODELS.build(branches).to(memory_format=torch.channels_last) if branches else None
        )

    def features(self, images: Tensor) -> tuple[tuple[Tensor, ...], Any]:
        pyramid = self.neck(self.backbone(images))
        return pyramid, self.branches(pyramid) if self.branches else ()
