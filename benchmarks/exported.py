"""Score and time weights beside their ONNX files, through ``Detector``, on a validation split.

OpenVINO is included if it is installed.
"""

import argparse
import functools
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.peer.data import Split
from benchmarks.timing import interleaved, rows_of
from morcnn import Detector
from morcnn.engine.config import load_config
from morcnn.engine.process import tune_process
from morcnn.evaluation.detections import Detections
from morcnn.export.onnx_model import export_onnx
from morcnn.inference.loading import load_model
from morcnn.models.heads.swift import SwiftHead

_TIMED_IMAGES, _ROUNDS = 20, 5


def on_openvino(file: Path, exact: bool = False, **options: Any) -> Detector:
    """Everything around the network stays as it is under ONNX Runtime.

    Unless it is to be ``exact``, OpenVINO computes in bfloat16 where the processor can.
    """
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # no usage reports
    import openvino

    detector: Any = Detector(file, **options)
    hints = {
        "PERFORMANCE_HINT": "LATENCY",
        "EXECUTION_MODE_HINT": "ACCURACY" if exact else "PERFORMANCE",
    }
    compiled = openvino.compile_model(file, "CPU", hints)
    detector.network.session = SimpleNamespace(run=lambda _, feed: compiled(feed).to_tuple())
    return detector


def _training_folders(split: Split, folder: Path) -> list[Path]:
    """Links to the training images, in a folder for each modality."""
    folders = [folder / str(place) for place in range(len(split.paths(0)))]
    for index in range(len(split.samples)):
        for own, path in zip(folders, split.paths(index), strict=True):
            own.mkdir(exist_ok=True)
            (own / f"{index}{path.suffix}").symlink_to(path.absolute())
    return folders


def _detectors(args: argparse.Namespace, cfg: Any, folder: Path) -> Iterator[tuple[str, Detector]]:
    least = {"least_score": args.least_score}
    yield "torch", Detector(args.weights, **least)
    yield "torch, float32", Detector(args.weights, precision="float32", **least)
    forms: dict[str, dict[str, Any]] = {
        "": least,
        " `--no-nms`": {"least_score": None},
        " `--no-nms --half`": {"least_score": None, "half": True},
    }
    model, description = load_model(args.weights)
    if isinstance(getattr(model, "bbox_head", None), SwiftHead):
        images = _training_folders(Split(cfg, "train"), folder)
        forms[" `--no-nms --int8`"] = {"least_score": None, "int8": images}
    for number, (flags, options) in enumerate(forms.items()):
        file = folder / f"{number}.onnx"
        export_onnx(model, description, file, args.size, **options)
        yield f"ONNX Runtime{flags}", Detector(file, **least)
        if find_spec("openvino"):
            yield f"OpenVINO{flags}", on_openvino(file, **least)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.exported", description=__doc__)
    for name in "config", "weights", "data_root":
        parser.add_argument(name)
    parser.add_argument("--size", type=int, nargs=2, metavar=("W", "H"), help="of the ONNX input")
    parser.add_argument("--least-score", type=float, default=0.05, metavar="S")
    args = parser.parse_args()
    tune_process()
    cfg = load_config(args.config, data_root=args.data_root)
    split = Split(cfg, "val")
    inputs = [split.paths(i) for i in range(len(split.samples))]

    def detect(detector: Detector, count: int | None = None) -> list[Detections]:
        results = (detector(*paths) for paths in inputs[:count])
        return [Detections(own.boxes, own.scores, own.labels) for own in results]

    with tempfile.TemporaryDirectory() as folder:
        detectors = dict(_detectors(args, cfg, Path(folder)))
    scores = {name: split.score(detect(own)) for name, own in detectors.items()}
    calls = {name: functools.partial(detect, own, _TIMED_IMAGES) for name, own in detectors.items()}
    times = interleaved(calls, _ROUNDS)
    each = {name: [seconds / _TIMED_IMAGES for seconds in own] for name, own in times.items()}
    print("| runtime | AP50:95 | AP50 | time |\n|---|---|---|---|")
    for row in rows_of("", each):
        own = scores[row.contender]
        print(f"| {row.contender} | {own['AP50:95']:.2f} | {own['AP50']:.2f} | {row.figure} |")


if __name__ == "__main__":
    main()
