"""The batched stages against mmdet's and MMRotate's own."""

import copy

import pytest
import torch
from helpers import batch, build_model, instances, losses_of, random_boxes
from mmdet.structures.bbox import HorizontalBoxes, get_box_tensor
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS, TASK_UTILS
from mmrotate.structures.bbox import RotatedBoxes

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
    assert len(samples.index.unique()) == 32
    assert (assigned[0, samples.index[samples.positive]] == 0).all()


def stock_twin(options, device):
    """Our one-stream detector, and mmdet's with the same weights."""
    one_stream = {
        "model.backbone": {
            "_delete_": True,
            "type": "LSKBackbone",
            "widths": [16, 32, 48, 64],
            "depths": [1] * 4,
            "dropout": 0,
            "drop_path": 0,
        },
        "model.fusion": None,
        "model.precision": "float32",
        "model.roi_head.stream_channels": None,
    }
    cfg = load_config("morcnn_tiny_demo", one_stream | options).model
    ours = MODELS.build(copy.deepcopy(cfg))
    ours.init_weights()
    for layer in ours.rpn_head.rpn_cls, ours.rpn_head.rpn_reg, ours.roi_head.bbox_head.fc_cls:
        layer.weight.data *= 30  # scores far enough apart that rounding cannot reorder them
    ours.roi_head.bbox_head.fc_cls.bias.data[-1] = 3  # RoIs off the image would all tie
    own_options = "stream_channels", "visible_weight", "infrared_weight"
    cfg.roi_head = {k: v for k, v in cfg.roi_head.items() if k not in own_options} | {
        "type": "mmdet.StandardRoIHead"
    }
    stock = MODELS.build(
        {k: v for k, v in cfg.items() if k not in ("fusion", "precision")}
        | {"type": "mmdet.FasterRCNN"}
    )
    stock.load_state_dict(ours.state_dict())
    # mmcv's RoI align misreads channels_last maps.
    stock.neck.register_forward_hook(lambda _, __, maps: tuple(x.contiguous() for x in maps))
    return ours.to(device), stock.to(device)


def test_losses_and_gradients_match_stock_oriented_rcnn(device):
    everything = {f"model.train_cfg.{stage}.sampler.num": 10_000 for stage in ("rpn", "rcnn")}
    ours, stock = stock_twin(everything, device)
    data = batch([4, 0], channels=3)
    mine, theirs = (
        model.parse_losses(losses_of(model, copy.deepcopy(data)))[1] for model in (ours, stock)
    )
    for name, value in mine.items():
        torch.testing.assert_close(value, theirs[name], atol=1e-4, rtol=1e-3)
    (mine["loss"] + theirs["loss"]).backward()
    for (name, p), q in zip(ours.named_parameters(), stock.parameters(), strict=True):
        assert (p.grad - q.grad).norm() <= 0.01 * q.grad.norm() + 1e-5, name


def test_detections_match_stock_oriented_rcnn(device):
    ours, stock = stock_twin({}, device)
    data = batch([0, 0], channels=3)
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


def test_supervision_is_the_weighted_sum_of_four_stock_losses():
    model = build_model("morcnn_tiny_demo", **{"model.train_cfg.rcnn.sampler.num": 1000})
    head, data = model.roi_head, model.data_preprocessor(batch([3]), True)
    pyramid, streams = model.features(data["inputs"])
    proposals, truth = (
        InstanceData(bboxes=random_boxes(50, 64)),
        data["data_samples"][0].gt_instances,
    )
    ours = head.loss(pyramid, [proposals], data["data_samples"], streams)
    proposals = InstanceData(priors=RotatedBoxes(proposals.bboxes))
    sampled = head.bbox_sampler.sample(
        head.bbox_assigner.assign(proposals, truth), proposals, truth
    )
    rois, own = torch.nn.functional.pad(sampled.priors.tensor, (1, 0)), head.supervision["visible"]
    total = 0
    for lateral, align, (x, _) in zip(
        own.laterals, head.bbox_roi_extractor.roi_layers, streams, strict=True
    ):
        outputs = own.bbox_head(align(lateral(x).contiguous(), rois))
        parts = own.bbox_head.loss_and_target(*outputs, rois, [sampled], head.train_cfg)[
            "loss_bbox"
        ]
        total += parts["loss_cls"] + parts["loss_bbox"]
    torch.testing.assert_close(ours["loss_cls_visible"] + ours["loss_bbox_visible"], 0.0625 * total)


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
