"""Cameras that see different views: registering them, and training and predicting through a rig."""

import json

import cv2
import numpy as np
import pytest
from helpers import run, write, write_video
from test_survival import STORED

import morcnn
from morcnn.data.geometry import transform_boxes
from morcnn.data.images import warped, write_image
from morcnn.data.inputs.rig import Rig, inverted
from morcnn.errors import ConfigError, DataError

VISIBLE, INFRARED = (400, 300), (160, 128)
MATRIX = np.array([[1.5, -0.06, 95], [0.06, 1.5, 40]])
POINTS = np.array([[0, 0, 1], [160, 0, 1], [0, 128, 1], [160, 128, 1]])


def pair(seed, matrix=MATRIX):
    """The same shapes, each with an unrelated brightness in each sensor."""
    rng, regions = np.random.default_rng(seed), np.zeros(VISIBLE[::-1], np.uint8)
    for number in range(1, 250):
        box = tuple(rng.uniform(0, VISIBLE)), tuple(rng.uniform(8, 40, 2)), rng.uniform(0, 180)
        cv2.fillPoly(regions, [cv2.boxPoints(box).astype(np.int32)], number)
    visible, warmth = (rng.integers(256, size=(256, n), dtype=np.uint8)[regions] for n in (3, 1))
    return visible, warped(cv2.blur(warmth, (3, 3)), inverted(matrix), INFRARED)


def write_flight(folder, pairs):
    for i, (visible, infrared) in enumerate(pairs):
        write_image(folder / f"DJI_{i}_W.jpg", visible)
        write_image(folder / f"DJI_{i}_T.png", infrared)
    return folder / "*_W", folder / "*_T"


def error_of(path):
    return np.abs((np.array(Rig.read(path).matrix) - MATRIX) @ POINTS.T).max()


@pytest.fixture
def rig(tmp_path):
    Rig.of(MATRIX, VISIBLE, INFRARED).write(tmp_path / "known.json")
    return str(tmp_path / "known.json")


def test_a_rig_is_found_from_pairs_or_videos_and_never_overwritten(tmp_path):
    pairs, out = [pair(seed) for seed in range(2)], tmp_path / "rig.json"
    assert run("register", *write_flight(tmp_path, pairs), "--out", out) == 0
    assert error_of(out) < 0.5 and (tmp_path / "rig-overlay.jpg").exists()
    videos = [write_video(tmp_path / f"{i}.mkv", [own[i] for own in pairs]) for i in (0, 1)]
    assert run("register", *videos, "--out", out) == 1
    assert run("register", *videos, "--out", out, "--overwrite") == 0
    assert error_of(out) < 0.5


@pytest.mark.parametrize("fault", ["other scenes", "no fixed rig"])
def test_what_cannot_be_registered_is_refused(fault, tmp_path, capsys):
    if fault == "other scenes":
        pairs = [(pair(seed)[0], pair(seed + 9)[1]) for seed in range(3)]
    else:
        pairs = [pair(seed, MATRIX + np.eye(2, 3, 2) * 25 * (seed - 1)) for seed in range(3)]
    assert run("register", *write_flight(tmp_path, pairs), "--out", tmp_path / "rig.json") == 1
    assert "cannot be registered" in capsys.readouterr().err
    assert not (tmp_path / "rig.json").exists()


def test_a_rig_from_points(tmp_path, capsys):
    flight, rows = write_flight(tmp_path, [pair(0)]), np.c_[POINTS @ MATRIX.T, POINTS[:, :2]]

    def register(own):
        np.savetxt(tmp_path / "points.csv", own, "%g", ";", header="vx;vy;ix;iy", comments="")
        return run(
            "register", *flight, "--points", tmp_path / "points.csv", "--out", tmp_path / "rig.json"
        )

    for wrong, cause in (
        (rows[:2], "three or more"),
        (rows + 30 * np.eye(4, 1) * [1, 0, 0, 0], "do not fit"),
        (rows[:, ::-1], "outside"),
    ):
        assert register(wrong) == 1 and cause in capsys.readouterr().err
    assert register(rows) == 0 and error_of(tmp_path / "rig.json") < 1e-3


def test_labels_on_the_visible_image_move_to_the_infrared_view(rig, tmp_path):
    write_flight(tmp_path, [pair(0)])
    rows = "0 .5 .5 .15 .1\n0 .05 .05 .05 .05\n"  # the second lies beyond the infrared view

    def boxes(**options):
        dataset = morcnn.TwoStreamDataset(
            tmp_path,
            visible="*_W",
            infrared="*_T",
            labels="labels",
            classes=["a"],
            rig=rig,
            **options,
        )
        return next(iter(dataset.get_data_info(0)["annotations"].values())).boxes

    label = write(tmp_path / "labels/DJI_0_W.txt", rows)
    expected = [[*inverted(MATRIX) @ (200, 150, 1), 40, 20, 0]]
    np.testing.assert_allclose(boxes(), expected, atol=0.05)
    label.rename(tmp_path / "labels/DJI_0.txt")
    np.testing.assert_allclose(boxes(frame="visible"), expected, atol=0.05)
    with pytest.raises(ConfigError, match="Set frame"):
        boxes()


def test_results_come_in_either_images_pixels_at_any_resolution(rig):
    (visible, infrared), weights = pair(0), STORED / "3/morcnn.safetensors"
    options = {"least_score": 0, "precision": "float32", "border": 0}
    through_rig = morcnn.Detector(weights, rig=rig, **options)
    with through_rig.open(visible.repeat(2, 0).repeat(2, 1), infrared) as scene:
        seen = scene.read().values[..., 2::-1].astype(float)
    expected = warped(cv2.blur(visible, (3, 3)), inverted(MATRIX), INFRARED)
    assert np.abs(seen - expected).mean() < 6
    own = through_rig(visible, infrared)
    other = morcnn.Detector(weights, rig=rig, frame="visible", **options)(visible, infrared)
    assert (own.size, other.size) == (INFRARED, VISIBLE) and len(own)
    np.testing.assert_allclose(other.boxes, transform_boxes(own.boxes, MATRIX), atol=1e-3)
    with pytest.raises(DataError, match="400x225.*shows another view"):
        through_rig(visible[:225], infrared)


def test_check_data_fails_until_the_rig_is_given_and_the_weights_keep_it(rig, tmp_path, capsys):
    flight = write_flight(tmp_path / "flight", [pair(seed) for seed in range(3)])
    for i in range(3):
        write(tmp_path / f"flight/DJI_{i}_T.txt", "0 .5 .5 .2 .1")
    content = "train: flight/*_W\ninfrared: flight/*_T\nnames: [a]\n"
    data, out = write(tmp_path / "data.yaml", content + "frame: infrared"), tmp_path / "out"
    assert run("check-data", data, "--out", out) == 1 and "UNREGISTERED" in capsys.readouterr().out
    assert run("train", data, "--work-dir", out) == 1 and "px apart" in capsys.readouterr().err
    assert run("check-data", write(data, content + "rig: known.json"), "--out", out) == 0
    assert json.loads((out / "report.json").read_text())["train"]["distance"]["pixels"] < 0.3
    brief = "--model", "morcnn_tiny_own", "--epochs", 1, "--size", 64, "--batch", 2
    assert run("train", data, *brief, "--work-dir", out) == 0
    assert morcnn.Detector(out / "model.safetensors").description.rig == Rig.read(rig)
    assert run("predict", out / "model.safetensors", *flight, "--out", out / "found") == 0
    assert json.loads((out / "found/DJI_2.json").read_text())["width"] == INFRARED[0]
