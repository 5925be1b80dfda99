"""Every setting of a run takes effect or is refused, also when the run resumes."""

import argparse
import copy
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import build_model, run, write, write_noise
from mmengine.dataset import ConcatDataset
from mmengine.hooks import Hook
from mmengine.logging import HistoryBuffer
from mmengine.model import convert_sync_batchnorm, revert_sync_batchnorm
from test_survival import STORED, AtStep, spoil
from torch.utils._pytree import tree_leaves

import moon
import morcnn
from morcnn.data.images import write_image
from morcnn.engine.config import load_config
from morcnn.engine.describing import check_same_meaning
from morcnn.engine.runs import train
from morcnn.errors import ConfigError, DataError, Interrupted, WeightsError
from morcnn.system import files
from morcnn.weights.fitting import load_weights
from morcnn.weights.reading import read_checkpoint

MICRO = STORED / "micro_morcnn.py"


def config(scenes, folder, **options):
    usual = {"work_dir": str(folder), "train_cfg.max_epochs": 2, "randomness.seed": 0}
    return load_config(MICRO, usual | copy.deepcopy(options), data_root=str(scenes))


def stopped(cfg, step):
    with pytest.raises(Interrupted):
        train(cfg, hooks=[AtStep([step], lambda _: signal.raise_signal(signal.SIGINT))])


class Rates(Hook):
    def __init__(self):
        self.seen = {}

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.seen[runner.iter] = runner.optim_wrapper.get_lr()["lr"][0]


@pytest.fixture(scope="module")
def one_epoch(scenes, tmp_path_factory):
    return train(
        config(scenes, tmp_path_factory.mktemp("one"), **{"train_cfg.max_epochs": 1})
    ).parent


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("train_dataloader.batch_size", 8, "batch_size 4"),
        ("optim_wrapper.optimizer.lr", 0.1, "optimizer.lr 0.003"),
        ("optim_wrapper.optimizer.weight_decay", 0, "weight_decay 0.05"),
        ("randomness.seed", 5, "seed 0"),
        ("train_dataloader.dataset.infrared_range", (0, 200), "infrared_range auto"),
        ("test_dataloader.dataset.pipeline.1.scale", (80, 64), "scale"),
        ("train_dataloader.dataset.ids", ["00001"], "epochs of 2 steps"),
    ],
)
def test_resuming_with_another_setting_is_refused(key, value, named, one_epoch, scenes, tmp_path):
    shutil.copy(one_epoch / "epoch_1.pth", tmp_path)
    with pytest.raises(ConfigError, match=f"{named}.*load_from"):
        train(config(scenes, tmp_path, resume=True, **{key: value}))


def test_a_longer_schedule_takes_effect_on_resuming(one_epoch, scenes, tmp_path):
    shutil.copy(one_epoch / "epoch_1.pth", tmp_path)
    resumed, unbroken = Rates(), Rates()
    train(config(scenes, tmp_path, resume=True), hooks=[resumed])
    train(config(scenes, tmp_path / "unbroken"), hooks=[unbroken])
    assert resumed.seen == {step: unbroken.seen[step] for step in (2, 3)}


def test_one_cycle_resumes(scenes, tmp_path):
    cycle = {
        "param_scheduler": [
            {"type": "OneCycleLR", "eta_max": 0.01, "total_steps": 8, "by_epoch": False}
        ]
    }
    resumed, unbroken = Rates(), Rates()
    stopped(config(scenes, tmp_path, **cycle), 0)
    torch.load(tmp_path / "iter_1.pth", weights_only=True)
    train(config(scenes, tmp_path, resume=True, **cycle), hooks=[resumed])
    train(config(scenes, tmp_path / "unbroken", **cycle), hooks=[unbroken])
    assert resumed.seen == {step: unbroken.seen[step] for step in (1, 2, 3)}


def test_checkpoints_go_where_the_hook_says_and_resume_from_there(scenes, tmp_path):
    hook = {
        "out_dir": str(tmp_path / "disk"),
        "filename_tmpl": "e{:03d}.pt",
        "max_keep_ckpts": 2,
        "save_best": "dota/mAP",
    }
    scoring = load_config(MICRO, data_root=str(scenes), split="val")
    options = {
        "default_hooks.checkpoint": hook,
        "train_cfg.max_epochs": 4,
        "val_dataloader": {"_delete_": True, **scoring.test_dataloader},
        "val_evaluator": {"_delete_": True, **scoring.test_evaluator},
        "val_cfg": {"_delete_": True, "type": "ValLoop"},
    }
    stopped(config(scenes, tmp_path / "run", **options), 2)
    with pytest.raises(ConfigError, match="another run's"):
        train(config(scenes, tmp_path / "run", **options))
    rates = Rates()
    train(config(scenes, tmp_path / "run", resume=True, **options), hooks=[rates])
    best, *kept = sorted(path.name for path in (tmp_path / "disk" / "run").iterdir())
    assert (
        min(rates.seen) == 3 and kept == ["e003.pt", "e004.pt"] and best.startswith("best_dota_mAP")
    )
    hook["save_best"] = "dota/AP75"
    with pytest.raises(ConfigError, match="save_best is 'dota/AP75'"):
        train(config(scenes, tmp_path / "other", **options))


