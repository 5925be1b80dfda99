"""Whatever a user changes on a part, the fast path gives what mmdet's own code gives."""

import contextlib
import copy
import functools
import inspect
import io
import sys
from pathlib import Path

import pytest
import torch
from helpers import batch, build_model, losses_of, random_boxes, shapely_iou, write
from mmdet.models.roi_heads.bbox_heads import BBoxHead, bbox_head
from mmengine import Config, ConfigDict
from mmrotate.models.dense_heads import OrientedRPNHead, oriented_rpn_head
from mmrotate.models.losses import RotatedIoULoss
from mmrotate.registry import MODELS
from torch import nn
from torch.nn.modules.module import register_module_forward_hook

from morcnn import accelerate
from morcnn.engine.config import load_config
from morcnn.errors import ConfigError
from morcnn.fast import sources
from morcnn.fast.repairs import repair
from morcnn.models.heads import sms
from morcnn.ops import rotated_iou

# With room for every anchor and proposal, chance plays no part.
EVERYTHING = {
    "train_cfg.rpn.sampler.num": 4000,
    "train_cfg.rcnn.sampler.num": 400,
    "train_cfg.rpn_proposal.max_per_img": 40,
    "test_cfg.rpn.max_per_img": 40,
}
PAIR, ONE = "morcnn_tiny_demo", "moon_tiny_demo"


@functools.cache
def shipped(name):
    return load_config(name, {f"model.{key}": value for key, value in EVERYTHING.items()}).model


def config(name=PAIR, **changes):
    cfg = Config({"model": copy.deepcopy(shipped(name))})
    cfg.merge_from_dict({f"model.{key}": value for key, value in changes.items()})
    cfg.model.precision = "float32"
    return cfg.model


def under_faster_rcnn(cfg):
    """The same network with nothing of ours between mmdet's detector and its heads but SMS."""
    cfg, widths = copy.deepcopy(cfg), list(cfg.backbone.widths)
    cfg.type, cfg.roi_head.stream_channels = "mmdet.FasterRCNN", widths
    cfg.neck = [{**part, "in_channels": widths} for part in (cfg.pop("fusion"), cfg.neck)]
    del cfg["precision"], cfg.test_cfg.rpn["least_objectness"]
    return cfg


def built(cfg):
    torch.manual_seed(0)
    model = MODELS.build(copy.deepcopy(cfg))
    model.init_weights()
    for name, layer in model.named_modules():
        if name.endswith(("rpn_cls", "rpn_reg", "fc_cls", "fc_reg")):
            layer.weight.data *= 30  # scores far enough apart that rounding cannot reorder them
        if name.endswith("fc_cls"):
            layer.bias.data[-1] = 3  # RoIs off the image would all tie
    return model


def twins(cfg, device="cpu"):
    """A model off the fast path, its copy on it, and the copy's log."""
    stock, log = built(cfg).to(device), []
    fast = accelerate(copy.deepcopy(stock), precision="float32", log=lambda line: log.append(line))
    return repair(stock), fast, log


def scenes(model):
    torch.manual_seed(1)
    data = batch([4, 0], 6 if hasattr(model.backbone, "infrared") else 3, (70, 90))
    for sample in data["data_samples"]:
        sample.set_metainfo({"scale_factor": (0.5, 0.5)})
    return data


def outcome(model, data, training):
    torch.manual_seed(2)
    if training:
        return model.parse_losses(losses_of(model.train(), copy.deepcopy(data)))[1]
    with torch.no_grad():
        return [sample.pred_instances for sample in model.eval().test_step(copy.deepcopy(data))]


def assert_same_detections(expected, found):
    for theirs, ours in zip(expected, found, strict=True):
        assert len(ours) == len(theirs)
        same = rotated_iou(theirs.bboxes, ours.bboxes) > 0.998
        assert (same & (theirs.labels[:, None] == ours.labels)).any(1).all()
        torch.testing.assert_close(ours.scores, theirs.scores, atol=2e-4, rtol=0)


