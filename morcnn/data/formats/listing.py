"""What a file that labels a whole data set holds."""

from typing import Any, NamedTuple

from morcnn.data.labels import Row

MOST_LISTING_BYTES = 1 << 30
"""COCO's own training file has 450 MB."""


class ListedImage(NamedTuple):
    name: str
    """The image's path, as the file gives it."""
    size: tuple[Any, Any]
    """The width and height that the file states, if it does."""
    rows: list[Row]
    crowds: list[Row]
    """Regions of many objects. They are not trained on, and what is found in them is not scored."""
