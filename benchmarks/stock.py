"""Our models run the stock way: mmdet's detectors and heads, mmcv's ops, float32, NCHW, eager."""

import copy
import functools
from pathlib import Path
from types import MethodType
from typing import Any

import mmcv.ops
import mmrotate
import torch
from mmdet.models.detectors import FasterRCNN
from mmdet.structures.bbox import bbox2roi
from mmengine import Config
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.engine.config import drop_pretrained, nested_dicts
from morcnn.models.layers import DepthwiseConv, MapDropout
from morcnn.models.necks.fusion import Alignment

MMROTATE = Path(mmrotate.__file__).parent / ".mim"
PEERS = {
    "Oriented R-CNN R50": "oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py",
    "RoI Transformer R50": "roi_trans/roi-trans-le90_r50_fpn_1x_dota.py",
}


@functools.cache
def peer_model(name: str, num_classes: int) -> Any:
    """One of MMRotate's own detectors, with random weights."""
    cfg = Config.fromfile(MMROTATE / "configs" / PEERS[name]).model
    drop_pretrained(cfg)
    for head in nested_dicts(cfg.roi_head):
        if "num_classes" in head:
            head["num_classes"] = num_classes
    model = MODELS.build(cfg)
    model.init_weights()
    return model


class StockMORCNN(FasterRCNN):
    """mmdet's Faster R-CNN, with the fusion before the neck and SMS as the paper describes it."""

    def extract_feat(self, batch_inputs: Tensor) -> Any:
        self.streams = self.backbone(batch_inputs)
        return self.neck(self.fusion(self.streams))

    def loss(self, batch_inputs: Tensor, samples: list[Any]) -> dict[str, Any]:
        pyramid, head = self.extract_feat(batch_inputs), self.roi_head
        streams, self.streams = self.streams, None
        classless = copy.deepcopy(samples)
        for sample in classless:
            sample.gt_instances.labels = torch.zeros_like(sample.gt_instances.labels)
        losses, proposals = self.rpn_head.loss_and_predict(
            pyramid, classless, self.train_cfg.rpn_proposal
        )
        priors = [InstanceData(priors=own.bboxes) for own in proposals]
        losses |= head.loss(pyramid, proposals, samples)
        for i, (name, own) in enumerate(head.supervision.items()):
            truths = [sample.get(f"{name}_instances", sample.gt_instances) for sample in samples]
            sampled = [
                head.bbox_sampler.sample(head.bbox_assigner.assign(boxes, truth), boxes, truth)
                for boxes, truth in zip(priors, truths, strict=True)
            ]
            rois = bbox2roi([result.priors for result in sampled])
            for lateral, align, pair in zip(
                own.laterals, head.bbox_roi_extractor.roi_layers, streams, strict=True
            ):
                outputs = own.bbox_head(align(lateral(pair[i]).float(), rois))
                parts = own.bbox_head.loss_and_target(*outputs, rois, sampled, head.train_cfg)[
                    "loss_bbox"
                ]
                for key in "loss_cls", "loss_bbox":
                    losses[f"{key}_{name}"] = (
                        losses.get(f"{key}_{name}", 0) + head.weights[name] * parts[key]
                    )
        return losses


def _mmcv_alignment(self: Alignment, x: Tensor, guide: Tensor) -> Tensor:
    offset = self.offset(guide)
    with torch.autocast(x.device.type, enabled=False):
        return mmcv.ops.deform_conv2d(x.to(offset.dtype), offset, self.weight, 1, 1)


_PLAIN_FORWARDS: dict[type, Any] = {
    DepthwiseConv: nn.Conv2d.forward,
    MapDropout: nn.Dropout.forward,
    Alignment: _mmcv_alignment,
}


def _nchw(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(x.contiguous() for x in inputs)


def stock_model(cfg: Any, ours: Any) -> Any:
    """The stock twin, with the same weights, of MO R-CNN or of MOON's RoI Transformer baseline."""
    cfg = copy.deepcopy(cfg)
    cfg.pop("precision")
    head = cfg.roi_head
    if cfg.pop("type") == "MORCNN":
        cfg.pop("fusion")
        head.type = "mmdet.StandardRoIHead"
        for key in "stream_channels", "visible_weight", "infrared_weight":
            head.pop(key)
        model = StockMORCNN(**cfg)
        model.fusion = copy.deepcopy(ours.fusion)
        model.roi_head.supervision = copy.deepcopy(ours.roi_head.supervision)
        model.roi_head.weights = ours.roi_head.weights
    else:
        cfg.pop("branches", None)
        head.pop("pooling", None)
        rotated = head.bbox_roi_extractor
        layer = {
            "type": "RoIAlign",
            **{key: rotated.roi_layer[key] for key in ("output_size", "sampling_ratio")},
        }
        head.bbox_roi_extractor = [
            {**rotated, "type": "mmdet.SingleRoIExtractor", "roi_layer": layer},
            rotated,
        ]
        head.bbox_head = [head.pop("roi_learner"), head.bbox_head]
        head.bbox_head[0].bbox_coder.use_box_type = True
        head.update(type="mmdet.CascadeRoIHead", num_stages=2, stage_loss_weights=[1, 1])
        cfg.train_cfg.rcnn = [copy.deepcopy(cfg.train_cfg.rcnn) for _ in range(2)]
        for stage, overlaps in zip(
            cfg.train_cfg.rcnn, ("RBbox2HBboxOverlaps2D", "RBboxOverlaps2D"), strict=True
        ):
            stage.assigner.iou_calculator = {"type": overlaps}
        model = MODELS.build({**cfg, "type": "mmdet.CascadeRCNN"})
    model.load_state_dict(ours.state_dict())
    model.to(memory_format=torch.contiguous_format)
    for module in model.modules():
        if forward := _PLAIN_FORWARDS.get(type(module)):
            module.forward = MethodType(forward, module)
        if isinstance(module, nn.LayerNorm) and module.eps == 1e-6:  # LSK's, between two permutes
            module.register_forward_hook(
                lambda _, __, y: y.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
            )
        elif isinstance(module, nn.Conv2d):
            module.register_forward_pre_hook(_nchw)
    return model