def assert_agree(stock, fast):
    """Returns stock's losses and scores, by which to tell that a change took effect."""
    data = scenes(stock)
    found = [outcome(model, data, False) for model in (stock, fast)]
    assert_same_detections(*found)
    losses = [outcome(model, data, True) for model in (stock, fast)]
    torch.testing.assert_close(
        dict(losses[1]), dict(losses[0]), atol=2e-4, rtol=1e-3, check_dtype=False
    )
    return [x.sum().item() for x in (*losses[0].values(), *(own.scores for own in found[0]))]


@pytest.mark.parametrize("name", [PAIR, ONE, "stock"])
def test_losses_gradients_and_detections_are_stock(name, device):
    stock, fast, log = twins(
        under_faster_rcnn(config()) if name == "stock" else config(name), device
    )
    for model in stock, fast:
        for module in model.roi_head.modules():
            if hasattr(module, "relu"):  # one unit of many can lie within rounding of zero
                module.relu = nn.GELU()
    assert_agree(stock, fast)
    assert sum(map(len, outcome(stock, scenes(stock), False))) > 5
    for model in stock, fast:
        outcome(model, scenes(model), True)["loss"].backward()
    for key, p in fast.named_parameters():
        expected = stock.get_parameter(key).grad
        assert (p.grad - expected).norm() <= 0.01 * expected.norm() + 1e-5, key
    assert len(log) == 1 and "the RPN, the RoI head" in log[0]


def test_morcnn_is_its_parts_under_faster_rcnn():
    ours, stock = built(config()), built(under_faster_rcnn(config()))
    names = {"fusion.": "neck.0.", "neck.": "neck.1."}
    renamed = {
        next((new + k.removeprefix(old) for old, new in names.items() if k.startswith(old)), k): v
        for k, v in ours.state_dict().items()
    }
    stock.load_state_dict(renamed)
    assert_agree(stock, accelerate(ours, log=len))
    assert outcome(stock, scenes(stock), True)["loss_cls_infrared"] > 0


def test_moons_baseline_is_mmrotates_roi_transformer():
    plain = {"decoupled": False, "loss_subspace": None, "subspace_regression": None}
    cfg = config(ONE, **{"branches": None, "roi_head.pooling": None, "roi_head.bbox_head": plain})
    ours, head = built(cfg), cfg.roi_head
    rotated = head.bbox_roi_extractor
    layer = {"type": "RoIAlign", "output_size": 5, "sampling_ratio": 1}
    cfg.roi_head = {
        "type": "mmdet.CascadeRoIHead",
        "num_stages": 2,
        "stage_loss_weights": [1, 1],
        "bbox_roi_extractor": [
            {**rotated, "type": "mmdet.SingleRoIExtractor", "roi_layer": layer},
            rotated,
        ],
        "bbox_head": [head.roi_learner, head.bbox_head],
    }
    cfg.train_cfg.rcnn = [copy.deepcopy(cfg.train_cfg.rcnn) for _ in range(2)]
    cfg.train_cfg.rcnn[0].assigner.iou_calculator.type = "RBbox2HBboxOverlaps2D"
    cfg.neck.in_channels = cfg.backbone.widths
    for proposals in cfg.train_cfg.rpn_proposal, cfg.test_cfg.rpn:
        del proposals["nms_pre_total"]
    del cfg["precision"], cfg["branches"]
    stock, fast, log = twins(ConfigDict(cfg, type="mmdet.CascadeRCNN"))
    for model in stock, fast:
        model.load_state_dict(ours.state_dict())
    for other in fast, ours, accelerate(copy.deepcopy(ours), log=len):
        assert_agree(copy.deepcopy(stock), other)
    assert len(log) == 1


def replacing(kind, **options):
    return {"_delete_": True, "type": kind, **options}


def stage_changes(stage):
    changes = {
        "assigner.pos_iou_thr": 0.55,
        "assigner.neg_iou_thr": [0.2, (0.05, 0.3), 0.0],
        "assigner.min_pos_iou": 0.1,
        "assigner.match_low_quality": stage == "rcnn",
        "assigner.gt_max_assign_all": False,
        "assigner.ignore_iof_thr": 0.5,
        "assigner.gpu_assign_thr": 1,
        "sampler": replacing("mmdet.PseudoSampler"),
        "sampler.pos_fraction": 0.0,
        "sampler.neg_pos_ub": 1000,
        "sampler.add_gt_as_proposals": False,
        "pos_weight": 10,
    }
    return {f"train_cfg.{stage}.{key}": value for key, value in changes.items()}