def test_a_setting_counts_even_if_the_config_has_no_part_that_takes_it():
    stored = {"description": {"model": {"data_preprocessor": {"modality": "infrared"}}}}
    stock = {"data_preprocessor": {"type": "mmdet.DetDataPreprocessor"}}
    with pytest.raises(WeightsError, match='modality "infrared"'):
        check_same_meaning(stored, "weights", stock)


def test_a_second_run_in_one_folder_is_refused(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_SECONDS_FOR_A_LOCK", 0)
    holding = f"import filelock; lock = filelock.FileLock('{tmp_path}/.lock'); lock.acquire()"
    holding += "; print(); input()"
    with subprocess.Popen(
        [sys.executable, "-uc", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        with pytest.raises(ConfigError, match="in use by another run"):
            train(config(scenes, tmp_path), overwrite=True)
        first.kill()
    assert train(config(scenes, tmp_path, **{"train_cfg.max_epochs": 1})).exists()


def test_one_bad_image_costs_one_accumulated_step(scenes, tmp_path, capsys):
    options = {
        "train_dataloader.batch_size": 1,
        "train_cfg.max_epochs": 4,
        "optim_wrapper.accumulative_counts": 16,
    }
    train(config(scenes, tmp_path, **options), hooks=[AtStep([2], spoil)])
    (skipped,) = [line for line in capsys.readouterr().out.splitlines() if "skipped" in line]
    assert skipped.count(".jpg") == 1
    assert torch.load(tmp_path / "epoch_4.pth")["optimizer"]["state"][0]["step"] == 1


def test_the_trained_range_is_stored_and_never_rewritten(tmp_path):
    for root, low in ("cold", 7000), ("warm", 9000):
        for stem in "abcde":
            write_noise(tmp_path / root / "visible" / f"{stem}.png")
            write_image(
                tmp_path / root / "infrared" / f"{stem}.png",
                np.random.randint(low, low + 900, (48, 64)).astype(np.uint16),
            )
            write(tmp_path / root / "labels" / f"{stem}.txt", "10 10 30 10 30 20 10 20 object")
    steps = ("train", 2), ("val", 1), ("test", 1)
    small = [f"{name}_dataloader.dataset.pipeline.{i}.scale=64" for name, i in steps]
    common = "--data-root", tmp_path / "cold", "--work-dir", tmp_path, "--cfg-options", *small
    fixed = "train_dataloader.dataset.infrared_range=(6900,8000)"
    assert run("train", "morcnn_tiny_own", *common, fixed, "train_cfg.max_epochs=1") == 0
    assert run("train", "morcnn_tiny_own", *common, "train_cfg.max_epochs=2", "--resume") == 0
    assert run("export", tmp_path / "epoch_2.pth", "--config", "morcnn_tiny_own") == 0
    stored = [
        morcnn.Detector(tmp_path / name).description
        for name in ("epoch_1.pth", "model.safetensors", "epoch_2.safetensors")
    ]
    assert stored[0].infrared.value_range == (6900, 8000) and len(set(stored)) == 1
    warm = (
        "test",
        "morcnn_tiny_own",
        tmp_path / "model.safetensors",
        "--data-root",
        tmp_path / "warm",
        "--work-dir",
        tmp_path,
    )
    assert run(*warm) == 1
    assert run(*warm, "--cfg-options", "test_dataloader.dataset.infrared_range=auto") == 0
    warm = (
        "predict",
        tmp_path / "model.safetensors",
        tmp_path / "warm/visible",
        tmp_path / "warm/infrared",
        "--out",
        tmp_path / "found",
    )
    assert run(*warm) == 1 and run(*warm, "--auto-range") == 0


def test_format_2_weights_read_as_they_did_and_stretch_what_they_could_not(tmp_path):
    checkpoint = torch.load(STORED / "2" / "morcnn.pth")
    image = np.random.randint(20, 200, (128, 160, 3), dtype=np.uint8)

    def levels(infrared, path=STORED / "2" / "morcnn.pth", visible=image):
        with morcnn.Detector(path).open(visible, infrared) as scene:
            return scene.read().values[..., :2:-1]

    np.testing.assert_allclose(levels(image.astype(np.uint16) * 257), image, atol=1e-3)
    assert np.ptp(levels(image.astype(np.uint16) + 7000)) == 255
    bordered = np.pad(image, ((100, 100), (100, 100), (0, 0)), constant_values=255)
    np.testing.assert_array_equal(levels(bordered, visible=bordered), image)
    doubled = [bordered.repeat(2, 0).repeat(2, 1)] * 2
    assert (
        "frame, less a border of 200"
        in morcnn.Detector(STORED / "2" / "morcnn.pth")(*doubled).reading
    )
    description = json.loads(checkpoint["meta"]["morcnn"])
    description["input"]["infrared_range"] = [7000, 7255]
    checkpoint["meta"]["morcnn"] = json.dumps(description)
    torch.save(checkpoint, tmp_path / "ranged.pth")
    np.testing.assert_allclose(
        levels(image.astype(np.uint16) + 7000, tmp_path / "ranged.pth"), image, atol=1e-3
    )
    with pytest.raises(DataError, match="9020 to 9199.*7000 to 7255"):
        levels(image.astype(np.uint16) + 9000, tmp_path / "ranged.pth")


def test_other_tools_checkpoints(tmp_path):
    model, path = torch.nn.Sequential(torch.nn.Linear(2, 2)), tmp_path / "old.pth"
    state = dict(model.state_dict())
    averages = {f"ema_{name.replace('.', '_')}": value + 1 for name, value in state.items()}
    content = {
        "state_dict": state | averages,
        "args": argparse.Namespace(lr=1),
        "meta": {"CLASSES": ["b", "a"]},
    }
    torch.save(content, path, _use_new_zipfile_serialization=False)
    load_weights(model, read_checkpoint(path), path, ["b", "a"])
    with pytest.raises(WeightsError, match="trained on the classes"):
        load_weights(model, read_checkpoint(path), path, ["a", "b"])
    torch.save(content | {"args": tmp_path}, path, _use_new_zipfile_serialization=False)
    with pytest.raises(WeightsError, match="could run code"):
        read_checkpoint(path)


def test_torchs_unzipped_format_gives_every_tensor_or_a_clear_error(tmp_path):
    shared, path = torch.randn(4, 6), tmp_path / "old.pth"
    state = {"turned": shared.T, "part": shared[1:3, 2:], "none": torch.zeros(0, 3)}
    state |= {"weight": torch.nn.Parameter(shared + 1), "count": torch.tensor(7)}
    state |= {str(own): shared.to(own) for own in (torch.bfloat16, torch.half, torch.bool)}
    logs = {"loss": HistoryBuffer([1.0], [1]), "best": np.float64(1)}
    torch.save({"state_dict": state, "logs": logs}, path, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_checkpoint(path)["state_dict"], state, rtol=0, atol=0)
    whole = path.read_bytes()
    for length in range(20, len(whole), 37):
        with pytest.raises(WeightsError, match="cut short"):
            read_checkpoint(write(path, whole[:length]))


def test_balanced_sampling_shows_every_background_and_takes_wrappers(tmp_path):
    for i, name in enumerate(["common"] * 16 + ["rare"] + [None] * 3):
        write_noise(tmp_path / "train" / "images" / f"{i:02d}.png")
        write(
            tmp_path / "train" / "labelTxt" / f"{i:02d}.txt",
            f"1 1 9 1 9 5 1 5 {name}" if name else "",
        )
    dataset = morcnn.CheckedDOTADataset(tmp_path, classes=["common", "rare"])
    drawn = np.array(list(morcnn.ClassBalancedSampler(ConcatDataset([dataset, dataset]), seed=0)))
    assert sorted(drawn[drawn % 20 > 16]) == [17, 18, 19, 37, 38, 39]
    assert len(drawn) == 40 and 14 <= (drawn % 20 == 16).sum() <= 20


def test_asymmetric_convolutions_fold_under_any_batch_norm():
    layer, x = moon.AsymmetricConv(4), torch.randn(2, 4, 6, 6)
    layer(x)
    expected = layer.eval().unfolded(x)
    for convert in convert_sync_batchnorm, revert_sync_batchnorm:
        torch.testing.assert_close(convert(layer).eval()(x), expected, atol=1e-5, rtol=0)
    model = convert_sync_batchnorm(build_model(STORED / "micro_moon.py")).eval()
    assert all(x.isfinite().all() for x in tree_leaves(model(torch.randn(1, 3, 64, 64))))
