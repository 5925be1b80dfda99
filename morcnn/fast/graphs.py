"""Replay a network's thousands of small GPU kernels as CUDA graphs.

At batch 2 the GPU finishes each kernel before Python has launched the next. A graph is recorded in
about the time of one step, gives the same results, and depends on the input's shape alone.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils import _pytree as pytree

from morcnn.fast.networks import unknown_code
from morcnn.fast.takeover import Unsupported
from morcnn.models.backbones.timm_backbone import TimmBackbone
from morcnn.models.feature_maps import FeatureMaps, side_maps

_MOST_PIXELS = 1 << 22
"""Per batch. Beyond this the GPU is kept busy anyway, and a graph would only hold memory."""
_NOT_RECORDED = TimmBackbone, nn.SyncBatchNorm
"""They may wait for the host or for other GPUs, which a graph cannot."""
_PATIENCE = (3, 200)
"""Calls with one shape before it is recorded: at first, and at most once shapes have changed."""


@functools.cache
def _capture_stream(device: torch.device) -> Any:
    """torch's own is one for the whole process, on whichever GPU recorded first."""
    return torch.cuda.Stream(device)


class _Recording:
    """``function(images)`` and, where gradients are on, its backward pass."""

    def __init__(self, function: Callable[[Tensor], Any], parts: nn.Module, images: Tensor) -> None:
        self.images = images.clone()
        named = {
            k: p for k, p in parts.named_parameters() if p.requires_grad and torch.is_grad_enabled()
        }
        self.parameters = list(named.values())
        self.awaiting_backward: Callable[[], object] = lambda: None
        # Aliases, because autograd ties the parameters themselves to the default stream.
        aliases = {name: p.detach().requires_grad_() for name, p in named.items()}
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        low = torch.is_autocast_enabled("cuda")
        options: dict[str, Any] = {
            "stream": _capture_stream(images.device),
            "capture_error_mode": "thread_local",  # the loader pins memory meanwhile
        }
        with (
            _reparametrize_module(parts, aliases),
            torch.autocast("cuda", torch.get_autocast_dtype("cuda"), low, cache_enabled=False),
            torch.cuda.graph(self.forward, **options),
        ):
            maps = function(self.images)
        outputs, self.structure = pytree.tree_flatten((tuple(maps), side_maps(maps)))
        self.outputs = [output.detach() for output in outputs]
        self.live = [output.requires_grad for output in outputs]
        if aliases:
            live = [output for output in outputs if output.requires_grad]
            self.d_outputs = [torch.empty_like(output) for output in live]
            with (
                torch.autocast("cuda", enabled=False),
                torch.cuda.graph(self.backward, self.forward.pool(), **options),
            ):
                gradients = torch.autograd.grad(
                    live, list(aliases.values()), self.d_outputs, materialize_grads=True
                )
                # In each parameter's own layout, so that copying and accumulating take one launch.
                self.gradients = [
                    g if g.stride() == p.stride() else torch.empty_like(p).copy_(g)
                    for g, p in zip(gradients, self.parameters, strict=True)
                ]

    def __call__(self, images: Tensor) -> Any:
        self.images.copy_(images)
        if self.parameters:
            outputs = _Replay.apply(self, *self.parameters)
        else:
            self.forward.replay()
            outputs = self.outputs
        return FeatureMaps(*pytree.tree_unflatten(outputs, self.structure))


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, *_: Tensor) -> tuple[Tensor, ...]:
        ctx.recording, recording.awaiting_backward = recording, weakref.ref(ctx)
        recording.forward.replay()
        outputs = tuple(output.detach() for output in recording.outputs)
        ctx.mark_non_differentiable(
            *(x for x, live in zip(outputs, recording.live, strict=True) if not live)
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        recording = ctx.recording
        if recording.awaiting_backward() is not ctx:
            raise RuntimeError("To run backward twice through one loss, set cuda_graphs=False.")
        given = [d for d, live in zip(d_outputs, recording.live, strict=True) if live]
        torch._foreach_copy_(recording.d_outputs, given)
        recording.backward.replay()
        recording.awaiting_backward = lambda: None
        return None, *torch._foreach_mul(
            recording.gradients, 1
        )  # copies: the next replay overwrites


def recorded_state(parts: Sequence[nn.Module]) -> list[object]:
    """What a recording of ``parts`` depends on. It replays kernels alone, so nothing else may happen
    in them. This runs at every call, and so reads the modules' own dictionaries."""
    state: list[object] = []
    waiting: list[Any] = list(parts)
    for layer in waiting:
        if layer is None:
            continue
        own = vars(layer)
        if reason := unknown_code(layer):
            raise Unsupported(reason)
        if own.get("with_cp"):
            raise Unsupported(f"{type(layer).__name__} has with_cp=True")
        if isinstance(layer, _NOT_RECORDED):
            raise Unsupported(f"it has a {type(layer).__name__}")
        state += id(layer), own["training"]
        for p in own["_parameters"].values():
            if p is not None:
                state += p.data_ptr(), p.requires_grad
        waiting += own["_modules"].values()
    return state


class GraphCache:
    """Keeps one recording, of the shape and mode in steady use. Its outputs last until the
    next call, so only the thread that came first uses it."""

    def __init__(self) -> None:
        self.key: object = None
        self.recording: _Recording | None = None
        self.calls, self.patience = 0, _PATIENCE[0]
        self.first_thread: dict[str, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphCache, ()  # a copy of the model records for itself

    def run(
        self,
        function: Callable[[Tensor], Any],
        parts: Sequence[nn.Module],
        state: object,
        images: Tensor,
    ) -> Any:
        """``function(images)``, whose parameters are all in ``parts``, with their ``recorded_state``."""
        if not images.is_cuda or torch.__version__ < "2.6" or torch.compiler.is_compiling():
            return function(images)
        if images.requires_grad or images[:, 0].numel() > _MOST_PIXELS:
            return function(images)
        if self.first_thread.setdefault("id", threading.get_ident()) != threading.get_ident():
            return function(images)
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        dtype = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda")
        key = images.shape, modes, dtype, state
        if key != self.key:
            if self.recording and self.calls < 10 * self.patience:  # it did not pay
                self.patience = min(2 * self.patience, _PATIENCE[1])
            self.key, self.recording, self.calls = key, None, 0
        self.calls += 1
        with torch.cuda.device_of(images):
            if self.recording is None and self.calls > self.patience:
                self.recording = _Recording(function, nn.ModuleList(parts), images)
            if self.recording is None or self.recording.awaiting_backward() is not None:
                return function(images)
            return self.recording(images)
