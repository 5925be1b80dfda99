"""What a whole detector can do once all its parts are fast: hand maps on as they are, and replay them."""

from collections.abc import Iterator
from typing import Any

from mmdet.models import detectors as stock
from mmrotate.models.detectors import RefineSingleStageDetector
from torch import Tensor, nn

from morcnn.fast.cpu_convolution import quick_kernel_gradients
from morcnn.fast.graphs import GraphCache, can_record
from morcnn.fast.networks import HANDING_OVER, FeatureNetwork, Network, is_known
from morcnn.fast.state import State
from morcnn.fast.takeover import (
    FastPath,
    MapReader,
    Takeover,
    Unsupported,
    require,
    require_unchanged,
)
from morcnn.models import detectors as ours
from morcnn.models.feature_maps import FeatureMaps, side_maps

DETECTORS = {
    *(stock.TwoStageDetector, stock.FasterRCNN, stock.CascadeRCNN, stock.SingleStageDetector),
    *(stock.RetinaNet, stock.FCOS, stock.ATSS, stock.RTMDet, stock.RepPointsDetector),
    *(RefineSingleStageDetector, ours.MORCNN),
    *(ours.TwoStreamSingleStageDetector, ours.TwoStreamRefineDetector),
}
"""Those that only pass maps from part to part."""


def parts_of(detector: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    for name, part in detector.named_children():
        if isinstance(part, nn.ModuleList):
            yield from ((f"{name}.{i}", own) for i, own in enumerate(part))
        elif name != "data_preprocessor":
            yield name, part


def feature_parts(detector: nn.Module) -> list[nn.Module]:
    takeovers = (vars(part).get("forward") for _, part in parts_of(detector))
    return [own.part for own in takeovers if isinstance(own, FeatureNetwork)]


def _reads_any_maps(part: nn.Module) -> bool:
    if isinstance(vars(part).get("forward"), FeatureNetwork):
        return True
    if isinstance(vars(part).get("forward"), Network) and is_known(type(part)):
        return True
    return isinstance(vars(part).get("predict"), MapReader)  # an RPN or an RoI head


class Handover(Takeover):
    """A detector's ``loss`` or ``predict``, within which no part converts its maps for the next."""

    def check(self) -> None:
        require_unchanged(self.part, DETECTORS)
        for name, part in parts_of(self.part):
            require(_reads_any_maps(part), f"{name} is not fast")
            require(not hasattr(part, "losses"), f"{name} has losses of its own")
            require_unchanged(part)

    def step_aside(self, *args: Any, **kwargs: Any) -> Any:
        if self.path.cuda_graphs and next(self.part.parameters()).is_cuda:
            self.path.say_once(
                "Fast path: no CUDA graphs, because a part runs its own code or has a hook."
            )
        return self.own(*args, **kwargs)

    def handed_over(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def fast(self, *args: Any, **kwargs: Any) -> Any:
        before = HANDING_OVER.set(True)
        try:
            return self.handed_over(*args, **kwargs)
        finally:
            HANDING_OVER.reset(before)


class Features(Takeover):
    """Backbone to neck as one piece."""

    method = "extract_feat"

    def __init__(self, path: FastPath, part: Any, graphs: GraphCache) -> None:
        super().__init__(path, part)
        self.graphs = graphs

    def maps(self, images: Tensor) -> tuple[tuple[Tensor, ...], Any]:
        """The levels and the side maps, in plain tuples."""
        pyramid = self.own(images)
        return tuple(pyramid), side_maps(pyramid)

    def _replayed(self, images: Tensor) -> Any:
        parts = feature_parts(self.part)
        try:
            with self.path.computing(images.device):
                return FeatureMaps(*self.graphs.run(self.maps, parts, State(parts), images))
        except Unsupported as reason:
            self.path.say_once(f"Fast path: no CUDA graphs, because {reason}.")
        return self.own(images)

    def check(self) -> None:
        require(HANDING_OVER.get(), "its maps may be seen by other code")

    def fast(self, batch_inputs: Tensor) -> Any:
        if self.path.cuda_graphs and can_record(batch_inputs):
            return self._replayed(batch_inputs)
        with self.path.computing(batch_inputs.device):  # which it depends on
            gradients = quick_kernel_gradients(batch_inputs)
        with gradients:
            return self.own(batch_inputs)
