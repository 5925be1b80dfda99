"""A folder data set's label sets, each matched with its images.

A shared label set is in the pair's pixels. But where a pair's files have names of their own, a label
named after one of them was drawn on that image, and belongs to that modality's set.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from morcnn.data.inputs.reader import IMAGE_SUFFIXES
from morcnn.data.modalities import MODALITIES, SHARED
from morcnn.data.pairing import files_by_stem
from morcnn.data.patterns import EVERY_FILE, is_pattern, split_pattern


def _named_like(labels: Path, images: Path, suffix: str) -> Path | None:
    """The pattern of the label files that bear these images' whole names, if there are any."""
    pattern = Path(split_pattern(images)[1])
    stem = pattern.stem if pattern.suffix.casefold() in IMAGE_SUFFIXES else pattern.name
    if stem == EVERY_FILE or is_pattern(labels):
        return None
    return labels / stem if files_by_stem(labels / stem, [suffix]) else None


def label_places(
    stated: Mapping[str, Path], images: Sequence[Path], suffix: str
) -> dict[str, Path]:
    """Each set's folder or pattern."""
    owners = dict(zip(MODALITIES if len(images) == 2 else [SHARED], images, strict=True))
    places: dict[str, Path] = {}
    for name, folder in stated.items():
        own = {
            owner: place
            for owner in owners
            if name in (owner, SHARED) and (place := _named_like(folder, owners[owner], suffix))
        }
        places |= own or {name: folder}
    return places
