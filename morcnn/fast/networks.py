"""Run a part's layers in bfloat16 and ``channels_last``, with its own ``forward``."""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import torch
from torch import nn

from morcnn.fast.maps import channels_last, plain
from morcnn.fast.takeover import FastPath, MapReader, Takeover, require

HANDING_OVER = ContextVar("handing_over", default=False)
"""True while only fast parts will see the maps, so that none has to convert them for the next."""

_KNOWN_LAYERS = (
    *("torch.nn.", "mmengine.", "mmcv.cnn.", "timm.", "morcnn.", "moon."),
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


def layers_of(part: nn.Module) -> Iterator[nn.Module]:
    """``part`` and the modules within it, but for its losses."""
    yield part
    for name, child in part.named_children():
        if not name.startswith("loss"):
            yield from layers_of(child)


def unknown_layers(part: nn.Module) -> list[type]:
    kinds = map(type, layers_of(part))
    return [kind for kind in kinds if not kind.__module__.startswith(_KNOWN_LAYERS)]


class Network(MapReader):
    """A head's layers. Its outputs are float32 again, for the geometry and losses that follow."""

    def __init__(self, path: FastPath, part: Any, name: str) -> None:
        super().__init__(path, part)
        self.label, self.unknown = name, unknown_layers(part)

    def install(self) -> bool:
        installed = super().install()
        if installed and not self.unknown:
            self.part.to(memory_format=torch.channels_last)
        return installed

    def check(self) -> None:
        for kind in self.unknown:
            require(not kind.__module__.startswith("mmcv.ops"), f"it has mmcv's {kind.__name__}")
            require(
                self.path.precision == "bfloat16",
                f"{kind.__name__} is not known to work in bfloat16 and channels_last",
            )

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        first = next(self.part.parameters(), None)
        if first is None:
            return self.own(*args, **kwargs)
        with self.path.computing(first.device):
            return self.own(*args, **kwargs)

    def fast(self, *args: Any, **kwargs: Any) -> Any:
        return plain(self._run(*args, **kwargs))


class Initialisation(Takeover):
    """Random numbers fill a tensor in the order of its memory. So that a seed gives the same weights as
    off the fast path, they are drawn in NCHW."""

    method = "init_weights"

    def fast(self) -> None:
        layouts = [(p, p.data) for p in self.part.parameters() if not p.is_contiguous()]
        for parameter, laid_out in layouts:
            parameter.data = laid_out.contiguous()
        self.own()
        for parameter, laid_out in layouts:
            parameter.data = laid_out.copy_(parameter.data)


class FeatureNetwork(Network):
    """A backbone, fusion or neck."""

    def fast(self, *args: Any, **kwargs: Any) -> Any:
        maps = self._run(*(args if self.unknown else map(channels_last, args)), **kwargs)
        return maps if HANDING_OVER.get() else plain(maps)
