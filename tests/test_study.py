"""The ablation study's machinery, and that the docs and the plus configs agree with its results."""

import json
from statistics import fmean

import numpy as np
import pytest
import torch

from benchmarks.ablations import data, report
from benchmarks.ablations.__main__ import PAGE, RESULTS
from benchmarks.ablations.offsets import offset_fit
from benchmarks.ablations.runs import Study
from benchmarks.ablations.screening import DESIGN, effects
from benchmarks.ablations.variants import SCREENING, STUDY, TRIALS, VARIANTS
from morcnn import Detector
from morcnn.data.datasets.folders import TwoStreamDataset
from morcnn.engine.config import load_config
from morcnn.ops import rotated_iou


def results(name):
    return json.loads((RESULTS / f"{name}.json").read_text())


def test_every_variant_has_its_results_and_the_docs_show_them():
    test, val, page = results("test"), results("val"), PAGE.read_text()
    for own, variants in (test, STUDY), (val, TRIALS | SCREENING):
        assert {k: len(v) for k, v in own.items()} == {k: len(v.seeds) for k, v in variants.items()}
    assert results("ablations") == {k: [seed["mAP"] for seed in v] for k, v in test.items()}
    assert all(table in page for table in report.tables(test, val).values())


def test_the_test_scenes_are_those_that_the_results_were_scored_on():
    for task, expected in {"morcnn": (15830.6393, 99.21), "moon": (14303.8056, 79.35)}.items():
        scenes = [data.generated_scene(task, "test", number) for number in range(20)]
        assert sum(box.sum() for s in scenes for _, box in s.truth) == pytest.approx(expected[0])
        mean = fmean(image.mean() for s in scenes for image in s.images.values())
        assert mean == pytest.approx(expected[1], abs=0.05)


def test_a_displacement_moves_the_visible_objects_and_nothing_else():
    still, moved = (data.generated_scene("morcnn", "val", 3, pixels) for pixels in (0, 6))
    assert (still.images["infrared"] == moved.images["infrared"]).all()
    assert np.linalg.norm(np.subtract(moved.shifts, still.shifts), axis=1) == pytest.approx(6)
    places = np.array([box[:2] for _, box in moved.truth]) + moved.shifts
    assert all(np.isclose(places, box[:2]).all(1).any() for _, box in moved.labels["visible"])


def test_crops_keep_their_labels_on_their_objects(tmp_path):
    whole = data.generated_scene("morcnn", "val", 0)
    for number, (_, box) in enumerate(whole.truth):
        whole.images["infrared"][int(box[1]), int(box[0])] = 255 - number
    crops = list(data.crops([whole], 10))
    data.write_scenes(tmp_path, crops)
    classes = [name for name, _ in dict(whole.truth).items()]
    dataset = TwoStreamDataset(tmp_path, labels="visible-labels", classes=classes)
    assert sum(len(crop.truth) for crop in crops) > 10
    for number, crop in enumerate(crops):
        boxes = np.array([box for _, box in crop.truth]).reshape(-1, 5)
        assert all(crop.images["infrared"][int(y), int(x), 0] > 245 for x, y in boxes[:, :2])
        read = dataset.get_data_info(number)["annotations"]["shared"].boxes
        assert (rotated_iou(torch.tensor(read), torch.tensor(boxes).float()).diag() > 0.99).all()


def test_the_screening_recovers_effects_despite_pairs_that_interact():
    true = np.arange(8.0) - 3
    scores = 50 + (DESIGN > 0) @ true
    found, error = effects(scores)
    assert found == pytest.approx(true) and error == pytest.approx(0, abs=1e-9)
    assert effects(scores + DESIGN[:, 1] * DESIGN[:, 4])[0] == pytest.approx(true)
    noisy = [effects(scores + np.random.normal(0, 2, 16)) for _ in range(400)]
    assert fmean(error for _, error in noisy) == pytest.approx(1, abs=0.08)
    assert np.std([found[0] for found, _ in noisy]) == pytest.approx(1, abs=0.1)


def test_true_offsets_fit_perfectly(trained):
    detector = Detector(trained / "model.safetensors", precision="float32")
    scenes = [data.generated_scene("morcnn", "val", number) for number in range(4)]
    field = torch.zeros(4, 18, 24, 24)
    for own, scene in zip(field, scenes, strict=True):
        for (_, box), (x, y) in zip(scene.truth, scene.shifts, strict=True):
            own[:, int(box[1] // 4), int(box[0] // 4)] = torch.tensor([y / 4, x / 4] * 9)
    level = detector.network.model.fusion.levels[0]
    level.align_visible.offset.forward = lambda x: field.to(x)
    level.align_infrared.offset.forward = lambda x: 0 * field.to(x)
    assert list(offset_fit(detector, scenes).values()) == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("name", ["morcnn-plus", "moon-plus"])
def test_a_run_is_measured_once_and_kept(name, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "SPLITS", {"train": 4, "val": 6, "test": 3})
    monkeypatch.setattr(data, "generated", data.generated.__wrapped__)
    study = Study(tmp_path)
    measures = study.run((name, 0))
    assert set(measures) >= {k for k in results("test")[name][0] if not k.startswith("AP ")}
    monkeypatch.setattr(Study, "measure", None)
    assert study.run((name, 0)) == measures
    monkeypatch.setitem(VARIANTS, "other", VARIANTS[name]._replace(changes={}))
    folders = {study.config(*job).work_dir for job in [(name, 0), (name, 1), ("other", 0)]}
    assert len(folders) == 3


def settings(node, path=""):
    if not isinstance(node, dict):
        return {path: json.dumps(node)}
    return {k: v for key, own in node.items() for k, v in settings(own, f"{path}.{key}").items()}


@pytest.mark.parametrize(
    ("task", "paper", "plus"),
    [
        ("morcnn", "morcnn_lsk-s_3x_dronevehicle-cmlf", "morcnn-plus_lsk-s_3x_dronevehicle-cmlf"),
        ("moon", "moon_r50_1x_dota", "moon-plus_r50_1x_dota"),
    ],
)
def test_a_plus_config_changes_what_the_studied_recipe_changes(task, paper, plus):
    def changed(*configs):
        before, after = (settings(cfg.to_dict()) for cfg in configs)
        keys = {key for key in after if before.get(key) != after[key]} - {".work_dir"}
        return {key: after[key] if key.startswith(".model") else None for key in keys}

    studied = (load_config(v.config, v.options()) for v in (STUDY[task], STUDY[f"{task}-plus"]))
    assert changed(load_config(paper), load_config(plus)) == changed(*studied)
