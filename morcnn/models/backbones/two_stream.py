"""Backbones for a pair whose channels are stacked in one image."""

import copy
from functools import partial
from typing import Any

import torch
from mmengine.model import BaseModule
from mmrotate.registry import MODELS
from torch import Tensor

from morcnn.data.modalities import CHANNELS, MODALITIES
from morcnn.errors import ConfigError
from morcnn.models.backbones.efg import EFG
from morcnn.models.backbones.guidance import first_blocks, guiding
from morcnn.models.backbones.lsk import LSKBackbone
from morcnn.models.backbones.pretrained import load_pretrained
from morcnn.models.backbones.widths import PROBE_SIZE, probe, stage_widths
from morcnn.models.feature_maps import StreamMaps
from morcnn.ops.lanes import side_by_side


@MODELS.register_module()
class TwoStreamBackbone(BaseModule):
    """Run one registered backbone on each modality. They share no weights.

    Args:
        visible: the visible stream's config.
        infrared: the infrared stream's; by default the same.
        efg: guide the infrared stream by its image's edges: True, or options for :class:`EFG`.
        init_cfg: the initialisation of each stream that has none of its own.
    """

    def __init__(
        self,
        *,
        visible: dict[str, Any],
        infrared: dict[str, Any] | None = None,
        efg: dict[str, Any] | bool = False,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        for name, cfg in zip(MODALITIES, (visible, infrared or visible), strict=True):
            if init_cfg and not cfg.get("init_cfg"):
                cfg = {**cfg, "init_cfg": init_cfg}
            self.add_module(name, MODELS.build(copy.deepcopy(cfg)))
        self.out_channels = tuple(stage_widths(self.visible))
        self.efg = None
        if efg not in (False, None):
            maps = probe(self.infrared)
            self.efg = EFG(
                out_channels=[x.shape[1] for x in maps],
                strides=[PROBE_SIZE[0] // x.shape[2] for x in maps],
                **(efg if isinstance(efg, dict) else {}),
            )
            if not isinstance(self.infrared, LSKBackbone):
                self.guided_blocks = first_blocks(self.infrared)

    def init_weights(self) -> None:
        if not self.is_init:
            for name in MODALITIES:
                load_pretrained(getattr(self, name), name)
        super().init_weights()

    def infrared_maps(self, image: Tensor) -> tuple[Tensor, ...]:
        if self.efg is None:
            return self.infrared(image)
        if isinstance(self.infrared, LSKBackbone):  # as in the paper, at each stage's input
            return self.infrared(image, self.efg(image))
        with guiding(self.infrared, self.guided_blocks, self.efg(image)):
            return self.infrared(image)

    def forward(self, pair: Tensor) -> StreamMaps:
        if pair.shape[1] != 2 * CHANNELS:
            raise ConfigError(
                f"A two-stream backbone needs {2 * CHANNELS} stacked channels and got "
                f"{pair.shape[1]}. Use TwoStreamLoadImages and TwoStreamDataPreprocessor: "
                "mmdet's preprocessor cuts a pair to three channels."
            )
        layout = torch.contiguous_format if pair.is_contiguous() else torch.channels_last
        visible, infrared = (image.contiguous(memory_format=layout) for image in pair.chunk(2, 1))
        streams = partial(self.visible, visible), partial(self.infrared_maps, infrared)
        return tuple(zip(*side_by_side(streams), strict=True))


@MODELS.register_module()
class HDSLSK(TwoStreamBackbone):
    """The heterogeneous dual-stream LSK: two LSK networks, the infrared one guided by edges.

    Args:
        efg: options for :class:`EFG`, or False to leave it out.
        **lsk: options for :class:`LSKBackbone`.
    """

    def __init__(
        self,
        *,
        efg: dict[str, Any] | bool = True,
        init_cfg: dict[str, Any] | None = None,
        **lsk: Any,
    ) -> None:
        super().__init__(visible={"type": "LSKBackbone", **lsk}, efg=efg, init_cfg=init_cfg)
        self.strides = self.visible.strides
