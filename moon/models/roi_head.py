"""RoI Transformer's two stages (Ding et al., 2019), over MOON's two branches."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads import CascadeRoIHead
from mmengine import ConfigDict
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.models.feature_maps import side_maps
from morcnn.models.heads.box_heads import rois_per_image, run_box_head
from morcnn.ops.boxes import from_horizontal


def _stage_settings(train_cfg: Any) -> list[ConfigDict]:
    """The first stage's proposals are horizontal, so it matches them with the objects' enclosing boxes."""
    shared = isinstance(train_cfg, dict)
    first, second = (
        ConfigDict(copy.deepcopy(own)) for own in ([train_cfg] * 2 if shared else train_cfg)
    )
    if shared or first.assigner.get("iou_calculator", {}).get("type") == "RBboxOverlaps2D":
        first.assigner.iou_calculator = {"type": "RBbox2HBboxOverlaps2D"}
    return [first, second]


@MODELS.register_module()
class MOONRoIHead(CascadeRoIHead):
    """The RoI learner turns horizontal proposals into oriented RoIs, from both branches. The second
    stage classifies those from H and regresses them from O. Without branches, all read the pyramid.

    Args:
        roi_learner, bbox_head: the two stages' box heads.
        pooling: a PositionSensitivePooling, or None for ordinary RoI align.
        train_cfg: the assigner and sampler of both stages, or a list of two.
        **cascade: other options of mmdet's CascadeRoIHead.
    """

    def __init__(
        self,
        *,
        roi_learner: dict[str, Any],
        bbox_head: dict[str, Any],
        pooling: dict[str, Any] | None = None,
        train_cfg: Any = None,
        **cascade: Any,
    ) -> None:
        heads = copy.deepcopy([roi_learner, bbox_head])
        uses = ["learner", "horizontal", *(["oriented"] if heads[1].get("decoupled") else [])]
        projections: dict[str, Any] = {
            use: MODELS.build(pooling) if pooling else nn.Identity() for use in uses
        }
        if pooling:
            for head in heads:
                head["in_channels"] = projections["learner"].weight.shape[1]
        super().__init__(
            bbox_head=heads,
            train_cfg=_stage_settings(train_cfg) if train_cfg else None,
            **({"num_stages": 2, "stage_loss_weights": (1, 1)} | cascade),
        )
        self.pooling = nn.ModuleDict(projections)

    def sources(
        self, stage: int, pyramid: Sequence[Tensor]
    ) -> dict[str, Sequence[Sequence[Tensor]]]:
        """For each of a stage's uses of pooled features, the branches whose sum it pools."""
        branches = side_maps(pyramid) or [pyramid]
        if len(branches) == 2 and "oriented" not in self.pooling:
            raise ConfigError(
                "Two branches need a SubspaceBBoxHead with decoupled=True as the second head."
            )
        if stage == 0:
            return {"learner": branches}
        uses = {"horizontal": branches[:1], "oriented": branches[-1:]}
        return {use: own for use, own in uses.items() if use in self.pooling}

    def _bbox_forward(self, stage: int, x: Sequence[Tensor], rois: Tensor) -> dict[str, Tensor]:
        extractor = self.bbox_roi_extractor[stage]
        if rois.shape[1] == 5 and hasattr(extractor.roi_layers[0], "clockwise"):
            rois = torch.cat([rois[:, :1], from_horizontal(rois[:, 1:])], 1)  # rotated, at angle 0
        pooled = []
        for use, branches in self.sources(stage, x).items():
            maps = [sum(level[1:], level[0]) for level in zip(*branches, strict=True)]
            pooled.append(self.pooling[use](extractor(maps[: extractor.num_inputs], rois)))
        own = {"for_regression": pooled[1]} if len(pooled) == 2 else {}
        logits, deltas = run_box_head(self.bbox_head[stage], pooled[0], rois_per_image(rois), **own)
        return {"cls_score": logits, "bbox_pred": deltas, "bbox_feats": pooled[0]}
