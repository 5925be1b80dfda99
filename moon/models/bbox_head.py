"""A box head with the subspace loss and subspace-aware regression."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.roi_heads.bbox_heads import ConvFCBBoxHead
from mmrotate.registry import MODELS
from torch import Tensor, nn

from moon.subspaces.choosing import AUTO, groups_from_labels, named_groups
from moon.subspaces.division import subspace_of_each_class
from morcnn.errors import ConfigError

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

    relates_rois = True
    training_only = ("supervision",)
    meaning_keys = ("subspaces",)
    fitted_keys = {"subspaces": groups_from_labels}

    @staticmethod
    def complete_config(cfg: dict[str, Any], classes: Sequence[str]) -> None:
        """Fill in the data set's classes, and a subspace file's content, so that weights need no file."""
        if cfg.get("subspaces"):
            cfg["classes"] = list(classes)
            cfg["subspaces"] = named_groups(cfg["subspaces"], classes)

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
        self._horizontal: Tensor | None = None
        if not (loss_subspace or subspace_regression):
            return
        if not subspaces or len(classes) != self.num_classes:
            raise ConfigError(
                f"SubspaceBBoxHead needs subspaces, and the names of its {self.num_classes} classes."
            )
        if (groups := named_groups(subspaces, classes)) == AUTO:
            raise ConfigError(
                "morcnn train finds the subspaces of new classes. Elsewhere, give those that "
                "morcnn subspaces writes."
            )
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

    def _regress_by_subspace(
        self,
        logits: Tensor,
        horizontal: Tensor,
        oriented: Tensor,
        counts: Sequence[int],
        valid: Tensor | None,
    ) -> Tensor:
        assert self.express is not None
        logits = logits.detach().float()
        scores = (
            self.loss_cls.get_activation(logits) if self.custom_cls_channels else logits.softmax(1)
        )
        subspaces = (scores[:, :-1, None] * self.members).sum(1).argmax(1)
        groups = subspaces if valid is None else torch.where(valid, subspaces, -1)
        # Detached: the box loss must not reach back into the branch for classes.
        images = (x[None].split(list(counts), 1) for x in (oriented, horizontal.detach(), groups))
        rebuilt = torch.cat([self.express(*own)[0] for own in zip(*images, strict=True)])
        deltas = self.fc_reg(rebuilt).unflatten(1, (self.members.shape[1], -1))
        return deltas.gather(1, subspaces[:, None, None].expand(-1, 1, deltas.shape[2]))[:, 0]

    def forward(
        self,
        x: Tensor,
        counts: Sequence[int] | None = None,
        valid: Tensor | None = None,
        for_regression: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """See ``run_box_head``. ``for_regression`` is the same RoIs' features from another branch."""
        horizontal, oriented = self._towers(x, for_regression)
        logits = self.fc_cls(horizontal)
        # mmdet's RoI heads hand `loss` the outputs alone, so the features wait here for it.
        self._horizontal = horizontal if self.supervision and self.training else None
        if self.express is None:
            return logits, self.fc_reg(oriented)
        if counts is None:
            raise ConfigError(
                "subspace_regression needs MOONRoIHead or SMSRoIHead; set it to None here."
            )
        return logits, self._regress_by_subspace(logits, horizontal, oriented, counts or [0], valid)

    def subspace_losses(self, labels: Tensor) -> dict[str, Tensor]:
        """Of the RoIs of the last forward pass, given their classes."""
        horizontal, self._horizontal = self._horizontal, None
        if horizontal is None or self.supervision is None:
            return {}
        positive = (labels >= 0) & (labels < self.num_classes)
        subspaces = torch.where(positive, self.subspace_of[labels * positive], -1)
        embeddings = self.supervision["embed"](horizontal.float())
        return {"loss_subspace": self.supervision["loss"](embeddings, subspaces)}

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
        return losses | self.subspace_losses(labels)
