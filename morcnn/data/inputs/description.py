"""How a model's inputs are read. It is settled once, from the training split, and stored with the weights."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from morcnn.data.inputs.rig import Rig
from morcnn.data.inputs.source import Size
from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError

Range = tuple[float, float]
RangeOption = Sequence[float] | str | None
"""(low, high); ``auto``, for each image's own; or None, to leave it as it is."""
BandsOption = Sequence[int] | int | None
RigOption = str | Path | None
"""A file that ``morcnn register`` wrote; ``none``, for aligned pairs; or None, to leave it as it is."""

_MOST_ENLARGEMENT = 16
"""An image with more than this times the training frames' side is a mosaic, and no camera's frame."""
_MOST_SQUARE_ENLARGEMENT = 4
"""Square training images are mostly cut from square scenes, so their shape says less."""


@dataclass(frozen=True)
class Stream:
    value_range: Range | None = None
    """The stored values for black and white. Without it, a deep image is stretched over its own."""
    colour: bool | None = None
    """Whether the training images were in colour; None if they were mixed, or it is not known."""
    wide_16_bits_unstretched: bool = False
    """A 16-bit image that spans a quarter of 0..65535 is scaled by that range instead."""
    bands: tuple[int, ...] | None = None
    """The file's bands, counted from 1, that stand for red, green and blue; or one, for grey."""

    def with_bands(self, option: BandsOption, name: str) -> "Stream":
        if option is None:
            return self
        bands = np.ravel(option).tolist()
        if len(bands) not in (1, 3) or not all(type(own) is int and own > 0 for own in bands):
            raise ConfigError(
                f"{name}_bands is {option!r}; it must be one band or three, counted from 1."
            )
        return replace(self, bands=tuple(bands))

    def with_range(self, option: RangeOption, name: str) -> "Stream":
        if option is None:
            return self
        match option if isinstance(option, str) else np.ravel(option).tolist():
            case "auto":
                return Stream(None, self.colour, bands=self.bands)
            case [int(low) | float(low), int(high) | float(high)] if 0 < high - low < math.inf:
                return Stream((float(low), float(high)), self.colour, bands=self.bands)
        raise ConfigError(f"{name}_range is {option!r}; it must be (low, high) or 'auto'.")


@dataclass(frozen=True)
class InputDescription:
    """Sizes are in the images' own pixels, without the border. For one image the streams are alike."""

    visible: Stream = Stream()
    infrared: Stream = Stream()
    frame: str | None = None
    """The modality whose pixels a pair is measured in."""
    border: int = 0
    scale: Size | None = None
    """What a frame is resized to for the network."""
    keep_ratio: bool = True
    tiles: bool = False
    """Whether the training images were tiles of larger ones."""
    usual_size: Size | None = None
    frame_sizes: tuple[Size, ...] = ()
    """The commonest sizes in training."""
    frame_shapes: tuple[Size, ...] = ()
    """Those so common that any image of their shape is taken for such a frame."""
    long_sides: Range | None = None
    """Where the training images varied in size: an image with a long side within these is one more."""
    ground_resolutions: tuple[float, float, float] | None = None
    """The least, usual and greatest metres per pixel."""
    object_length: float | None = None
    """All but the longest hundredth of the objects are shorter."""
    rig: Rig | None = None
    """With one, a pair is read on the infrared image's grid, and ``frame`` is for labels and results."""
    one_file: bool = False
    """Whether both streams were bands of the same file."""
    horizontal: bool = False
    """Whether every training box was horizontal, as the results then are."""

    def with_options(
        self,
        *,
        paired: bool,
        frame: str | None = None,
        border: int | None = None,
        visible_range: RangeOption = None,
        infrared_range: RangeOption = None,
        visible_bands: BandsOption = None,
        infrared_bands: BandsOption = None,
        rig: RigOption = None,
    ) -> "InputDescription":
        """With a user's settings that are not None. One image takes a range or bands by either name."""
        if frame not in (None, *MODALITIES):
            raise ConfigError(f"frame is '{frame}'; it can be visible or infrared.")
        if border is not None and not (isinstance(border, int) and border >= 0):
            raise ConfigError(f"border is {border!r}; it must be a number of pixels, 0 or more.")
        if not paired:
            given = [own for own in (visible_range, infrared_range) if own is not None]
            fixed = [own for own in given if not isinstance(own, str)]
            if len(fixed) == 2:
                raise ConfigError("For one image, give visible_range or infrared_range, not both.")
            visible_range = infrared_range = next(iter(fixed + given), None)
            if None not in (visible_bands, infrared_bands):
                raise ConfigError("For one image, give visible_bands or infrared_bands, not both.")
            visible_bands = infrared_bands = (
                infrared_bands if visible_bands is None else visible_bands
            )
            if rig and not self.rig:
                raise ConfigError("rig is for pairs, and this is one image.")
        infrared = self.infrared.with_range(infrared_range, "infrared")
        visible = self.visible.with_range(visible_range, "visible")
        return replace(
            self,
            infrared=infrared.with_bands(infrared_bands, "infrared"),
            visible=visible.with_bands(visible_bands, "visible"),
            rig=self.rig if rig is None else None if rig == "none" else Rig.read(rig),
            frame=frame or self.frame,
            border=self.border if border is None else border,
        )

    def stream(self, modality: str) -> Stream:
        return getattr(self, modality)

    @property
    def bands_differ(self) -> bool:
        """One file may then serve both streams."""
        return self.visible.bands != self.infrared.bands

    @property
    def usual(self) -> Size:
        return self.usual_size or self.scale or (1024, 1024)

    def network_size(self, size: Size) -> Size:
        return fitted_size(size, self.scale, self.keep_ratio) if self.scale else size

    def has_frame_size(self, size: Size) -> bool:
        """Whether training saw this very size, upright or on its side."""
        return sorted(size) in map(sorted, (self.usual, *self.frame_sizes))

    def has_frame_shape(self, size: Size) -> bool:
        """Whether it has the training frames' shape, at another resolution."""
        short, long = sorted(size)
        for own_short, own_long in map(sorted, self.frame_shapes):
            most = _MOST_ENLARGEMENT if own_long > own_short else _MOST_SQUARE_ENLARGEMENT
            alike = math.isclose(long / short, own_long / own_short, rel_tol=0.01)
            if alike and long <= most * own_long:
                return True
        return False

    def among_frames(self, size: Size) -> bool:
        """Whether it could be one of the training frames, at their resolution."""
        least, most = self.long_sides or (1, 0)
        return self.has_frame_size(size) or least <= max(size) <= most

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "InputDescription":
        def frozen(value: Any) -> Any:
            if isinstance(value, Mapping):
                return Stream(**{key: frozen(own) for key, own in value.items()})
            return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value

        fields = {key: frozen(value) for key, value in stored.items() if key != "rig"}
        return cls(**fields, rig=Rig.of(**stored["rig"]) if stored.get("rig") else None)


def fitted_size(size: Size, scale: Size, keep_ratio: bool) -> Size:
    """With ``keep_ratio``, the long side fits the scale's longer one and the short side its shorter."""
    if not keep_ratio:
        return scale
    factor = min(max(scale) / max(size), min(scale) / min(size))
    return max(1, int(size[0] * factor + 0.5)), max(1, int(size[1] * factor + 0.5))
