"""Settle an input description from a training set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from morcnn.data.geometry import are_horizontal
from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.levels import is_colour
from morcnn.data.inputs.scene import open_scene
from morcnn.data.inputs.source import Size
from morcnn.data.labels import Labels
from morcnn.data.modalities import MODALITIES
from morcnn.data.tiles import Tile

_SAMPLES, _IMAGES_OPENED, _SIZES_KEPT = 2000, 16, 64
_COMMON = 0.1
"""The share of the images below which a size or shape is an exception."""
_LEEWAY = 1.5
"""How much larger or smaller than most of the training images another of their kind may be."""


def _sizes(sizes: Sequence[Size], tiles: bool) -> dict[str, Any]:
    # Tiles of a finer scale are more, but the middle scale is the usual one.
    ranked = sorted(set(sizes) if tiles else sizes, key=lambda size: (max(size), size))
    counts = Counter(sizes).most_common(_SIZES_KEPT)
    small, large = np.quantile(np.sort(sizes), [_COMMON, 1 - _COMMON], axis=0, method="nearest")
    varied = (small != large).any()
    return {
        "usual_size": ranked[len(ranked) // 2],
        "frame_sizes": tuple(size for size, _ in counts),
        "frame_shapes": tuple(
            size for size, n in counts if n >= _COMMON * len(sizes) and not tiles
        ),
        "long_sides": (float(small[1] / _LEEWAY), float(large[1] * _LEEWAY)) if varied else None,
    }


def _contents(samples: Sequence[Mapping[str, Any]], stated: InputDescription) -> dict[str, Any]:
    """What only the files themselves tell."""
    colours: dict[str, list[bool]] = {}
    resolutions, bands, one_file = [], {}, False
    for sample in samples[:: len(samples) // _IMAGES_OPENED + 1]:
        with open_scene(**sample["source"]) as scene:
            for name, source in scene.sources.items():
                colours.setdefault(name, []).append(bool(is_colour(source)))
                bands[name] = source.inherited.get("bands") or stated.stream(name).bands
            one_file = scene.one_file
            resolutions += [scene.ground_resolution] if scene.ground_resolution else []
    found: dict[str, Any] = {"one_file": one_file}
    for name in MODALITIES:
        own = colours.get(name, colours["visible"])
        colour = True if np.mean(own) > 0.5 else None if any(own) else False
        found[name] = replace(
            stated.stream(name), colour=colour, bands=bands.get(name, bands["visible"])
        )
    if resolutions:
        spread = np.quantile(resolutions, [0, 0.5, 1], method="nearest")
        found["ground_resolutions"] = tuple(spread.tolist())
    return found


def measure_inputs(dataset: Any) -> InputDescription:
    """All but the network's scale, which is the pipeline's. ``dataset`` may be a wrapper."""
    spaced = range(0, len(dataset), len(dataset) // _SAMPLES + 1)
    samples = (
        [dataset.get_data_info(i) for i in spaced] if hasattr(dataset, "get_data_info") else []
    )
    samples = [sample for sample in samples if "source" in sample]
    if not samples:
        return InputDescription()
    stated = samples[0]["source"]["description"]
    tiles = all(Tile.named(sample["img_id"]) for sample in samples)
    sets = [labels for sample in samples for labels in sample["annotations"].values()]
    boxes = np.concatenate([labels.boxes for labels in (Labels.empty(), *sets)])
    return replace(
        stated,
        tiles=tiles,
        object_length=float(np.percentile(np.append(boxes[:, 2], 0), 99)),
        horizontal=are_horizontal(boxes),
        **_sizes([(sample["width"], sample["height"]) for sample in samples], tiles),
        **_contents(samples, stated),
    )
