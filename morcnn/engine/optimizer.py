"""An optimiser step that a non-finite loss or gradient cannot pass."""

from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import Tensor


@OPTIM_WRAPPERS.register_module()
class GuardedOptimWrapper(OptimWrapper):
    """Skips a step whose gradient is not finite. With a fused optimiser the GPU decides by itself."""

    gradient_norm: Tensor | None = None
    """Before clipping; None while gradients accumulate."""

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A fused optimiser needs its state in its parameter's layout. Some checkpoints have another."""
        super().load_state_dict(state_dict)
        for parameter, state in self.optimizer.state.items():
            for name, value in state.items():
                if isinstance(value, Tensor) and value.ndim and value.shape == parameter.shape:
                    state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)

    def backward(self, loss: Tensor, **kwargs: Any) -> None:
        self.gradient_norm = None
        # A non-finite loss spoils every gradient, so that all ranks skip the same step.
        super().backward(loss * (1 + 0 * loss.detach()), **kwargs)

    def step(self, **kwargs: Any) -> None:
        groups = self.optimizer.param_groups
        parameters = [p for group in groups for p in group["params"] if p.grad is not None]
        if self.clip_grad_kwargs and self.grad_name == "grad_norm":
            norm = self.clip_func(parameters, **self.clip_grad_kwargs)
        else:
            norm = torch.nn.utils.get_total_norm([p.grad for p in parameters])
            if self.clip_grad_kwargs:
                self.clip_func(parameters, **self.clip_grad_kwargs)
        self.gradient_norm = norm
        # SGD's fused kernel would leave its first momentum unset if it skipped the first step.
        if all(group.get("fused") for group in groups) and self.optimizer.state:
            self.optimizer.grad_scale, self.optimizer.found_inf = None, (~norm.isfinite()).float()
        elif not norm.isfinite():
            return
        self.optimizer.step(**kwargs)
