"""A box head with the subspace loss and subspace-aware regression."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads.bbox_heads import ConvFCBBoxHead
from mmrotate.registry import MODELS
from torch import Tensor, nn

from moon.subspaces.division import subspace_of_each_class
from morcnn.data.formats.subspaces import read_subspaces
from morcnn.errors import ConfigError
from morcnn.models.heads.batches import take
from morcnn.models.heads.roi import class_scores

_EMBEDDING = 128


@MODELS.register_module()
class SubspaceBBoxHead(ConvFCBBoxHead):
    """It takes the place of Shared2FCBBoxHead. The loss works under any RoI head; regression by
    subspace needs MOONRoIHead or SMSRoIHead, which say which RoIs share an image.

    Args:
        classes: the class names, in order. morcnn's commands fill them in from the data set.
        subspaces: groups of class names, or the path of a subspace file.
        loss_subspace: a SubspaceLoss on the positives' embeddings, or None.
        subspace_regression: a SelfExpressiveLayer, followed by one regressor per subspace; or None.
        decoupled: give classification and regression two fully connected layers each.
        **head: options of mmdet's BBoxHead.
    """

    def __init__(
        self,
        *,
        classes: Sequence[str] = (),
        subspaces: Sequence[Sequence[str]] | str | None = None,
        loss_subspace: dict[str, Any] | None = None,
        subspace_regression: dict[str, Any] | None = None,
        decoupled: bool = False,
        **head: Any,
    ) -> None:
        layers = {"num_cls_fcs": 2, "num_reg_fcs": 2} if decoupled else {"num_shared_fcs": 2}
        super().__init__(**layers, **head)
        self.supervision = self.express = None
        if not (loss_subspace or subspace_regression):
            return
        if not subspaces or len(classes) != self.num_classes:
            raise ConfigError(
                f"SubspaceBBoxHead needs subspaces, and the names of its {self.num_classes} classes."
            )
        groups = read_subspaces(subspaces) if isinstance(subspaces, str) else subspaces
        own = torch.tensor(subspace_of_each_class(groups, classes))
        self.register_buffer("subspace_of", own, persistent=False)
        self.register_buffer("members", nn.functional.one_hot(own).float(), persistent=False)
        if loss_subspace:
            loss = MODELS.build(
                {**loss_subspace, "num_subspaces": len(groups), "dimensions": _EMBEDDING}
            )
            self.supervision = nn.ModuleDict(
                {"embed": nn.Linear(self.cls_last_dim, _EMBEDDING), "loss": loss}
            )
        if subspace_regression:
            self.express = MODELS.build({**subspace_regression, "in_channels": self.cls_last_dim})
            self.fc_reg = nn.Linear(self.reg_last_dim, len(groups) * self.bbox_coder.encode_size)
            self.reg_class_agnostic = True  # one box comes out for each RoI

    def _towers(self, pooled: Tensor, for_regression: Tensor | None) -> tuple[Tensor, Tensor]:
        def through(layers: Sequence[nn.Module], x: Tensor) -> Tensor:
            for layer in layers:
                x = layer(x).relu()
            return x

        shared = own = through(self.shared_fcs, pooled.flatten(1))
        if for_regression is not None:
            own = through(self.shared_fcs, for_regression.flatten(1))
        return through(self.cls_fcs, shared), through(self.reg_fcs, own)

    def _subspace_losses(self, horizontal: Tensor, labels: Tensor | None) -> dict[str, Tensor]:
        if self.supervision is None or labels is None:
            return {}
        labels = labels.flatten()
        positive = (labels >= 0) & (labels < self.num_classes)
        subspaces = torch.where(positive, self.subspace_of[labels * positive], -1)
        return {
            "loss_subspace": self.supervision["loss"](
                self.supervision["embed"](horizontal), subspaces
            )
        }

    def batch_forward(
        self, pooled: Tensor, valid: Tensor, labels: Tensor | None, for_regression: Tensor | None
    ) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        """See ``morcnn.models.heads.roi.run_box_head``."""
        horizontal, oriented = self._towers(pooled, for_regression)
        logits = self.fc_cls(horizontal)
        if self.express is None:
            deltas = self.fc_reg(oriented)
        else:
            likelihood = (class_scores(self, logits.detach())[..., None] * self.members).sum(1)
            subspaces = likelihood.argmax(1, keepdim=True)  # (B·K, 1)
            # Detached: the box loss must not reach back into the branch for classes.
            guide, oriented = (x.unflatten(0, valid.shape) for x in (horizontal.detach(), oriented))
            oriented = self.express(
                oriented, guide, torch.where(valid, subspaces.view_as(valid), -1)
            )
            deltas = self.fc_reg(oriented.flatten(0, 1)).unflatten(1, (self.members.shape[1], -1))
            deltas = take(deltas, subspaces)[:, 0]
        return logits, deltas, self._subspace_losses(horizontal, labels)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if self.express is not None:
            raise ConfigError(
                "subspace_regression needs MOONRoIHead or SMSRoIHead; set it to None here."
            )
        horizontal, oriented = self._towers(x, None)
        # mmdet's RoI heads hand `loss` the outputs alone, so the features wait here for it.
        self._horizontal = horizontal if self.training else None
        return self.fc_cls(horizontal), self.fc_reg(oriented)

    def loss(
        self,
        cls_score: Tensor,
        bbox_pred: Tensor,
        rois: Tensor,
        labels: Tensor,
        *args: Any,
        **kwargs: Any,
    ) -> dict[str, Tensor]:
        losses = super().loss(cls_score, bbox_pred, rois, labels, *args, **kwargs)
        horizontal, self._horizontal = self._horizontal, None
        return losses if horizontal is None else losses | self._subspace_losses(horizontal, labels)
