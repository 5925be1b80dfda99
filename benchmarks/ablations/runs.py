"""Train one variant with one seed, and measure it. Whatever is already on disk is kept."""

import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from filelock import FileLock
from mmengine import Config

from benchmarks.ablations import data, scenes
from benchmarks.ablations.offsets import offset_fit
from benchmarks.ablations.scoring import class_aps
from benchmarks.ablations.variants import DISPLACEMENTS, VARIANTS
from morcnn.data.modalities import MODALITIES
from morcnn.engine.config import load_config
from morcnn.engine.runs import WEIGHTS_NAME, train
from morcnn.inference.detector import Detector
from morcnn.system.files import write_json

Measures = dict[str, float]
_VEDAI_CROPS = 1200


def _digest(value: object) -> str:
    text = json.dumps(value, sort_keys=True, default=lambda x: np.asarray(x).tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Study:
    """A run's folder is named for its config and seed, so a changed variant is trained again."""

    folder: Path
    split: str = "test"
    vedai: Path | None = None
    fold: str = "sample"

    def data_root(self, task: str) -> Path:
        """The training scenes, which are written on first use."""
        sample = self.fold if task == "vedai" else data.generated_scene(task, "train", 0)
        root = self.folder / f"{task}-scenes-{_digest(sample)}"
        with FileLock(f"{root}.lock"):
            if not (root / "whole").exists():
                data.write_scenes(
                    root,
                    data.crops(self._vedai("train"), _VEDAI_CROPS)
                    if task == "vedai"
                    else data.generated(task, "train"),
                )
                (root / "whole").touch()
        return root

    def _vedai(self, split: str) -> list[scenes.Scene]:
        assert self.vedai
        return list(data.vedai(self.vedai, self.fold, split))

    def config(self, name: str, seed: int) -> Config:
        variant = VARIANTS[name]
        root = self.data_root(variant.task)
        cfg = load_config(variant.config, variant.options(), data_root=root.name)
        folder = self.folder / f"{variant.task}-{_digest(cfg.to_dict())}-seed-{seed}"
        cfg.train_dataloader.dataset.data_root = str(root)
        cfg.update(work_dir=str(folder), randomness={"seed": seed}, quiet=True)
        return cfg

    def measure(self, name: str, weights: Path) -> Measures:
        variant, detector = VARIANTS[name], Detector(weights, least_score=0.02)
        task = variant.task
        held_out = self._vedai("test") if task == "vedai" else data.generated(task, self.split)

        def mean_ap(own: list[scenes.Scene], only: str | None = None) -> float:
            return fmean(class_aps(detector, own, only).values())

        aps = class_aps(detector, held_out)
        measures = {"mAP": fmean(aps.values())} | {f"AP {name}": ap for name, ap in aps.items()}
        if task == "moon":
            measures["head"] = fmean(ap for name, ap in aps.items() if name not in scenes.TAIL)
            measures["tail"] = fmean(ap for name, ap in aps.items() if name in scenes.TAIL)
        if detector.survives_one_sensor:
            measures |= {f"{only} alone": mean_ap(held_out, only) for only in MODALITIES}
        if task == "morcnn" and "SMFF" in str(detector.network.description["model"].get("fusion")):
            measures |= offset_fit(detector, held_out[:100])
        if variant.displaced and self.split == "test":
            for pixels in DISPLACEMENTS:
                measures[f"displaced {pixels}"] = mean_ap(data.generated(task, "test", pixels))
        return measures

    def run(self, job: tuple[str, int]) -> Measures:
        cfg = self.config(*job)
        weights, scores = (Path(cfg.work_dir, n) for n in (WEIGHTS_NAME, f"{self.split}.json"))
        start = time.monotonic()
        with FileLock(f"{cfg.work_dir}.lock"):
            if not weights.exists():
                train(cfg, overwrite=True)
            if not scores.exists():
                write_json(scores, self.measure(job[0], weights))
        measures = {key: round(x, 4) for key, x in json.loads(scores.read_bytes()).items()}
        shown = ", ".join(f"{k} {v:.3f}" for k, v in measures.items() if not k.startswith("AP "))
        print(f"{job[0]}, seed {job[1]}: {shown} ({time.monotonic() - start:.0f} s)", flush=True)
        return measures
