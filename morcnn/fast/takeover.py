"""The rule of the fast path: stand in for a method only while that computes the same.

A takeover is an attribute of one instance. It checks its part at every call, so a hook or a setting
that comes later takes effect too.
"""

import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.modules import module as every_module

from morcnn.fast.maps import plain
from morcnn.fast.precision import computing_in
from morcnn.fast.sources import change_to
from morcnn.models.heads.proposal_limit import ProposalLimit


class Unsupported(Exception):
    """Why the fast code would not compute what a part's own code does."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unsupported(reason)


def require_keys(cfg: Mapping[str, Any], name: str, *understood: str) -> None:
    for key in cfg:
        require(key in understood or key == "_scope_", f"{name} has {key}")


def require_values(part: object, **expected: Any) -> None:
    """An option that this version of the part lacks counts as expected."""
    for name, value in expected.items():
        own = getattr(part, name, value)
        if own != value:
            raise Unsupported(f"{type(part).__name__} has {name}={own!r}")


def has_hooks(module: object) -> bool:
    if every_module._global_forward_hooks or every_module._global_forward_pre_hooks:
        return isinstance(module, torch.nn.Module)
    own = vars(module).get
    forward = own("_forward_hooks") or own("_forward_pre_hooks")
    return bool(forward or own("_backward_hooks") or own("_backward_pre_hooks"))


def require_unchanged(part: object, kinds: Collection[type] | None = None) -> None:
    """``part`` is exactly of one of these kinds, with no hook, no method replaced and no file edited."""
    kind = type(part)
    require(kinds is None or kind in kinds, f"it has a {kind.__name__}")
    require(not has_hooks(part), f"{kind.__name__} has a hook")
    for name, value in vars(part).items():
        if (
            callable(value)
            and hasattr(kind, name)
            and not isinstance(value, Takeover | ProposalLimit)
        ):
            raise Unsupported(f"{kind.__name__}.{name} was replaced")
    if change := change_to(kind):
        raise Unsupported(change)


@dataclass
class FastPath:
    """One model's settings, and what it has said."""

    precision: str
    cuda_graphs: bool
    log: Callable[[str], object]
    said: set[str] = field(default_factory=set)

    def computing(self, device: torch.device) -> contextlib.AbstractContextManager[object]:
        return computing_in(self.precision, device)

    def say_once(self, line: str) -> None:
        if line not in self.said:
            self.said.add(line)
            self.log(line)


class Takeover:
    """Stands in for ``method`` of one part. Subclasses give ``fast`` and, mostly, ``check``."""

    method = "forward"
    label = ""
    """The part's name in the log. Without one, nothing is logged."""

    def __init__(self, path: FastPath, part: Any) -> None:
        self.path, self.part = path, part
        self.earlier: Takeover | None = None

    def install(self) -> bool:
        """A method that the user has put on the instance is left alone."""
        present = vars(self.part).get(self.method)
        if present is not None and not isinstance(present, Takeover):
            return False
        self.earlier = present
        setattr(self.part, self.method, self)
        return True

    def check(self) -> None:
        """Raise Unsupported unless ``fast`` computes the same as the part's own method."""

    def foresee(self) -> None:
        """Raise Unsupported if a call would step aside as things stand."""
        self.check()

    def fast(self, *args: Any, **kwargs: Any) -> Any:
        """It too may raise Unsupported, before it has changed anything."""
        raise NotImplementedError

    def own(self, *args: Any, **kwargs: Any) -> Any:
        if self.earlier:
            return self.earlier(*args, **kwargs)
        return getattr(type(self.part), self.method)(self.part, *args, **kwargs)

    def step_aside(self, *args: Any, **kwargs: Any) -> Any:
        return self.own(*args, **kwargs)

    def explain(self, reason: Unsupported) -> None:
        if self.label:
            self.path.say_once(f"Fast path: {self.label} runs its own code, because {reason}.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            self.check()
            return self.fast(*args, **kwargs)
        except Unsupported as reason:
            self.explain(reason)
        return self.step_aside(*args, **kwargs)


class MapReader(Takeover):
    """A takeover that may be handed maps in any type and layout. Its part's own code never is."""

    def step_aside(self, *args: Any, **kwargs: Any) -> Any:
        return self.own(*map(plain, args), **kwargs)
