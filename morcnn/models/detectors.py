"""The detectors. They are mmdet's, and only wire the parts together."""

from collections.abc import Sequence
from typing import Any

from mmdet.models.detectors import BaseDetector, SingleStageDetector, TwoStageDetector
from mmdet.structures import DetDataSample
from mmrotate.models.detectors import RefineSingleStageDetector
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.models.backbones.pretrained import load_pretrained
from morcnn.models.backbones.widths import stage_widths, with_widths
from morcnn.models.feature_maps import FeatureMaps, StreamMaps
from morcnn.models.heads.proposal_limit import limit_proposals
from morcnn.models.modality_dropout import ModalityDropout
from morcnn.models.rescaling import rescale_predictions


def _already_built(part: nn.Module) -> dict[str, Any]:
    """A config that builds to ``part`` itself."""
    return {"type": lambda: part}


class DetectorMixin(BaseDetector):
    """What our detectors add to the stock one that follows this class among their bases.

    The neck's ``in_channels`` may be left out: they are then the backbone's widths.

    Args:
        precision, cuda_graphs: this model's settings for :func:`morcnn.accelerate`.
        **parts: options of the stock detector.
    """

    def __init__(
        self,
        *,
        backbone: dict[str, Any],
        neck: Any = None,
        precision: str = "auto",
        cuda_graphs: bool = True,
        **parts: Any,
    ) -> None:
        built = MODELS.build(backbone)
        neck = with_widths(neck, in_channels=lambda: stage_widths(built))
        super().__init__(backbone=_already_built(built), neck=neck, **parts)
        self.precision, self.cuda_graphs = precision, cuda_graphs
        limit_proposals(self)

    def init_weights(self) -> None:
        if not self.is_init:
            load_pretrained(self.backbone, "backbone")
        super().init_weights()

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        if self.precision not in ("auto", "float32") and not hasattr(self, "fast_path"):
            raise ConfigError(
                f"precision='{self.precision}' needs the fast path: call morcnn.accelerate(model), "
                "or add AccelerateHook to the config."
            )
        if data_samples is None:  # as tools that count operations call a model
            size = {"img_shape": tuple(inputs.shape[2:])}
            data_samples = [DetDataSample(metainfo=size) for _ in inputs]
        return super().forward(inputs, data_samples, mode)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        samples = super().predict(batch_inputs, batch_data_samples, rescale=False)
        if rescale:
            rescale_predictions(samples)
        return samples


class TwoStreamMixin(DetectorMixin):
    """Puts a fusion between a two-stream backbone and the neck of any stock detector.

    Args:
        fusion: None for a one-stream backbone. Its ``in_channels`` and ``infrared_channels`` are by
            default the streams' widths. If it has ``losses(streams, samples)``, those are trained too.
        modality_dropout: the rates of :class:`ModalityDropout`. With it, the weights also work
            with one image missing, or blank.
    """

    def __init__(
        self,
        *,
        backbone: dict[str, Any],
        fusion: dict[str, Any] | None = None,
        neck: Any = None,
        modality_dropout: float | Sequence[float] = 0,
        **parts: Any,
    ) -> None:
        if modality_dropout and not fusion:
            raise ConfigError("modality_dropout needs two streams and a fusion.")
        streams = MODELS.build(backbone)
        fusion = with_widths(
            fusion,
            in_channels=lambda: stage_widths(streams),
            infrared_channels=lambda: stage_widths(streams.infrared),
        )
        fuse: Any = MODELS.build(fusion) if fusion else nn.Identity()
        if hasattr(fuse, "out_channels"):
            neck = with_widths(neck, in_channels=lambda: fuse.out_channels)
        if parts.get("roi_head", {}).get("stream_channels") == "auto":
            parts["roi_head"] = parts["roi_head"].copy()
            parts["roi_head"]["stream_channels"] = stage_widths(streams)
        super().__init__(backbone=_already_built(streams), neck=neck, **parts)
        self.modality_dropout = ModalityDropout(modality_dropout) if modality_dropout else None
        self.fusion = fuse

    def extract_feat(self, batch_inputs: Tensor) -> FeatureMaps:
        streams = self.backbone(batch_inputs)
        kept = self.modality_dropout(streams, batch_inputs) if self.modality_dropout else streams
        fused = self.fusion(kept)
        return FeatureMaps(self.neck(fused) if self.with_neck else fused, streams)

    def loss(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]) -> dict[str, Any]:
        samples = batch_data_samples
        if self.modality_dropout and self.training:
            samples = self.modality_dropout.draw(batch_inputs, samples)
        if not hasattr(self.fusion, "losses"):
            return super().loss(batch_inputs, samples)
        streams: list[StreamMaps] = []
        with self.backbone.register_forward_hook(lambda _, __, maps: streams.append(maps)):
            losses = super().loss(batch_inputs, samples)
        return losses | self.fusion.losses(streams[0], samples)


@MODELS.register_module()
class MORCNN(TwoStreamMixin, TwoStageDetector):
    """MO R-CNN: two streams, fused level by level, under Oriented R-CNN's pyramid and heads."""


@MODELS.register_module()
class TwoStreamSingleStageDetector(TwoStreamMixin, SingleStageDetector):
    """Two streams under the head of RetinaNet, FCOS, ATSS or RTMDet."""


@MODELS.register_module()
class TwoStreamRefineDetector(TwoStreamMixin, RefineSingleStageDetector):
    """Two streams under the heads of S2ANet or R3Det."""
