"""On AVX2 processors, oneDNN takes three times as long over a 3x3 kernel's gradient in
``channels_last`` as in NCHW, though everything else is faster. So that one step changes layout."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from morcnn.ops.device import autocast_dtype

_LEAST_ELEMENTS = 1 << 20
"""Of the input. Below this the change of layout gains nothing."""


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.settings = settings
        return torch.conv2d(x, weight, bias, *settings)

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad

        def gradient(which: int, *tensors: Tensor) -> Tensor | None:
            mask = [i == which for i in range(3)]
            options = None, *ctx.settings[:3], False, (0, 0), 1, mask
            return (
                torch.ops.aten.convolution_backward(*tensors, *options)[which]
                if wanted[which]
                else None
            )

        d_x = gradient(0, d_out, x, weight)
        d_weight = gradient(1, d_out.contiguous(), x.contiguous(), weight.contiguous())
        return d_x, d_weight, d_out.sum((0, 2, 3)) if wanted[2] else None, None, None, None, None


class _Interception(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is torch.conv2d and len(args) == 7:  # as nn.Conv2d calls it
            x, weight, *_, padding, _, groups = args
            dense = groups == 1 and weight[0, 0].numel() > 1 and isinstance(padding, tuple)
            if dense and weight.requires_grad and x.numel() >= _LEAST_ELEMENTS:
                return _Convolution.apply(*args)
        return func(*args, **(kwargs or {}))


def quick_kernel_gradients(images: Tensor) -> contextlib.AbstractContextManager[object]:
    """In force for float32 training on large images on such a processor."""
    training = (
        images.device.type == "cpu"
        and torch.is_grad_enabled()
        and not autocast_dtype(images.device)
    )
    capability = getattr(torch._C, "_get_cpu_capability", str)()
    if training and capability == "AVX2" and images[:, 0].numel() >= _LEAST_ELEMENTS // 8:
        return _Interception()
    return contextlib.nullcontext()
