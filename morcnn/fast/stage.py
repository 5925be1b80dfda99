"""One RoI stage on a padded batch: sampling, pooling, losses and decoding."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from mmcv.ops import RoIAlign, RoIAlignRotated
from mmdet.models.roi_heads import (
    ConvFCBBoxHead,
    Shared2FCBBoxHead,
    Shared4Conv1FCBBoxHead,
    SingleRoIExtractor,
)
from mmrotate.models.roi_heads import RotatedSingleRoIExtractor
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from morcnn.fast import coding
from morcnn.fast.batches import Boxes, take
from morcnn.fast.losses import box_loss, check_losses, class_loss
from morcnn.fast.networks import is_known, layers_of
from morcnn.fast.operators import check_roi_align
from morcnn.fast.sampling import Samples, assign, check_sampling, draw
from morcnn.fast.takeover import require, require_keys, require_unchanged, require_values
from morcnn.ops.boxes import enclosing, from_horizontal
from morcnn.ops.device import constant
from morcnn.ops.roi_align import FeatureTable

BOX_HEADS: dict[type, Callable[[Any, Tensor], dict[str, Tensor]] | None] = dict.fromkeys(
    (ConvFCBBoxHead, Shared2FCBBoxHead, Shared4Conv1FCBBoxHead)
)
"""The box heads whose targets and losses are mmdet's, each with any further losses of its RoIs' classes."""
_EXTRACTORS = {SingleRoIExtractor: RoIAlign, RotatedSingleRoIExtractor: RoIAlignRotated}


class Stage(NamedTuple):
    """A stock RoI head's parts for one stage. The last three are for training."""

    head: Any
    extractor: Any
    assigner: Any = None
    sampler: Any = None
    train_cfg: Any = None

    @property
    def horizontal(self) -> bool:
        """Whether its RoIs are."""
        return type(self.head.bbox_coder) is coding.FROM_HORIZONTAL

    def check(self) -> None:
        head, extractor = self.head, self.extractor
        require_unchanged(head, BOX_HEADS)
        require_values(head, predict_box_type="rbox", with_cls=True, with_reg=True)
        for layer in layers_of(head)[1:]:
            require(is_known(type(layer)), f"its box head has a {type(layer).__name__}")
            require(not isinstance(layer, _BatchNorm), "its box head has a BatchNorm")
            require_unchanged(layer)
        coding.check_coder(head.bbox_coder, (coding.FROM_HORIZONTAL, coding.FROM_ROTATED))
        require_unchanged(extractor, _EXTRACTORS)
        first = extractor.roi_layers[0]
        for layer, stride in zip(extractor.roi_layers, extractor.featmap_strides, strict=True):
            require_unchanged(layer, [_EXTRACTORS[type(extractor)]])
            check_roi_align(layer)
            require(layer.sampling_ratio >= 0, "its RoI align has a negative sampling_ratio")
            alike = {"output_size": first.output_size, "sampling_ratio": first.sampling_ratio}
            require_values(layer, spatial_scale=1 / stride, **alike)

    def check_training(self) -> None:
        require_keys(self.train_cfg, "train_cfg.rcnn", "assigner", "sampler", "pos_weight", "debug")
        require(self.train_cfg.get("pos_weight", 1) <= 0, "train_cfg.rcnn has a pos_weight")
        check_sampling(self.assigner, self.sampler, horizontal=self.horizontal)
        check_losses(self.head, sigmoid=False)

    def sample(self, proposals: Boxes, objects: Boxes) -> tuple[Tensor, Samples]:
        """The (B, K, 5) RoIs to train on. Horizontal ones meet the objects' enclosing boxes."""
        boxes, valid = proposals.boxes, proposals.valid
        if self.sampler.add_gt_as_proposals:
            own = from_horizontal(enclosing(objects.boxes)) if self.horizontal else objects.boxes
            boxes, valid = torch.cat([own, boxes], 1), torch.cat([objects.valid, valid], 1)
        priors = enclosing(boxes) if self.horizontal else boxes
        samples = draw(self.sampler, assign(self.assigner, priors, valid, objects), objects)
        return take(boxes, samples.priors), samples

    def table(self, maps: Sequence[Tensor]) -> FeatureTable:
        return FeatureTable(maps[: self.extractor.num_inputs], self.extractor.featmap_strides)

    def pool(self, table: FeatureTable, rois: Tensor, levels: Tensor | None = None) -> Tensor:
        """(B, K, 5) -> (B·K, C, 7, 7), by default each RoI from the level that suits its size."""
        extractor = self.extractor
        if levels is None:
            scale = (rois[..., 2] * rois[..., 3]).sqrt() / extractor.finest_scale
            doublings = tuple(2.0**level for level in range(1, extractor.num_inputs))
            levels = (scale[..., None] + 1e-6 >= constant(doublings, rois.device)).sum(-1)
        images = torch.arange(len(rois), device=rois.device)[:, None].expand_as(levels)
        layer = extractor.roi_layers[0]
        where = rois.flatten(0, 1), images.flatten(), levels.flatten()
        return table.pool(*where, layer.output_size, layer.sampling_ratio)

    def probabilities(self, logits: Tensor) -> Tensor:
        """The background's is the last."""
        head, logits = self.head, logits.float()
        return (
            head.loss_cls.get_activation(logits) if head.custom_cls_channels else logits.softmax(-1)
        )

    def losses(
        self, rois: Tensor, logits: Tensor, deltas: Tensor, samples: Samples
    ) -> dict[str, Tensor]:
        """From the box head's flat outputs."""
        head, count = self.head, samples.used.sum().clamp(min=1)
        classes = torch.where(samples.positive, samples.labels, head.num_classes)
        if not head.reg_class_agnostic:
            deltas = take(deltas.unflatten(1, (-1, 5)), samples.labels.clamp(min=0).view(-1, 1))
        right = self.probabilities(logits.detach()).argmax(1).view_as(classes) == classes
        losses = {
            "loss_cls": class_loss(head, logits.view(*classes.shape, -1), classes, samples, count),
            "acc": 100 * (right & samples.used).sum() / count,
            "loss_bbox": box_loss(head, rois, deltas.view(*classes.shape, 5), samples, count),
        }
        further = BOX_HEADS[type(head)]
        return losses | further(head, classes.flatten()) if further else losses

    def refine(self, rois: Tensor, deltas: Tensor, valid: Tensor, limits: Tensor) -> Boxes:
        """The next stage's proposals."""
        deltas = deltas.detach().view(rois.shape)
        return Boxes.masked(coding.decode(self.head.bbox_coder, rois, deltas, limits), valid)

    def candidates(
        self, proposals: Boxes, logits: Tensor, deltas: Tensor, limits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Boxes and scores for each RoI and class: (B, K, classes, 5) and (B, K, classes)."""
        shape = proposals.labels.shape
        scores = self.probabilities(logits)[:, :-1].view(*shape, -1) * proposals.valid[..., None]
        priors, deltas = proposals.boxes[:, :, None], deltas.view(*shape, -1, 5)
        boxes = coding.decode(self.head.bbox_coder, priors, deltas, limits[:, None])
        return boxes.expand(*scores.shape, 5), scores
