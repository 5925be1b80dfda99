"""The batched stages against mmdet's and MMRotate's own."""

import copy

import pytest
import torch
from helpers import batch, build_model, instances, losses_of, random_boxes
from mmdet.structures.bbox import HorizontalBoxes, get_box_tensor
from mmengine.structures import InstanceData
from mmrotate.registry import TASK_UTILS
from mmrotate.structures.bbox import RotatedBoxes

from benchmarks.stock import stock_model
from morcnn.engine.config import load_config
from morcnn.errors import ConfigError
from morcnn.models.heads import coding, sampling
from morcnn.models.heads.batches import Boxes
from morcnn.ops import paired_iou, rotated_iou
from morcnn.ops.boxes import from_upright, hull

TURNING = {"angle_version": "le90", "edge_swap": True, "target_stds": [0.1, 0.1, 0.2, 0.2, 0.1]}
CODERS = [
    {"type": "MidpointOffsetCoder", "angle_version": "le90", "target_stds": [1, 1, 1, 1, 0.5, 0.5]},
    {"type": "DeltaXYWHHBBoxCoder"},
    {"type": "DeltaXYWHTHBBoxCoder", "norm_factor": 2, **TURNING},
    {"type": "DeltaXYWHTRBBoxCoder", "proj_xy": True, **TURNING},
]


@pytest.mark.parametrize("cfg", CODERS, ids=lambda cfg: cfg["type"])
def test_coding_matches_the_stock_coder(cfg):
    coder, priors, boxes = TASK_UTILS.build(cfg), random_boxes(300), random_boxes(300)
    boxes[:20, 4] = 0
    stock_priors = RotatedBoxes(priors)
    if "TRB" not in cfg["type"]:
        stock_priors, priors = HorizontalBoxes(hull(priors)), from_upright(hull(priors))
    expected = coder.encode(stock_priors, RotatedBoxes(boxes))
    torch.testing.assert_close(coding.encode(coder, priors, boxes), expected, atol=1e-3, rtol=1e-4)
    deltas = 0.5 * torch.randn_like(expected)
    expected = get_box_tensor(coder.decode(stock_priors, deltas.clone(), max_shape=(200, 300)))
    expected = from_upright(expected) if expected.shape[1] == 4 else expected
    decoded = coding.decode(coder, priors, deltas, torch.tensor([300.0, 200.0]))
    large = expected[:, 2:4].amin(1) > 1
    assert paired_iou(decoded, expected)[large].min() > 0.999


@pytest.mark.parametrize("upright", [True, False])
def test_assignment_matches_mmdet_in_any_number_of_chunks(upright, device, monkeypatch):
    monkeypatch.setitem(sampling._PAIRS_AT_ONCE, device, 30_000)
    calculator = "RBbox2HBboxOverlaps2D" if upright else "RBboxOverlaps2D"
    thresholds = {"pos_iou_thr": 0.6, "neg_iou_thr": 0.3, "min_pos_iou": 0.3}
    assigner = TASK_UTILS.build(
        {"type": "mmdet.MaxIoUAssigner", "iou_calculator": {"type": calculator}, **thresholds}
    )
    objects = [instances(count, extent=100) for count in (40, 0, 3)]
    priors = hull(random_boxes(2000)) if upright else random_boxes(2000)
    valid = torch.rand(3, 2000) > 0.2
    padded = Boxes.from_instances([own.to(device) for own in objects])
    ours = sampling.assign(
        assigner, priors.expand(3, -1, -1).to(device), valid.to(device), padded
    ).cpu()
    assert (ours[~valid] == sampling.UNUSED).all() and (ours >= 0).sum() > 40
    for own, mask, mine in zip(objects, valid, ours, strict=True):
        stock = assigner.assign(InstanceData(priors=priors[mask]), own)
        assert mine[mask].tolist() == (stock.gt_inds - 1).tolist()


