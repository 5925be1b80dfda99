import json
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from helpers import random_boxes, read_image, write, write_noise
from mmengine.runner import Runner

import morcnn
from moon.scenes import KINDS, write_dota
from morcnn.cli import main
from morcnn.data import tile_images
from morcnn.data.geometry import box_corners
from morcnn.data.tiles import Tile, tile_origins
from morcnn.engine.config import load_config
from morcnn.errors import ConfigError, DataError
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.merging import merge_detections
from morcnn.ops import rotated_nms

SMALL = "--size", "128", "--overlap", "48"
IDENTITY = [[1, 0, 0], [0, 1, 0]]


@pytest.fixture(scope="module")
def dota(tmp_path_factory):
    root = tmp_path_factory.mktemp("dota")
    write_dota(root, "train", 2, 0, (300, 200))
    write_dota(root, "val", 2, 1, (330, 100))
    with (root / "val" / "labelTxt" / "P0000.txt").open("a") as file:
        file.write(
            "20 40 300 40 300 60 20 60 bridge 0\n2 2 9 2 9 6 2 6 ship 1\n"
        )  # longer than a tile; difficult
    write_noise(root / "test" / "images" / "P9.png", (200, 130))
    return root


def split(source, out, *options):
    return main(["split", str(source), str(out), *SMALL, "--workers", "1", *options])


def test_tiles_cover_the_image_with_their_overlap():
    for width, side in np.random.randint((1, 20), (900, 200), (100, 2)).tolist():
        xs = [x for x, _ in tile_origins((width, 1), side, 10)]
        assert xs[0] == 0 and xs[-1] + side == max(width, side)
        assert all(0 < step <= side - 10 for step in np.diff(xs))


@pytest.mark.parametrize("scales", [["1"], ["0.5", "1", "1.5"]])
def test_ground_truth_survives_split_and_merge(dota, tmp_path, scales):
    assert split(dota, tmp_path, "--scales", *scales) == 0
    cfg = load_config("moon_tiny_demo", data_root=str(tmp_path), split="val")
    loader = Runner.build_dataloader(cfg.test_dataloader)
    metric = morcnn.RotatedAPMetric(0.99, "area", submission=str(tmp_path / "out.zip"))
    metric.dataset_meta = loader.dataset.metainfo
    for data in loader:
        for sample in map(lambda s: s.to_dict(), data["data_samples"]):  # noqa: C417
            sets = sample["gt_instances"], sample["ignored_instances"]
            boxes, labels = (
                torch.cat([s["bboxes"].tensor for s in sets]),
                torch.cat([s["labels"] for s in sets]),
            )
            found = {
                "bboxes": boxes,
                "labels": labels,
                "scores": torch.full((len(boxes),), 0.123456),
            }
            metric.process({}, [sample | {"pred_instances": found}])
    metric.evaluate(len(loader.dataset))
    whole = morcnn.CheckedDOTADataset(dota, split="val", classes=list(KINDS))
    objects = sum(len(whole.get_data_info(i)["annotations"]["shared"].boxes) for i in range(2))
    assert (metric.report["mAP"], metric.report["images"], metric.report["unit"]) == (
        1,
        2,
        "whole images",
    )
    assert sum(row["objects"] for row in metric.report["classes"].values()) == objects - 1
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        assert archive.namelist() == [f"Task1_{name}.txt" for name in KINDS]
        lines = archive.read("Task1_bridge.txt").decode().splitlines()
    assert any(
        line.startswith("P0000 0.123456") and "20.00 40.00 300.00 40.00" in line for line in lines
    )
    with pytest.raises(ConfigError, match="exists"):
        morcnn.RotatedAPMetric(submission=str(tmp_path / "out.zip"))


def test_pairs_are_cut_alike_and_losslessly(tmp_path):
    visible = write_noise(tmp_path / "in" / "visible" / "a.png", (200, 100))
    thermal = write_noise(tmp_path / "in" / "infrared" / "a.tif", (200, 100), 1, np.uint16)
    write(tmp_path / "in" / "labels" / "a.txt", "150 10 170 10 170 20 150 20 car")
    assert split(tmp_path / "in", tmp_path / "out") == 0
    for folder, image in ("visible", visible), ("infrared", thermal.repeat(3, 2)):
        np.testing.assert_array_equal(
            read_image(tmp_path / "out" / folder / "a__128__72___0.png")[:100], image[:, 72:]
        )
    dataset = morcnn.TwoStreamDataset(tmp_path / "out", classes=["car"])
    assert dataset.get_data_info(1)["annotations"]["shared"].boxes[0, :2].tolist() == [88, 15]


