"""Run a part's layers in bfloat16 and ``channels_last``, with its own ``forward``.

A convolution follows the layout of its input, so the parameters stay as they are.
"""

import functools
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any

from torch import nn

from morcnn.fast.maps import channels_last, plain
from morcnn.fast.takeover import FastPath, MapReader, Takeover, has_hooks, require

HANDING_OVER = ContextVar("handing_over", default=False)
"""True while only fast parts will see the maps, so that none has to convert them for the next."""

_KNOWN_LAYERS = (
    *("torch.nn.", "mmengine.", "timm.", "morcnn.", "moon."),
    *(f"mmcv.cnn.bricks.{name}" for name in ("conv_module", "depthwise", "drop", "scale", "wrappers")),
    *(f"mmcv.cnn.bricks.{name}" for name in ("activation", "hsigmoid", "hswish", "swish", "transformer")),
    *(f"mmdet.models.backbones.{name}" for name in ("resnet", "resnext", "swin", "csp")),
    *(f"mmdet.models.layers.{name}" for name in ("res_layer", "csp_layer", "se_layer", "transformer.utils")),
    *(f"mmdet.models.necks.{name}" for name in ("fpn", "pafpn", "cspnext_pafpn", "channel_mapper")),
    *(f"mmdet.models.dense_heads.{name}_head" for name in ("rpn", "retina")),
    *(f"mmdet.models.roi_heads.bbox_heads.{name}_head" for name in ("bbox", "convfc_bbox")),
    *(f"mmrotate.models.dense_heads.rotated_{name}_head" for name in ("retina", "fcos", "atss", "rtmdet")),
    *(f"mmrotate.models.dense_heads.{name}_head" for name in ("oriented_rpn", "angle_branch_retina")),
    "mmrotate.models.roi_heads.bbox_heads.",
)  # fmt: skip
"""Python modules whose layers work in any type and layout, and do no geometry in ``forward``."""


@functools.cache
def _is_known_module(name: str) -> bool:
    return name.startswith(_KNOWN_LAYERS)


def is_known(kind: type) -> bool:
    return _is_known_module(kind.__module__)


def layers_of(part: nn.Module) -> list[nn.Module]:
    """``part`` and the modules within it, but for its losses. It is quick, for use at every call."""
    layers: list[Any] = [part]
    for layer in layers:
        for name, child in layer._modules.items():
            if child is not None and not name.startswith("loss"):
                layers.append(child)
    return layers


def unknown_code(layer: nn.Module) -> str | None:
    """What of the user's would run in this layer, and expect stock maps."""
    kind, forward = type(layer), layer.__dict__.get("forward")
    if not is_known(kind):
        return f"{kind.__name__} is not known to work in bfloat16 and channels_last"
    if forward is not None and not isinstance(forward, Takeover):
        return f"{kind.__name__}.forward was replaced"
    return f"{kind.__name__} has a hook" if has_hooks(layer) else None


class Network(MapReader):
    """A head's layers. Its outputs are float32 again, for the geometry and losses that follow."""

    def __init__(self, path: FastPath, part: Any, name: str) -> None:
        super().__init__(path, part)
        self.label = name

    def _is_all_known(self) -> bool:
        """Unknown code may run in bfloat16 only where the user asks for that."""
        part, *inner = layers_of(self.part)
        # The part's own hooks run outside its forward, on stock maps.
        suspects = inner if is_known(type(part)) else [part, *inner]
        if not (reason := next(filter(None, map(unknown_code, suspects)), None)):
            return True
        for kind in map(type, inner):
            require(not kind.__module__.startswith("mmcv.ops"), f"it has mmcv's {kind.__name__}")
        require(self.path.precision == "bfloat16", reason)
        return False

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        known = self._is_all_known()
        args = tuple(map(self.lay_out if known else plain, args))
        first = next(self.part.parameters(), None)
        with self.path.computing(first.device) if first is not None else nullcontext():
            outputs = self.own(*args, **kwargs)
        return outputs if known else plain(outputs)

    def foresee(self) -> None:
        self._is_all_known()

    def lay_out(self, maps: Any) -> Any:
        return channels_last(maps)

    def fast(self, *args: Any, **kwargs: Any) -> Any:
        return plain(self._run(args, kwargs))


class BoxHeadNetwork(Network):
    def lay_out(self, maps: Any) -> Any:
        return maps  # it flattens them at once


class FeatureNetwork(Network):
    """A backbone, fusion or neck."""

    def fast(self, *args: Any, **kwargs: Any) -> Any:
        maps = self._run(args, kwargs)
        return maps if HANDING_OVER.get() else plain(maps)
