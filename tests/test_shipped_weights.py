"""``thermal-drone`` works by its name, wherever a weight file does."""

import json

import cv2
import numpy as np
import torch
from helpers import run, write
from mmrotate.registry import MODELS

from morcnn.engine.config import load_config
from morcnn.weights.fitting import load_weights
from morcnn.weights.reading import local_copy, read_checkpoint

WALKERS = [(120, 100), (300, 260), (330, 275), (520, 400)]


def draw_yard():
    """Generated: warm upright figures on cool ground."""
    image = np.random.default_rng(0).normal(90, 6, (512, 640)).astype(np.uint8)
    for x, y in WALKERS:
        cv2.ellipse(image, (x, y + 2), (4, 8), 0, 0, 360, 240, -1)
        cv2.circle(image, (x, y - 7), 3, 250, -1)
    return cv2.GaussianBlur(image, (0, 0), 1)


def test_predict_finds_the_people(tmp_path):
    yard = draw_yard()
    cv2.imwrite(str(tmp_path / "my.jpg"), yard)
    assert run("predict", "thermal-drone", tmp_path / "my.jpg", "--out", tmp_path / "found") == 0
    found = json.loads((tmp_path / "found" / "my.json").read_text())["detections"]
    assert {own["class"] for own in found} == {"Person"}
    np.testing.assert_allclose(sorted(own["box"][:2] for own in found), WALKERS, atol=3)
    assert local_copy("thermal-drone").stat().st_size < 15e6


def test_a_file_of_that_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = write(tmp_path / "thermal-drone", "mine")
    assert local_copy("thermal-drone").samefile(own)


def test_fine_tuning_on_four_other_classes_renews_the_classifier_alone():
    classes, checkpoint = list("abcd"), read_checkpoint("thermal-drone")
    model = MODELS.build(load_config("swift-n_own", classes=classes).model)
    load_weights(model, checkpoint, "thermal-drone", classes, fine_tune=True)
    theirs = checkpoint["state_dict"]
    fresh = [k for k, v in model.state_dict().items() if not torch.equal(v, theirs[k])]
    assert fresh == ["bbox_head.conv_cls.weight", "bbox_head.conv_cls.bias"]