def proposal_changes(key):
    changes = {
        "nms_pre": [5, -1],
        "nms_pre_total": 20,
        "least_objectness": [0.5, 1],
        "max_per_img": 7,
        "min_bbox_size": [20, -1],
        "nms.iou_threshold": 0.3,
        "nms.class_agnostic": True,
        "nms.offset": 1,
        "nms": {"type": "soft_nms", "iou_threshold": 0.3},
    }
    return {f"{key}.{name}": value for name, value in changes.items()}


HEAD, EXTRACTOR = "roi_head.bbox_head", "roi_head.bbox_roi_extractor"
CHANGES = {
    **stage_changes("rpn"),
    **stage_changes("rcnn"),
    **proposal_changes("train_cfg.rpn_proposal"),
    **proposal_changes("test_cfg.rpn"),
    "train_cfg.rpn.allowed_border": [0, 8],
    "train_cfg.rpn.assigner.iou_calculator.dtype": "fp16",
    "train_cfg.rcnn.assigner.iou_calculator.type": "FakeRBboxOverlaps2D",
    "test_cfg.rcnn.score_thr": [0.3, 0],
    "test_cfg.rcnn.max_per_img": [3, -1],
    "test_cfg.rcnn.nms.iou_threshold": 0.6,
    "test_cfg.rcnn.nms.class_agnostic": True,
    "test_cfg.rcnn.nms.clockwise": False,
    "rpn_head.num_convs": 2,
    "rpn_head.feat_channels": 8,
    "rpn_head.anchor_generator.scales": ([3, 6],),
    "rpn_head.anchor_generator.ratios": ([0.3, 1.0],),
    "rpn_head.anchor_generator.center_offset": 0.5,
    "rpn_head.anchor_generator.base_sizes": ([3, 5, 9, 17, 33],),
    "rpn_head.bbox_coder.target_means": ([0.1] * 6,),
    "rpn_head.bbox_coder.target_stds": ([0.5] * 6,),
    "rpn_head.bbox_coder.angle_version": "le135",
    "rpn_head.loss_cls": replacing("mmdet.FocalLoss"),
    "rpn_head.loss_cls.use_sigmoid": False,
    "rpn_head.loss_cls.loss_weight": 3,
    "rpn_head.loss_bbox": replacing("mmdet.L1Loss"),
    "rpn_head.loss_bbox.beta": 1.0,
    "rpn_head.loss_bbox.loss_weight": 3,
    "roi_head.visible_weight": [0, 2],
    f"{EXTRACTOR}.finest_scale": 8,
    f"{EXTRACTOR}.type": "mmdet.GenericRoIExtractor",
    f"{EXTRACTOR}.roi_layer.sampling_ratio": [0, 2],
    f"{EXTRACTOR}.roi_layer.clockwise": False,
    f"{EXTRACTOR}.roi_layer.aligned": False,
    HEAD: [
        {"type": "mmdet.Shared4Conv1FCBBoxHead", "conv_out_channels": 4},
        {
            "type": "mmdet.Shared4Conv1FCBBoxHead",
            "conv_out_channels": 4,
            "norm_cfg": {"type": "BN"},
        },
        {"reg_decoded_bbox": True, "loss_bbox": replacing("GDLoss", loss_type="kld")},
        {"reg_decoded_bbox": True, "loss_bbox": replacing("RotatedIoULoss")},
        {
            "type": "RotatedShared2FCBBoxHead",
            "loss_bbox_type": "kfiou",
            "loss_bbox": replacing("KFLoss"),
        },
    ],
    f"{HEAD}.with_avg_pool": True,
    f"{HEAD}.reg_class_agnostic": False,
    f"{HEAD}.cls_predictor_cfg.type": "mmdet.NormedLinear",
    f"{HEAD}.bbox_coder.target_means": ([0.1] * 5,),
    f"{HEAD}.bbox_coder.target_stds": ([0.3] * 5,),
    f"{HEAD}.bbox_coder.angle_version": "oc",
    f"{HEAD}.bbox_coder.norm_factor": 2,
    f"{HEAD}.bbox_coder.edge_swap": False,
    f"{HEAD}.bbox_coder.proj_xy": False,
    f"{HEAD}.bbox_coder.add_ctr_clamp": True,
    f"{HEAD}.loss_cls": replacing("mmdet.SeesawLoss", num_classes=5),
    f"{HEAD}.loss_cls.class_weight": ([1, 2, 3, 4, 5, 0.5],),
    f"{HEAD}.loss_cls.ignore_index": 5,
    f"{HEAD}.loss_cls.use_sigmoid": True,
    f"{HEAD}.loss_bbox": replacing("mmdet.BalancedL1Loss"),
    f"{HEAD}.loss_bbox.beta": 0.1,
    f"{HEAD}.loss_bbox.loss_weight": 3,
}
MOON_CHANGES = {
    "train_cfg.rcnn.pos_weight": 10,
    "train_cfg.rcnn.assigner.pos_iou_thr": 0.6,
    "train_cfg.rcnn.sampler.add_gt_as_proposals": False,
    "train_cfg.rpn_proposal.nms_pre_total": 15,
    "test_cfg.rpn.nms_pre_total": 15,
    "rpn_head.bbox_coder.clip_border": False,
    "roi_head.stage_loss_weights": ([2, 0.5],),
    "roi_head.roi_learner.reg_class_agnostic": False,
    "roi_head.roi_learner.loss_cls": replacing("SigmoidRoILoss", loss={"type": "mmdet.GHMC"}),
    "roi_head.pooling": None,
    "branches.decouple": False,
}


