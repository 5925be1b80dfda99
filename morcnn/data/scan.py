"""Check every image and read every label before training starts, and remember the result."""

import contextlib
import hashlib
import json
import os
import time
import zipfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from morcnn.data.formats.label_files import Reader
from morcnn.data.geometry import (
    are_horizontal,
    cut_to_window,
    le90,
    made_horizontal,
    transform_boxes,
)
from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.photographs import MOST_PIXELS
from morcnn.data.inputs.scene import Scene, open_scene
from morcnn.data.inputs.source import Size
from morcnn.data.labels import ClassTable, Labels, Notes, Row, check_size, to_labels
from morcnn.data.modalities import MODALITIES, SHARED
from morcnn.errors import ConfigError, DataError
from morcnn.system.cache import cache_dir
from morcnn.system.files import replacing
from morcnn.system.parallel import parallel_map

_LEAST_IN_VIEW = 0.3


class Entry(NamedTuple):
    """One sample's files."""

    id: str
    images: tuple[str, ...]
    """Visible and infrared, or one image."""
    labels: dict[str, str | list[Row]]
    """Per label set: its file, or the objects themselves."""
    stated_sizes: Mapping[str, Sequence[object]] = {}
    """For the latter: the size of the image that they were drawn on, where it is known."""


class Record(NamedTuple):
    """What they hold, in the pixels of the pair without its border."""

    size: Size
    labels: dict[str, Labels]


@dataclass
class Scan:
    records: list[Record | None] = field(default_factory=list)
    """One per entry; None where it has a problem."""
    problems: list[str] = field(default_factory=list)
    notes: Notes = field(default_factory=Counter)


@dataclass(frozen=True)
class Scanner:
    reader: Reader | None
    classes: ClassTable
    description: InputDescription

    def scan(self, entries: Sequence[Entry]) -> Scan:
        cache, signature = self._cache_key(entries)
        unusable = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
        with contextlib.suppress(*unusable), np.load(cache) as stored:
            if signature and stored["signature"] == signature:
                return _unpack(stored, entries)
        result = Scan()
        chunks = list(batched(entries, 200))
        for part in parallel_map(
            self._scan_chunk, chunks, "checking files", serial=len(chunks) < 4
        ):
            result.records += part.records
            result.problems += part.problems
            result.notes += part.notes
        if signature and len(chunks) > 1:
            with contextlib.suppress(OSError), replacing(cache) as temporary:
                np.savez(temporary, signature=signature, **_pack(result))  # type: ignore[arg-type]
        return result

    def _scan_chunk(self, entries: Sequence[Entry]) -> Scan:
        result = Scan()
        for entry in entries:
            try:
                result.records.append(self._read(entry, result.notes))
            except DataError as error:
                result.records.append(None)
                result.problems.append(str(error))
        return result

    def _read(self, entry: Entry, notes: Notes) -> Record:
        with open_scene(
            dict(zip(MODALITIES, entry.images, strict=False)), self.description
        ) as scene:
            width, height = scene.file_size
            if width * height > MOST_PIXELS:
                raise DataError(
                    f"{scene.name}: {width}x{height} pixels; the limit is {MOST_PIXELS:,}. "
                    "Cut it into tiles with morcnn split."
                )
            if scene.border == 100 and scene.file_size == (640, 512):  # DroneVehicle, cropped
                raise DataError(
                    f"{scene.name} is {width}x{height}, so it has no border of 100 px. "
                    "For images and labels that are cropped already, set border=0."
                )
            scene.check()
        if any(scene.from_own_pixels(name) is not None for name in MODALITIES):
            grid = "infrared" if scene.rig else self.description.frame or "visible"
            notes[f"pairs put on the {grid} image's grid"] += 1
        sets = {}
        for name, source in entry.labels.items():
            drawn_on = self._drawn_on(name)
            size = scene.own_sizes.get(drawn_on, scene.file_size)
            check_size(entry.images[0], entry.stated_sizes.get(name, ()), size)
            if isinstance(source, str):
                assert self.reader
                labels = to_labels(
                    self.reader(source, self.classes, size, notes), size, source, notes
                )
            else:
                labels = to_labels(source, size, entry.id, notes)
            labels = _on_the_grid(labels, drawn_on, scene, notes)
            labels.boxes[:, :2] -= scene.border
            sets[name] = labels
        return Record(scene.size, sets)

    def _drawn_on(self, label_set: str) -> str:
        """The modality in whose pixels a set is; or the set's name, if it is in the pair's."""
        if label_set != SHARED or not self.description.rig:
            return label_set
        if not self.description.frame:
            raise ConfigError(
                "With a rig, the two images show different views. Set frame to visible or infrared, "
                "for the image that the labels were drawn on."
            )
        return self.description.frame

    def _cache_key(self, entries: Sequence[Entry]) -> tuple[Path, str | None]:
        """The cache file for these entries, and a digest that changes when any of their files does."""
        own = self.description
        streams = [(stream.value_range, stream.bands) for stream in (own.visible, own.infrared)]
        reading = own.border, own.frame, own.rig, streams
        settings = getattr(self.reader, "__name__", None), self.classes, reading
        name = hashlib.sha256(repr((settings, os.getcwd(), entries)).encode()).hexdigest()[:32]
        cache = cache_dir() / "labels" / f"{name}.npz"
        paths = [str(source) for source in sorted(Path(__file__).parents[1].rglob("*.py"))]
        for entry in entries:
            paths += [p for p in (*entry.images, *entry.labels.values()) if isinstance(p, str)]
        try:
            stamps = np.array(
                [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]
            )
        except OSError:
            return cache, None
        # A file written just now could change again within its clock's resolution.
        settled = stamps[:, 2].max() < time.time_ns() - 2 * 10**9
        return cache, hashlib.sha256(stamps.tobytes()).hexdigest() if settled else None


