"""The orientation tag of EXIF and TIFF: how stored pixels are turned for display."""

from typing import NamedTuple

import numpy as np

from morcnn.data.inputs.source import Size, Window


class Orientation(NamedTuple):
    """The stored image is transposed first, and then mirrored."""

    transposed: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def of_tag(cls, tag: object) -> "Orientation":
        return cls(tag in (5, 6, 7, 8), tag in (2, 3, 6, 7), tag in (3, 4, 7, 8))

    def size(self, size: Size) -> Size:
        """The displayed size of a stored one, and the reverse."""
        return (size[1], size[0]) if self.transposed else size

    def displayed(self, stored: np.ndarray) -> np.ndarray:
        if not any(self):
            return stored
        image = stored.swapaxes(0, 1) if self.transposed else stored
        return np.ascontiguousarray(
            image[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]
        )

    def stored_window(self, window: Window, displayed_size: Size) -> Window:
        x, y, width, height = window
        x = displayed_size[0] - x - width if self.mirror_x else x
        y = displayed_size[1] - y - height if self.mirror_y else y
        return (y, x, height, width) if self.transposed else (x, y, width, height)
