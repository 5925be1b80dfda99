"""Nothing ordinary costs a run, and no file runs code."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import run, write
from mmengine.hooks import Hook

import morcnn
from moon.scenes import write_dota
from moon.subspaces.files import read_subspaces
from morcnn.data.inputs.rig import Rig
from morcnn.engine.config import load_config
from morcnn.engine.runs import train
from morcnn.errors import Interrupted, TrainingError, WeightsError
from morcnn.weights.reading import read_checkpoint

STORED = Path(__file__).parent / "stored"
on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU repeats a run exactly")


def config(scenes, folder, **options):
    usual = {
        "work_dir": str(folder),
        "train_cfg.max_epochs": 2,
        "train_dataloader.batch_size": 3,
        "randomness.seed": 1,
    }
    random_layers = {"model.backbone.dropout": 0.1, "model.backbone.drop_path": 0.1}
    return load_config("morcnn_tiny_demo", usual | random_layers | options, data_root=str(scenes))


def weights_in(path):
    return read_checkpoint(path)["state_dict"]


class AtStep(Hook):
    def __init__(self, steps, act):
        self.steps, self.act = steps, act

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter in self.steps:
            self.act(data_batch)


@pytest.fixture(scope="module")
def unbroken(scenes, trained, tmp_path_factory):
    parent = str(trained / "model.safetensors")
    return parent, weights_in(
        train(config(scenes, tmp_path_factory.mktemp("whole"), load_from=parent))
    )


@on_cpu
@pytest.mark.parametrize(
    ("step", "number", "workers"),
    [(0, signal.SIGINT, 0), (2, signal.SIGTERM, 0), (3, signal.SIGTERM, 1)],
)
def test_a_stopped_fine_tune_resumes_to_the_same_weights(
    step, number, workers, unbroken, scenes, tmp_path
):
    options = {"load_from": unbroken[0], "train_dataloader.num_workers": workers}
    with pytest.raises(Interrupted, match=f"after step {step + 1}.*--resume"):
        train(
            config(scenes, tmp_path, **options),
            hooks=[AtStep([step], lambda _: signal.raise_signal(number))],
        )
    resumed = train(config(scenes, tmp_path, **options, resume=True, **{"randomness.seed": None}))
    torch.testing.assert_close(weights_in(resumed), unbroken[1], rtol=0, atol=0)


@on_cpu
def test_a_full_disk_or_a_damaged_checkpoint_costs_only_the_last_steps(
    unbroken, scenes, tmp_path, monkeypatch
):
    options = {"load_from": unbroken[0], "default_hooks.checkpoint.max_keep_ckpts": 1}

    def fill_disk(_):
        def save(_, file):
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")

        patch.setattr(torch, "save", save)

    with pytest.raises(TrainingError, match="No space left"), monkeypatch.context() as patch:
        train(config(scenes, tmp_path, **options), hooks=[AtStep([4], fill_disk)])
    assert [path.name for path in tmp_path.glob("*.pth")] == ["epoch_1.pth"]
    write(tmp_path / "iter_5.pth", (tmp_path / "epoch_1.pth").read_bytes()[:9999])
    resumed = train(config(scenes, tmp_path, **options, resume=True))
    torch.testing.assert_close(weights_in(resumed), unbroken[1], rtol=0, atol=0)


def spoil(batch):
    batch["inputs"][0] = batch["inputs"][0] * torch.nan


@pytest.mark.parametrize("fused", [True, False])
def test_a_bad_batch_never_reaches_the_weights(fused, scenes, tmp_path):
    cfg = config(scenes, tmp_path, **{"optim_wrapper.optimizer.fused": fused})
    train(cfg, hooks=[AtStep([0, 3, 4, 5], spoil)])
    first, second = (weights_in(tmp_path / f"epoch_{n}.pth") for n in (1, 2))
    assert all(value.isfinite().all() for value in first.values())
    assert all(
        torch.equal(value, second[name])
        for name, value in first.items()
        if value.is_floating_point()
    )


def test_a_loss_that_stays_bad_stops_the_run_and_names_the_images(scenes, tmp_path):
    with pytest.raises(TrainingError, match=r"(?s)10 steps in a row.*00001.jpg"):
        train(
            config(scenes, tmp_path, **{"train_cfg.max_epochs": 9}),
            hooks=[AtStep(range(99), spoil)],
        )


@on_cpu
def test_two_processes_train_and_score_like_one(tmp_path):
    write_dota(tmp_path, "train", 2, 0)
    write_dota(tmp_path, "test", 5, 1)
    write(
        tmp_path / "train" / "labelTxt" / "P0001.txt", ""
    )  # one rank has no objects at every step
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    script = "import sys; from morcnn.cli import main; a = sys.argv[1:]; i = a.index('test')\n"
    script += "sys.exit(main(a[:i]) or main(a[i:]))"
    common = ["moon_tiny_demo", "--data-root", tmp_path, "--work-dir", tmp_path]
    options = [
        "--cfg-options",
        "train_cfg.max_epochs=4",
        "train_dataloader.dataset.filter_cfg=None",
        "test_evaluator.iou_thrs=0.1",
        "test_dataloader.batch_size=1",
    ]
    words = ["train", *common, *options, "test", *common, tmp_path / "model.safetensors", *options]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else None
    subprocess.run(
        [*launcher, write(tmp_path / "both.py", script), *words],
        check=True,
        timeout=240,
        env=environment,
    )
    together = json.loads((tmp_path / "metrics.json").read_text())
    assert run(*words[words.index("test") :]) == 0
    alone = json.loads((tmp_path / "metrics.json").read_text())
    assert together["images"] == 5 and together["classes"] == alone["classes"]
    assert 0 < together["mAP"] == alone["mAP"]


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickled_object_or_stored_config_is_never_run(trained, scenes, tmp_path):
    checkpoint, marker = torch.load(trained / "epoch_1.pth"), tmp_path / "ran"
    torch.save(checkpoint | {"extra": Payload(marker)}, tmp_path / "object.pth")
    with pytest.raises(WeightsError, match="could run code"):
        morcnn.Detector(tmp_path / "object.pth")
    checkpoint["meta"]["config"] = checkpoint["meta"]["cfg"] = f"open({str(marker)!r}, 'w')"
    torch.save(checkpoint, tmp_path / "epoch_1.pth")
    as_trained = {"train_cfg.max_epochs": 1, "randomness.seed": 0, "train_dataloader.batch_size": 4}
    train(config(scenes, tmp_path, resume=True, **as_trained))
    assert not marker.exists()


@pytest.mark.parametrize(
    "part",
    [
        {"type": "pathlib.Path"},
        {"type": "this"},
        {"type": "mmdet.KnowledgeDistillationSingleStageDetector"},
        {"type": "SMFF", "_scope_": "this"},
    ],
)
def test_a_weight_file_builds_only_registered_parts(part, trained, tmp_path):
    stored = read_checkpoint(trained / "model.safetensors")
    description = json.loads(stored["header"]["morcnn"])
    description["model"]["fusion"] = part
    safetensors.torch.save_file(
        stored["state_dict"], tmp_path / "w.safetensors", {"morcnn": json.dumps(description)}
    )
    with pytest.raises(WeightsError, match="not a registered part"):
        morcnn.Detector(tmp_path / "w.safetensors")
    assert "this" not in sys.modules


@pytest.mark.parametrize("name", ["epoch_1.pth", "model.safetensors"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_truncated_file_is_a_clear_error(name, share, trained, tmp_path):
    whole = (trained / name).read_bytes()
    with pytest.raises(WeightsError, match="cut short"):
        morcnn.Detector(write(tmp_path / name, whole[: int(share * len(whole))]))


@pytest.mark.parametrize(
    "path",
    sorted([*STORED.glob("*/*.pth"), *STORED.glob("*/*.safetensors"), *STORED.glob("*/*.onnx")]),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_stored_weights_still_give_their_detections(path):
    precision = "auto" if path.suffix == ".onnx" else "float32"
    detector = morcnn.Detector(path, least_score=0, device="cpu", precision=precision)
    image = np.random.RandomState(0).randint(256, size=(64, 64, 3)).astype(np.uint8)
    expected = json.loads((path.parent / "scores.json").read_text())[path.stem]
    np.testing.assert_allclose(
        detector(*[image] * len(detector.modalities)).scores[:5], expected, atol=1e-4
    )


def test_format_3_stores_its_input():
    trained = morcnn.Detector(STORED / "3" / "morcnn.safetensors").description
    assert (trained.border, trained.scale, trained.frame_shapes) == (100, (160, 128), ((160, 128),))
    assert (trained.visible.colour, trained.infrared.value_range) == (True, (0, 60_000))


@pytest.mark.parametrize("name", ["4/rig.safetensors", "onnx-2/rig.onnx"])
def test_format_4_stores_its_rig_bands_and_kind_of_box(name):
    trained = morcnn.Detector(STORED / name).description
    assert trained.rig == Rig.read(STORED / "4/rig.json") and trained.rig.matrix[0][2] == 18
    assert (trained.visible.bands, trained.infrared.bands) == ((3, 2, 1), (2,))
    assert trained.horizontal


@pytest.mark.parametrize("version", ["1", "2", "3", "4"])
def test_stored_checkpoints_resume_and_subspace_files_open(version, scenes, tmp_path):
    write(tmp_path / "epoch_1.pth", (STORED / version / "morcnn.pth").read_bytes())
    options = (
        "--data-root",
        scenes,
        "--work-dir",
        tmp_path,
        "--resume",
        "--cfg-options",
        "train_cfg.max_epochs=2",
    )
    assert run("train", STORED / "micro_morcnn.py", *options) == 0
    assert torch.load(tmp_path / "epoch_2.pth")["optimizer"]["state"][0]["step"] == 4
    assert read_subspaces(STORED / "1" / "subspaces.json")[0] == ["small-vehicle", "large-vehicle"]
