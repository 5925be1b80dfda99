"""The MOON detector."""

from typing import Any

from mmdet.models.detectors import TwoStageDetector
from mmrotate.registry import MODELS
from torch import Tensor

from morcnn.models.detectors import DetectorMixin
from morcnn.models.feature_maps import FeatureMaps


@MODELS.register_module()
class MOON(DetectorMixin, TwoStageDetector):
    """RoI Transformer. The RPN reads the pyramid, and the RoI head the ``branches`` made from it."""

    def __init__(self, *, branches: dict[str, Any] | None = None, **parts: Any) -> None:
        super().__init__(**parts)
        self.branches = MODELS.build(branches) if branches else None

    def extract_feat(self, batch_inputs: Tensor) -> FeatureMaps:
        pyramid = super().extract_feat(batch_inputs)
        return FeatureMaps(pyramid, self.branches(pyramid) if self.branches else ())
