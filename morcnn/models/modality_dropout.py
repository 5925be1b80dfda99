"""Teach a two-stream model to work when one sensor fails."""

from collections.abc import Sequence

import torch
from mmdet.structures import DetDataSample
from torch import Tensor, nn

from morcnn.data.modalities import CHANNELS, MODALITIES
from morcnn.errors import ConfigError
from morcnn.models.feature_maps import StreamMaps


def shows_anything(pair: Tensor) -> Tensor:
    """(B, 6, H, W) -> (B, 2): false for an image of one colour, apart from its padding of zeros."""
    size = pair.abs()
    varying = (size < size.amax((2, 3), keepdim=True)) & (size > 0)
    return varying.float().amax((2, 3)).unflatten(1, (2, CHANNELS)).amax(2) > 0


class ModalityDropout(nn.Module):
    """Zero the maps of a stream whose image is blank or that :meth:`draw` has dropped.

    Dropping the maps, not the image, leaves the streams' BatchNorm statistics and SMS undisturbed.

    Args:
        rates: the shares of training pairs that lose the visible and the infrared stream. One
            number is their sum, split evenly.
    """

    def __init__(self, rates: float | Sequence[float]) -> None:
        super().__init__()
        self.rates = tuple(rates) if isinstance(rates, Sequence) else (rates / 2, rates / 2)
        if not (len(self.rates) == 2 and min(self.rates) > 0 and sum(self.rates) < 1):
            raise ConfigError(
                f"modality_dropout is {rates}; it must be one share or two, above 0 and below 1 in all."
            )
        self._drawn: dict[tuple[int, torch.device], Tensor] = {}

    def _chosen(self, pair: Tensor) -> Tensor:
        """(B, 2). It keeps its address, so that a CUDA graph reads each new draw."""
        if (key := (len(pair), pair.device)) not in self._drawn:
            self._drawn[key] = torch.ones(len(pair), 2, dtype=torch.bool, device=pair.device)
        return self._drawn[key]

    def draw(self, pair: Tensor, samples: Sequence[DetDataSample]) -> list[DetDataSample]:
        """Choose the streams for the next training pass. A pair that keeps one gets its labels."""
        draw = torch.rand(len(pair))
        chosen = torch.stack([draw >= self.rates[0], draw < 1 - self.rates[1]], 1)
        self._chosen(pair).copy_(chosen)
        result = []
        for sample, kept in zip(samples, chosen.tolist(), strict=True):
            name = f"{MODALITIES[kept.index(True)]}_instances"
            if not all(kept) and name in sample:
                sample = sample.new()
                sample.gt_instances = sample.get(name)
            result.append(sample)
        return result

    def forward(self, streams: StreamMaps, pair: Tensor) -> StreamMaps:
        kept = shows_anything(pair)
        if self.training:
            kept = kept & (self._chosen(pair) | ~kept.flip(1))  # never the only image there is
        visible, infrared = kept[:, :, None, None, None].unbind(1)
        return tuple((a * visible, b * infrared) for a, b in streams)