def cases(name, changes):
    """A list holds several values to try, and a tuple one value that is itself a list."""
    for key, values in changes.items():
        for i, value in enumerate(values if isinstance(values, list | tuple) else [values]):
            yield pytest.param(name, key, value, id=f"{name}-{key}-{i}")


@pytest.mark.parametrize(
    ("name", "key", "value"), [*cases(PAIR, CHANGES), *cases(ONE, MOON_CHANGES)]
)
def test_each_setting_gives_stocks_losses_and_detections(name, key, value):
    cfg = config(name, **{key: value})
    if key == "roi_head.roi_learner.loss_cls":  # the stages' logits are averaged
        cfg.roi_head.bbox_head.loss_cls = cfg.roi_head.roi_learner.loss_cls
    assert_agree(*twins(cfg)[:2])


@pytest.mark.parametrize(
    ("key", "value", "error"),
    [
        ("test_cfg.rcnn.nms.type", "nonsense", NameError),
        ("test_cfg.rcnn.nms.type", "soft_nms", AssertionError),  # it takes horizontal boxes only
        ("test_cfg.rpn.nms.type", "nonsense", NameError),
        ("train_cfg.rpn.sampler.add_gt_as_proposals", True, IndexError),
    ],
)
def test_what_mmdet_cannot_run_is_not_ignored(key, value, error):
    for model in twins(config(**{key: value}))[:2]:
        with pytest.raises(error):
            outcome(model, scenes(model), key.startswith("train"))


PARTS = {
    "rpn_head": lambda model: model.rpn_head,
    "rpn_coder": lambda model: model.rpn_head.bbox_coder,
    "rpn_assigner": lambda model: model.rpn_head.assigner,
    "rpn_sampler": lambda model: model.rpn_head.sampler,
    "anchors": lambda model: model.rpn_head.prior_generator,
    "roi_head": lambda model: model.roi_head,
    "extractor": lambda model: model.roi_head.bbox_roi_extractor,
    "roi_assigner": lambda model: model.roi_head.bbox_assigner,
    "roi_sampler": lambda model: model.roi_head.bbox_sampler,
    "bbox_head": lambda model: model.roi_head.bbox_head,
    "bbox_coder": lambda model: model.roi_head.bbox_head.bbox_coder,
    "loss_cls": lambda model: model.roi_head.bbox_head.loss_cls,
    "sms": lambda model: model.roi_head.supervision["infrared"],
}


def public_methods(part):
    return [
        name
        for name, method in inspect.getmembers(type(part), inspect.isfunction)
        if not name.startswith("_")
        and method.__module__.startswith(("mmdet", "mmrotate", "morcnn"))
    ]


