"""mmdet's FPN, as the base of ours."""

from collections.abc import Sequence

from mmdet.models.necks import FPN
from torch import Tensor

from morcnn.models.feature_maps import FeatureMaps, side_maps


class Pyramid(FPN):
    """It hands on the streams behind a fusion's maps, so that SMS works under any detector."""

    def top_down(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return super().forward(inputs)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return FeatureMaps(self.top_down(inputs), side_maps(inputs))
