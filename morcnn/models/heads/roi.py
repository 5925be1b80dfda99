"""The steps of an RoI stage, and what every RoI head here has in common."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import Tensor

from morcnn.errors import ConfigError
from morcnn.geometry import transform_boxes
from morcnn.models.heads import coding
from morcnn.models.heads.batches import Boxes, image_limits, take
from morcnn.models.heads.losses import box_loss, class_loss
from morcnn.models.heads.sampling import Samples, assign, draw
from morcnn.ops import rotated_nms
from morcnn.ops.boxes import from_upright, hull
from morcnn.ops.roi_align import FeatureTable


def sample_rois(
    assigner: Any, sampler: Any, proposals: Boxes, objects: Boxes, *, upright: bool = False
) -> tuple[Tensor, Samples]:
    """The (B, K, 5) RoIs to train on. ``upright`` proposals meet the objects' hulls."""
    boxes, valid = proposals.boxes, proposals.valid
    if sampler.add_gt_as_proposals:
        own = from_upright(hull(objects.boxes)) if upright else objects.boxes
        boxes, valid = torch.cat([own, boxes], 1), torch.cat([objects.valid, valid], 1)
    assigned = assign(assigner, hull(boxes) if upright else boxes, valid, objects)
    samples = draw(sampler, assigned, objects)
    return take(boxes, samples.priors), samples


def check_stage(extractor: Any, head: Any) -> None:
    coding.check_coder(head.bbox_coder)
    layer = extractor.roi_layers[0]
    ordinary = (
        layer.aligned
        and getattr(layer, "clockwise", True)
        and getattr(layer, "pool_mode", "avg") == "avg"
    )
    if not (ordinary and layer.sampling_ratio > 0):
        raise ConfigError(
            "This head takes RoI align that is aligned, clockwise and averaging, with a "
            "sampling_ratio above 0. For others, use mmdet's own detector and heads."
        )


def feature_table(extractor: Any, maps: Sequence[Tensor]) -> FeatureTable:
    return FeatureTable(maps[: extractor.num_inputs], extractor.featmap_strides)


def pool_rois(
    extractor: Any, table: FeatureTable, rois: Tensor, levels: Tensor | None = None
) -> Tensor:
    """(B, K, 5) -> (B·K, C, 7, 7), by default each RoI from the level that suits its size."""
    if levels is None:
        scale = (rois[..., 2] * rois[..., 3]).sqrt() / extractor.finest_scale
        levels = (scale + 1e-6).log2().floor().long().clamp(0, extractor.num_inputs - 1)
    images = torch.arange(len(rois), device=rois.device)[:, None].expand_as(levels)
    layer = extractor.roi_layers[0]
    where = rois.flatten(0, 1), images.flatten(), levels.flatten()
    return table.pool(*where, layer.output_size, layer.sampling_ratio)


