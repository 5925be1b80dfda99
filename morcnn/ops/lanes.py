"""Let work that is independent share the GPU. At batch 2, few kernels fill it by themselves."""

import functools
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils import _pytree as pytree

from morcnn.ops.device import is_traced


@functools.cache
def _lane(device: torch.device, number: int) -> Any:
    return torch.cuda.Stream(device)


def _is_recording() -> bool:
    return (
        not is_traced() and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    )


def _keep_for(stream: Any, tensors: Any) -> None:
    """Or the allocator would hand out their memory while that stream still reads it."""
    for x in pytree.tree_leaves(tensors):
        if isinstance(x, torch.Tensor):
            x.record_stream(stream)


def side_by_side(calls: Iterable[functools.partial[Any]]) -> list[Any]:
    """Each call's result. In a CUDA graph they run at once, and so do their backward passes.

    The maps that a call reads must be among its arguments. Outside a graph the calls run in turn,
    since Python cannot launch kernels fast enough to gain anything.
    """
    first, *others = calls
    if not _is_recording():
        return [call() for call in (first, *others)]
    main = torch.cuda.current_stream()
    lanes = [_lane(main.device, number) for number in range(len(others))]
    for lane in lanes:
        lane.wait_stream(main)
    results = [first()]
    for lane, call in zip(lanes, others, strict=True):
        with torch.cuda.stream(lane):
            results.append(call())
        _keep_for(lane, call.args)
        _keep_for(main, results[-1])
    for lane in lanes:
        main.wait_stream(lane)
    return results
