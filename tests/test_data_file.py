"""From a data.yaml to weights and their scores, without a config."""

import json

import numpy as np
import pytest
from helpers import run, write, write_noise

import morcnn
from morcnn.engine.config import build_datasets, load_config
from morcnn.engine.inputs import network_scale
from morcnn.errors import ConfigError, DataError
from morcnn.weights.reading import read_checkpoint

QUICK = "--epochs", 1, "--size", 64, "--batch", 2, "--cfg-options", "train_dataloader.num_workers=0"


def lay_out(root, layout, splits=("train", "val"), kinds=("images",)):
    for split in splits:
        for i in range(4):
            for kind in kinds:
                write_noise(root / layout.format(split=split, kind=kind) / f"{split}{i}.png")
            labels = root / layout.format(split=split, kind="labels")
            write(labels / f"{split}{i}.txt", f"{i % 2} .5 .5 .{2 + i} .3")


def ids(path, loader, **options):
    datasets = build_datasets(load_config(path, **options), f"{loader}_dataloader")
    return [own.get_data_info(i)["img_id"] for own in datasets for i in range(len(own))]


@pytest.mark.parametrize(
    ("layout", "content"),
    [
        ("{kind}/{split}", "path: coco8\ntrain: images/train\nval: images/val\ntest:\ndownload: x"),
        ("{split}/{kind}", "train: ../train/images\nval: ../val/images\nroboflow: {version: 1}"),
        ("{split}/{kind}", "path: /content/gone\ntrain: train\\images\nvalid: val/images"),
        ("{kind}/{split}", "train: train.txt\nval: [images/val]"),
    ],
)
def test_other_tools_files_are_read(layout, content, tmp_path):
    lay_out(tmp_path, layout)
    write(tmp_path / "train.txt", "".join(f"./images/train/train{i}.png\n" for i in range(4)))
    path = write(tmp_path / "data.yaml", f"\ufeff{content}\r\nnames:\r\n  1: 007\r\n  0: no\r\n")
    assert [name[-6:] for name in ids(path, "train")] == [f"train{i}" for i in range(4)]
    assert ids(path, "test") == ids(path, "val") == [f"val{i}" for i in range(4)]
    assert load_config(path).train_dataloader.dataset.classes == ["no", "007"]


def test_several_folders_and_a_holdout(tmp_path):
    lay_out(tmp_path, "{split}/{kind}", ("a", "b"))
    for val in "", "val: [a/images, b/images]":
        path = write(tmp_path / "data.yaml", f"train: [a/images, b/images]\nnc: 2\n{val}")
        trained, scored = ids(path, "train"), ids(path, "test")
        assert (len(trained), len(scored), len({*trained, *scored})) == (6, 2, 8)
    assert len(ids(path, "test", split="all")) == 8
    assert run("check-data", path, "--out", tmp_path / "out", "--samples", 0) == 0
    assert "train-2" in json.loads((tmp_path / "out/report.json").read_text())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("infared: ir", "line 3: 'infared' is not known; did you mean infrared"),
        ("nc: 3", "line 3: nc does not match"),
        ("train: other", "line 3: train is given twice"),
        ("infrared: *_T.JPG", "line 3: not valid YAML.*needs quotes"),
        ("val: x\ninfrared: {train: ir}", "line 4: infrared has no path for val"),
        ("channels: 10", "line 3: choose among them"),
        ("kpt_shape: [17, 3]", "line 3: 'kpt_shape' is not known"),
    ],
)
def test_a_bad_file_is_named_with_its_line(content, message, tmp_path):
    with pytest.raises(DataError, match=f"data.yaml, {message}"):
        load_config(write(tmp_path / "data.yaml", f"train: images\nnames: [a, b]\n{content}"))


