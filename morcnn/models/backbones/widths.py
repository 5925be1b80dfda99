"""Take the widths of fusions and necks from the backbone, so that a config states them once."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmrotate.registry import MODELS
from torch import Tensor, nn

from morcnn.data.modalities import CHANNELS

PROBE_SIZE = (96, 160)
"""Height and width. They differ at every stride, so that a map's layout can be told."""


@torch.no_grad()
def probe(backbone: nn.Module) -> Sequence[Tensor]:
    """A backbone's maps of a blank image. It leaves the backbone's statistics and modes alone."""
    modes = [(module, module.training) for module in backbone.modules()]
    backbone.eval()
    try:
        return backbone(torch.zeros(1, CHANNELS, *PROBE_SIZE))
    finally:
        for module, training in modes:
            module.training = training


def stage_widths(backbone: nn.Module) -> list[int]:
    """Its ``out_channels``, if it publishes them."""
    published = getattr(backbone, "out_channels", None)
    if isinstance(published, Sequence):
        return list(published)
    return [x.shape[1] for x in probe(backbone)]


def with_widths(cfg: Any, **widths: Callable[[], Sequence[int]]) -> Any:
    """A part's config, with each of these options that it takes and does not state."""
    kind = cfg.get("type") if isinstance(cfg, dict) else None
    if not (part := MODELS.get(kind) if isinstance(kind, str) else kind):
        return cfg
    cfg = cfg.copy()
    for name, measure in widths.items():
        if name not in cfg and _takes(part, name):
            cfg[name] = list(measure())
    return cfg


def _takes(part: Any, option: str) -> bool:
    """Also where a subclass hands its ``**kwargs`` on."""
    for kind in getattr(part, "__mro__", [part]):
        parameters = inspect.signature(kind).parameters
        if option in parameters:
            return True
        if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
            break
    return False
