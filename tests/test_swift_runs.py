"""The swift recipe from files to weights, and the benchmark that measures it."""

import json
import signal
from pathlib import Path

import pytest
import torch
from helpers import run, write, write_noise
from mmengine.hooks import Hook
from test_survival import AtStep, on_cpu, weights_in

from benchmarks.peer import ours, report
from benchmarks.peer.clock import Clock
from morcnn.engine.config import load_config
from morcnn.engine.runs import train
from morcnn.errors import Interrupted


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """With upright labels. ``images`` serves the configs for one image."""
    root = tmp_path_factory.mktemp("pairs")
    for i in range(8):
        for folder in "visible", "infrared", "images":
            write_noise(root / folder / f"{i}.png")
        write(root / "labels" / f"{i}.txt", f"{i % 2} .5 .5 .4 .3")
    for split, ids in ("train", "0123"), ("val", "45"), ("test", "67"):
        write(root / f"{split}.txt", "\n".join(ids))
    return root


def config(name, root, folder, options=(), **dataset):
    usual = {
        "work_dir": str(folder),
        "randomness.seed": 0,
        "train_cfg": {"max_epochs": 2, "val_interval": 1},
        "train_dataloader.batch_size": 2,
        "train_dataloader.num_workers": 0,
        "train_dataloader.dataset.pipeline.2.scale": (64, 64),
        "val_dataloader.dataset.pipeline.1.scale": (64, 64),
        "test_dataloader.dataset.pipeline.1.scale": (64, 64),
    }
    dataset = {"label_format": "yolo", "classes": ["a", "b"], "ids": "{split}.txt"} | dataset
    scratch = "load_from" not in options
    return load_config(
        name, usual | dict(options), from_scratch=scratch, data_root=str(root), **dataset
    )


@on_cpu
def test_lasting_workers_give_the_batches_of_a_run_that_was_stopped(pairs, tmp_path):
    def settings(folder, **options):
        return config("swift-n_own-pairs", pairs, tmp_path / folder, options)

    unbroken = train(settings("whole", **{"train_dataloader.num_workers": 1}))
    with pytest.raises(Interrupted):
        train(settings("broken"), hooks=[AtStep([2], lambda _: signal.raise_signal(signal.SIGINT))])
    resumed = train(settings("broken", resume=True))
    torch.testing.assert_close(weights_in(resumed), weights_in(unbroken), rtol=0, atol=0)


class FallingScores(Hook):
    def after_val_epoch(self, runner, metrics=None):
        metrics.update(dict.fromkeys(metrics, 1 / runner.epoch))


@pytest.mark.parametrize("ids", ["{split}.txt", None])
def test_only_a_validation_split_of_its_own_chooses_the_weights(ids, pairs, tmp_path):
    saved = train(config("swift-n_own", pairs, tmp_path, ids=ids), hooks=[FallingScores()])
    (best,) = tmp_path.glob("best_*epoch_1.pth")
    expected = best if ids else tmp_path / "epoch_2.pth"
    torch.testing.assert_close(weights_in(saved), weights_in(expected), rtol=0, atol=0)


def test_without_a_validation_folder_the_last_weights_are_saved(pairs, tmp_path):
    cfg = config("swift-n_own", pairs, tmp_path, {"val_dataloader.dataset.images": "absent"})
    torch.testing.assert_close(weights_in(train(cfg)), weights_in(tmp_path / "epoch_2.pth"))


def test_own_images_keep_their_up():
    for name in "swift-s_own", "swift-s_own-pairs":
        loader = load_config(name).train_dataloader
        turns = [step for step in loader.dataset.pipeline if "Random" in step.type]
        assert [step.direction for step in turns] == [
            "horizontal"
        ] and "rotate" not in loader.collate_fn


def test_the_benchmark_fits_the_schedule_to_its_clock(pairs, tmp_path, monkeypatch):
    rates = []
    monkeypatch.setattr(Clock, "progress", property(lambda _: len(rates) / 8))
    monkeypatch.setattr(
        ours._ScheduleByClock,
        "before_train_iter",
        lambda _, runner, **__: rates.append(runner.optim_wrapper.get_lr()["lr"][0]),
    )
    clock = Clock(80, tmp_path, ours.SUFFIX)
    options = {"train_cfg": {"max_epochs": 1000}}
    ours.train(config("swift-n_own", pairs, tmp_path, options), "swift-n", clock, 0)
    assert [seconds for seconds, path in clock.kept if path.exists()] == [10, 20, 40, 60, 80]
    assert len(rates) == 8 and rates[4] == pytest.approx(1e-3, rel=0.1)


@pytest.mark.parametrize("device_kind", ["cpu", "gpu"])
def test_the_docs_show_the_benchmarks_results(device_kind):
    root = Path(__file__).parents[1]
    record = json.loads((root / f"benchmarks/results/peer-{device_kind}.json").read_text())
    table = report.table(record["runs"])
    assert table in (root / "docs/accuracy.md").read_text()


def test_check_data_draws_mosaics(pairs, tmp_path):
    base = "_base_ = __import__('morcnn').config_path('swift-n_own-pairs')\n"
    dataset = f"dict(data_root='{pairs}', label_format='yolo', classes=['a', 'b'])"
    loaders = f"train_dataloader = val_dataloader = test_dataloader = dict(dataset={dataset})"
    assert (
        run(
            "check-data",
            write(tmp_path / "c.py", base + loaders),
            "--out",
            tmp_path,
            "--samples",
            2,
        )
        == 0
    )
    assert len(list(tmp_path.glob("*.jpg"))) == 2
