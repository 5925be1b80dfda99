"""Our parts in another MMRotate project: the examples of docs/plugin.md."""

import copy
import json
import re
import subprocess
import sys

import pytest
import torch
from helpers import batch, example, losses_of, parameters_without_gradient, run, write
from mmengine import Config
from mmengine.runner import Runner
from mmrotate.registry import MODELS

import morcnn
from benchmarks.stock import MMROTATE
from morcnn.engine.config import drop_pretrained


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        ("two_stream_roi_trans.py", 6),
        ("two_stream_retinanet.py", 6),
        ("subspace_oriented_rcnn.py", 3),
    ],
)
def test_stock_detectors_train_and_predict_with_our_parts(name, channels, tmp_path):
    cfg = Config.fromfile(example("plugin.md", name, tmp_path)).model
    drop_pretrained(cfg)
    assert cfg.type.startswith("mmdet.")
    model, data = MODELS.build(cfg), batch([6, 6], channels, (96, 128), classes=15)
    for stage in (
        []
        if "rcnn" not in cfg.train_cfg
        else torch.utils._pytree.tree_leaves(model.roi_head.bbox_sampler)
    ):
        stage.num = 32
    assert parameters_without_gradient(model, copy.deepcopy(data)) == []
    if "subspace" in name:
        assert losses_of(model, copy.deepcopy(data))["loss_subspace"] > 0
    # mmcv's RoI align would misread any other layout.
    assert all(
        x.is_contiguous() for x in model.extract_feat(model.data_preprocessor(data)["inputs"])
    )
    model.test_cfg.get("rpn", {}).update(max_per_img=20)
    with torch.no_grad():
        assert model.eval().test_step(data)[0].pred_instances.bboxes.shape[1] == 5


def test_our_config_as_a_base_under_mmrotates_train_script(scenes, tmp_path):
    config = write(
        tmp_path / "mine.py",
        '_base_ = __import__("morcnn").config_path("morcnn_tiny_demo")\ntrain_cfg = dict(max_epochs=1)',
    )
    words = (
        config,
        "--work-dir",
        tmp_path,
        "--cfg-options",
        f"train_dataloader.dataset.data_root={scenes}",
    )
    subprocess.run(
        [sys.executable, MMROTATE / "tools" / "train.py", *words], check=True, capture_output=True
    )
    assert (
        run("test", config, tmp_path / "epoch_1.pth", "--data-root", scenes, "--work-dir", tmp_path)
        == 0
    )
    assert run("export", tmp_path / "epoch_1.pth") == 1
    assert run("export", tmp_path / "epoch_1.pth", "--config", config) == 0
    assert morcnn.Detector(tmp_path / "epoch_1.safetensors").classes[0] == "car"


def test_the_hook_accelerates_a_stock_config_under_mmengines_runner(tmp_path):
    cfg = Config.fromfile(example("plugin.md", "fast_oriented_rcnn.py", tmp_path))
    keys = "model", "default_hooks", "default_scope"
    runner = Runner(work_dir=str(tmp_path), **{key: cfg[key] for key in keys})
    runner.call_hook("before_run")
    (line,) = runner.model.fast_path.said
    assert "backbone, neck" in line and "the RPN, the RoI head" in line


HOST = """
import gc, logging, os, sys, warnings
import cv2, matplotlib, mmengine, numpy, PIL.Image, torch, torchvision
from mmrotate import registry, utils
utils.register_all_modules(False)
import mmdet.datasets, mmdet.models

def settings():
    return (
        torch.get_num_threads(), torch.get_default_dtype(), torch.get_float32_matmul_precision(),
        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32, torch.get_rng_state().tolist(),
        numpy.random.get_state()[1].tolist(), cv2.getNumThreads(), PIL.Image.MAX_IMAGE_PIXELS,
        logging.root.level, list(logging.root.handlers), list(mmengine.MMLogger._instance_dict),
        dict(os.environ), gc.get_freeze_count(), sys.stdout, mmengine.DefaultScope.get_current_instance(),
    )

def names():
    own = [r for r in vars(registry).values() if isinstance(r, mmengine.Registry)]
    return {(r.name, n): r.get(n) for r in own for n in {*r.module_dict, *(r.parent or r).module_dict}}

taken, before = names(), settings()
import morcnn, moon
assert settings() == before
assert taken.items() < names().items()
"""


def test_importing_changes_nothing_for_the_host():
    subprocess.run([sys.executable, "-c", HOST], check=True)


def test_own_data_from_check_to_fine_tune(scenes, trained, tmp_path, capsys):
    for i in range(1, 9):
        for folder, suffix in ("visible", ""), ("infrared", "r"):
            write(
                tmp_path / folder / f"{i}.jpg",
                (scenes / "train" / f"trainimg{suffix}" / f"{i:05d}.jpg").read_bytes(),
            )
        write(tmp_path / "labels" / f"{i}.txt", "1 0.4 0.4 0.5 0.4 0.5 0.45 0.4 0.45")
    config = example("own-data.md", "my_data.py", tmp_path)
    write(
        config,
        config.read_text().replace("swift-s_own-pairs", "morcnn_tiny_own").replace("bus", "coach"),
    )
    words = config, "--data-root", tmp_path
    write(tmp_path / "labels" / "orphan.txt", "")
    assert run("check-data", *words, "--out", tmp_path / "check", "--samples", 2) == 1
    report = json.loads((tmp_path / "check" / "report.json").read_text())
    assert (report["train"]["samples"], report["test"]["samples"]) == (6, 2)
    assert (
        "orphan.txt" in report["train"]["problems"][0]
        and len(list((tmp_path / "check").glob("*.jpg"))) == 2
    )
    (tmp_path / "labels" / "orphan.txt").unlink()
    options = (
        f"load_from={trained / 'model.safetensors'}",
        "train_cfg.max_epochs=1",
        "train_dataloader.dataset.pipeline.2.scale=(96,96)",
    )
    assert run("train", *words, "--work-dir", tmp_path / "run", "--cfg-options", *options) == 0
    assert re.search(
        r"left out and started afresh: roi_head.bbox_head.fc_cls", capsys.readouterr().out
    )
