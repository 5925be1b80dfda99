"""Score ``predict``'s own files: python -m benchmarks.saved_forms CONFIG WEIGHTS DATA_ROOT

First on the test split as it is, to set beside ``morcnn test``; then on the same scenes saved as
other cameras would save them. ``predict`` has its default options, but for test's score threshold.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from morcnn.data.images import write_image
from morcnn.data.inputs.reader import open_source
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.engine.config import build_dataset, load_config
from morcnn.evaluation.average_precision import Matches
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.report import make_report
from morcnn.inference.detector import Detector
from morcnn.inference.jobs import Job

Change = Callable[[np.ndarray], np.ndarray]


def _counts(offset: int) -> Change:
    return lambda image: (offset + image[..., 0] * (2000 / 255)).round().astype(np.uint16)


def _enlarged(factor: int) -> Change:
    return lambda image: cv2.resize(
        image, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC
    )


ENCODINGS: dict[str, dict[str, Change]] = {
    "as they are": {},
    "11-bit visible": {"visible": lambda image: image.astype(np.uint16) * 8},
    **{f"thermal counts from {n:,}": {"infrared": _counts(n)} for n in (7000, 9000, 40_000)},
    "degrees": {"infrared": lambda image: image[..., 0] * np.float32(0.2) - 5},
    "twice the resolution": dict.fromkeys(("visible", "infrared"), _enlarged(2)),
}


def _write_inputs(samples: Sequence[Any], changes: Mapping[str, Change], folder: Path) -> None:
    """One image takes either modality's change."""
    for sample in samples:
        inputs = sample["source"]["inputs"]
        for name, path in inputs.items():
            change = changes.get(name) if len(inputs) == 2 else next(iter(changes.values()), None)
            target = folder / name / f"{sample['img_id']}{'.tif' if change else Path(path).suffix}"
            target.parent.mkdir(parents=True, exist_ok=True)
            if change:
                with open_source(path) as source:
                    write_image(target, change(source.read((0, 0, *source.size)).values))
            else:
                target.symlink_to(Path(path).absolute())


def _detections(path: Path, sample: Any) -> Detections:
    """In the pixels of the sample's labels."""
    result, border = json.loads(path.read_bytes()), sample["source"]["description"].border
    found = result["detections"]
    boxes = np.array([own["box"] for own in found], np.float32).reshape(-1, 5)
    boxes[:, :4] *= (sample["width"] + 2 * border) / result["width"]
    boxes[:, :2] -= border
    scores = np.array([own["score"] for own in found], np.float32)
    return Detections(boxes, scores, np.array([own["label"] for own in found], np.int64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "config", "weights", "data_root":
        parser.add_argument(name)
    parser.add_argument("--only", nargs="+", choices=ENCODINGS, default=list(ENCODINGS))
    args = parser.parse_args()
    cfg = load_config(args.config, data_root=args.data_root)
    dataset = build_dataset(cfg, "test_dataloader")
    samples = [dataset.get_data_info(i) for i in range(len(dataset))]
    truths = [chosen_labels(sample["annotations"], sample["label_set"]) for sample in samples]
    detector = Detector(args.weights, least_score=cfg.model.test_cfg.rcnn.score_thr)
    for name in args.only:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            _write_inputs(samples, ENCODINGS[name], folder)
            job = Job(detector, folder / "found", pictures=False)
            job.run({own: folder / own for own in samples[0]["source"]["inputs"]})
            if job.problems:
                raise SystemExit("\n".join(job.problems))
            found = [_detections(job.out / f"{own['img_id']}.json", own) for own in samples]
        report = make_report(Matches(found, truths), detector.classes, [0.5], "11points")
        print(f"{name}: mAP {report['mAP']:.4f}", flush=True)


if __name__ == "__main__":
    main()
