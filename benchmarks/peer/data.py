"""The images that both sides train on, and the one way in which both are scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from morcnn.data.inputs.scene import open_scene
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.engine.config import build_dataset
from morcnn.engine.splits import separate_splits
from morcnn.evaluation.average_precision import Matches
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.report import make_report

THRESHOLDS = np.linspace(0.5, 0.95, 10).round(2).tolist()


class Split:
    """As a config of ours reads it. Training copies of scored images are left out."""

    def __init__(self, cfg: Config, name: str) -> None:
        if name == "train":
            separate_splits(cfg)
        dataset = build_dataset(cfg, f"{name}_dataloader")
        self.classes = dataset.metainfo["classes"]
        self.samples = [dataset.get_data_info(i) for i in range(len(dataset))]
        self.truths = [chosen_labels(own["annotations"], own["label_set"]) for own in self.samples]

    def paths(self, index: int) -> list[Path]:
        return list(map(Path, self.samples[index]["source"]["inputs"].values()))

    def pixels(self, index: int) -> np.ndarray:
        """BGR, or a pair's six channels."""
        with open_scene(**self.samples[index]["source"]) as scene:
            return scene.read().values

    def score(self, detections: Sequence[Detections]) -> dict[str, Any]:
        """All-point AP, in percent."""
        report = make_report(Matches(detections, self.truths), self.classes, THRESHOLDS, "area")
        scores = {"AP50:95": report["mAP"], "AP50": report["AP50"], "AP75": report["AP75"]}
        scores |= {
            f"AP50/{name}": row["AP50"] for name, row in report["classes"].items() if row["objects"]
        }
        return {key: round(100 * value, 2) for key, value in scores.items()}
