"""One contender on one data set: train it, then score its curve and its final weights."""

import importlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks.peer.clock import Clock
from benchmarks.peer.data import Split
from morcnn.engine.config import load_config
from morcnn.engine.process import tune_process
from morcnn.system.files import write_json

SCRATCH = "-scratch"
RESULT_NAME = "result.json"


class Run(NamedTuple):
    dataset: str
    data_root: Path
    contender: str
    """``yolo26n``, or ``swift-s`` from ImageNet weights, or ``swift-s-scratch``."""
    folder: Path

    @property
    def is_peer(self) -> bool:
        return self.contender.startswith("yolo")

    @property
    def weights(self) -> Path:
        return self.folder / f"final{self.side().SUFFIX}"

    def config(self) -> Any:
        """For the peer, ours says how the data are read."""
        model = "swift-n" if self.is_peer else self.contender.removesuffix(SCRATCH)
        scratch = self.contender.endswith(SCRATCH)
        return load_config(
            f"{model}_{self.dataset}", from_scratch=scratch, data_root=str(self.data_root)
        )

    def side(self) -> Any:
        return importlib.import_module(f"benchmarks.peer.{'yolo' if self.is_peer else 'ours'}")


def train_and_score(run: Run, seconds: float, cores: int, machine: str, test: bool) -> None:
    """For a process of its own, whose output goes to the run's folder."""
    run.folder.mkdir(parents=True, exist_ok=True)
    with (run.folder / "output.log").open("w") as log:
        for stream in 1, 2:
            os.dup2(log.fileno(), stream)
    gpu, side = torch.cuda.is_available(), run.side()
    torch.set_num_threads(1 if gpu else cores)
    tune_process()
    clock = Clock(seconds, run.folder, side.SUFFIX)
    side.train(run.config(), run.contender, clock, cores if gpu else 0)

    cfg, (last_time, final) = run.config(), clock.kept[-1]
    validation = Split(cfg, "val")

    def score(weights: Path, split: Split, nms_iou: float | None) -> dict[str, float]:
        return split.score(side.detect(cfg, weights, split, nms_iou))

    finals = {iou: score(final, validation, iou) for iou in side.NMS_IOUS}
    nms_iou = max(finals, key=lambda iou: finals[iou]["AP50:95"])
    curve = [(time, score(weights, validation, nms_iou)) for time, weights in clock.kept[:-1]]
    result = {
        "dataset": run.dataset,
        "contender": run.contender,
        "machine": machine,
        "images_seen": clock.images,
        "nms_iou": nms_iou,
        "val": [
            {"seconds": round(time), **own} for time, own in [*curve, (last_time, finals[nms_iou])]
        ],
        "test": score(final, Split(cfg, "test"), nms_iou) if test else None,
    }
    final.replace(run.weights)
    write_json(run.folder / RESULT_NAME, result)