def _on_the_grid(labels: Labels, drawn_on: str, scene: Scene, notes: Notes) -> Labels:
    """A rig's grid shows only part of the visible image, and may be turned a little against it."""
    if (matrix := scene.from_own_pixels(drawn_on)) is None:
        return labels
    boxes = transform_boxes(labels.boxes, matrix)
    if not scene.rig:
        return labels._replace(boxes=boxes)
    if are_horizontal(labels.boxes):
        boxes = le90(made_horizontal(boxes))
    cut = cut_to_window(boxes, scene.file_size).astype(boxes.dtype)
    in_view = cut[:, 2:4].prod(1) >= _LEAST_IN_VIEW * boxes[:, 2:4].prod(1)
    notes += Counter({"objects outside the infrared view dropped": int((~in_view).sum())})
    return labels._replace(boxes=cut).select(in_view)


def _pack(result: Scan) -> dict[str, np.ndarray]:
    records = [record for record in result.records if record]
    sets = [labels for record in records for labels in record.labels.values()]
    columns = zip(Labels._fields, zip(Labels.empty(), *sets, strict=True), strict=True)
    return {name: np.concatenate(parts) for name, parts in columns} | {
        "counts": np.array([len(labels.boxes) for labels in sets], np.int64),
        "sizes": np.array([record.size if record else (0, 0) for record in result.records]),
        "problems": np.array(json.dumps(result.problems)),
        "notes": np.array(json.dumps(result.notes)),
    }


def _unpack(stored: np.lib.npyio.NpzFile, entries: Sequence[Entry]) -> Scan:
    everything, ends = (
        Labels(*(stored[name] for name in Labels._fields)),
        stored["counts"].cumsum().tolist(),
    )
    sets = map(everything.select, map(slice, [0, *ends], ends))
    records: list[Record | None] = [
        Record((width, height), {name: next(sets) for name in entry.labels}) if width else None
        for entry, (width, height) in zip(entries, stored["sizes"].tolist(), strict=True)
    ]
    return Scan(
        records, json.loads(stored["problems"].item()), Counter(json.loads(stored["notes"].item()))
    )
