"""Which files belong together: those with the same path and stem in parallel folders or patterns."""

import functools
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from morcnn.data.inputs.reader import IMAGE_SUFFIXES
from morcnn.data.patterns import split_pattern, stem_under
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
    place: Path,
    suffixes: Sequence[str],
    outside: Collection[Path] = (),
    passed_over: list[str] | None = None,
) -> dict[str, str]:
    """Paths by lower-case stem, such as ``day/a`` in a sub-folder. Hidden files are passed over.

    Args:
        place: a folder, or a pattern for some of its files.
        outside: sub-folders that are not searched.
        passed_over: gets the pictures and videos of other kinds.
    """
    files: dict[str, str] = {}
    others, (folder, pattern) = {}, split_pattern(place)
    for name, path in _walk(str(folder), "", set(map(os.path.realpath, (folder, *outside)))):
        _, dot, suffix = name.casefold().rpartition(".")
        if (stem := stem_under(pattern, name)) is None:
            continue
        stem = stem.casefold()
        if dot + suffix in suffixes:
            if stem in files:
                raise DataError(f"{files[stem]} and {name} have the same stem; keep one of them")
            files[stem] = path
        elif dot + suffix in _OTHER_PICTURES:
            others[stem] = path
    if passed_over is not None:
        passed_over += [path for stem, path in others.items() if stem not in files]
    return files


def _within(stem: str, path: str) -> str:
    """The file's path within the folder that was searched."""
    return "/".join(path.split("/")[-1 - stem.count("/") :])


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
        one_file: both streams may be bands of the same file.
    """

    def __init__(
        self,
        image_folders: Sequence[Path],
        label_folders: Sequence[Path] = (),
        label_suffix: str = ".txt",
        *,
        labels_optional: bool = False,
        outside: Sequence[Path] = (),
        one_file: bool = False,
    ) -> None:
        self.folders, self.labels_optional = [*image_folders, *label_folders], labels_optional
        bases, self._patterns = zip(*map(split_pattern, self.folders), strict=True)
        together = len(image_folders) == 2 and bases[0].samefile(bases[1])
        if together and self._patterns[0] == self._patterns[1] and not one_file:
            raise DataError(
                f"{image_folders[0]} is given as both the visible and the infrared folder, so each "
                "image would be paired with itself. Give each sensor a folder of its own, or a "
                f"pattern, such as '{bases[0] / '*_T'}'."
            )
        self.passed_over: list[str] = []
        outside = [*bases, *outside]
        self.images = [
            files_by_stem(folder, IMAGE_SUFFIXES, outside, self.passed_over)
            for folder in image_folders
        ]
        if together and self._patterns[0] != self._patterns[1]:
            self._give_files_to_the_longer_pattern()
        self.labels = [files_by_stem(folder, [label_suffix], outside) for folder in label_folders]
        for folder, listing in zip(label_folders, self.labels, strict=True):
            for stem in [s for s in listing if not (s in self.images[0] or may_be_label(s))]:
                del listing[stem]
            self._check_some_labels(folder, listing, label_suffix)

    def _give_files_to_the_longer_pattern(self) -> None:
        """So that ``a.jpg`` pairs with ``a_T.jpg``, although ``*`` matches both."""
        wide, narrow = sorted((0, 1), key=lambda i: len(self._patterns[i]))
        taken = set(self.images[narrow].values())
        self.images[wide] = {k: path for k, path in self.images[wide].items() if path not in taken}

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

    @functools.cached_property
    def _stems_by_name(self) -> dict[str, list[str]]:
        known = {stem: [stem] for listing in self.images for stem in listing}
        for stem in self.images[0]:
            if tile := Tile.named(stem):
                known.setdefault(tile.image, []).append(stem)
        for listing in self.images:
            for stem, path in listing.items():  # a pattern's files have longer names
                known.setdefault(_within(stem, path).rpartition(".")[0].casefold(), [stem])
        return known

    def stems_named(self, name: str) -> list[str]:
        """By an image's stem, file name or path, which stands for its tiles too. An unknown one stays."""
        parts, known = name.casefold().replace("\\", "/").split("/"), self._stems_by_name
        tails = ("/".join(parts[i:]) for i in range(len(parts)))
        forms = (form for tail in tails for form in (tail, tail.rpartition(".")[0]))
        return next((known[form] for form in forms if form in known), [name.casefold()])

    def listed_stems(self, ids: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(stem for name in ids for stem in self.stems_named(name)))

    def image_named(self, stem: str, file_stem: str) -> int | None:
        """Which image of a pair has that name, if only one has."""
        names = [os.path.basename(own.get(stem, "")).rpartition(".")[0] for own in self.images]
        found = [i for i, name in enumerate(names) if name.casefold() == file_stem.casefold()]
        return found[0] if len(found) == 1 < len(names) else None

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
        pattern = self._patterns[(*images, *labels).index(known)]
        own_case = known and stem_under(pattern, _within(stem, known))
        return Group(own_case or stem, images, labels, problem)
