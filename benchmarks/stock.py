"""MMRotate's own detectors, and ours run the stock way: mmcv's ops, float32, NCHW, eager."""

import copy
from pathlib import Path
from types import MethodType
from typing import Any

import mmcv.ops
import mmrotate
import torch
from mmengine import Config, init_default_scope
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.engine.config import drop_pretrained
from morcnn.engine.nodes import nested_dicts
from morcnn.models.necks.smff import Alignment

MMROTATE = Path(mmrotate.__file__).parent / ".mim"
PEERS = {
    "Oriented R-CNN R50": "oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py",
    "RoI Transformer R50": "roi_trans/roi-trans-le90_r50_fpn_1x_dota.py",
    "RTMDet-R l": "rotated_rtmdet/rotated_rtmdet_l-3x-dota.py",
    "Rotated RetinaNet R50": "rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py",
}


def peer_model(name: str, num_classes: int = 15) -> Any:
    """With random weights, the same at each call."""
    cfg = Config.fromfile(MMROTATE / "configs" / PEERS[name]).model
    drop_pretrained(cfg)
    for head in nested_dicts(cfg.get("roi_head") or cfg.bbox_head):
        if "num_classes" in head:
            head["num_classes"] = num_classes
    init_default_scope("mmrotate")
    torch.manual_seed(0)
    model = MODELS.build(cfg)
    model.init_weights()
    return model


def _mmcv_alignment(self: Alignment, x: Tensor, offset: Tensor) -> Tensor:
    with torch.autocast(x.device.type, enabled=False):
        return mmcv.ops.deform_conv2d(x.to(offset.dtype), offset, self.weight, 1, 1)


def _nchw(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(x.contiguous() for x in inputs)


def stock_twin(ours: Any) -> Any:
    """A copy of a model that is off the fast path, without what LSK and SMFF do for speed even there."""
    model = copy.deepcopy(ours)
    for module in model.modules():
        if isinstance(module, Alignment):
            module.forward = MethodType(_mmcv_alignment, module)  # type: ignore[method-assign]
        if isinstance(module, nn.LayerNorm) and module.eps == 1e-6:  # LSK's, between two permutes
            module.register_forward_hook(
                lambda _, __, y: y.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)
            )
        elif isinstance(module, nn.Conv2d):
            module.register_forward_pre_hook(_nchw)
    return model
