"""The subspace loss (Eq. 7-8): circle loss, with a subspace in the place of a class."""

import torch
import torch.nn.functional as F
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.ops.device import precise

_NO_PAIR = -1e30  # not infinite, so that a loss with no pairs is 0 with a gradient of 0


def subspace_loss(
    embeddings: Tensor,
    subspaces: Tensor,
    margin: float = 0.25,
    scale: float = 16.0,
    memory: tuple[Tensor, Tensor] | None = None,
) -> Tensor:
    """Pull together (N, D) embeddings of one subspace and push apart those of two.

    Each unordered pair counts once, and rows whose subspace is negative not at all. ``memory``
    is further embeddings and their subspaces, which pair with these but not with each other.
    """
    own = others = F.normalize(precise(embeddings), dim=1)
    other_subspaces = subspaces
    if memory:
        others = torch.cat([own, F.normalize(memory[0].to(own.dtype), dim=1)])
        other_subspaces = torch.cat([subspaces, memory[1]])
    with torch.autocast(own.device.type, enabled=False):
        cosine = own @ others.T
    pairs = ((subspaces >= 0)[:, None] & (other_subspaces >= 0)).triu(1)
    same = subspaces[:, None] == other_subspaces
    apart = scale * (cosine.detach() + margin).relu() * (cosine - margin)
    together = -scale * (1 + margin - cosine.detach()).relu() * (cosine - 1 + margin)

    def total(logits: Tensor, counted: Tensor) -> Tensor:
        return F.pad(
            torch.where(counted, logits, _NO_PAIR).flatten(), (0, 1), value=_NO_PAIR
        ).logsumexp(0)

    return F.softplus(total(apart, pairs & ~same) + total(together, pairs & same))


@MODELS.register_module()
class SubspaceLoss(nn.Module):
    """:func:`subspace_loss`, with a memory of each subspace.

    Two aerial tiles often hold a single subspace, and the loss then has nothing to push apart.
    So each subspace's running mean embedding joins the batch.

    Args:
        num_subspaces, dimensions: the memory's size. Without them there is no memory.
        momentum: the share of a running mean that a batch replaces; 0 for no memory.
    """

    means: Tensor

    def __init__(
        self,
        *,
        margin: float = 0.25,
        scale: float = 16.0,
        loss_weight: float = 0.02,
        num_subspaces: int = 0,
        dimensions: int = 0,
        momentum: float = 0.1,
    ) -> None:
        super().__init__()
        self.margin, self.scale, self.loss_weight, self.momentum = (
            margin,
            scale,
            loss_weight,
            momentum,
        )
        self.register_buffer("means", torch.zeros(num_subspaces if momentum else 0, dimensions))

    def forward(self, embeddings: Tensor, subspaces: Tensor) -> Tensor:
        memory = None
        if self.means.numel():
            every = torch.arange(len(self.means), device=subspaces.device)
            memory = self.means.clone(), torch.where(self.means.any(1), every, -1)
            if self.training:
                self._remember(embeddings, subspaces == every[:, None])
        return self.loss_weight * subspace_loss(
            embeddings, subspaces, self.margin, self.scale, memory
        )

    @torch.no_grad()
    def _remember(self, embeddings: Tensor, members: Tensor) -> None:
        mean = F.normalize(
            (members.float() @ F.normalize(embeddings.float(), dim=1)).float(), dim=1
        )
        usable = members.any(1, keepdim=True) & mean.isfinite().all(1, keepdim=True)
        self.means.copy_(torch.where(usable, self.means.lerp(mean, self.momentum), self.means))
