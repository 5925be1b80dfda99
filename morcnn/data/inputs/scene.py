"""What the network looks at: one image or a pair, on one grid and without its border, as levels."""

import functools
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from morcnn.data.images import resized, stacked
from morcnn.data.inputs import levels
from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.grids import OnGrid, ground_resolution, on_one_grid
from morcnn.data.inputs.levels import NO_DATA, Spread
from morcnn.data.inputs.reader import Input, open_source
from morcnn.data.inputs.source import MOST_PIXELS_AT_ONCE, Pixels, Size, Source, Window, strips
from morcnn.errors import DataError


class Scene:
    """Windows are in the scene's pixels: the file's, less ``border`` on each side.

    ``sources`` is by modality. One that is None is a failed sensor, and reads as black.
    """

    def __init__(
        self,
        sources: Mapping[str, Source | None],
        description: InputDescription,
        border: int | None,
    ) -> None:
        self.modalities, self.description = tuple(sources), description
        given = {name: source for name, source in sources.items() if source}
        self.own_sizes = {name: source.size for name, source in given.items()}
        name = next(iter(given.values())).name
        self.rig = description.rig and description.rig.for_sizes(self.own_sizes, name)
        self.sources = on_one_grid(given, description.frame, self.rig)
        first = next(iter(self.sources.values()))
        self.name, self.file_size = first.name, first.size
        maps = [source for source in self.sources.values() if source.transform is not None]
        self.transform: Any = maps[0].transform if maps else None
        self.crs: Any = next((source.crs for source in maps if source.crs), None)
        self.border = self._find_border() if border is None else border
        self.size = self._size_within(self.border)
        if min(self.size) <= 0:
            raise DataError(
                f"{self.name} is {first.size[0]}x{first.size[1]}, so it has no border of "
                f"{self.border} px. For images that are cropped already, set border=0."
            )
        self.spreads: dict[str, Spread] = {}
        """By modality, measured when first needed. A video puts its smoothed ones here."""

    def _size_within(self, border: int) -> Size:
        return self.file_size[0] - 2 * border, self.file_size[1] - 2 * border

    def _find_border(self) -> int:
        """The training files' border, at this file's resolution, if it has one."""
        trained = self.description
        if not trained.border or trained.has_frame_size(self.file_size):
            return 0
        if trained.has_frame_size(self._size_within(trained.border)):
            return trained.border
        enlargement = max(self.file_size) / (max(trained.usual) + 2 * trained.border)
        tests = (
            (round(trained.border * enlargement), trained.has_frame_shape),
            (trained.border, trained.among_frames),
        )
        for border, fits in tests:
            size = self._size_within(border)
            if border > 0 and min(size) > 0 and fits(size) and self._is_blank_border(border):
                return border
        return 0

    def _is_blank_border(self, border: int) -> bool:
        (width, height), depth = self.file_size, max(1, border * 4 // 5)  # JPEG rings at an edge
        sides = [(0, y, width, depth) for y in (0, height - depth)]
        sides += [(x, 0, depth, height) for x in (0, width - depth)]
        samples = (levels.sample(own, side) for own in self.sources.values() for side in sides)
        return all(map(levels.is_blank, samples))

    def from_own_pixels(self, modality: str) -> np.ndarray | None:
        """The 2x3 matrix from one image's own pixels to the pair's, where they differ."""
        source = self.sources.get(modality)
        return source.matrix if isinstance(source, OnGrid) else None

    @property
    def to_visible(self) -> np.ndarray | None:
        """The 2x3 matrix from a rig's grid to its visible image, if results are wanted in that."""
        wanted = self.description.frame or ("infrared" if "infrared" in self.sources else "visible")
        return np.array(self.rig.matrix) if self.rig and wanted == "visible" else None

    @property
    def one_file(self) -> bool:
        """Whether both streams are bands of the same file, or tiles of one."""
        first, *others = self.sources.values()
        return any(own.name == first.name or own.inherited.get("one_file") for own in others)

    @functools.cached_property
    def ground_resolution(self) -> float | None:
        """Metres per pixel, if known."""
        inherited = next(iter(self.sources.values())).inherited.get("ground_resolution")
        return inherited or ground_resolution(self.crs, self.transform, self.file_size)

    def spread(self, modality: str) -> Spread:
        if modality not in self.spreads:
            inner = self.border, self.border, *self.size
            self.spreads[modality] = levels.measure_spread(self.sources[modality], inner)
        return self.spreads[modality]

    def check(self) -> None:
        """Raise if a file is damaged, or a fixed range flattens it."""
        for name, source in self.sources.items():
            source.check()
            if self.description.stream(name).value_range:
                self._levels(name, source.read((0, 0, 1, 1)).values)

    def check_not_swapped(self) -> None:
        trained = self.description.visible.colour, self.description.infrared.colour
        if len(self.sources) == 2 and trained in ((True, False), (False, True)):
            colour, grey = list(self.sources.values())[:: 1 if trained[0] else -1]
            if levels.is_colour(grey) and levels.is_colour(colour) is False:
                raise DataError(
                    f"{colour.name} is grey and {grey.name} is in colour, the reverse of the "
                    "training images, so they are probably swapped: the visible one comes first. "
                    "If the infrared one is in false colour, save it as grey."
                )

    def stored(
        self, window: Window, size: Size | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
        """Each modality's stored values; and where all have data, if not everywhere."""
        within = window[0] + self.border, window[1] + self.border, *window[2:]
        parts = {name: source.read(within, size) for name, source in self.sources.items()}
        masks = [part.known for part in parts.values() if part.known is not None]
        known = np.logical_and.reduce(masks) if masks else None
        values = {name: part.values for name, part in parts.items()}
        return values, None if known is None or known.all() else known

    def _levels(self, modality: str, values: np.ndarray) -> np.ndarray:
        stream = self.description.stream(modality)
        if not levels.is_scaled(values.dtype, stream):
            return values
        spread = self.spread(modality)
        fixed = levels.fixed_range(values.dtype, spread, stream, self.sources[modality].name)
        return levels.to_levels(values, fixed) if fixed else levels.stretched(values, spread)

    def read(self, window: Window | None = None, size: Size | None = None) -> Pixels:
        """The network's input: (H, W, 3 or 6) BGR levels of 0..255. By default the whole scene."""
        window = window or (0, 0, *self.size)
        if window[2] * window[3] <= MOST_PIXELS_AT_ONCE:
            image, known = self._stack(window, None)
            if size and known is not None:
                known = resized(known * np.uint8(255), size) > 127
            return Pixels(resized(image, size) if size else image, known)
        if size and size != window[2:]:  # shrunk before it is stacked, to save memory
            return self._stack(window, size)
        return self._stack_by_strips(window)

    def _stack(self, window: Window, size: Size | None) -> Pixels:
        stored, known = self.stored(window, size)
        parts = {name: self._levels(name, values) for name, values in stored.items()}
        if known is not None:
            fill = np.array(NO_DATA, np.uint8)
            parts = {name: np.where(known[..., None], own, fill) for name, own in parts.items()}
        black = np.zeros((*next(iter(parts.values())).shape[:2], 1), np.uint8)
        return Pixels(stacked([parts.get(name, black) for name in self.modalities]), known)

    def _stack_by_strips(self, window: Window) -> Pixels:
        """Only the result is ever whole."""
        _, top, width, height = window
        sample = self._stack((*window[:2], 1, 1), None).values
        image, known = np.empty((height, width, sample.shape[2]), sample.dtype), None
        for strip in strips(window):
            rows = slice(strip[1] - top, strip[1] - top + strip[3])
            image[rows], own = self._stack(strip, None)
            if own is not None:
                known = np.ones((height, width), bool) if known is None else known
                known[rows] = own
        return Pixels(image, known)


@contextmanager
def open_scene(
    inputs: Mapping[str, Input | None], description: InputDescription, *, find_border: bool = False
) -> Iterator[Scene]:
    """Apply a description to a file or array for each modality.

    Its border is cropped; with ``find_border``, only where the input has it.
    """
    with ExitStack() as stack:
        sources = {
            name: None
            if given is None
            else stack.enter_context(
                open_source(given, f"the {name} array", description.stream(name).bands)
            )
            for name, given in inputs.items()
        }
        paths = [given for given in inputs.values() if isinstance(given, str | Path)]
        if len(paths) == 2 and os.path.samefile(*paths) and not description.bands_differ:
            raise DataError(f"{paths[0]} is given as both the visible and the infrared image")
        yield Scene(sources, description, None if find_border else description.border)
