"""What ``predict`` does with frames, videos and inputs that it must not take."""

import json
import os
import pickle
import signal

import av
import numpy as np
import pytest
import torch
from helpers import read_image, run, write, write_map, write_noise, write_video
from mmengine import ConfigDict

from morcnn import Detector
from morcnn.data.images import write_image
from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.scene import open_scene
from morcnn.data.inputs.video import GainControl
from morcnn.data.scenes import paired_scene
from morcnn.errors import ConfigError, DataError
from morcnn.evaluation.drawing import draw_boxes
from morcnn.evaluation.fonts import legible
from morcnn.inference.box_limits import BoxLimits
from morcnn.inference.devices import find_device


@pytest.fixture(scope="module")
def weights(trained):
    return trained / "model.safetensors"


def pair(seed=0, size=(160, 128)):
    (visible, _), (infrared, _) = paired_scene(np.random.default_rng(seed), size)
    return visible, infrared[..., 0]


def test_bordered_files_give_what_test_finds_in_their_own_pixels(weights, scenes, tmp_path, capsys):
    common = "--precision", "float32"
    other_scale = write(
        tmp_path / "other.py",
        '_base_ = __import__("morcnn").config_path("morcnn_tiny_demo")\n'
        "test_dataloader = dict(batch_size=1)\n_base_.test_dataloader.dataset.pipeline[1].scale = (80, 64)",
    )
    test = (
        "test",
        other_scale,
        weights,
        "--data-root",
        scenes,
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path / "all.pkl",
    )
    assert run(*test, *common) == 0
    expected = pickle.loads((tmp_path / "all.pkl").read_bytes())
    folders = scenes / "test" / "testimg", scenes / "test" / "testimgr"
    assert (
        run(
            "predict",
            weights,
            *folders,
            "--out",
            tmp_path / "found",
            "--least-score",
            0.05,
            *common,
        )
        == 0
    )
    assert capsys.readouterr().err.count("taken as a frame, less a border of 100 px") == 1
    for sample in expected:
        found = json.loads((tmp_path / "found" / f"{sample['img_id']}.json").read_text())
        boxes = sample["pred_instances"]["bboxes"] + torch.tensor([100, 100, 0, 0, 0])
        assert found["width"] == 360 and len(boxes)
        np.testing.assert_allclose([own["box"] for own in found["detections"]], boxes, atol=1e-3)
    for on_purpose in (
        ("--scale", 96, 96),
        ("--cfg-options", "test_dataloader.dataset.pipeline.1.scale=96"),
    ):
        assert run(*test, *on_purpose) == 0
        assert pickle.loads((tmp_path / "all.pkl").read_bytes())[0]["img_shape"] == (77, 96)


def test_swapped_and_blank_images_are_refused_and_blank_windows_counted(weights):
    detector, (visible, infrared) = Detector(weights, least_score=0.05), pair()
    with pytest.raises(DataError, match="probably swapped"):
        detector(infrared, visible)
    for blank in 0 * infrared, np.full(infrared.shape, 8000, np.uint16):
        with pytest.raises(DataError, match="infrared array is blank"):
            detector(visible, blank)
    visible, infrared = pair(size=(600, 128))
    infrared[:, 300:] = 0
    result = detector(visible, infrared)
    assert (
        len(result)
        and "windows left out: the infrared image is blank" in result.to_dict()["notes"][0]
    )


def test_one_map_without_longitudes_does_not_cost_the_others(trained_moon, tmp_path, capsys):
    write_map(tmp_path / "in" / "a.tif", pair()[0], crs='LOCAL_CS["site",UNIT["metre",1]]')
    write_map(tmp_path / "in" / "sub" / "b.tif", pair()[0])
    words = tmp_path / "in", "--out", tmp_path / "out", "--format", "geojson", "--least-score", 0.01
    assert run("predict", trained_moon / "model.safetensors", *words) == 1
    assert "a.tif has only a local coordinate system" in capsys.readouterr().err
    assert json.loads((tmp_path / "out" / "sub" / "b.geojson").read_text())["features"]