def override(part, name, calls, how):
    kind = type(part)

    def method(self, *args, **kwargs):
        calls.append(name)
        return getattr(kind, name)(self, *args, **kwargs)

    if how == "subclass":
        part.__class__ = type("Mine", (kind,), {name: method})
    else:
        setattr(part, name, functools.partial(method, part))


@pytest.mark.parametrize("part", PARTS)
def test_each_overridden_method_is_called_as_in_mmdet(part):
    """On a subclass before ``accelerate``, and on the instance after it."""
    base = built(config())
    for name in public_methods(PARTS[part](base)):
        stock, expected = copy.deepcopy(base), []
        override(PARTS[part](stock), name, expected, "subclass")
        data = scenes(stock)
        found, losses = (outcome(stock, data, training) for training in (False, True))
        for how in ("subclass", "instance") if expected else ():
            fast, calls = copy.deepcopy(base), []
            if how == "instance":
                accelerate(fast, log=len)
            override(PARTS[part](fast), name, calls, how)
            accelerate(fast, log=len)
            assert_same_detections(found, outcome(fast, data, False))
            torch.testing.assert_close(
                outcome(fast, data, True)["loss"], losses["loss"], atol=0, rtol=1e-3
            )
            assert calls == expected, (name, how)


def test_later_changes_take_effect_and_the_other_parts_stay_fast():
    stock, fast, log = twins(config())
    seen = [assert_agree(stock, fast)]

    def change(edit, reason):
        for model in stock, fast:
            torch.manual_seed(0)
            edit(model)
        said = len(log)
        seen.append(assert_agree(stock, fast))
        assert seen[-1] != pytest.approx(seen[-2], rel=1e-3)
        assert reason in log[said]

    def add_bias(model):
        model.roi_head.supervision["visible"].laterals[0].bias = nn.Parameter(torch.randn(32))

    change(add_bias, "SMS runs its own code, because a lateral has a bias")
    change(lambda m: m.rpn_head.train_cfg.update(pos_weight=10), "the RPN runs its own code")
    change(
        lambda m: m.roi_head.bbox_head.fc_cls.register_forward_hook(lambda *x: x[2] / 2),
        "has a hook",
    )


@pytest.mark.parametrize(("owner", "name"), [(BBoxHead, "loss"), (bbox_head, "multiclass_nms")])
def test_a_patch_to_the_framework_takes_effect(owner, name, monkeypatch):
    (stock, fast, log), original, calls = twins(config()), getattr(owner, name), []
    assert_agree(stock, fast)

    @functools.wraps(original)
    def patched(*args, **kwargs):
        calls.append(name)
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, patched)
    for training in False, True:
        outcome(fast, scenes(fast), training)
    assert calls and f"{name} was replaced" in log[-1]


@pytest.mark.parametrize("module", [oriented_rpn_head, sms], ids=["MMRotate's", "ours"])
def test_an_edited_file_runs_its_own_code(module, monkeypatch, tmp_path):
    released = Path(module.__file__)
    edited = write(tmp_path / released.name, released.read_text() + "# edited")
    hashes = {edited: sources._released_files("mmrotate").get(released)}
    hashes |= sources._released_files("mmrotate") | sources._released_files("mmdet")
    monkeypatch.setattr(module, "__file__", str(edited))
    monkeypatch.setattr(sources, "_released_files", lambda _: hashes)
    monkeypatch.setattr(sources, "_edit_of", functools.cache(sources._edit_of.__wrapped__))
    monkeypatch.setattr(sources, "_verdicts", {})
    assert f"{module.__name__} was edited" in twins(config())[2][-1]


def test_the_fast_path_is_up_to_date_with_our_definitions():
    digests = {name: sources.digest(sys.modules[name]) for name in sources.DEFINITIONS}
    assert digests == sources.DEFINITIONS


@pytest.mark.parametrize("change", ["hook", "layer", "global hook"])
def test_code_put_into_a_fast_neck_sees_stock_maps(change):
    model, seen = accelerate(built(config()), precision="auto", log=len), []

    class Spy(nn.Module):
        def forward(self, x):
            seen.append(x)
            return x

    def look(module, _, x):
        seen.extend([x] * (module is conv))

    conv = model.neck.fpn_convs[0]
    with contextlib.ExitStack() as hooks:
        if change == "layer":
            model.neck.fpn_convs[0] = nn.Sequential(conv, Spy())
        else:
            register = (
                conv.register_forward_hook if change == "hook" else register_module_forward_hook
            )
            hooks.enter_context(register(look))
        outcome(model, scenes(model), False)
    assert len(seen) == 1 and seen[0].dtype == torch.float32 and seen[0].is_contiguous()
    assert all(p.is_contiguous() for p in model.parameters())