def test_the_flags_work_with_any_config(tmp_path):
    cfg = load_config("morcnn_lsk-s_3x_dronevehicle", epochs=12, size=[320, 256], batch=5)
    assert (cfg.train_cfg.max_epochs, cfg.train_dataloader.batch_size) == (12, 5)
    assert (cfg.param_scheduler[0].end, cfg.param_scheduler[1].milestones) == (500, [9, 11])
    assert network_scale(cfg)[0] == cfg.train_dataloader.dataset.pipeline[2].scale == (320, 256)
    with pytest.raises(ConfigError, match="--model is for a data.yaml"):
        load_config("swift-n_ssdd", model="moon")
    with pytest.raises(ConfigError, match="has single images, which morcnn does not take"):
        load_config(write(tmp_path / "data.yaml", "train: x\nnc: 1"), model="morcnn")


def test_horizontal_pairs_train_score_and_predict(tmp_path, capsys):
    lay_out(tmp_path, "{split}/{kind}", kinds=("visible", "infrared"))
    content = "train: train/visible\nval: val/visible\ninfrared: '{split}/infrared'\nnames: [a, b]"
    data, out = write(tmp_path / "data.yaml", content), tmp_path / "run"
    assert (
        run("train", data, "--model", "swift-n", "--from-scratch", "--work-dir", out, *QUICK) == 0
    )
    weights = out / "model.safetensors"
    assert run("test", data, weights, "--work-dir", out) == 0
    assert run("test", out / "config.py", weights, "--work-dir", out / "again") == 0
    assert run("test", data, weights, "--work-dir", out / "tta", "--tta") == 0
    first, again = (json.loads((own / "metrics.json").read_text()) for own in (out, out / "again"))
    assert first == again and {"coco", "summary"} <= first.keys()
    pair = [tmp_path / "val" / kind / "val0.png" for kind in ("visible", "infrared")]
    boxes = morcnn.Detector(weights, least_score=0)(*pair).boxes
    assert len(boxes) and not boxes[:, 4].any()
    capsys.readouterr()
    assert run("compare", out, out / "tta", "--out", tmp_path / "runs.png") == 0
    assert "run/tta" in capsys.readouterr().out and (tmp_path / "runs.png").exists()


def test_weights_choose_their_model(tmp_path):
    lay_out(tmp_path, "{split}/{kind}")
    data = write(tmp_path / "data.yaml", "train: train/images\nnames: [a, b]")
    assert (
        run("train", data, "--weights", "thermal-drone", "--work-dir", tmp_path / "run", *QUICK)
        == 0
    )
    tuned, shipped = map(read_checkpoint, (tmp_path / "run/model.safetensors", "thermal-drone"))
    name = next(key for key in shipped["state_dict"] if key.endswith("weight"))
    np.testing.assert_allclose(tuned["state_dict"][name], shipped["state_dict"][name], atol=0.01)


def test_moon_finds_the_subspaces_of_new_classes(tmp_path):
    lay_out(tmp_path, "{split}/{kind}")
    data = write(tmp_path / "data.yaml", "train: train/images\nval: val/images\nnames: [a, b]")
    micro, out = morcnn.config_path("moon_tiny_dota"), tmp_path / "run"
    assert run("train", data, "--model", micro, "--work-dir", out, *QUICK) == 0
    model = read_checkpoint(out / "model.safetensors")["description"]["model"]
    assert sorted(model["roi_head"]["bbox_head"]["subspaces"]) == [["a"], ["b"]]
    dataset = {"data_root": str(tmp_path), "classes": ["a", "b"], "labels": "{split}/labels"}
    loaders = f"train_dataloader = test_dataloader = dict(dataset={dataset})"
    config = write(tmp_path / "own.py", f"_base_ = '{micro}'\n{loaders}")
    assert run("test", config, out / "model.safetensors", "--work-dir", out) == 0


def test_info_counts_what_the_docs_state(capsys):
    assert run("info", "thermal-drone") == 0
    printed = dict(line.split(None, 1) for line in capsys.readouterr().out.splitlines())
    assert (printed["input"], printed["GFLOP"]) == ("one image of 640x512", "5.0")
    assert float(printed["parameters"][:-2]) == pytest.approx(1.6, abs=0.05)
