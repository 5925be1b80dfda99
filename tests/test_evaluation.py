from multiprocessing import dummy

import numpy as np
import pytest
import torch
from helpers import random_boxes
from mmrotate.evaluation import DOTAMetric
from mmrotate.evaluation.functional import mean_ap

from morcnn import RotatedAPMetric
from morcnn.data.labels import Labels
from morcnn.data.survey import agreement
from morcnn.errors import ConfigError
from morcnn.evaluation import average_precision
from morcnn.evaluation.folds import summarise_folds
from morcnn.evaluation.plots import confusion_matrix, mistakes
from morcnn.evaluation.results import image_result

CLASSES = ("a", "b", "c", "never")
BOX = [161, 315, 67, 21, 0.18]


def group(boxes, labels=None, scores=None):
    boxes = torch.as_tensor(boxes, dtype=torch.float32).view(-1, 5)
    labels = torch.zeros(len(boxes), dtype=torch.long) if labels is None else labels
    return {
        "bboxes": boxes,
        "labels": labels,
        "scores": torch.rand(len(boxes)) if scores is None else torch.tensor(scores),
    }


def sample(truth, found, ignored=None, **meta):
    return {
        "img_id": "x",
        "gt_instances": truth,
        "pred_instances": found,
        "ignored_instances": ignored or group([]),
        **meta,
    }


def random_sample():
    boxes, labels = random_boxes(12, 200, (10, 40)), torch.randint(3, (12,))
    picked = torch.randint(12, (20,))
    found = boxes[picked] + torch.randn(20, 5) * torch.tensor([2, 2, 1, 1, 0.1])
    found_labels = torch.where(torch.rand(20) < 0.8, labels[picked], torch.randint(4, (20,)))
    truth, ignored = group(boxes[:9], labels[:9]), group(boxes[9:], labels[9:])
    keep = torch.isin(ignored["labels"], truth["labels"])  # DOTAMetric loses the others
    return sample(truth, group(found, found_labels), {k: v[keep] for k, v in ignored.items()})


def score(samples, metric):
    metric.dataset_meta = {"classes": CLASSES}
    metric.process({}, samples)
    return metric.evaluate(len(samples))


@pytest.mark.parametrize("mode", ["11points", "area"])
@pytest.mark.parametrize("thresholds", [[0.5], [0.3, 0.75]])
def test_it_equals_dota_metric(mode, thresholds, monkeypatch):
    monkeypatch.setattr(average_precision, "_PAIRS_AT_ONCE", 50)
    monkeypatch.setattr(
        mean_ap, "get_context", lambda _: dummy
    )  # threads, to save starting processes
    samples = [random_sample() for _ in range(25)] + [
        sample(group([]), group([BOX])),
        sample(group([BOX]), group([])),
    ]
    ours = score(samples, RotatedAPMetric(thresholds, mode, prefix="dota"))
    theirs = score(samples, DOTAMetric(iou_thrs=thresholds, eval_mode=mode))
    assert 0.1 < ours["dota/mAP"] == pytest.approx(theirs["dota/mAP"], abs=1e-6)
    assert all(ours[key] == pytest.approx(value, abs=6e-4) for key, value in theirs.items())


def test_a_detection_on_an_image_of_ignored_objects_is_neither_true_nor_false():
    samples = [
        sample(group([]), group([BOX], scores=[0.9]), group([BOX])),
        sample(group([BOX]), group([BOX], scores=[0.5])),
    ]
    assert score(samples, RotatedAPMetric(prefix="p"))["p/mAP"] == 1


def test_collinear_boxes_match_and_a_second_claim_is_false():
    found = group([[161, 315, 68, 21, 0.18], BOX, [9, 9, 9, 9, 0]], scores=[0.9, 0.8, 0.7])
    scores = score(
        [sample(group([BOX, [9, 9, 9, 9, 0]]), found)], RotatedAPMetric(0.9, "area", prefix="p")
    )
    assert scores["p/mAP"] == pytest.approx((1 + 2 / 3) / 2)


def test_keys_name_the_split_label_set_protocol_and_class():
    metric = RotatedAPMetric(tuple(np.linspace(0.5, 0.95, 10)))
    scores = score([sample(group([BOX]), group([BOX]), split="val", label_set="cmlf")], metric)
    assert scores["val/cmlf/voc07/AP90/a"] == scores["val/cmlf/voc07/mAP"] == 1
    assert metric.report["classes"]["never"]["AP50"] is None


def test_labels_that_were_resized_return_to_the_image():
    doubled = [322, 630, 134, 42, 0.18]
    assert (
        score(
            [sample(group([doubled]), group([BOX]), label_scale=(2, 2))],
            RotatedAPMetric(prefix="p"),
        )["p/mAP"]
        == 1
    )


def test_no_detections_no_labels_and_wrong_options():
    assert score([sample(group([BOX]), group([]))], RotatedAPMetric(prefix="p"))["p/mAP"] == 0
    assert score([{"pred_instances": group([BOX]), "label_set": None}], RotatedAPMetric()) == {}
    with pytest.raises(ConfigError):
        RotatedAPMetric(eval_mode="voc")


def test_folds_give_mean_and_spread():
    reports = {}
    for fold, found in enumerate([[BOX], [], [BOX]]):
        score([sample(group([BOX]), group(found))], metric := RotatedAPMetric())
        reports[str(fold)] = metric.report
    summary = summarise_folds(reports)
    assert (summary["mAP"], summary["spread"]["std"]) == pytest.approx((2 / 3, 3**-0.5))
    assert list(summary["classes"]) == ["a"]


def test_confusion_matrix_and_mistakes():
    far = [9, 9, 9, 9, 0]
    truth = group([BOX, far], torch.tensor([0, 1]))
    found = group([BOX, [400, 9, 9, 9, 0], far], torch.tensor([2, 1, 1]), [0.9, 0.8, 0.1])
    images = [
        image_result(sample(truth, found)),
        image_result(sample(group([BOX]), group([BOX], scores=[0.9]))),
    ]
    assert confusion_matrix(images, 3, 0.5).tolist() == [
        [1, 0, 1, 0],
        [0, 0, 0, 1],
        [0] * 4,
        [0, 1, 0, 0],
    ]
    assert mistakes(images, 0.5).tolist() == [4, 0]


def test_agreement_of_two_label_sets():
    def labels(*rows):
        return Labels(
            np.float32([[x, 0, 20, 10, 0] for x, _ in rows]), np.array([c for _, c in rows]), None
        )

    counts = agreement(
        labels((0, 0), (101, 1), (206, 0), (300, 0)), labels((0, 0), (100, 0), (200, 0))
    )
    assert counts == {
        "matched": 1,
        "relabelled": 1,
        "infrared only": 1,
        "added": 2,
        "near misses": 1,
    }