def test_limits_on_boxes_rise_for_a_crowded_window_or_are_reported():
    cfg = ConfigDict(rpn={"nms_pre": 200, "max_per_img": 150}, rcnn={"max_per_img": 2000})
    limits = BoxLimits(cfg)
    assert not limits.raise_for(140) and not limits.reached(140) and limits.reached(2000)
    limits.start(400)
    assert cfg.rpn.max_per_img == 6000 and not limits.raise_for(100)
    assert limits.raise_for(2130) and cfg.rpn.max_per_img == 400 * 150
    assert not limits.raise_for(3020) and not limits.reached(3020)
    limits.start(4000)
    assert limits.raise_for(5900) and not limits.raise_for(30_000) and limits.reached(30_000)


def test_devices_by_name_and_number(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert (
        find_device("0") == find_device(0) == torch.device("cuda:0")
        and find_device("CPU").type == "cpu"
    )
    for wrong in "gpu", "1", "0,1", "meta":
        with pytest.raises(ConfigError, match="The device is"):
            find_device(wrong)


def test_class_names_in_any_script_are_told_apart():
    assert legible(["véhicule", "судно", "\U000f0001"]).names == ["véhicule", "судно", "class 2"]
    image, box = np.zeros((64, 64, 3), np.uint8), np.array([[30, 40, 20, 10, 0.0]])
    for names in ["судно", "поезд"], ["é", "ñ"]:
        assert (
            np.subtract(*(draw_boxes(image, [name], box, np.array([0])) for name in names)) != 0
        ).any()
    assert len(set(legible(["汽车", "卡车"]).names)) == 2


def test_names_that_are_no_utf_8_pass_through_every_command(tmp_path):
    for stem in "a", os.fsdecode(b"caf\xe9"), os.fsdecode(b"\xff"):
        write_noise(tmp_path / "in" / "visible" / f"{stem}.tif")
        write_noise(tmp_path / "in" / "infrared" / f"{stem}.png")
        write(tmp_path / "in" / "labels" / f"{stem}.txt", "10 10 30 10 30 20 10 20 object")
    write(tmp_path / "in" / "labels" / os.fsdecode(b"\xfe.txt"), "")
    assert (
        run(
            "check-data",
            "morcnn_tiny_own",
            "--data-root",
            tmp_path / "in",
            "--out",
            tmp_path / "seen",
        )
        == 1
    )
    assert (
        "\udcfe"
        in json.loads((tmp_path / "seen" / "report.json").read_text())["train"]["problems"][0]
    )
    (tmp_path / "in" / "labels" / os.fsdecode(b"\xfe.txt")).unlink()
    assert run("split", tmp_path / "in", tmp_path / "tiles", "--size", 64, "--overlap", 0) == 0
    assert len(list((tmp_path / "tiles" / "labels").iterdir())) == 3


def films(folder, suffix=".mkv", times=(None, None), count=8, **options):
    paths = folder / f"v{suffix}", folder / f"i{suffix}"
    for i, (path, own) in enumerate(zip(paths, times, strict=True)):
        write_video(path, [pair(seed)[i] for seed in own or range(count)], times=own, **options)
    return paths


def predict(weights, paths, *options):
    out = paths[0].parent / "out"
    status = run("predict", weights, *paths, "--out", out, "--least-score", 0.05, *options)
    assert not list(out.rglob(".partial-*"))
    return status, json.loads((out / "v.json").read_text())


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [(".mp4", "libsvtav1"), (".ts", "h264"), (".avi", "mpeg4"), (".mkv", "h264")],
)
def test_usual_videos_are_read_whole(suffix, codec, weights, tmp_path):
    status, frames = predict(weights, films(tmp_path, suffix, codec=codec, pixels="yuv420p"))
    assert (status, [frame["seconds"] for frame in frames]) == (0, [i / 10 for i in range(8)])


def test_frames_are_paired_and_reported_by_their_times(weights, tmp_path, capsys):
    paths = films(tmp_path, times=([0, 1, 2, 3, 4, 30], [0, 1, 4, 30]))
    status, frames = predict(weights, paths, "--precision", "float32")
    assert (status, [(own["frame"], own["seconds"]) for own in frames]) == (
        1,
        [(0, 0), (1, 0.1), (4, 0.4), (5, 3)],
    )
    assert "2 frames from 0.20 s to 0.30 s have no partner" in capsys.readouterr().err
    still = Detector(weights, least_score=0.05, precision="float32")(*pair(30))
    assert frames[-1]["detections"] == still.to_dict()["detections"]


