"""The self-expressive layer (Eq. 9), in the form of Zhang et al.'s Self-Expressive Network (2021)."""

import torch
import torch.nn.functional as F
from mmrotate.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class SelfExpressiveLayer(nn.Module):
    """Rebuild each RoI's feature from the other RoIs of its image and subspace, and add that to it.

    A coefficient is the soft-thresholded cosine of a query and a key. An RoI's coefficients are
    scaled to an absolute sum of at most 1, so that any number of RoIs works.
    """

    def __init__(self, *, in_channels: int, dimensions: int = 64, threshold: float = 0.05) -> None:
        super().__init__()
        self.query, self.key = (
            nn.Linear(in_channels, dimensions),
            nn.Linear(in_channels, dimensions),
        )
        self.threshold = nn.Parameter(torch.tensor(threshold))

    def coefficients(self, guide: Tensor, subspaces: Tensor) -> Tensor:
        """(B, K, in_channels) and (B, K), negative for no RoI -> (B, K, K), zero on the diagonal."""
        cosine = F.normalize(self.query(guide), dim=-1) @ F.normalize(self.key(guide), dim=-1).mT
        cosine = cosine.float()
        others = ~torch.eye(guide.shape[1], dtype=torch.bool, device=guide.device)
        peers = (subspaces[:, :, None] == subspaces[:, None]) & (subspaces >= 0)[:, None] & others
        size = (cosine.abs() - self.threshold.abs()).relu() * peers
        return cosine.sign() * size / size.sum(-1, keepdim=True).clamp(min=1)

    def forward(self, features: Tensor, guide: Tensor, subspaces: Tensor) -> Tensor:
        return features + self.coefficients(guide, subspaces).to(features.dtype) @ features
