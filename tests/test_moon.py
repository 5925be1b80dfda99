import copy
import itertools
import math

import mmcv.ops
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision.ops
from helpers import batch, build_model, losses_of, parameters_without_gradient, random_boxes
from mmrotate.registry import MODELS

import moon
from morcnn.errors import ConfigError
from morcnn.ops import roi_align_rotated
from morcnn.ops.boxes import enclosing

TINY = "moon_tiny_demo"


def circle_loss(embeddings, subspaces, margin, scale):
    similar, dissimilar = 0, 0
    for i, j in itertools.combinations(range(len(embeddings)), 2):
        s = F.cosine_similarity(embeddings[i], embeddings[j], 0)
        if subspaces[i] == subspaces[j]:
            similar += torch.exp(-scale * max(0, 1 + margin - s.item()) * (s - 1 + margin))
        else:
            dissimilar += torch.exp(scale * max(0, s.item() + margin) * (s - margin))
    return torch.log(1 + similar * dissimilar)


@pytest.mark.parametrize(("margin", "scale"), [(0.25, 16), (0.4, 80)])
def test_subspace_loss_matches_the_double_sum(margin, scale, device):
    embeddings, subspaces = torch.randn(14, 6).double().requires_grad_(), torch.arange(14) % 4 - 1
    expected = circle_loss(embeddings[subspaces >= 0], subspaces[subspaces >= 0], margin, scale)
    actual = moon.subspace_loss(embeddings.to(device), subspaces.to(device), margin, scale).cpu()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, embeddings) for loss in (actual, expected))
    )


@pytest.mark.parametrize("subspaces", [[], [0], [1, 1, 1], [0, 1, 2], [-1, -1]])
def test_subspace_loss_without_both_kinds_of_pair_is_zero_and_in_the_graph(subspaces):
    embeddings = torch.randn(len(subspaces), 4, requires_grad=True)
    loss = moon.subspace_loss(embeddings, torch.tensor(subspaces, dtype=torch.long), 0.25, 16)
    loss.backward()
    assert loss == 0 and not embeddings.grad.any()


def test_memory_keeps_the_loss_live_on_one_subspace_and_forgets_bad_batches():
    loss, ones = moon.SubspaceLoss(num_subspaces=3, dimensions=8), torch.ones(5, dtype=torch.long)
    assert loss(torch.randn(5, 8), 0 * ones) == 0
    assert loss(torch.randn(5, 8), ones) > 0
    loss(torch.full((5, 8), math.nan), ones)
    assert loss.means.isfinite().all() and not loss.means[2].any()


def test_combination_index_follows_its_equation():
    size, ratio, objects, images = (
        [400, 9000, 50, math.nan],
        [2.0, 1.2, 4.0, math.nan],
        [900, 30, 8, 0],
        [30, 20, 8, 0],
    )
    expected = [
        math.sqrt(size[k]) / (ratio[k] - 3 / 7.2) * math.log(objects[k] / images[k])
        for k in range(3)
    ]
    np.testing.assert_allclose(
        moon.combination_index(size, ratio, objects, images), [*expected, math.nan]
    )
    columns = [
        torch.tensor(c[:3], dtype=torch.float64, requires_grad=True)
        for c in (size, ratio, objects, images)
    ]
    assert torch.autograd.gradcheck(moon.combination_index, columns)
    squares = moon.combination_index([100, 400], [1, 1], [9, 9], [3, 3])
    assert np.isfinite(squares).all() and squares[1] == pytest.approx(2 * squares[0])