def test_an_interrupted_split_continues_and_leaves_no_half_tile(dota, tmp_path, monkeypatch):
    written, write_tile = [], tile_images.write_image

    def failing(path, *content):
        written.append(path)
        if len(written) == 11:
            path.write_bytes(b"half")
            raise KeyboardInterrupt
        write_tile(path, *content)

    monkeypatch.setattr(tile_images, "write_image", failing)
    assert split(dota / "train", tmp_path / "train") == 130
    assert [read_image(path).shape for path in (tmp_path / "train" / "images").iterdir()] == [
        (128, 128, 3)
    ] * 10
    with pytest.raises(DataError, match="partly split"):
        morcnn.CheckedDOTADataset(tmp_path, classes=list(KINDS))
    assert split(dota / "train", tmp_path / "train") == 0
    assert (
        len(written) == 11 + 8
        and len(morcnn.CheckedDOTADataset(tmp_path, classes=list(KINDS))) == 16
    )
    assert split(dota / "train", tmp_path / "train", "--scales", "2") == 1


def test_merging_is_greedy_nms_between_tiles():
    boxes, scores, labels = (
        random_boxes(400, 300, (4, 80)),
        torch.rand(400),
        torch.randint(2, (400,)),
    )
    tiles = [
        (Detections(*(x[i : i + 1].numpy() for x in (boxes, scores, labels))), IDENTITY)
        for i in range(400)
    ]
    assert (
        merge_detections(tiles, 0.1).scores.tolist()
        == scores[rotated_nms(boxes, scores, 0.1, labels)].tolist()
    )
    crossing = [
        Detections(np.array([[50, 50, 100, 10, a]]), np.ones(1), np.zeros(1))
        for a in (np.pi / 4, -np.pi / 4)
    ]
    assert len(merge_detections([(own, IDENTITY) for own in crossing], 0.1).scores) == 2
    nothing = Detections(np.zeros((0, 5)), np.zeros(0), np.zeros(0))
    assert len(merge_detections([(nothing, IDENTITY)], 0.1).scores) == 0


def test_tile_names_of_both_tools():
    assert Tile.named("P_1__1024__824___0").to_whole == [[1, 0, 824], [0, 1, 0]]
    assert Tile.named("P1__0.5__100___0").to_whole == [[2, 0, 200], [0, 2, 0]]
    assert Tile.named("P1") is None


def test_from_tiles_to_subspaces_training_and_a_submission(dota, tmp_path):
    assert split(dota, tmp_path / "tiles") == 0
    common = ["moon_tiny_demo", "--data-root", str(tmp_path / "tiles")]
    assert main(["subspaces", *common, "--out", str(tmp_path), "--groups", "2"]) == 0
    assert (tmp_path / "subspaces.png").exists()
    common += ["--work-dir", str(tmp_path), "--cfg-options", "train_cfg.max_epochs=1"]
    common += [
        f"model.roi_head.bbox_head.subspaces={tmp_path / 'subspaces.json'}",
        "--launcher",
        "none",
    ]
    assert main(["train", *common]) == 0
    weights = str(tmp_path / "model.safetensors")
    assert main(["test", *common, weights, "--submission", str(tmp_path / "task1.zip")]) == 0
    assert b"P9 " in zipfile.ZipFile(tmp_path / "task1.zip").read("Task1_ship.txt")
    assert main(["test", *common, weights, "--split", "val"]) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["unit"] == "whole images"


def test_hrsc_is_read_by_its_lists(tmp_path):
    box = {"cx": 30, "cy": 20, "w": 40, "h": 8, "ang": 0.5}
    fields = "".join(f"<mbox_{key}> {value} </mbox_{key}>" for key, value in box.items())
    ship = (
        f"<HRSC_Object><Class_ID>100000013</Class_ID><difficult>1</difficult>{fields}</HRSC_Object>"
    )
    write(
        tmp_path / "FullDataSet/Annotations/100000001.xml",
        f"<HRSC_Image><HRSC_Objects>{ship}</HRSC_Objects></HRSC_Image>",
    )
    for number in 100000001, 100000002:
        write_noise(tmp_path / f"FullDataSet/AllImages/{number}.bmp")
    write(tmp_path / "ImageSets/trainval.txt", "100000001\r\n")
    dataset = morcnn.CheckedHRSCDataset(tmp_path)
    assert not any(own.difficult.any() for own in dataset.get_data_info(0)["annotations"].values())
    boxes = dataset.get_data_info(0)["annotations"]["shared"].boxes
    assert len(dataset) == 1
    np.testing.assert_allclose(
        box_corners(boxes), box_corners(np.array([list(box.values())])), atol=1e-4
    )


