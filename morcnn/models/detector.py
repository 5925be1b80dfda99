"""The detectors: they only wire the parts together."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.detectors import TwoStageDetector
from mmdet.structures import DetDataSample
from mmrotate.registry import MODELS
from torch import Tensor

from morcnn.errors import ConfigError
from morcnn.models.backbones.pretrained import load_pretrained
from morcnn.models.cpu_convolution import quick_kernel_gradients
from morcnn.models.graphs import GraphCache
from morcnn.models.heads.batches import Boxes, image_limits
from morcnn.models.heads.roi import BatchedRoIHead, detections
from morcnn.models.heads.rpn import RegionProposer, check_rpn
from morcnn.models.modality_dropout import ModalityDropout
from morcnn.models.necks.fusion import SMFF
from morcnn.models.precision import check_precision, computing_in


class BatchedDetector(TwoStageDetector):
    """mmdet's two-stage detector, with both stages run on padded batches.

    Args:
        precision: ``auto`` is bfloat16 where the device has it natively, else ``float32``.
        cuda_graphs: replay the backbone and neck as CUDA graphs. Hooks on their layers are
            called only until the graph is recorded.
        **parts: options of mmdet's TwoStageDetector.
    """

    def __init__(self, *, precision: str = "auto", cuda_graphs: bool = True, **parts: Any) -> None:
        super().__init__(**parts)
        self.precision, self.cuda_graphs = check_precision(precision), cuda_graphs
        self._graphs = GraphCache()
        check_rpn(self.rpn_head)
        if not isinstance(self.roi_head, BatchedRoIHead):
            raise ConfigError(
                f"{type(self).__name__} cannot drive {type(self.roi_head).__name__}. "
                "For mmdet's RoI heads, use mmdet.FasterRCNN or mmdet.CascadeRCNN."
            )
        self.to(memory_format=torch.channels_last)
        self.data_preprocessor.channels_last = True

    def init_weights(self) -> None:
        if not self.is_init:
            load_pretrained(self.backbone, "backbone")
        super().init_weights()

    def features(self, images: Tensor) -> tuple[tuple[Tensor, ...], Any]:
        """The pyramid, and any side maps for the RoI head."""
        raise NotImplementedError

    def side_losses(self, maps: Any, samples: list[DetDataSample]) -> dict[str, Tensor]:
        """Any losses on the side maps, besides the heads'."""
        return {}

    def _replayed_features(self, images: Tensor) -> tuple[tuple[Tensor, ...], Any]:
        images = images.contiguous(memory_format=torch.channels_last)
        if not self.cuda_graphs:
            return self.features(images)
        heads = self.rpn_head, self.roi_head, self.data_preprocessor
        return self._graphs.run(
            self.features, [m for m in self.children() if m not in heads], images
        )

    def extract_feat(self, batch_inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(x.contiguous() for x in self.features(batch_inputs)[0])

    def loss(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]
    ) -> dict[str, Tensor]:
        samples, device = batch_data_samples, batch_inputs.device
        with computing_in(self.precision, device):
            with quick_kernel_gradients(batch_inputs):
                pyramid, maps = self._replayed_features(batch_inputs)
            rpn = RegionProposer(self.rpn_head, pyramid, image_limits(samples, device))
            losses = rpn.loss(Boxes.from_instances([sample.gt_instances for sample in samples]))
            proposals = rpn.propose(self.train_cfg.get("rpn_proposal", self.test_cfg.rpn))
            losses |= self.side_losses(maps, samples)
            return losses | self.roi_head.batch_loss(pyramid, proposals, samples, maps)

    def candidates(self, images: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
        """Before the final NMS: (B, K, classes, 5) boxes and (B, K, classes) scores."""
        with computing_in(self.precision, images.device):
            pyramid, maps = self._replayed_features(images)
            proposals = RegionProposer(self.rpn_head, pyramid, limits).propose(self.test_cfg.rpn)
            return self.roi_head.batch_predict(pyramid, proposals, limits, maps)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True
    ) -> list[DetDataSample]:
        samples = batch_data_samples
        boxes, scores = self.candidates(batch_inputs, image_limits(samples, batch_inputs.device))
        found = detections(boxes, scores, samples, self.test_cfg.rcnn, rescale)
        return self.add_pred_to_datasample(samples, found)

    def _forward(
        self, batch_inputs: Tensor, batch_data_samples: Any = None
    ) -> tuple[Tensor, Tensor]:
        height, width = batch_inputs.shape[2:]
        limits = batch_inputs.new_tensor([width, height]).expand(len(batch_inputs), 1, 2)
        return self.candidates(batch_inputs, limits)


@MODELS.register_module()
class MORCNN(BatchedDetector):
    """MO R-CNN: two streams, fused level by level, under Oriented R-CNN's pyramid and heads.

    Args:
        fusion: the module between backbone and neck. None for a one-stream backbone.
        modality_dropout: the rates of :class:`ModalityDropout`. With it, the weights also work
            with one image missing, or blank.
    """

    def __init__(
        self,
        *,
        fusion: dict[str, Any] | None = None,
        modality_dropout: float | Sequence[float] = 0,
        **parts: Any,
    ) -> None:
        super().__init__(**parts)
        if modality_dropout and not fusion:
            raise ConfigError("modality_dropout needs two streams and a fusion.")
        self.modality_dropout = ModalityDropout(modality_dropout) if modality_dropout else None
        self.fusion = MODELS.build(fusion) if fusion else torch.nn.Identity()
        self.fusion.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, images: Tensor) -> tuple[tuple[Tensor, ...], Any]:
        streams = self.backbone(images)
        kept = self.modality_dropout(streams, images) if self.modality_dropout else streams
        return self.neck(self.fusion(kept)), streams

    def loss(
        self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample]
    ) -> dict[str, Tensor]:
        if self.modality_dropout and self.training:
            batch_data_samples = self.modality_dropout.draw(batch_inputs, batch_data_samples)
        return super().loss(batch_inputs, batch_data_samples)

    def side_losses(self, maps: Any, samples: list[DetDataSample]) -> dict[str, Tensor]:
        return self.fusion.losses(maps, samples) if isinstance(self.fusion, SMFF) else {}
