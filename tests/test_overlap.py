import math

import mmcv.ops
import numpy as np
import pytest
import torch
from helpers import polygon, random_boxes, shapely_iou
from shapely import MultiPoint

from morcnn.data import geometry
from morcnn.ops import paired_iou, rotated_iou, rotated_nms
from morcnn.ops.boxes import corners, enclosing
from morcnn.ops.nms import survivors

PI = math.pi


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((161, 315, 67, 21, 0.18), (161, 315, 68, 21, 0.18), 67 / 68),
        ((502, 103, 83, 11, 0.12), (502, 103, 83, 11, 0.12 + PI), 1),
        ((502, 103, 83, 11, 0.12), (502, 103, 11, 83, 0.12 + PI / 2), 1),
        ((50, 50, 2000, 1e-6, 0.3), (50, 50, 40, 20, 1.0), 0),
        ((50, 50, 100, 10, PI / 4), (50, 50, 100, 10, -PI / 4), 100 / 1900),
        ((0, 0, 10, 10, 0), (10, 0, 10, 10, 0), 0),
        ((5, 5, 0, 0, 0), (5, 5, 0, 0, 0), 0),
        ((30000, 30000, 8, 4, 0), (30002, 30000, 8, 4, 0), 0.6),
    ],
)
def test_iou_of_inputs_that_mmcv_gets_wrong(a, b, expected, device):
    a, b = (torch.tensor([values], dtype=torch.float32, device=device) for values in (a, b))
    assert rotated_iou(a, b).item() == pytest.approx(expected, abs=1e-5)
    assert rotated_iou(b, a).item() == pytest.approx(expected, abs=1e-5)


def test_iou_matches_shapely(device):
    a, b = random_boxes(60), random_boxes(70)
    with torch.autocast(device, torch.bfloat16):
        ours = rotated_iou(a.to(device), b.to(device))
    np.testing.assert_allclose(ours.cpu(), shapely_iou(a, b), atol=2e-5)
    np.testing.assert_allclose(rotated_iou(a.double(), b.double()), shapely_iou(a, b), atol=1e-8)


def test_iou_of_boxes_that_share_edges_and_corners(device):
    a = random_boxes(60, 8, (2, 8)).round()
    a[:, 4] = torch.randint(8, (60,)) * PI / 4
    np.testing.assert_allclose(
        rotated_iou(a.to(device), a.to(device)).cpu(), shapely_iou(a, a), atol=2e-5
    )
    a = random_boxes(500, 1000)
    longer = a + torch.tensor([0, 0, 1, 0, 0])
    iou = rotated_iou(a.to(device), longer.to(device)).diag().cpu()
    torch.testing.assert_close(iou, a[:, 2] / longer[:, 2], atol=1e-5, rtol=0)


def test_iou_gradient(device):
    a, b = (random_boxes(8, 20).double().to(device).requires_grad_() for _ in range(2))
    assert torch.autograd.gradcheck(paired_iou, (a, b))
    assert torch.autograd.gradcheck(rotated_iou, (a[:3], b[:4]), nondet_tol=1e-12)


def test_empty_and_misshapen_input(device):
    none, some = torch.zeros(0, 5, device=device), random_boxes(3).to(device)
    assert rotated_iou(none, some).shape == (0, 3)
    assert rotated_iou(some, none).shape == (3, 0)
    assert rotated_nms(none, none[:, 0], 0.5).tolist() == []
    with pytest.raises(ValueError, match=r"\(N, 5\)"):
        rotated_iou(some[:, :4], some)


def greedy(iou, scores, labels, threshold):
    kept = []
    for i in scores.argsort(descending=True).tolist():
        if not ((iou[i, kept] > threshold) & (labels[kept] == labels[i])).any():
            kept.append(i)
    return kept


@pytest.mark.parametrize(
    ("count", "classes", "threshold"), [(1, 1, 0.1), (33, 1, 0.1), (700, 1, 0.5), (900, 3, 0.1)]
)
def test_nms_matches_the_greedy_rule(count, classes, threshold, device):
    boxes, scores, labels = (
        random_boxes(count, 300),
        torch.rand(count),
        torch.randint(classes, (count,)),
    )
    kept = rotated_nms(boxes.to(device), scores.to(device), threshold, labels.to(device))
    assert kept.tolist() == greedy(rotated_iou(boxes, boxes), scores, labels, threshold)


def test_nms_keeps_classes_apart_and_crossing_boxes(device):
    boxes = torch.tensor(
        [[50, 50, 100, 10, PI / 4]] * 2 + [[50, 50, 100, 10, -PI / 4]], device=device
    )
    scores = torch.tensor([0.7, 0.9, 0.8], device=device)
    assert rotated_nms(boxes, scores, 0.1).tolist() == [1, 2]
    assert rotated_nms(boxes, scores, 0.1, torch.tensor([0, 1, 0], device=device)).tolist() == [
        1,
        2,
        0,
    ]


def test_batched_upright_nms_matches_mmcv(device):
    boxes = enclosing(random_boxes(2 * 9000, 600)).view(2, -1, 4)
    labels, valid = torch.randint(5, (2, 9000)), torch.rand(2, 9000) > 0.1
    keep = survivors(boxes.to(device), labels.to(device), valid.to(device), 0.7).cpu()
    for image in range(2):
        for label in range(5):
            group = (valid[image] & (labels[image] == label)).nonzero()[:, 0]
            _, kept = mmcv.ops.nms(boxes[image, group], -group.float(), 0.7)
            assert (keep[image] & (labels[image] == label)).nonzero()[:, 0].tolist() == group[
                kept
            ].tolist()


def test_enclosing_box_is_the_least_in_any_corner_order():
    quads = np.random.uniform(0, 100, (200, 4, 2))
    for quad, fitted in zip(quads, geometry.enclosing_boxes(quads), strict=True):
        points = MultiPoint(quad)
        assert polygon(fitted).area == pytest.approx(points.minimum_rotated_rectangle.area)
        assert polygon(fitted).buffer(1e-6).contains(points)
        assert fitted[2] >= fitted[3] and -PI / 2 <= fitted[4] < PI / 2


def test_corners_agree_and_return_to_their_box():
    boxes = random_boxes(50).double()
    quads = geometry.box_corners(boxes.numpy())
    np.testing.assert_allclose(corners(boxes), quads, atol=1e-9)
    np.testing.assert_allclose(
        geometry.enclosing_boxes(quads), geometry.le90(boxes.numpy()), atol=1e-9
    )


def test_unequal_scales_turn_a_box_the_right_way():
    moved = geometry.transform_boxes(np.array([[0, 0, 100, 10, PI / 4]]), [[2, 0, 0], [0, 1, 0]])
    assert moved[0, 4] == pytest.approx(0.4636, abs=1e-4)
    assert moved[0, 2] * moved[0, 3] == pytest.approx(2000)
