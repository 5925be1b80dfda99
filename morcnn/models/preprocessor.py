"""Turn loaded images into a normalised, padded batch."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.utils import samplelist_boxtype2tensor
from mmengine.model import BaseDataPreprocessor
from mmrotate.registry import MODELS
from torch import Tensor

from morcnn.data.modalities import CHANNELS, MODALITIES
from morcnn.errors import ConfigError


@MODELS.register_module()
class TwoStreamDataPreprocessor(BaseDataPreprocessor):
    """mmdet's preprocessor for stacked modalities; it takes single images too.

    Padding, and the corners that a rotation uncovers, are exactly zero after normalisation.

    Args:
        mean, std: three values for every modality, or six for a pair, after ``bgr_to_rgb``.
        bgr_to_rgb: reverse the channels within each modality.
        modality: keep only this half of a pair, for a one-stream model.
    """

    meaning_keys = ("modality",)

    def __init__(
        self,
        *,
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        bgr_to_rgb: bool = True,
        pad_size_divisor: int = 32,
        modality: str | None = None,
        boxtype2tensor: bool = False,
        non_blocking: bool = True,
    ) -> None:
        super().__init__(non_blocking)
        if len(mean) != len(std) or len(mean) not in (CHANNELS, 2 * CHANNELS):
            raise ConfigError("mean and std need three values each, or six.")
        if modality not in (None, *MODALITIES):
            raise ConfigError(f"modality is '{modality}'; it can be one of {MODALITIES}.")
        for name, values in ("mean", mean), ("std", std):
            self.register_buffer(name, torch.tensor(values).float().view(-1, CHANNELS), False)
        self.bgr_to_rgb, self.modality = bgr_to_rgb, modality
        self.pad_size_divisor, self.boxtype2tensor = pad_size_divisor, boxtype2tensor

    def _normalised(self, images: Tensor) -> Tensor:
        """(..., C, H, W) -> (..., H, W, C)."""
        pixels = images.movedim(-3, -1).unflatten(-1, (-1, CHANNELS))  # (..., H, W, modalities, 3)
        pixels = ((pixels.flip(-1) if self.bgr_to_rgb else pixels) - self.mean) / self.std
        if self.modality and pixels.shape[-2] > 1:
            return pixels[..., MODALITIES.index(self.modality), :]
        return pixels.flatten(-2)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        data = self.cast_data(data)
        images, samples = data["inputs"], data.get("data_samples")
        divisor = self.pad_size_divisor
        shapes = [tuple(math.ceil(n / divisor) * divisor for n in im.shape[1:]) for im in images]
        shape = tuple(max(sides) for sides in zip(*shapes, strict=True))
        channels = CHANNELS if self.modality else len(images[0])
        batch = self.mean.new_zeros(len(images), *shape, channels)
        if isinstance(images, Tensor):
            batch[:, : images.shape[2], : images.shape[3]] = self._normalised(images)
        else:
            for padded, image in zip(batch, images, strict=True):
                padded[: image.shape[1], : image.shape[2]] = self._normalised(image)
        for padded, sample in zip(batch, samples or (), strict=False):
            if (mask := sample.get("picture_mask")) is not None:
                padded[: mask.shape[0], : mask.shape[1]] *= mask[:, :, None]
        for sample, own_shape in zip(samples or (), shapes, strict=False):
            sample.set_metainfo({"batch_input_shape": shape, "pad_shape": own_shape})
        if samples and self.boxtype2tensor:
            samplelist_boxtype2tensor(samples)
        return {"inputs": batch.permute(0, 3, 1, 2).contiguous(), "data_samples": samples}