class GatedRPN(OrientedRPNHead):
    def _init_layers(self):
        super()._init_layers()
        self.gate = nn.Parameter(torch.ones(1))

    def forward_single(self, x):
        assert x.dtype == torch.float32 and x.is_contiguous()
        return super().forward_single(x * self.gate)


def test_an_rpns_own_parameter_trains_and_it_sees_stock_maps():
    cfg, log = config(), []
    cfg.rpn_head.type, cfg.precision = GatedRPN, "auto"
    model = accelerate(built(cfg), log=log.append)
    outcome(model, scenes(model), True)["loss"].backward()
    assert model.rpn_head.gate.grad.any()
    assert (
        "the RoI head" in log[0]
        and "the RPN runs its own code, because it has a GatedRPN" in log[2]
    )


def test_proposals_that_a_detector_edits_are_the_ones_used():
    stock, fast, _ = twins(config())
    data = stock.eval().data_preprocessor(scenes(stock))
    found = []
    with torch.no_grad():
        for model in stock, fast.eval():
            maps = model.extract_feat(data["inputs"])
            assert all(x.dtype == torch.float32 and x.is_contiguous() for x in maps)
            proposals = model.rpn_head.predict(maps, data["data_samples"])
            proposals[0] = proposals[0][proposals[0].scores < proposals[0].scores[4]]
            found.append(model.roi_head.predict(maps, proposals, data["data_samples"]))
    assert_same_detections(*found)


def test_accelerating_changes_no_name_and_a_copy_is_its_own():
    stock = built(config())
    fast = accelerate(copy.deepcopy(stock), log=len)
    assert list(fast.state_dict()) == list(stock.state_dict()) and type(fast) is type(stock)
    torch.save(fast, file := io.BytesIO())
    twin = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for parameter in fast.parameters():
        parameter.data.zero_()
    assert_agree(stock, twin)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("stock_detector", [True, False])
def test_unequal_scales_turn_a_box_the_right_way(fast, stock_detector):
    model = twins(under_faster_rcnn(config()) if stock_detector else config())[fast]
    data, sides = scenes(model), []
    for scale in (1, 1), (0.5, 1):
        data["data_samples"][0].set_metainfo({"scale_factor": scale})
        sides.append(outcome(model, data, False)[0].bboxes)
    before, after = sides
    wide = before[:, 4].abs() < 0.7  # their long side stays the long one
    assert wide.any()
    torch.testing.assert_close(
        after[wide, 4].tan(), before[wide, 4].tan() / 2, atol=1e-5, rtol=1e-3
    )


@pytest.mark.parametrize("mode", ["linear", "square", "log"])
def test_the_iou_loss_runs_on_any_device(mode, device):
    model = nn.ModuleDict({"loss": RotatedIoULoss(mode=mode, loss_weight=2)})
    boxes, weights = random_boxes(30, 10, (20, 40)).requires_grad_(), torch.rand(30)
    targets = random_boxes(30, 10, (20, 40))
    iou = torch.tensor(shapely_iou(boxes.detach(), targets).diagonal()).float()
    expected = {"linear": 1 - iou, "square": 1 - iou**2, "log": -iou.log()}[mode]
    loss = repair(model).loss(*(x.to(device) for x in (boxes, targets, weights)), avg_factor=7)
    torch.testing.assert_close(loss.cpu(), 2 * (expected * weights).sum() / 7, atol=1e-4, rtol=1e-4)
    assert torch.autograd.grad(loss, boxes)[0].any(1).all()


def test_a_precision_is_never_ignored():
    model = build_model(PAIR, fast=False, **{"model.precision": "bfloat16"})
    with pytest.raises(ConfigError, match="morcnn.accelerate"):
        losses_of(model, batch([1]))
    with pytest.raises(ConfigError, match="precision is 'half'"):
        accelerate(model, precision="half")