def assert_same_with_gradient(actual, expected, x):
    pull = torch.randn(expected.shape)
    torch.testing.assert_close(actual.cpu(), expected, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(y.cpu(), x, pull) for y in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_rotated_position_sensitive_pooling_matches_picking_from_mmcv(device):
    x = torch.randn(2, 9 * 2, 12, 14, requires_grad=True)
    rois = torch.cat([torch.randint(2, (20, 1)), random_boxes(20, 56)], 1)
    full = mmcv.ops.roi_align_rotated(x, rois, 3, 0.25, 2, True, True)
    bins = [full[:, 2 * i : 2 * i + 2, i // 3, i % 3] for i in range(9)]
    ours = moon.ps_roi_align_rotated(x.to(device), rois.to(device), 3, 0.25, 2)
    assert_same_with_gradient(ours, torch.stack(bins, -1).view(20, 2, 3, 3), x)


def test_upright_position_sensitive_pooling_matches_torchvision(device):
    x = torch.randn(2, 9 * 2, 12, 14, requires_grad=True)
    rois = torch.cat([torch.randint(2, (20, 1)), enclosing(random_boxes(20, 56))], 1)
    channel_major = x.unflatten(1, (9, 2)).transpose(1, 2).flatten(1, 2)
    expected = torchvision.ops.ps_roi_align(channel_major, rois, 3, 0.25, 2)
    assert_same_with_gradient(
        moon.ps_roi_align(x.to(device), rois.to(device), 3, 0.25, 2), expected, x
    )


def test_projecting_after_pooling_is_position_sensitive_pooling():
    pooling, x = (
        moon.PositionSensitivePooling(in_channels=6),
        torch.randn(1, 6, 12, 14, requires_grad=True),
    )
    rois = F.pad(random_boxes(10, 56), (1, 0))
    literal = moon.ps_roi_align_rotated(pooling.thin_maps(x), rois, 7, 0.25, 2)
    assert_same_with_gradient(pooling(roi_align_rotated(x, rois, 7, 0.25, 2)), literal, x)


@pytest.mark.parametrize("norm", [True, False])
def test_folded_asymmetric_kernels_equal_unfolded_ones(norm):
    conv, x = moon.AsymmetricConv(5, norm=norm), torch.randn(2, 5, 7, 8, requires_grad=True)
    for parameter in conv.parameters():
        parameter.data.normal_(0, 0.3)
    conv(3 * x + 1)  # moves the running statistics
    assert_same_with_gradient(conv.eval()(x), conv.unfolded(x), x)


def test_crisscross_taps_lie_on_the_two_diagonals():
    conv, x = moon.CrisscrossConv(3), torch.randn(1, 3, 6, 7, requires_grad=True)
    padded, expected = F.pad(x, (1, 1, 1, 1)), 0
    for i in range(3):
        for weight, column in zip(conv.diagonals[..., i], (i, 2 - i), strict=True):
            expected += torch.einsum(
                "oc,bchw->bohw", weight, padded[..., i : i + 6, column : column + 7]
            )
    assert_same_with_gradient(conv(x), expected, x)


def test_self_expression_uses_only_other_rois_of_the_image_and_subspace():
    layer, features, guide = (
        moon.SelfExpressiveLayer(in_channels=8),
        torch.randn(2, 6, 4),
        torch.randn(2, 6, 8),
    )
    layer.threshold.data.zero_()
    subspaces = torch.tensor([[0, 0, 0, 1, -1, -1], [0, 1, 1, 2, 2, 2]])
    used = layer.coefficients(guide, subspaces)[0] != 0
    assert used.nonzero().tolist() == [[i, j] for i in range(3) for j in range(3) if i != j]
    rebuilt = layer(features, guide, subspaces)
    assert torch.equal(rebuilt[0, 3], features[0, 3]) and not torch.equal(
        rebuilt[0, 0], features[0, 0]
    )
    torch.testing.assert_close(layer(features[1:], guide[1:], subspaces[1:]), rebuilt[1:])


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("counts", "classes"), [([0, 0], 1), ([1, 0], 1), ([5, 5], 2), ([2500], 6)]
)
def test_odd_batches_train_every_parameter(counts, classes, precision, device):
    model = build_model(TINY, **{"model.precision": precision}).to(device)
    assert parameters_without_gradient(model, batch(counts, 3, classes=classes)) == []


@pytest.mark.parametrize("fast", [True, False])
def test_classes_read_one_branch_and_boxes_the_other(fast):
    model = build_model(TINY, fast)
    losses = losses_of(model, batch([6, 6], 3, classes=6))
    for name, own in (
        ("s1.loss_cls", "horizontal"),
        ("s1.loss_subspace", "horizontal"),
        ("s1.loss_bbox", "oriented"),
        ("s0.loss_bbox", None),
    ):
        model.zero_grad()
        losses[name].backward(retain_graph=True)
        reached = {
            k.split(".")[0]
            for k, p in model.branches.named_parameters()
            if p.grad is not None and p.grad.any()
        }
        assert reached == ({own} if own else {"horizontal", "oriented"}), name


def confident(model):
    for layer in model.rpn_head.rpn_cls, *(head.fc_cls for head in model.roi_head.bbox_head):
        layer.weight.data *= 50
    return model.eval()


def test_detections_do_not_depend_on_the_batch(device):
    model, data = confident(build_model(TINY)).to(device), batch([0, 0, 0], 3)
    with torch.no_grad():
        together = model.test_step(copy.deepcopy(data))[1].pred_instances
        alone = model.test_step({key: value[1:2] for key, value in data.items()})[0].pred_instances
    assert len(alone) > 0
    torch.testing.assert_close(together.bboxes, alone.bboxes, atol=1e-2, rtol=0)


@pytest.mark.parametrize("loss", [{"type": "mmdet.FocalLoss"}, {"type": "mmdet.GHMC"}])
def test_sigmoid_losses_learn_what_they_then_score(loss):
    loss, labels = moon.SigmoidRoILoss(loss=loss), torch.tensor([0, 2, 3, 3])
    logits = torch.zeros(4, 3, requires_grad=True)
    optimizer = torch.optim.Adam([logits], 0.3)
    for _ in range(40):
        optimizer.zero_grad()
        loss(logits, labels, torch.ones(4)).backward()
        optimizer.step()
    assert loss.get_activation(logits).argmax(1).tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([["a"], ["b"]], "no group holds c"),
        ([["a", "b"], ["c", "d"]], "unknown class 'd'"),
        ([["a", "b"], ["c", "A"]], "two groups"),
    ],
)
def test_wrong_groups_are_named(groups, message):
    head = {
        "type": "SubspaceBBoxHead",
        "num_classes": 3,
        "classes": "abc",
        "reg_predictor_cfg": {"type": "mmdet.Linear"},
        "cls_predictor_cfg": {"type": "mmdet.Linear"},
        "loss_cls": {"type": "mmdet.CrossEntropyLoss"},
        "loss_bbox": {"type": "mmdet.L1Loss"},
        "loss_subspace": {"type": "SubspaceLoss"},
    }
    with pytest.raises(ConfigError, match=message):
        MODELS.build(head | {"subspaces": groups, "bbox_coder": {"type": "DeltaXYWHTRBBoxCoder"}})
