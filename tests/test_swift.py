"""The swift models' head: its box code, its assignment and its detections."""

import math

import numpy as np
import pytest
import torch
from helpers import batch, build_model, losses_of, random_boxes, shapely_iou

from morcnn.errors import ConfigError
from morcnn.models.heads.assignment import Objects, assign
from morcnn.models.heads.box_code import CODE_SIZE, UPRIGHT_SQUARE, decode, encode
from morcnn.models.heads.grid import Grid, cell_rows
from morcnn.ops import paired_iou

SHAPES, STRIDES = [(12, 16), (6, 8), (3, 4)], (8, 16, 32)
CELLS = [
    ((column + 0.5) * stride, (row + 0.5) * stride, stride)
    for (rows, columns), stride in zip(SHAPES, STRIDES, strict=True)
    for row in range(rows)
    for column in range(columns)
]


def test_a_code_gives_back_its_box_however_that_is_written():
    boxes = random_boxes(500, sides=(1, 300)).double()
    boxes[:100, 3] = boxes[:100, 2]
    boxes[50:150, 4] = torch.randint(-4, 5, (100,)) * math.pi / 4
    cells = torch.tensor(CELLS).double()[torch.randint(len(CELLS), (500,))]
    codes = encode(boxes, cells)
    assert paired_iou(decode(codes, cells), boxes).min() > 0.999
    sideways = boxes[:, [0, 1, 3, 2, 4]] + torch.tensor([0, 0, 0, 0, math.pi / 2])
    torch.testing.assert_close(encode(sideways, cells), codes, atol=1e-5, rtol=0)


def test_a_code_without_a_direction_has_a_small_gradient():
    codes = torch.cat([torch.zeros(1, CODE_SIZE), 1e-4 * torch.randn(50, CODE_SIZE)])
    decode(codes.requires_grad_(), torch.tensor([4.0, 4.0, 8.0]))[:, 4].sum().backward()
    assert codes.grad.abs().max() < 1


