"""Replay a network's thousands of small GPU kernels as CUDA graphs.

At batch 2 the GPU finishes each kernel before Python has launched the next. A graph is recorded in
about the time of one step, gives the same results, and depends on its inputs' shapes alone.
"""

import functools
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module
from torch.utils import _pytree as pytree

from morcnn.fast.state import State
from morcnn.fast.takeover import require
from morcnn.ops.device import is_traced

_MOST_PIXELS = 1 << 22
"""Per batch. Beyond this the GPU is kept busy anyway, and a graph would only hold memory."""
_PATIENCE = (3, 200)
"""Calls with one shape before it is recorded: at first, and at most once shapes have changed."""


@functools.cache
def _capture_stream(device: torch.device) -> Any:
    """torch's own is one for the whole process, on whichever GPU recorded first."""
    return torch.cuda.Stream(device)


class _Pool:
    """The memory that the recordings of one function share. Only one of them is under way at a time."""

    def __init__(self) -> None:
        self.gradients: dict[str, Tensor] = {}
        self.awaiting_backward: Callable[[], object] = lambda: None

    @functools.cached_property
    def handle(self) -> Any:
        return torch.cuda.graph_pool_handle()

    def recording(self, graph: Any, device: torch.device) -> Any:
        # By thread, because the loader pins memory meanwhile.
        return torch.cuda.graph(graph, self.handle, _capture_stream(device), "thread_local")


class _Recording:
    """``function(*inputs)`` and, where gradients are on, its backward pass."""

    def __init__(
        self, function: Callable[..., Any], parts: nn.Module, inputs: tuple[Any, ...], pool: _Pool
    ) -> None:
        own_inputs = pytree.tree_map(torch.clone, inputs)
        self.inputs, self.pool = pytree.tree_leaves(own_inputs), pool
        trained = {
            k: p for k, p in parts.named_parameters() if p.requires_grad and torch.is_grad_enabled()
        }
        # Aliases, because autograd ties the parameters themselves to the default stream.
        aliases = {name: p.detach().requires_grad_() for name, p in trained.items()}
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        low = torch.is_autocast_enabled("cuda")
        with (
            _reparametrize_module(parts, aliases, tie_weights=True),
            torch.autocast("cuda", torch.get_autocast_dtype("cuda"), low, cache_enabled=False),
            pool.recording(self.forward, inputs[0].device),
        ):
            outputs, self.structure = pytree.tree_flatten(function(*own_inputs))
        self.outputs = [output.detach() for output in outputs]
        self.live = [output.requires_grad for output in outputs]
        live = [output for output in outputs if output.requires_grad]
        reached = self._record_backward(live, aliases) if live else {}
        self.parameters, self.gradients = [trained[k] for k in reached], list(reached.values())

    def _record_backward(
        self, outputs: list[Tensor], aliases: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """Where it leaves each gradient: in its parameter's layout, so that one launch copies them all."""
        self.d_outputs, kept = [torch.empty_like(x) for x in outputs], self.pool.gradients
        with (
            torch.autocast("cuda", enabled=False),
            self.pool.recording(self.backward, outputs[0].device),
        ):
            found = torch.autograd.grad(
                outputs, list(aliases.values()), self.d_outputs, allow_unused=True
            )
            gradients = {k: g for k, g in zip(aliases, found, strict=True) if g is not None}
            alike = []
            for name, gradient in gradients.items():
                if name not in kept:
                    kept[name] = torch.empty_like(aliases[name])
                if gradient.stride() == kept[name].stride():
                    alike.append(name)
                else:
                    kept[name].copy_(gradient)
            if alike:
                torch._foreach_copy_([kept[k] for k in alike], [gradients[k] for k in alike])
        return {name: kept[name] for name in gradients}

    def __call__(self, inputs: list[Tensor]) -> Any:
        torch._foreach_copy_(self.inputs, inputs)
        if self.parameters:
            outputs = _Replay.apply(self, *self.parameters)
        else:
            self.forward.replay()
            outputs = self.outputs
        return pytree.tree_unflatten(outputs, self.structure)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recording: _Recording, *_: Tensor) -> tuple[Tensor, ...]:
        ctx.recording, recording.pool.awaiting_backward = recording, weakref.ref(ctx)
        recording.forward.replay()
        outputs = tuple(output.detach() for output in recording.outputs)
        ctx.mark_non_differentiable(
            *(x for x, live in zip(outputs, recording.live, strict=True) if not live)
        )
        return outputs

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        recording = ctx.recording
        if recording.pool.awaiting_backward() is not ctx:
            raise RuntimeError("To run backward twice through one loss, set cuda_graphs=False.")
        given = [d for d, live in zip(d_outputs, recording.live, strict=True) if live]
        torch._foreach_copy_(recording.d_outputs, given)
        recording.backward.replay()
        recording.pool.awaiting_backward = lambda: None
        copies = torch._foreach_mul(recording.gradients, 1)  # the next replay overwrites its own
        return None, *copies


def can_record(images: Tensor) -> bool:
    if not images.is_cuda or is_traced():
        return False
    return not images.requires_grad and images[:, 0].numel() <= _MOST_PIXELS


def _rehearse(call: Callable[[], Any]) -> tuple[Any, bool]:
    """The call's result, and whether it waited for the GPU, which a graph cannot."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            result = call()
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return result, any("called a synchronizing" in str(own.message) for own in caught)


class GraphCache:
    """Keeps a model's recordings for the one function, image shape and mode in steady use. Their
    outputs last until the next call, so only the thread that came first uses them."""

    def __init__(self) -> None:
        self.key: object = None
        self.recordings: dict[object, _Recording] = {}
        """By the shapes of the other inputs."""
        self.pool = _Pool()
        self.calls, self.patience = 0, _PATIENCE[0]
        self.first_thread: dict[str, int] = {}
        self.waiting: set[object] = set()
        """The functions that turned out to wait for the GPU."""

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphCache, ()  # a copy of the model records for itself

    def run(
        self, function: Callable[..., Any], parts: Sequence[nn.Module], state: State, *inputs: Any
    ) -> Any:
        """``function(*inputs)``, whose parameters are all in ``parts``. The inputs are nests of
        tensors, and the first is images that ``can_record``."""
        require(function not in self.waiting, "it has a step that waits for the GPU")
        if self.first_thread.setdefault("id", threading.get_ident()) != threading.get_ident():
            return function(*inputs)
        modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled()
        dtype = torch.is_autocast_enabled("cuda") and torch.get_autocast_dtype("cuda")
        self._count((function, inputs[0].shape, modes, dtype, state))
        with torch.cuda.device_of(inputs[0]):
            if self.calls == self.patience:
                result, waited = _rehearse(lambda: function(*inputs))
                self.waiting |= {function} if waited else set()
                return result
            if self.calls < self.patience or self.pool.awaiting_backward() is not None:
                return function(*inputs)
            tensors = pytree.tree_leaves(inputs)
            if (shapes := tuple(x.shape for x in tensors)) not in self.recordings:
                self.recordings[shapes] = _Recording(
                    function, nn.ModuleList(parts), inputs, self.pool
                )
            return self.recordings[shapes](tensors)

    def _count(self, key: object) -> None:
        if key != self.key:
            if self.recordings and self.calls < 10 * self.patience:  # they did not pay
                self.patience = min(2 * self.patience, _PATIENCE[1])
            self.key, self.recordings, self.calls = key, {}, 0
            self.pool = _Pool()
        self.calls += 1
