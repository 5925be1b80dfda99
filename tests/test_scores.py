"""The tables that a test adds to its mAP, test-time augmentation, and what predict reports."""

import csv
import json

import numpy as np
import pytest
from helpers import run, shapely_iou, write, write_noise, write_video
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from test_survival import STORED

import morcnn
from morcnn.data.labels import Labels
from morcnn.errors import ConfigError
from morcnn.evaluation.average_precision import Matches
from morcnn.evaluation.coco import coco_scores
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.fusing import fuse_views
from morcnn.evaluation.results import ImageResult
from morcnn.evaluation.summary import summarise
from morcnn.inference.table import as_text

WEIGHTS = STORED / "3/morcnn.safetensors"


def horizontal_images(count=30):
    """Objects of all sizes on a grid, most of them found, and some false detections."""
    rng, images = np.random.default_rng(0), []
    for i in range(count):
        places = np.mgrid[:3, :3].reshape(2, -1).T * 400 + 200
        boxes = np.c_[places, rng.uniform(8, 150, (9, 2)), np.zeros(9)].astype(np.float32)
        classes = rng.integers(2, size=9)
        found = boxes + rng.normal(0, 3, (9, 5)).clip(-6, 6) * [1, 1, 1, 1, 0]
        detections = Detections(found[2:], rng.random(7), classes[2:])
        images.append(
            ImageResult(
                str(i), detections, Labels(boxes[:8], classes[:8], np.zeros(8, bool)), "", ""
            )
        )
    return images


def summary_of(images, classes="ab"):
    matches = Matches([own.detections for own in images], [own.truth for own in images])
    return summarise(matches, classes)


def test_coco_scores_are_pycocotools_and_the_summary_agrees_with_them():
    images, objects, found = horizontal_images(), [], []
    for i, image in enumerate(images):
        for (x, y, w, h, _), label in zip(*image.truth[:2], strict=True):
            box = {"bbox": [float(v) for v in (x - w / 2, y - h / 2, w, h)], "area": w * h}
            objects.append(
                box | {"id": len(objects) + 1, "image_id": i, "category_id": label, "iscrowd": 0}
            )
        for (x, y, w, h, _), score, label in zip(*image.detections, strict=True):
            found.append([i, x - w / 2, y - h / 2, w, h, score, label])
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(30)],
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": objects,
    }
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(np.array(found)), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    ours = coco_scores(images, 2)
    np.testing.assert_allclose(list(ours.values()), reference.stats, atol=1e-9)
    mean = summary_of(images)["mean"]
    for key in "AP50", "AP75", "APs", "APm", "APl":  # 101 points against all
        assert mean[key] == pytest.approx(ours[key], abs=0.01)
    assert mean["AP50:95"] == pytest.approx(ours["AP"], abs=0.01)
    images[0].truth.boxes[0, 4] = 0.1
    assert coco_scores(images, 2) is None


def test_the_best_threshold_drops_the_false_tail():
    boxes, zeros = np.array([[50 * i, 0, 9, 9, 0] for i in range(6)], np.float32), np.zeros(6, int)
    found = Detections(boxes[[0, 4, 1, 2, 5]], np.array([0.9, 0.8, 0.7, 0.6, 0.305]), zeros[:5])
    image = ImageResult("", found, Labels(boxes[:4], zeros[:4], zeros[:4] > 0), "", "")
    summary = summary_of([image])
    assert [summary["mean"][key] for key in ("precision", "recall", "least score")] == [
        0.75,
        0.75,
        0.31,
    ]
    assert summary["mean"]["APl"] is None and set(summary["classes"]["b"].values()) == {None}


def test_views_vote_on_boxes_however_their_angles_are_written():
    one = np.array([[50, 50, 20, 19, 1.5], [200, 50, 20, 9, 0]], np.float32)
    other = np.array([[52, 50, 19, 20, 1.5 - np.pi / 2]], np.float32)
    views = [
        Detections(own, np.full(len(own), 0.8), np.zeros(len(own), int)) for own in (one, other)
    ]
    fused = fuse_views([*views, views[0].select(slice(0))])
    np.testing.assert_allclose(fused.boxes, [[51, 50, 20, 19, 1.5], one[1]], atol=1e-4)
    np.testing.assert_allclose(fused.scores, [1.6 / 3, 0.8 / 3], atol=1e-6)
    assert not len(fuse_views([views[0].select(slice(0))] * 2).scores)


def test_the_class_filter_and_agnostic_nms():
    image = np.random.randint(256, size=(64, 64, 3), dtype=np.uint8)

    def detect(**options):
        return morcnn.Detector(WEIGHTS, least_score=0, **options)(image, image)

    everything = detect()
    name = everything.names[-1]
    own = detect(classes=[name.upper()])
    assert 0 < len(own) < len(everything)
    np.testing.assert_array_equal(own.boxes, everything.boxes[np.equal(everything.names, name)])
    kept, overlaps = [], shapely_iou(everything.boxes, everything.boxes)
    for i in range(len(everything)):
        kept += [] if (overlaps[i, kept] > 0.5).any() else [i]
    assert len(kept) < len(everything)
    np.testing.assert_array_equal(detect(agnostic_nms=True).boxes, everything.boxes[kept])
    with pytest.raises(ConfigError, match="unknown class 'ufo'"):
        detect(classes="ufo")


def test_one_table_for_a_folder_or_a_video_and_text_stays_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in "=A1", "ir":
        frames = [write_noise(tmp_path / folder / f"{i}.png", (64, 64)) for i in range(2)]
        write_video(tmp_path / f"{folder}.mkv", frames)

    def rows(*inputs, status=0):
        options = "--format", "csv", "--no-pictures", "--out", inputs[1] + "-out"
        assert run("predict", WEIGHTS, *inputs, "--least-score", 0, *options) == status
        with open(f"{inputs[1]}-out/detections.csv", encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    table = rows("=A1", "ir")
    assert {row["file"] for row in table} == {"'=A1/0.png", "'=A1/1.png"}
    assert rows("=A1", "ir", status=1) == table
    first = morcnn.Detector(WEIGHTS, least_score=0)("=A1/0.png", "ir/0.png")
    assert float(table[0]["cx"]) == pytest.approx(first.boxes[0, 0], abs=1e-3)
    assert {row["seconds"] for row in rows("=A1.mkv", "ir.mkv")} == {"0.0", "0.1"}
    assert list(map(as_text, ["car", "007", "1e5", "@x", " -a"])) == [
        "car",
        "'007",
        "'1e5",
        "'@x",
        "' -a",
    ]


def test_a_test_never_replaces_another_runs_scores(trained, scenes, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first, second = tmp_path / "work_dirs/morcnn_tiny_demo", tmp_path / "second"
    for folder in first, second:
        for name in "model.safetensors", "curves.png":
            write(folder / name, (trained / name).read_bytes())
    loose = write(tmp_path / "loose.safetensors", (trained / "model.safetensors").read_bytes())
    words = "test", "morcnn_tiny_demo", "--data-root", scenes
    assert run(*words, second / "model.safetensors", "--tta") == 0 and run(*words, loose) == 0
    assert not (first / "metrics.json").exists()
    assert json.loads((second / "metrics.json").read_text())["tta"]
    capsys.readouterr()
    assert run("compare", second, first / "loose") == 0 and "| tta " in capsys.readouterr().out
