"""A replayed CUDA graph gives what the same model gives without one."""

import copy

import pytest
import torch
from helpers import batch, build_model, losses_of
from mmdet.models.backbones import ResNet
from mmengine.structures import InstanceData

from morcnn import accelerate
from morcnn.fast.batches import Boxes
from morcnn.fast.state import State
from morcnn.fast.takeover import Unsupported

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
EVERY_SAMPLE = {f"model.train_cfg.{stage}.sampler.num": 10_000 for stage in ("rpn", "rcnn")}
MODELS = {
    "morcnn_tiny_demo": (6, EVERY_SAMPLE),
    "moon_tiny_demo": (3, EVERY_SAMPLE),
    "swift-s_msrs": (6, {}),
}


@pytest.fixture(autouse=True)
def _true_float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def twins(name, **options):
    """With graphs and without."""
    graphed = build_model(name, **MODELS[name][1], **options).cuda()
    return graphed, accelerate(copy.deepcopy(graphed), cuda_graphs=False)


def recorded(model):
    graphs = model.extract_feat.graphs
    return graphs.key[0].__name__, len(graphs.recordings)


def assert_same_gradients(graphed, eager):
    """A bias before a BatchNorm has a gradient of rounding errors alone."""
    rounding = 1e-5 * torch.nn.utils.get_total_norm([q.grad for q in eager.parameters()])
    for (name, p), q in zip(graphed.named_parameters(), eager.parameters(), strict=True):
        assert (p.grad - q.grad).norm() <= 0.01 * q.grad.norm() + rounding, name


@needs_gpu
@pytest.mark.parametrize("name", MODELS)
def test_training_gives_the_eager_losses_gradients_and_statistics(name):
    graphed, eager = twins(name)
    for step, count in enumerate([0, 1, 2, 3, 40, 5, 0, 33]):  # gradients accumulate
        awaiting = 1 + (step == 5)  # two losses may await one backward pass
        batches = [batch([count, 3], MODELS[name][0], classes=3) for _ in range(awaiting)]
        found = []
        for model in graphed, eager:
            found.append([losses_of(model, copy.deepcopy(own)) for own in batches])
            sum(model.parse_losses(losses)[0] for losses in found[-1]).backward()
        torch.testing.assert_close(*found, rtol=2e-3, atol=1e-4)
    assert recorded(graphed) == ("_one_stage" if "swift" in name else "_two_stages", 2)
    assert_same_gradients(graphed, eager)
    torch.testing.assert_close(graphed.state_dict(), eager.state_dict(), rtol=1e-4, atol=1e-4)


@needs_gpu
@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_prediction_follows_new_images_weights_and_settings(name):
    models = twins(name)
    for step in range(16):
        data, found = batch([0, 0], MODELS[name][0]), []
        for model in models:
            head = model.bbox_head if "swift" in name else model.roi_head
            head.test_cfg.score_thr = 0
            if step == 5:
                for p in model.neck.parameters():
                    p.data.mul_(1.1)
            if step == 7 and "swift" not in name:
                model.rpn_head.test_cfg.max_per_img = 3
            samples = model.eval().test_step(copy.deepcopy(data))
            found.append([sample.pred_instances.scores[:20] for sample in samples])
        torch.testing.assert_close(*found)
    assert recorded(models[0]) == ("maps" if "swift" in name else "_candidates", 1)


@needs_gpu
def test_a_head_that_waits_for_the_gpu_leaves_the_backbone_recorded():
    ratio = {"model.roi_head.bbox_roi_extractor.roi_layer.sampling_ratio": 0}
    graphed, eager = twins("morcnn_tiny_demo", **ratio)
    for _ in range(8):
        data = batch([2, 3])
        for model in graphed, eager:
            model.parse_losses(losses_of(model, copy.deepcopy(data)))[0].backward()
    assert recorded(graphed) == ("maps", 1)
    assert any("waits for the GPU" in line for line in graphed.fast_path.said)
    assert_same_gradients(graphed, eager)


@needs_gpu
def test_a_replay_reads_each_new_draw_of_modality_dropout():
    models, data = twins("morcnn_tiny_demo", **{"model.modality_dropout": 0.9}), batch([2, 2])
    for step in range(7):
        values = []
        for model in models:
            torch.manual_seed(step)
            losses = losses_of(model, copy.deepcopy(data))
            model.parse_losses(losses)[0].backward()
            values.append(losses["loss_rpn_cls"].item())
        assert values[0] == pytest.approx(values[1], rel=1e-4)
    assert recorded(models[0]) == ("_two_stages", 1)


def test_filler_boxes_change_no_loss_of_the_swift_head():
    head = build_model("swift-n_ssdd", fast=False).bbox_head
    outputs = head([torch.randn(2, 64, side, side) for side in (8, 4, 2)])
    real = [sample.gt_instances for sample in batch([3, 0])["data_samples"]]
    for own in real:
        own.labels = torch.zeros_like(own.labels)
    boxes, labels = Boxes.from_instances(real, 32)
    padded = [InstanceData(bboxes=boxes[i], labels=labels[i].clamp(min=0)) for i in range(2)]
    torch.testing.assert_close(
        head.loss_by_feat(*outputs, padded), head.loss_by_feat(*outputs, real)
    )


def test_a_state_notices_what_a_replay_would_skip():
    backbone = ResNet(18, base_channels=4)
    for change in (
        backbone.layer3[0].bn1.eval,
        backbone.double,
        lambda: setattr(backbone.bn1, "momentum", 0.5),
    ):
        before = State([backbone])
        assert State([backbone]) == before
        change()
        assert State([backbone]) != before
    with (
        backbone.layer2[1].conv1.register_forward_hook(print),
        pytest.raises(Unsupported, match="hook"),
    ):
        State([backbone])
    with pytest.raises(Unsupported, match="with_cp"):
        State([ResNet(18, base_channels=4, with_cp=True)])


def test_a_state_notices_a_heads_settings_at_any_depth():
    model = build_model("morcnn_tiny_demo")
    heads, roi_head = [model.rpn_head, model.roi_head], model.roi_head
    for part, name in (
        (model.rpn_head.test_cfg.nms, "iou_threshold"),
        (roi_head.bbox_assigner, "pos_iou_thr"),
        (roi_head.bbox_head.loss_cls, "loss_weight"),
    ):
        before = State([], heads)
        losses_of(model, batch([2]))
        assert State([], heads) == before
        setattr(part, name, 0.625)
        assert State([], heads) != before
