"""Scoring, loading, opening and splitting, on generated files."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch
from mmengine.hooks import Hook
from mmrotate.evaluation import DOTAMetric

from benchmarks.models import MORCNN
from benchmarks.stock import MMROTATE
from benchmarks.timing import Row, interleaved, rows_of
from moon.scenes import write_dota
from morcnn.data.datasets.dronevehicle import TwoStreamDroneVehicleDataset
from morcnn.data.scenes import write_dronevehicle
from morcnn.engine.config import build_dataset, load_config
from morcnn.engine.runs import train
from morcnn.evaluation.metric import RotatedAPMetric
from morcnn.system.parallel import core_count


def scored_sample(rng: np.random.Generator, name: int) -> dict[str, Any]:
    """17 objects, DroneVehicle's mean, and 40 detections near them."""
    boxes, labels = (
        rng.uniform([0, 0, 40, 15, -1.5], [640, 512, 90, 30, 1.5], (17, 5)),
        rng.integers(5, size=17),
    )
    picked = rng.integers(17, size=40)
    found = boxes[picked] + rng.normal(0, [4, 4, 3, 2, 0.1], (40, 5))

    def group(boxes: np.ndarray, labels: np.ndarray) -> dict[str, torch.Tensor]:
        return {
            "bboxes": torch.tensor(boxes).float(),
            "labels": torch.tensor(labels),
            "scores": torch.tensor(rng.random(len(labels))).float(),
        }

    truth, nothing = group(boxes, labels), group(boxes[:0], labels[:0])
    return {
        "img_id": str(name),
        "gt_instances": truth,
        "ignored_instances": nothing,
        "pred_instances": group(found, labels[picked]),
    }


def scoring(counts: tuple[int, ...] = (1500, 9000)) -> Iterator[Row]:
    def score(kind: Any, samples: list[dict[str, Any]], scores: list[float]) -> None:
        metric = kind(prefix="p")
        metric.dataset_meta = {"classes": "abcde"}
        metric.process({}, samples)
        scores.append(metric.evaluate(len(samples))["p/mAP"])

    for count in counts:
        rng, scores = np.random.default_rng(0), list[float]()
        samples = [scored_sample(rng, i) for i in range(count)]
        kinds = {"ours": RotatedAPMetric, "DOTAMetric": DOTAMetric}
        times = interleaved(
            {name: partial(score, kind, samples, scores) for name, kind in kinds.items()}, 1
        )
        if np.ptp(scores) > 1e-4:
            raise SystemExit(f"the scores differ: {scores}")
        yield from rows_of(f"mAP over {count:,} images", times)


def write_pairs(root: Path, count: int) -> None:
    """Full-size pairs with 17 objects each: 20 different scenes, linked under ``count`` names."""
    write_dronevehicle(root / "few", "train", 20, 0, (640, 512), objects=17)
    for folder in (root / "few" / "train").iterdir():
        files, target = sorted(folder.iterdir()), root / "train" / folder.name
        target.mkdir(parents=True)
        for i in range(count):
            os.link(files[i % 20], target / f"{i:06d}{files[0].suffix}")


def opening(folder: Path, count: int = 18_000) -> Iterator[Row]:
    write_pairs(folder, count)
    time.sleep(2.5)  # files this fresh are not cached
    with patch.dict(os.environ, {"MORCNN_CACHE": str(folder / "cache")}):
        for when in "at first", "again":
            times = interleaved({"ours": partial(TwoStreamDroneVehicleDataset, folder)}, 1)
            yield from rows_of(f"opening {count:,} pairs, {when}", times)


def loading(folder: Path) -> Iterator[Row]:
    write_pairs(folder, 300)
    dataset = build_dataset(load_config(MORCNN, data_root=str(folder)), "train_dataloader")
    threads = cv2.getNumThreads()
    cv2.setNumThreads(0)  # as in a loader's worker
    (seconds,) = interleaved({"ours": lambda: [dataset[i] and None for i in range(300)]}, 1)["ours"]
    cv2.setNumThreads(threads)
    yield Row("loading and augmenting, one worker", "ours", f"{300 / seconds:.0f} pairs/s")


def whole_run(folder: Path, steps: int = 150) -> Iterator[Row]:
    """What ``morcnn train`` does, with its loader, hooks and logging."""
    timings = {}

    class Timings(Hook):
        def after_train(self, runner: Any) -> None:
            timings.update(
                {
                    k: runner.message_hub.get_scalar(f"train/{k}").mean(steps - 20)
                    for k in ("time", "data_time")
                }
            )

    write_pairs(folder, 2 * steps)
    options = {
        "work_dir": str(folder / "run"),
        "train_cfg.max_epochs": 1,
        "log_level": "ERROR",
        "default_hooks.checkpoint": None,
    }
    train(load_config(MORCNN, options, from_scratch=True, data_root=str(folder)), hooks=[Timings()])
    waiting = f"{timings['data_time'] / timings['time']:.1%} of it waiting for data"
    yield Row(
        "MO R-CNN step within morcnn train", "ours", f"{timings['time'] * 1000:.3g} ms, {waiting}"
    )


def splitting(folder: Path, source: Path | None = None, count: int = 12) -> Iterator[Row]:
    """``source`` holds ``images`` and ``labelTxt``; by default, generated 3000x3000 scenes."""
    if source is None:
        write_dota(folder, "train", count, 0, (3000, 3000), objects=150)
        source = folder / "train"
    out, workers = folder / "tiles", str(core_count())

    def run(*command: object) -> None:
        shutil.rmtree(out, ignore_errors=True)
        subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)

    theirs = (
        MMROTATE / "tools/data/dota/split/img_split.py",
        "--img-dirs",
        source / "images",
        "--ann-dirs",
        source / "labelTxt",
    )
    settings = (
        "--sizes",
        1024,
        "--gaps",
        200,
        "--rates",
        1.0,
        "--padding-value",
        0,
        "--nproc",
        workers,
        "--save-dir",
        out,
    )
    calls = {
        "ours": partial(run, "-m", "morcnn", "split", source, out),
        "img_split.py": partial(run, *theirs, *settings),
    }
    yield from rows_of(
        f"splitting {len(os.listdir(source / 'images'))} images", interleaved(calls, 3)
    )


def starting() -> Iterator[Row]:
    command = [sys.executable, "-m", "morcnn", "--help"]
    yield from rows_of(
        "morcnn --help",
        interleaved({"ours": partial(subprocess.run, command, capture_output=True, check=True)}, 5),
    )
