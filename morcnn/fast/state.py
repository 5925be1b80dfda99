"""What a CUDA graph has built in, so that it is recorded anew when any of that changes."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor, nn

from morcnn.fast.networks import unknown_code
from morcnn.fast.takeover import Unsupported


class State:
    """It is taken at every call, and so reads the modules' own dictionaries.

    Args:
        networks: modules that run their own ``forward``. A graph replays kernels alone, so nothing
            else may happen in them.
        settings: configs, and heads whose takeovers have checked them, to any depth.
    """

    def __init__(self, networks: Iterable[nn.Module], settings: Iterable[object] = ()) -> None:
        self.attributes: list[object] = []
        self.parameters: list[object] = []
        self._add_networks(list(networks))
        self._add_settings(list(settings))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, State)
            and self.parameters == other.parameters
            and len(self.attributes) == len(other.attributes)
            and all(map(operator.is_, self.attributes, other.attributes))
        )

    def _add_module(self, own: dict[str, Any]) -> None:
        self.attributes += own.values()
        self.attributes += own["_buffers"].values()
        for p in own["_parameters"].values():
            if p is not None:
                self.parameters += p.data_ptr(), p.requires_grad

    def _add_networks(self, waiting: list[Any]) -> None:
        for layer in waiting:
            if layer is None:
                continue
            own = vars(layer)
            if reason := unknown_code(layer):
                raise Unsupported(reason)
            if own.get("with_cp") or own.get("grad_checkpointing"):
                raise Unsupported(f"{type(layer).__name__} has with_cp=True")
            if isinstance(layer, nn.SyncBatchNorm):
                raise Unsupported("a SyncBatchNorm waits for other GPUs")
            self._add_module(own)
            waiting += own["_modules"].values()

    def _add_settings(self, waiting: list[Any]) -> None:
        seen = set()
        for part in waiting:
            if part is None or isinstance(part, int | float | str | Tensor) or id(part) in seen:
                continue
            seen.add(id(part))
            if isinstance(part, nn.Module):
                self._add_module(own := vars(part))
                waiting += own["_modules"].values()
                waiting += (value for name, value in own.items() if name[0] != "_")
            elif not callable(part):
                members = _members(part)
                self.attributes += members
                waiting += members


def _members(part: Any) -> list[Any]:
    if isinstance(part, Mapping):
        return [*part, *part.values()]
    return list(part if isinstance(part, list | tuple) else getattr(part, "__dict__", {}).values())
