"""Which files belong together: those with the same path and stem in parallel folders."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from morcnn.data.inputs.reader import IMAGE_SUFFIXES
from morcnn.data.tiles import Tile
from morcnn.errors import DataError

_HIDDEN = (".", "~$", "__MACOSX", "@eaDir")
_OTHER_PICTURES = (
    *(".heic", ".heif", ".avif", ".jxl", ".gif", ".exr", ".npy", ".img", ".ntf", ".ecw", ".sid"),
    *(".dng", ".raw", ".cr2", ".cr3", ".nef", ".arw", ".mp4", ".mov", ".avi", ".mkv", ".ts"),
)
_NOT_LABELS = ("classes", "predefined_classes", "readme")
"""Labelling tools keep such files among the labels."""


def _walk(folder: str, prefix: str, seen: set[str]) -> Iterator[tuple[str, str]]:
    """Each file's path within the top folder, and its whole path. Links are followed once."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(_HIDDEN):
            continue
        if not entry.is_dir():
            yield prefix + entry.name, entry.path
        elif (real := os.path.realpath(entry.path)) not in seen:
            seen.add(real)
            yield from _walk(entry.path, f"{prefix}{entry.name}/", seen)


def files_by_stem(
    folder: Path,
    suffixes: Sequence[str],
    outside: Collection[Path] = (),
    passed_over: list[str] | None = None,
) -> dict[str, str]:
    """Paths by lower-case stem, such as ``day/a`` in a sub-folder. Hidden files are passed over.

    Args:
        outside: sub-folders that are not searched.
        passed_over: gets the pictures and videos of other kinds.
    """
    files: dict[str, str] = {}
    others = {}
    for name, path in _walk(str(folder), "", set(map(os.path.realpath, (folder, *outside)))):
        stem, dot, suffix = name.casefold().rpartition(".")
        if dot + suffix in suffixes:
            if stem in files:
                raise DataError(f"{files[stem]} and {name} have the same stem; keep one of them")
            files[stem] = path
        elif dot + suffix in _OTHER_PICTURES:
            others[stem] = path
    if passed_over is not None:
        passed_over += [path for stem, path in others.items() if stem not in files]
    return files


def may_be_label(stem: str) -> bool:
    return stem.rpartition("/")[2] not in _NOT_LABELS


class Group(NamedTuple):
    """One sample's files, in the order of the folders. A file that is lacking is None."""

    name: str
    images: tuple[str | None, ...]
    labels: tuple[str | None, ...]
    problem: str | None


class Pairing:
    """
    Args:
        labels_optional: an image without a label file has no objects, as in YOLO's tools.
        outside: sub-folders that are not searched.
    """

    def __init__(
        self,
        image_folders: Sequence[Path],
        label_folders: Sequence[Path] = (),
        label_suffix: str = ".txt",
        *,
        labels_optional: bool = False,
        outside: Sequence[Path] = (),
    ) -> None:
        if len(image_folders) == 2 and image_folders[0].samefile(image_folders[1]):
            raise DataError(
                f"{image_folders[0]} is given as both the visible and the infrared folder, so each "
                "image would be paired with itself. Give each sensor a folder of its own."
            )
        self.folders, self.labels_optional = [*image_folders, *label_folders], labels_optional
        self.passed_over: list[str] = []
        outside = [*self.folders, *outside]
        self.images = [
            files_by_stem(folder, IMAGE_SUFFIXES, outside, self.passed_over)
            for folder in image_folders
        ]
        self.labels = [files_by_stem(folder, [label_suffix], outside) for folder in label_folders]
        for folder, listing in zip(label_folders, self.labels, strict=True):
            for stem in [s for s in listing if not (s in self.images[0] or may_be_label(s))]:
                del listing[stem]
            self._check_some_labels(folder, listing, label_suffix)

    def _check_some_labels(self, folder: Path, listing: dict[str, str], suffix: str) -> None:
        if self.images[0] and self.images[0].keys().isdisjoint(listing):
            found = f"It holds others, such as {next(iter(listing.values()))}. " if listing else ""
            raise DataError(
                f"{folder} has no {suffix} label file for any image in {self.folders[0]}. {found}"
                "Name the folder that holds these images' labels, and their format."
            )

    def stems(self, shared: Collection[Path] = ()) -> list[str]:
        """Of every file, but for those that only the ``shared`` folders have, for other splits."""
        listings = zip(self.folders, (*self.images, *self.labels), strict=True)
        return sorted({stem for folder, own in listings if folder not in shared for stem in own})

    def listed_stems(self, ids: Sequence[str]) -> list[str]:
        """An id may be written as its image's stem, file name or path. It stands for its tiles too."""
        known = {stem: [stem] for stem in self.images[0]}
        for stem in self.images[0]:
            if tile := Tile.named(stem):
                known.setdefault(tile.image, []).append(stem)
        stems = []
        for listed in map(str.casefold, ids):
            parts = listed.replace("\\", "/").split("/")
            tails = ["/".join(parts[i:]) for i in range(len(parts))]
            forms = (form for tail in tails for form in (tail, tail.rpartition(".")[0]))
            stems += next((known[form] for form in forms if form in known), [listed])
        return list(dict.fromkeys(stems))

    def group(self, stem: str) -> Group:
        images = tuple(listing.get(stem) for listing in self.images)
        labels = tuple(listing.get(stem) for listing in self.labels)
        known = next(filter(None, (*images, *labels)), None)
        needed = images if self.labels_optional else (*images, *labels)
        problem = None
        if None in needed:
            lacking = needed.index(None)
            what = "image" if lacking < len(images) else "label file"
            problem = f"{known or f'id {stem}'}: no {what} of that name in {self.folders[lacking]}"
        own_case = "/".join(known.split("/")[-1 - stem.count("/") :]) if known else f"{stem}."
        return Group(own_case.rpartition(".")[0], images, labels, problem)
