"""Kills at random moments, and ten times the usual scale. Run ``python -m benchmarks.robustness``."""

import argparse
import multiprocessing
import random
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import morcnn

# isort: split
import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.logging import MMLogger

from benchmarks import data, models
from moon.scenes import write_dota
from morcnn.data.scenes import write_dronevehicle
from morcnn.engine.config import load_config
from morcnn.engine.process import tune_process
from morcnn.engine.runs import train
from morcnn.weights.reading import read_checkpoint


def _resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _forked(work: Callable[[], object]) -> Any:
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def kills(folder: Path, count: int = 20) -> None:
    """Each run is killed once, with a checkpoint due after every step, and then resumed. CPU only."""
    write_dronevehicle(folder, "train", 4, 0)
    options = {
        "train_cfg.max_epochs": 3,
        "train_dataloader.batch_size": 2,
        "randomness.seed": 0,
        "log_level": "ERROR",
        "resume": True,
    }
    options |= {
        "default_hooks.checkpoint.by_epoch": False,
        "default_hooks.checkpoint.max_keep_ckpts": 1,
    }
    cfg = load_config(
        "morcnn_tiny_demo", options | {"model.backbone.dropout": 0.1}, data_root=str(folder)
    )

    def start(name: object) -> Any:
        cfg.work_dir = str(folder / str(name))
        return _forked(lambda: train(cfg))

    began = time.monotonic()
    start("unbroken").join()
    length, finals = time.monotonic() - began, list[Path]()
    moments = {"before": 0, "after": 0, "while writing": 0}
    rng = random.Random(0)
    while len(finals) < count:
        process = start(name := rng.getrandbits(32))
        process.join(rng.uniform(0.1, 1) * length)
        if process.is_alive():
            process.kill()
            process.join()
            left = [path.name for path in (folder / str(name)).glob("*.pth")]
            moments[
                "while writing"
                if any(n.startswith(".") for n in left)
                else "after"
                if left
                else "before"
            ] += 1
            start(name).join()
            finals.append(folder / str(name) / "model.safetensors")
    expected = read_checkpoint(folder / "unbroken" / "model.safetensors")["state_dict"]
    same = sum(
        all(
            torch.equal(value, expected[k])
            for k, value in read_checkpoint(path)["state_dict"].items()
        )
        for path in finals
    )
    print(
        f"{same} of {count} killed runs resumed to the unbroken run's weights; by checkpoint: {moments}"
    )


def _measure(title: str, prepare: Callable[[], Callable[[], object]]) -> None:
    def work() -> None:
        call = prepare()
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        before, start = _resident_megabytes(), time.monotonic()
        call()
        seconds, status = time.monotonic() - start, Path("/proc/self/status").read_text()
        peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
        print(f"{title}: {seconds:.2f} s, {peak - before:.0f} MB more at the peak", flush=True)

    _forked(work).join()


def scale(folder: Path) -> None:
    def opening(count: int) -> Callable[[], object]:
        data.write_pairs(folder / str(count), count)
        return lambda: morcnn.TwoStreamDroneVehicleDataset(folder / str(count))

    def scoring(count: int) -> Callable[[], object]:
        rng = np.random.default_rng(0)
        samples, metric = (
            [data.scored_sample(rng, i) for i in range(1000)],
            morcnn.RotatedAPMetric(),
        )
        metric.dataset_meta = {"classes": "abcde"}
        return lambda: (metric.process({}, samples * (count // 1000)), metric.evaluate(count))

    def crowded(count: int) -> Callable[[], object]:
        return models.training_step(
            models.our_model("moon_tiny_dota"),
            models.generated_batch(1, (1024, 1024), count, 3),
            True,
        )

    for title, prepare, usual in (
        ("opening {:,} pairs", opening, 18_000),
        ("scoring {:,} images", scoring, 9000),
        ("a training step with {:,} objects", crowded, 500),
    ):
        for count in usual, 10 * usual:
            _measure(title.format(count), lambda: prepare(count))  # noqa: B023


def memory(folder: Path) -> None:
    class Watch(Hook):
        def after_train_epoch(self, runner: Any) -> None:
            on_gpu = f", {torch.cuda.memory_reserved() >> 20} MB on the GPU" if models.GPU else ""
            print(f"after {runner.iter} steps: {_resident_megabytes():.0f} MB{on_gpu}", flush=True)

    write_dota(folder, "train", 400, 0)
    options = {
        "train_dataloader.batch_size": 1,
        "train_cfg.max_epochs": 5,
        "log_level": "ERROR",
        "work_dir": str(folder),
    }
    tune_process()
    train(load_config("moon_tiny_demo", options, data_root=str(folder)), hooks=[Watch()])


if __name__ == "__main__":
    parts = {"kills": kills, "scale": scale, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    MMLogger.get_instance("robustness", log_level="ERROR")
    with tempfile.TemporaryDirectory() as temporary:
        parts[parser.parse_args().part](Path(temporary))  # type: ignore[operator]
