"""The batched stages against mmdet's and MMRotate's own."""

import pytest
import torch
from helpers import batch, build_model, instances, losses_of, random_boxes
from mmdet.structures.bbox import HorizontalBoxes, get_box_tensor
from mmengine.structures import InstanceData
from mmrotate.registry import TASK_UTILS
from mmrotate.structures.bbox import RotatedBoxes

from morcnn.fast import coding, sampling
from morcnn.fast.batches import Boxes
from morcnn.ops import paired_iou
from morcnn.ops.boxes import enclosing, from_horizontal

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
        stock_priors, priors = (
            HorizontalBoxes(enclosing(priors)),
            from_horizontal(enclosing(priors)),
        )
    expected = coder.encode(stock_priors, RotatedBoxes(boxes))
    torch.testing.assert_close(coding.encode(coder, priors, boxes), expected, atol=1e-3, rtol=1e-4)
    deltas = 0.5 * torch.randn_like(expected)
    expected = get_box_tensor(coder.decode(stock_priors, deltas.clone(), max_shape=(200, 300)))
    expected = from_horizontal(expected) if expected.shape[1] == 4 else expected
    decoded = coding.decode(coder, priors, deltas, torch.tensor([300.0, 200.0]))
    large = expected[:, 2:4].amin(1) > 1
    assert paired_iou(decoded, expected)[large].min() > 0.999


@pytest.mark.parametrize("horizontal", [True, False])
def test_assignment_matches_mmdet_in_any_number_of_chunks(horizontal, device, monkeypatch):
    monkeypatch.setitem(sampling._PAIRS_AT_ONCE, device, 30_000)
    calculator = "RBbox2HBboxOverlaps2D" if horizontal else "RBboxOverlaps2D"
    thresholds = {"pos_iou_thr": 0.6, "neg_iou_thr": 0.3, "min_pos_iou": 0.3}
    assigner = TASK_UTILS.build(
        {"type": "mmdet.MaxIoUAssigner", "iou_calculator": {"type": calculator}, **thresholds}
    )
    objects = [instances(count, extent=100) for count in (40, 0, 3)]
    priors = enclosing(random_boxes(2000)) if horizontal else random_boxes(2000)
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


@pytest.mark.parametrize("fast", [True, False])
def test_each_supervision_head_learns_its_own_labels_and_stream(fast):
    model, data = build_model("morcnn_tiny_demo", fast), batch([3, 3])
    for sample in data["data_samples"]:
        sample.visible_instances, sample.infrared_instances = instances(0), instances(2)
    losses = losses_of(model, data)
    assert losses["loss_bbox_visible"] == 0 < losses["loss_bbox_infrared"]
    losses["loss_cls_infrared"].backward()
    reached = {name for name, p in model.named_parameters() if p.grad is not None and p.grad.any()}
    assert {f"roi_head.supervision.infrared.laterals.{i}.weight" for i in range(4)} <= reached
    assert not any("visible" in name or name.startswith(("neck", "fusion")) for name in reached)