LABELS = {
    "dota": ("txt", "150 10 170 10 170 20 150 20 type 1\n5 5 9 5 9 9 5 9 type"),
    "yolo": ("txt", "1 .75 .1 .85 .1 .85 .2 .75 .2\n0 .025 .05 .045 .05 .045 .09 .025 .09"),
    "robndbox": (
        "xml",
        "<annotation><object><name>type 1</name><robndbox><cx>160</cx><cy>15</cy><w>20</w><h>10</h>"
        "<angle>0</angle></robndbox></object><object><name>type</name><bndbox><xmin>5</xmin>"
        "<ymin>5</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object></annotation>",
    ),
}


@pytest.mark.parametrize("kind", LABELS)
def test_split_takes_each_label_format_and_any_splits_name(tmp_path, kind):
    suffix, text = LABELS[kind]
    for part in "train", "valid":
        write_noise(tmp_path / "in" / part / "images" / "day" / "a.webp", (200, 100))
        write(
            tmp_path / "in" / part / "labels" / "day" / f"a.{suffix}",
            text.replace("type 1\n", "type-1\n"),
        )
        write(tmp_path / "in" / part / "labels" / "classes.txt", "type\ntype 1")
    assert split(tmp_path / "in", tmp_path / "out") == 0
    for label_format in kind, "dota":
        options = {"labels": "{split}/labels", "label_format": label_format, "test_mode": True}
        tiles = morcnn.CheckedDOTADataset(
            tmp_path / "out", split="val", classes=["type", "type 1"], **options
        )
        first, second = map(tiles.get_data_info, range(2))
        assert first["annotations"]["shared"].classes.tolist() == [0]
        np.testing.assert_allclose(
            second["annotations"]["shared"].boxes, [[88, 15, 20, 10, 0]], atol=1e-4
        )
        assert second["whole"]["truth"]["classes"].tolist() == [1, 0]


def test_the_tiles_of_a_deleted_image_go_and_no_others(tmp_path):
    for name in "in/images/a", "in/images/b", "more/images/c":
        write_noise(tmp_path / f"{name}.png", (200, 100))
    assert (
        split(tmp_path / "in", tmp_path / "out") == split(tmp_path / "more", tmp_path / "out") == 0
    )
    (tmp_path / "in/images/a.png").unlink()
    assert split(tmp_path / "in", tmp_path / "out") == 0
    assert sorted(path.name[0] for path in (tmp_path / "out/images").iterdir()) == list("bbcc")


@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        ("parent", signal.SIGTERM, 143, "Stopped"),
        ("parent", signal.SIGKILL, -9, ""),
        ("worker", signal.SIGKILL, 1, "worker was killed"),
    ],
)
def test_no_worker_outlives_split(tmp_path, victim, number, status, message):
    for stem in "ab":
        write_noise(tmp_path / "in" / "images" / f"{stem}.png")
    script = f"""
import os, sys, time
from morcnn.cli import main
from morcnn.data import tile_images
tile_images.write_image = lambda *_: (os.write(1, b"%d\\n" % os.getpid()), time.sleep(600))
sys.exit(main(["split", "{tmp_path}/in", "{tmp_path}/out", "--workers", "2"]))
"""
    command = [sys.executable, write(tmp_path / "bin" / "morcnn", script)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        workers = [int(process.stdout.readline()) for _ in range(2)]
        os.kill(process.pid if victim == "parent" else workers[0], number)
        printed = process.communicate(timeout=60)[1]  # the pipes close once every worker has ended
    assert process.returncode == status and message in printed and "Traceback" not in printed


def test_split_takes_the_layouts_that_training_takes(tmp_path):
    for part, stem in ("train", "a"), ("val", "b"):
        write_noise(tmp_path / "in" / part / "rgb" / "images" / f"{stem}.png", (200, 100))
        write_noise(tmp_path / "in" / part / "ir" / "images" / f"{stem}.png", (100, 50))
        write(tmp_path / "in" / "labels" / f"{stem}.txt", "150 10 170 10 170 20 150 20 car")
    words = tmp_path / "in", tmp_path / "out", "--images", "rgb/images", "ir/images"
    assert split(*words) == 1 and split(*words, "--frame", "visible") == 0
    options = {"visible": "rgb/images", "infrared": "ir/images", "classes": ["car"], "ids": ["b"]}
    assert len(morcnn.TwoStreamDataset(tmp_path / "out" / "val", **options)) == 2
    with pytest.raises(ConfigError, match="border=0"):
        morcnn.TwoStreamDataset(tmp_path / "out" / "val", border=10, **options)


def test_another_sources_image_does_not_replace_one_of_its_name(tmp_path):
    for folder in "one", "two":
        write_noise(tmp_path / folder / "images" / "a.png")
    assert [split(tmp_path / folder, tmp_path / "out") for folder in ("one", "two")] == [0, 1]