@pytest.mark.parametrize("rates", [(30, 25), (10, 30), (30, 9)])
def test_videos_of_two_rates_pair_without_loss(rates, weights, tmp_path):
    paths = [
        write_video(tmp_path / f"{name}.mkv", [pair()[i]] * rates[i], rate=rates[i])
        for i, name in enumerate("vi")
    ]
    status, frames = predict(weights, paths, "--no-pictures")
    assert (status, len(frames)) == (0, rates[0])


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".mkv", {}),
        (".avi", {}),
        (".mov", {"movflags": "faststart", "codec": "png", "pixels": "rgb24"}),
    ],
)
def test_a_truncated_video_is_named_and_its_start_kept(
    suffix, options, trained_moon, tmp_path, capsys
):
    path = films(tmp_path, suffix, **options)[0]
    write(path, path.read_bytes()[: path.stat().st_size // 2])
    status, frames = predict(trained_moon / "model.safetensors", [path])
    assert status == 1 and 2 <= len(frames) <= 4 and "is truncated" in capsys.readouterr().err


def test_blank_frames_are_counted(weights, tmp_path, capsys):
    visible, infrared = pair()
    paths = (
        write_video(tmp_path / "v.mkv", [visible] * 3),
        write_video(tmp_path / "i.mkv", [infrared, 0 * infrared, infrared]),
    )
    status, frames = predict(weights, paths)
    assert (status, [own["frame"] for own in frames]) == (0, [0, 2])
    assert "1 frames: left out: the infrared image is blank" in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_video_keeps_its_results(number, weights, tmp_path, monkeypatch):
    calls, detect = [], Detector.detect

    def stopping(self, scene):
        calls.append(scene)
        if len(calls) == 4:
            signal.raise_signal(number)
        return detect(self, scene)

    monkeypatch.setattr(Detector, "detect", stopping)
    status, frames = predict(weights, films(tmp_path))
    assert (status, len(frames)) == (128 + number, 3) and (tmp_path / "out/pictures/v.mp4").exists()


def test_a_deep_videos_range_moves_smoothly_but_follows_a_jump():
    counts, gain, lows = (
        np.linspace(7000, 8000, 4096).reshape(64, 64).astype(np.uint16),
        GainControl(),
        [],
    )
    for number, offset in enumerate([0, 100, 100, 3000]):
        with open_scene({"infrared": counts + offset}, InputDescription()) as scene:
            gain.apply(scene, number / 25)
            lows.append(scene.spread("infrared").low - 7000)
    assert lows[0] < 2 < lows[1] < lows[2] < 20 and lows[3] == lows[0] + 3000


def test_pictures_show_the_levels_that_the_network_gets(weights, tmp_path):
    visible, infrared = pair()
    write_image(tmp_path / "v.png", visible)
    write_image(tmp_path / "i.png", infrared.astype(np.uint16) * 10)
    words = tmp_path / "v.png", tmp_path / "i.png", "--out", tmp_path / "out", "--least-score", 1
    assert run("predict", weights, *words, "--infrared-range", 0, 10200) == 0
    assert read_image(tmp_path / "out/pictures/v.jpg")[:, -480:].mean() == pytest.approx(
        infrared.mean() / 4, abs=1
    )


def test_a_video_that_lacks_its_beginning_pairs_by_its_clock(weights, tmp_path):
    status, frames = predict(weights, films(tmp_path, times=([0, 1, 2, 3, 4], [3, 4])))
    assert (status, [own["seconds"] for own in frames]) == (1, [0.3, 0.4])
    status, frames = predict(weights, films(tmp_path, times=([0, 1], [7, 8])), "--overwrite")
    assert (status, [own["seconds"] for own in frames]) == (0, [0, 0.1])


def test_damage_that_the_decoder_conceals_is_named(trained_moon, tmp_path, capsys):
    path = films(tmp_path, ".avi", codec="mpeg4", pixels="yuv420p")[0]
    with av.open(path) as container:
        place = list(container.demux())[4].pos + 200
    content = path.read_bytes()
    write(path, content[:place] + bytes(60) + content[place + 60 :])
    status, frames = predict(trained_moon / "model.safetensors", [path])
    assert status == 1 and len(frames) >= 7 and "is damaged" in capsys.readouterr().err


def test_a_pair_without_common_data_is_refused(weights):
    with pytest.raises(DataError, match="no pixel has data in both"):
        Detector(weights)(pair()[0], np.full((128, 160), np.nan))
