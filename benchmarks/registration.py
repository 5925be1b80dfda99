"""Register real pairs whose infrared image is cut down as a narrower camera would see it.

Each trial crops it to 40 to 80% of the width, shifted and turned by up to 3 degrees.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from morcnn import Detector
from morcnn.data.data_file import DataFile
from morcnn.data.geometry import cut_to_window, le90, made_horizontal, transform_boxes
from morcnn.data.images import unstacked, warped
from morcnn.data.inputs.rig import Rig, chained, inverted
from morcnn.data.inputs.scene import open_scene
from morcnn.data.labels import Labels
from morcnn.engine.config import build_dataset, load_config
from morcnn.errors import DataError
from morcnn.evaluation.average_precision import Matches
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.summary import summarise
from morcnn.registration import matching
from morcnn.registration.rigs import from_pairs
from morcnn.registration.samples import Picture, read_pairs

Pairs = list[list[Picture]]


def random_rig(size: tuple[int, int], share: float, rng: np.random.Generator) -> Rig:
    """The crop keeps its resolution."""
    cut, angle = np.multiply(size, share).astype(int), np.radians(rng.uniform(-3, 3))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    centre = np.multiply(size, 0.5 + rng.uniform(-1, 1, 2) * (1 - share) / 4)
    return Rig.of(np.column_stack([turn, centre - turn @ cut / 2]), size, cut)


def _cropped(infrared: np.ndarray, rig: Rig) -> np.ndarray:
    return warped(infrared, inverted(np.array(rig.matrix)), rig.infrared_size)


def _through(pairs: Pairs, rigs: list[Rig]) -> Pairs:
    return [
        [visible, Picture(_cropped(infrared.grey, rig), rig.infrared_size)]
        for (visible, infrared), rig in zip(pairs, rigs, strict=True)
    ]


def _found(pairs: Pairs) -> Rig | None:
    with suppress(DataError):
        return from_pairs(pairs)[0]
    return None


def _error(found: Rig, matrix: Any) -> float:
    """The median over the infrared image, in visible pixels."""
    width, height = found.infrared_size
    points = np.mgrid[0:width:9j, 0:height:9j, 1:2].reshape(3, -1)
    return float(np.median(np.linalg.norm(np.subtract(found.matrix, matrix) @ points, axis=0)))


def _scenes(data: Path) -> Iterator[tuple[list[np.ndarray], Labels]]:
    dataset = build_dataset(load_config(data), "test_dataloader")
    for sample in map(dataset.get_data_info, range(len(dataset))):
        with open_scene(**sample["source"]) as scene:
            yield unstacked(scene.read().values), sample["annotations"][sample["label_set"]]


def _score(weights: str, data: Path, true: Rig, given: Rig) -> float:
    """AP50:95 with the ``given`` rig. The images and labels follow the ``true`` one."""
    with tempfile.TemporaryDirectory() as folder:
        given.write(path := Path(folder, "rig.json"))
        trained = Detector(weights).description
        zoom = trained.network_size(true.visible_size)[0] / true.visible_size[0]
        detector = Detector(weights, rig=path, frame="infrared", zoom=zoom, least_score=0.01)
    found, truths = [], []
    for (visible, infrared), labels in _scenes(data):
        result = detector(visible[..., ::-1], _cropped(infrared, true)[..., ::-1])
        found.append(Detections(result.boxes, result.scores, result.labels))
        boxes = transform_boxes(labels.boxes, inverted(np.array(true.matrix)))
        boxes = le90(made_horizontal(boxes)) if trained.horizontal else boxes
        cut = cut_to_window(boxes, true.infrared_size)
        truths.append(
            labels._replace(boxes=cut).select(cut[:, 2:4].prod(1) > 0.3 * boxes[:, 2:4].prod(1))
        )
    return 100 * summarise(Matches(found, truths), detector.classes)["mean"]["AP50:95"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.registration", description=__doc__)
    parser.add_argument("data", type=Path, help="a data.yaml of aligned pairs")
    parser.add_argument("--weights", help="also score these on its test split, with each rig")
    args = parser.parse_args()

    (trained,) = DataFile(args.data).datasets("train")
    pairs, rng = (
        read_pairs(Path(trained["visible"]), Path(trained["infrared"])),
        np.random.default_rng(0),
    )
    size = pairs[0][0].size
    visibles, infrareds = ([pair[i].grey for pair in pairs] for i in (0, 1))
    own = matching.refine(visibles, infrareds, np.eye(2, 3)).matrix
    print(
        f"As released, the images lie {_error(Rig.of(own, size, size), np.eye(2, 3)):.2f} px apart."
    )
    print(
        "| share | from the cut | from the cut and that offset | AP50:95, true and found rig | refused |"
    )
    for share in 0.4, 0.5, 0.6, 0.7, 0.8:
        true = random_rig(size, share, rng)
        cut = _through(pairs, [true] * len(pairs))
        other_scenes = [
            [pair[0], other[1]] for pair, other in zip(cut, cut[1:] + cut[:1], strict=True)
        ]
        loose = _through(pairs, [random_rig(size, share, rng) for _ in pairs])
        cells = ["not registered", "", ""]
        if found := _found(cut):
            truths = true.matrix, chained(np.array(true.matrix), own)
            cells[:2] = [f"{_error(found, truth):.2f}" for truth in truths]
        if found and args.weights:
            cells[2] = ", ".join(
                f"{_score(args.weights, args.data, true, rig):.1f}" for rig in (true, found)
            )
        refused = [_found(other_scenes), _found(loose)].count(None)
        print(f"| {share:.0%} | {' | '.join(cells)} | {refused} of 2 |", flush=True)


if __name__ == "__main__":
    main()