def plain_assignment(logits, codes, objects, count):
    """{(object, place): quality}, cell by cell."""
    claims = []
    for number, (box, label, image) in enumerate(zip(*objects, strict=True)):
        x, y, w, h, angle = box.tolist()
        own = []
        for index, (cx, cy, stride) in enumerate(CELLS):
            near = max(abs(cx // stride - x // stride), abs(cy // stride - y // stride)) <= 2
            offset = complex(cx - x, cy - y) * np.exp(-1j * angle)
            if near and abs(offset.real) <= max(w / 2, 8) and abs(offset.imag) <= max(h / 2, 8):
                place = int(image) * len(CELLS) + index
                found = decode(codes[place], torch.tensor([cx, cy, stride]))
                iou = max(shapely_iou([found], [box])[0, 0], 0.01)
                own.append(
                    (float(logits[place, label].sigmoid()) ** 0.5 * iou**6, iou, place, number)
                )
        claims += sorted(own, reverse=True)[:count]
    won = [c for c in claims if c[1] == max(other[1] for other in claims if other[2] == c[2])]
    quality = {}
    for fitness, _, place, number in won:
        best_fitness, best_iou = np.max([c[:2] for c in won if c[3] == number], 0)
        quality[number, place] = fitness / best_fitness * best_iou
    return quality


def test_assignment_is_the_plain_one_and_serves_a_speck_in_a_corner(device):
    logits = torch.randn(2 * len(CELLS), 3)
    codes = torch.tensor(UPRIGHT_SQUARE) + 0.3 * torch.randn(len(logits), CODE_SIZE)
    boxes = torch.cat([torch.tensor([[127.0, 95, 2, 2, 0]]), random_boxes(15, 70, (6, 60))])
    objects = Objects(boxes, torch.randint(3, (16,)), torch.randint(2, (16,)))
    grid, moved = Grid(SHAPES, STRIDES, torch.device(device)), (x.to(device) for x in objects)
    places, quality = assign(logits.to(device), codes.to(device), grid, Objects(*moved), 4, 6)
    ours = {(i, int(places[i, j])): float(quality[i, j]) for i, j in quality.nonzero().tolist()}
    assert ours == pytest.approx(plain_assignment(logits, codes, objects, 4), rel=1e-2, abs=1e-6)
    assert quality[0].max() > 0


def test_the_head_learns_a_batchs_boxes_by_heart(device):
    head = build_model("swift-n_hituav").bbox_head.to(device)
    truths = [sample.gt_instances.to(device) for sample in batch([3, 0], classes=4)["data_samples"]]
    logits = [torch.full((2, 4, *shape), -5.0, device=device) for shape in SHAPES]
    start = torch.tensor(UPRIGHT_SQUARE, device=device)[:, None, None]
    codes = [start.repeat(2, 1, *shape) for shape in SHAPES]
    optimizer = torch.optim.Adam([x.requires_grad_() for x in logits + codes], 0.2)
    for _ in range(100):
        optimizer.zero_grad()
        sum(head.loss_by_feat(logits, codes, truths).values()).backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.975
    head.test_cfg.score_thr = 0.3
    with torch.no_grad():
        found, none = head.predict_by_feat(logits, codes, [{}, {}])
    iou = shapely_iou(truths[0].bboxes.tensor, found.bboxes)
    assert len(found) == 3 and len(none) == 0 and iou.max(1).min() > 0.9
    assert found.labels[iou.argmax(1)].tolist() == truths[0].labels.tolist()


def plain_vote(codes, scores, index, label):
    boxes = decode(codes, torch.tensor(CELLS))
    (x, y), side = boxes[index, :2], boxes[index, 2:4].prod().sqrt()
    votes, weights = [], []
    for other, (cx, cy, stride) in enumerate(CELLS):
        if max(abs(cx // stride - x // stride), abs(cy // stride - y // stride)) <= 1:
            box = boxes[other]
            shift, growth = math.dist(box[:2], (x, y)) / side, (box[2:4].prod().sqrt() / side).log()
            weights.append(scores[other, label] * math.exp(-(shift**2 + growth**2) / 0.3**2))
            offset, log_side = (box[:2] - torch.tensor([x, y])) / side, growth[None]
            votes.append(torch.cat([offset, log_side, codes[other, 3:]]))
    mean = torch.from_numpy(np.average(votes, 0, weights))
    return decode(mean, torch.tensor([x, y, side]))


def test_boxes_are_voted_on_by_their_like_neighbours_in_their_own_image(device):
    head = build_model("swift-n_hituav").bbox_head.to(device)
    logits = [torch.randn(2, 4, *shape) for shape in SHAPES]
    start = torch.tensor(UPRIGHT_SQUARE)[:, None, None]
    codes = [start + 0.3 * torch.randn(2, CODE_SIZE, *shape) for shape in SHAPES]
    moved = [x.to(device) for x in logits], [x.to(device) for x in codes]
    boxes = head.candidates(*moved, 30)[0][1].cpu()
    scores, rows = cell_rows(logits)[1].sigmoid(), cell_rows(codes)[1]
    best = scores.flatten().topk(30).indices.tolist()
    expected = torch.stack([plain_vote(rows, scores, *divmod(i, 4)) for i in best])
    assert paired_iou(boxes, expected).min() > 0.999
    head.test_cfg.vote_width = 0
    unvoted = head.candidates(*moved, 30)[0][1].cpu()
    alone = decode(rows, torch.tensor(CELLS))[[i // 4 for i in best]]
    assert paired_iou(unvoted, alone).min() > 0.999 > paired_iou(unvoted, boxes).median()


def test_a_batch_without_objects_only_lowers_scores(device):
    losses = losses_of(build_model("swift-n_hituav").to(device), batch([0, 0], channels=3))
    assert losses["loss_cls"] > 0 and losses["loss_iou"] == losses["loss_code"] == 0


@pytest.mark.parametrize("key", ["test_cfg.min_bbox_size", "test_cfg.nms.type", "train_cfg.debug"])
def test_a_setting_that_the_head_lacks_is_refused(key):
    with pytest.raises(ConfigError, match="SwiftHead"):
        build_model("swift-n_hituav", **{f"model.{key}": 1})
