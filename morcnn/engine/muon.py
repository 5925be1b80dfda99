"""Muon (Jordan et al., 2024): momentum, with each weight matrix's step made orthogonal."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor
from torch.optim.adam import adam

from morcnn.errors import ConfigError
from morcnn.fast.precision import has_native_bfloat16

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_LEAST_SIDE = 16
"""Narrower matrices are first layers, last layers and depthwise kernels, which AdamW serves better."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """(B, rows, columns), rows <= columns, with every singular value brought near 1."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_native_bfloat16(x.device) else x
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


def _is_matrix(weight: Tensor) -> bool:
    return weight.ndim > 1 and min(weight.shape[:2]) >= _LEAST_SIDE


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.Optimizer):
    """Muon for weight matrices and convolutions, AdamW for the rest, with no decay on biases and norms.

    Muon's steps are scaled to the size of AdamW's (Liu et al., 2025), so one ``lr`` serves both.
    torch's own Muon takes no convolutions.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 2e-3,
        weight_decay: float = 0.05,
        momentum: float = 0.95,
    ) -> None:
        if lr < 0 or weight_decay < 0 or not 0 <= momentum < 1:
            raise ConfigError(
                "MuonAdamW needs lr and weight_decay of 0 or more, and momentum below 1."
            )
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = [p for p in group["params"] if p.grad is not None]
            for weight in weights:
                if "momentum" not in self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
            if decaying := [p for p in weights if p.ndim > 1]:
                torch._foreach_mul_(decaying, 1 - group["lr"] * group["weight_decay"])
            if matrices := [p for p in weights if _is_matrix(p)]:
                self._muon(matrices, group)
            if others := [p for p in weights if not _is_matrix(p)]:
                self._adam(others, group)

    def _muon(self, weights: list[Any], group: dict[str, Any]) -> None:
        gradients, momenta = [p.grad for p in weights], [self.state[p]["momentum"] for p in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        ahead = torch._foreach_lerp(gradients, momenta, group["momentum"])  # Nesterov's
        alike = defaultdict(list)
        for weight, direction in zip(weights, ahead, strict=True):
            alike[weight.shape].append((weight, direction.flatten(1)))
        for shape, pairs in alike.items():
            own, directions = zip(*pairs, strict=True)
            stack = torch.stack(directions)
            tall = stack.shape[1] > stack.shape[2]
            steps = orthogonalised(stack.mT).mT if tall else orthogonalised(stack)
            size = 0.2 * max(stack.shape[1:]) ** 0.5
            torch._foreach_add_(own, steps.reshape(-1, *shape).unbind(), alpha=-group["lr"] * size)

    def _adam(self, weights: list[Any], group: dict[str, Any]) -> None:
        states = [self.state[p] for p in weights]
        for weight, state in zip(weights, states, strict=True):
            if "step" not in state:
                state["square"] = torch.zeros_like(weight)
                state["step"] = torch.zeros((), device=weight.device)
            state["step"] = state["step"].to(weight.device)  # loading leaves it on the CPU
        momenta, squares, steps = (
            [s[key] for s in states] for key in ("momentum", "square", "step")
        )
        adam(
            weights, [p.grad for p in weights], momenta, squares, [], steps, fused=True,
            amsgrad=False, beta1=0.9, beta2=0.99, lr=group["lr"], weight_decay=0, eps=1e-8, maximize=False,
        )  # fmt: skip