@pytest.mark.parametrize(
    ("positives", "background", "expected"),
    [(50, 100, (8, 24)), (3, 100, (3, 29)), (50, 2, (8, 2)), (0, 0, (0, 0))],
)
def test_sampling_fills_its_quotas(positives, background, expected):
    sampler = TASK_UTILS.build({"type": "mmdet.RandomSampler", "num": 32, "pos_fraction": 0.25})
    assigned = torch.tensor(
        [[0] * positives + [sampling.BACKGROUND] * background + [sampling.UNUSED] * 40]
    )
    samples = sampling.draw(sampler, assigned, Boxes.from_instances([instances(1)]))
    assert (samples.positive.sum(), (samples.labels == sampling.BACKGROUND).sum()) == expected
    assert len(samples.priors.unique()) == 32
    assert (assigned[0, samples.priors[samples.positive]] == 0).all()


def stock_twin(options, device):
    """MO R-CNN, and the same weights under mmdet's heads and mmcv's ops."""
    ours = build_model("morcnn_tiny_demo", **options)
    for layer in ours.rpn_head.rpn_cls, ours.rpn_head.rpn_reg, ours.roi_head.bbox_head.fc_cls:
        layer.weight.data *= 30  # scores far enough apart that rounding cannot reorder them
    ours.roi_head.bbox_head.fc_cls.bias.data[-1] = 3  # RoIs off the image would all tie
    stock = stock_model(load_config("morcnn_tiny_demo", options).model, ours)
    return ours.to(device), stock.to(device)


def test_losses_and_gradients_match_the_stock_stack(device):
    everything = {f"model.train_cfg.{stage}.sampler.num": 10_000 for stage in ("rpn", "rcnn")}
    ours, stock = stock_twin(everything, device)
    for model in ours, stock:
        # Of 78,000 units one can lie within rounding of zero, where a ReLU's gradient jumps.
        model.roi_head.bbox_head.relu = torch.nn.GELU()
    data = batch([4, 0], size=(96, 128))
    mine, theirs = (
        model.parse_losses(losses_of(model, copy.deepcopy(data)))[1] for model in (ours, stock)
    )
    for name, value in mine.items():
        torch.testing.assert_close(value, theirs[name], atol=1e-4, rtol=1e-3)
    (mine["loss"] + theirs["loss"]).backward()
    for name, p in ours.named_parameters():
        q = stock.get_parameter(name)
        assert (p.grad - q.grad).norm() <= 0.01 * q.grad.norm() + 1e-5, name


def test_detections_match_the_stock_stack(device):
    ours, stock = stock_twin({}, device)
    data = batch([0, 0], size=(96, 128))
    with torch.no_grad():
        results = [model.eval().test_step(copy.deepcopy(data)) for model in (ours, stock)]
    for mine, theirs in zip(*results, strict=True):
        mine, theirs = mine.pred_instances, theirs.pred_instances
        assert len(mine) == len(theirs) > 5
        same = (rotated_iou(mine.bboxes, theirs.bboxes) > 0.999) & (
            mine.labels[:, None] == theirs.labels
        )
        assert same.any(1).all()
        torch.testing.assert_close(mine.scores, theirs.scores, atol=1e-4, rtol=0)


def test_each_supervision_head_learns_its_own_labels_and_stream():
    model, data = build_model("morcnn_tiny_demo"), batch([3, 3])
    for sample in data["data_samples"]:
        sample.visible_instances, sample.infrared_instances = instances(0), instances(2)
    losses = losses_of(model, data)
    assert losses["loss_bbox_visible"] == 0 < losses["loss_bbox_infrared"]
    losses["loss_cls_infrared"].backward()
    reached = {name for name, p in model.named_parameters() if p.grad is not None and p.grad.any()}
    assert {f"roi_head.supervision.infrared.laterals.{i}.weight" for i in range(4)} <= reached
    assert not any("visible" in name or name.startswith(("neck", "fusion")) for name in reached)


@pytest.mark.parametrize(
    "option",
    [
        {"model.train_cfg.rcnn.sampler.neg_pos_ub": 3},
        {"model.roi_head.bbox_head.bbox_coder.proj_xy": False},
        {"model.rpn_head.num_convs": 2},
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(option):
    with pytest.raises(ConfigError, match="use mmdet"):
        build_model("morcnn_tiny_demo", **option)
