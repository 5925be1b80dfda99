"""RoI Transformer's two stages (Ding et al., 2019), over MOON's two branches."""

import copy
from collections.abc import Sequence
from typing import Any

from mmdet.models.roi_heads import CascadeRoIHead
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.errors import ConfigError
from morcnn.models.heads import coding, roi
from morcnn.models.heads.batches import Boxes, image_limits
from morcnn.models.heads.sampling import check_sampling
from morcnn.ops.roi_align import FeatureTable


@MODELS.register_module()
class MOONRoIHead(roi.BatchedRoIHead, CascadeRoIHead):
    """The RoI learner turns upright proposals into oriented RoIs, from both branches. The second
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
        if not roi_learner.get("reg_class_agnostic"):
            raise ConfigError("The RoI learner needs reg_class_agnostic=True.")
        stages = [train_cfg] * 2 if isinstance(train_cfg, dict) else train_cfg
        uses = ["learner", "horizontal", *(["oriented"] if heads[1].get("decoupled") else [])]
        projections: dict[str, Any] = {
            use: MODELS.build(pooling) if pooling else nn.Identity() for use in uses
        }
        if pooling:
            for head in heads:
                head["in_channels"] = projections["learner"].weight.shape[1]
        super().__init__(
            bbox_head=heads,
            train_cfg=stages,
            **({"num_stages": 2, "stage_loss_weights": (1, 1)} | cascade),
        )
        self.pooling = nn.ModuleDict(projections)
        for extractor, head in zip(self.bbox_roi_extractor, self.bbox_head, strict=True):
            roi.check_stage(extractor, head)
        for assigner, sampler in zip(self.bbox_assigner, self.bbox_sampler, strict=True):
            check_sampling(assigner, sampler)

    def _tables(self, pyramid: Sequence[Tensor], branches: Any) -> dict[str, FeatureTable]:
        tables = [
            roi.feature_table(self.bbox_roi_extractor[0], maps) for maps in branches or [pyramid]
        ]
        if len(tables) == 2 and "oriented" not in self.pooling:
            raise ConfigError(
                "Two branches need a SubspaceBBoxHead with decoupled=True as the second head."
            )
        both = copy.copy(tables[0])
        if len(tables) == 2:
            both.rows = tables[0].rows + tables[1].rows
        return {"learner": both, "horizontal": tables[0], "oriented": tables[-1]}

    def _stage(
        self,
        stage: int,
        tables: dict[str, FeatureTable],
        rois: Tensor,
        valid: Tensor,
        labels: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        def pool(use: str) -> Tensor:
            return self.pooling[use](
                roi.pool_rois(self.bbox_roi_extractor[stage], tables[use], rois)
            )

        own = pool("oriented") if stage and "oriented" in self.pooling else None
        return roi.run_box_head(
            self.bbox_head[stage], pool("horizontal" if stage else "learner"), valid, labels, own
        )

    def _oriented(self, upright: Tensor, deltas: Tensor, valid: Tensor, limits: Tensor) -> Boxes:
        deltas = deltas.detach().view(upright.shape)
        return Boxes.masked(
            coding.decode(self.bbox_head[0].bbox_coder, upright, deltas, limits), valid
        )

    def batch_loss(
        self, pyramid: Sequence[Tensor], proposals: Boxes, samples: Sequence[Any], side_maps: Any
    ) -> dict[str, Tensor]:
        tables, losses = self._tables(pyramid, side_maps), dict[str, Tensor]()
        objects = Boxes.from_instances([sample.gt_instances for sample in samples])
        for stage, (head, assigner, sampler) in enumerate(
            zip(self.bbox_head, self.bbox_assigner, self.bbox_sampler, strict=True)
        ):
            rois, chosen = roi.sample_rois(
                assigner, sampler, proposals, objects, upright=stage == 0
            )
            logits, deltas, parts = self._stage(stage, tables, rois, chosen.used, chosen.labels)
            parts |= roi.stage_losses(head, rois, logits, deltas, chosen)
            losses |= {
                f"s{stage}.{name}": self.stage_loss_weights[stage] * x for name, x in parts.items()
            }
            if stage == 0:  # as in mmdet, the objects' own boxes do not pass on
                proposed = chosen.priors >= objects.boxes.shape[1] * sampler.add_gt_as_proposals
                proposals = self._oriented(
                    rois, deltas, chosen.used & proposed, image_limits(samples, rois.device)
                )
        return losses

    def batch_predict(
        self, pyramid: Sequence[Tensor], proposals: Boxes, limits: Tensor, side_maps: Any = None
    ) -> tuple[Tensor, Tensor]:
        tables = self._tables(pyramid, side_maps)
        first_logits, deltas, _ = self._stage(0, tables, proposals.boxes, proposals.valid)
        rois = self._oriented(proposals.boxes, deltas, proposals.valid, limits)
        logits, deltas, _ = self._stage(1, tables, rois.boxes, rois.valid)
        logits = (first_logits.float() + logits.float()) / 2  # as in mmdet's cascade
        return roi.stage_predictions(self.bbox_head[1], rois, logits, deltas, limits)
