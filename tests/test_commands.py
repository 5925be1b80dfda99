import json
import pickle

import pytest
import torch
from helpers import run, write, write_noise

from morcnn.cli import demo
from morcnn.engine.config import load_config
from morcnn.weights.reading import read_checkpoint

TINY = "morcnn_tiny_demo"


def test_checkpoint_and_weight_file_score_alike(trained, scenes, tmp_path):
    dumps = []
    for name in "epoch_1.pth", "model.safetensors":
        extras = "--out", tmp_path / "found.pkl", "--show-dir", "drawn", "--label-set", "visible"
        assert (
            run(
                "test", TINY, trained / name, "--data-root", scenes, "--work-dir", tmp_path, *extras
            )
            == 0
        )
        dumps.append(
            [
                s["pred_instances"]["bboxes"]
                for s in pickle.loads((tmp_path / "found.pkl").read_bytes())
            ]
        )
    torch.testing.assert_close(*dumps)
    report = json.loads((tmp_path / "metrics.json").read_text())
    assert (report["split"], report["label_set"], report["images"]) == ("test", "visible", 5)
    assert len(list((tmp_path / "drawn").glob("*.jpg"))) == 5


def test_the_weight_file_stands_alone(trained):
    stored = read_checkpoint(trained / "model.safetensors")
    description = json.loads(stored["header"]["morcnn"])
    assert description["classes"][0] == "car" and description["model"]["type"] == "MORCNN"
    assert not any("supervision" in name for name in stored["state_dict"])
    assert any("supervision" in name for name in torch.load(trained / "epoch_1.pth")["state_dict"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train morcnn_tiny_dem", "Did you mean morcnn_tiny_demo"),
        ("train {tiny} --data-root {tmp}", "no such folder"),
        ("train {tiny} --data-root {scenes} --work-dir {trained}", "--resume"),
        ("train {tiny} --cfg-options lr", "KEY=VALUE"),
        (
            "train {tiny} --data-root {scenes} --cfg-options model.neck.type=Nothing",
            "Nothing is not in",
        ),
        (
            "train {tiny} --data-root {scenes} --cfg-options model.fusion.depth=1",
            "unexpected keyword",
        ),
        ("train morcnn_lsk-s_3x_vedai", "Train that model first"),
        ("test {tiny} {tmp}/absent.pth", "no such file"),
        (
            "test {tiny} {weights} --data-root {scenes} --cfg-options "
            "model.data_preprocessor.modality=visible",
            "trained with modality None",
        ),
        (
            "test {tiny} {weights} --data-root {scenes} --cfg-options model.neck.type=mmdet.FPN",
            "another model",
        ),
        (
            "test {tiny} {weights} --data-root {scenes} --cfg-options "
            "test_dataloader.dataset.classes=[truck,car,bus,van,freight-car]",
            "trained on the classes",
        ),
    ],
)
def test_a_mistake_ends_in_a_short_message(
    words, message, trained, scenes, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    names = {
        "tiny": TINY,
        "tmp": tmp_path,
        "scenes": scenes,
        "trained": trained,
        "weights": trained / "epoch_1.pth",
    }
    assert run(*(word.format(**names) for word in words.split())) == 1
    printed = capsys.readouterr().err
    assert message in printed and "Traceback" not in printed


def test_folds_are_run_and_summarised(tmp_path, capsys):
    labels = tmp_path / "Annotations512"
    for number in 1, 2:
        for sensor in "co", "ir":
            write_noise(tmp_path / "Vehicules512" / f"{number:08d}_{sensor}.png")
        write(labels / f"{number:08d}.txt", "20 15 0 1 1 0 10 30 30 10 10 10 20 20")
        write(labels / f"fold{number:02d}.txt", str(3 - number))
        write(labels / f"fold{number:02d}test.txt", str(number))
    cfg = load_config(TINY, {"train_cfg.max_epochs": 1}, type="TwoStreamVEDAIDataset")
    cfg.dump(tmp_path / "vedai.py")
    words = (
        "folds",
        tmp_path / "vedai.py",
        "--data-root",
        tmp_path,
        "--work-dir",
        tmp_path / "out",
        "--folds",
        1,
        2,
    )
    assert run(*words) == 0
    summary = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert list(summary["folds"]) == ["1", "2"] and summary["split"] == "fold01test + fold02test"
    capsys.readouterr()
    assert run(*words, "--resume") == 0
    assert "Epoch" not in capsys.readouterr().out


@pytest.mark.parametrize("method", ["morcnn", "moon"])
def test_the_demo_leaves_its_files(method, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_SCENES", {"train": 4, "test": 2})
    assert (
        run(
            "demo", "--method", method, "--out", tmp_path, "--cfg-options", "train_cfg.max_epochs=1"
        )
        == 0
    )
    assert 0 <= json.loads((tmp_path / "metrics.json").read_text())["mAP"] <= 1
    assert (tmp_path / "model.safetensors").exists() and len(
        list((tmp_path / "pictures").iterdir())
    ) == 2
    assert run("demo", "--out", tmp_path) == 1


def test_doctor(capsys):
    assert run("doctor") == 0
    assert "ops on cpu   work" in capsys.readouterr().out