def run_box_head(
    head: Any,
    pooled: Tensor,
    valid: Tensor,
    labels: Tensor | None = None,
    for_regression: Tensor | None = None,
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """Flat logits and deltas, and any losses of the head's own.

    A head with a ``batch_forward`` learns which of the (B, K) RoIs share an image, their
    ``labels`` in training, and may regress from features of its own.
    """
    if hasattr(head, "batch_forward"):
        return head.batch_forward(pooled, valid, labels, for_regression)
    logits, deltas = head(pooled)
    return logits, deltas, {}


def own_class_deltas(head: Any, deltas: Tensor, labels: Tensor) -> Tensor:
    """(B·K, 5) or (B·K, classes·5) -> (B, K, 5)."""
    if not head.reg_class_agnostic:
        deltas = take(deltas.unflatten(1, (-1, 5)), labels.clamp(min=0).view(-1, 1))
    return deltas.view(*labels.shape, 5)


def stage_losses(
    head: Any, rois: Tensor, logits: Tensor, deltas: Tensor, samples: Samples
) -> dict[str, Tensor]:
    """A box head's two losses from its flat outputs."""
    classes = torch.where(samples.positive, samples.labels, head.num_classes)
    deltas = own_class_deltas(head, deltas, samples.labels)
    return {
        "loss_cls": class_loss(head, logits.view(*classes.shape, -1), classes, samples),
        "loss_bbox": box_loss(head, rois, deltas, samples),
    }


def class_scores(head: Any, logits: Tensor) -> Tensor:
    """Probabilities without the background's."""
    logits = logits.float()
    scores = (
        head.loss_cls.get_activation(logits) if head.custom_cls_channels else logits.softmax(-1)
    )
    return scores[..., :-1]


def stage_predictions(
    head: Any, proposals: Boxes, logits: Tensor, deltas: Tensor, limits: Tensor
) -> tuple[Tensor, Tensor]:
    """Boxes and scores for each RoI and class: (B, K, classes, 5) and (B, K, classes)."""
    shape = proposals.labels.shape
    scores = class_scores(head, logits).view(*shape, -1) * proposals.valid[..., None]
    priors, deltas = proposals.boxes[:, :, None], deltas.view(*shape, -1, 5)
    boxes = coding.decode(head.bbox_coder, priors, deltas, limits[:, None])
    return boxes.expand(*scores.shape, 5), scores


def detections(
    boxes: Tensor, scores: Tensor, samples: Sequence[Any], cfg: Any, rescale: bool
) -> list[InstanceData]:
    """Threshold and suppress; with ``rescale``, return to the pixels of the image as read."""
    results = []
    for own_boxes, own_scores, sample in zip(boxes, scores, samples, strict=True):
        rois, labels = (own_scores > cfg.score_thr).nonzero().unbind(1)
        found, confidence = own_boxes[rois, labels], own_scores[rois, labels]
        keep = rotated_nms(found, confidence, cfg.nms.iou_threshold, labels)
        keep = keep[: cfg.max_per_img] if cfg.max_per_img > 0 else keep
        found = found[keep]
        sx, sy = sample.get("scale_factor", (1, 1)) if rescale else (1, 1)
        if (sx, sy) != (1, 1):
            moved = transform_boxes(found.cpu().numpy(), [[1 / sx, 0, 0], [0, 1 / sy, 0]])
            found = found.new_tensor(moved)
        results.append(InstanceData(bboxes=found, scores=confidence[keep], labels=labels[keep]))
    return results


class BatchedRoIHead:
    """Gives mmdet's RoI head interface to a head that works on padded batches.

    ``side_maps`` is what the detector has besides the pyramid: the streams, or MOON's branches.
    """

    test_cfg: Any

    def batch_loss(
        self,
        pyramid: Sequence[Tensor],
        proposals: Boxes,
        samples: Sequence[Any],
        side_maps: Any,
    ) -> dict[str, Tensor]:
        raise NotImplementedError

    def batch_predict(
        self, pyramid: Sequence[Tensor], proposals: Boxes, limits: Tensor, side_maps: Any = None
    ) -> tuple[Tensor, Tensor]:
        """See :func:`stage_predictions`."""
        raise NotImplementedError

    def loss(
        self,
        x: Sequence[Tensor],
        rpn_results_list: Sequence[InstanceData],
        batch_data_samples: Sequence[Any],
        side_maps: Any = None,
    ) -> dict[str, Tensor]:
        proposals = Boxes.from_instances(rpn_results_list)
        return self.batch_loss(x, proposals, batch_data_samples, side_maps)

    def predict(
        self,
        x: Sequence[Tensor],
        rpn_results_list: Sequence[InstanceData],
        batch_data_samples: Sequence[Any],
        rescale: bool = False,
    ) -> list[InstanceData]:
        limits = image_limits(batch_data_samples, x[0].device)
        boxes, scores = self.batch_predict(x, Boxes.from_instances(rpn_results_list), limits)
        return detections(boxes, scores, batch_data_samples, self.test_cfg, rescale)
