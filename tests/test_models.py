import copy
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from helpers import (
    batch,
    build_model,
    parameters_without_gradient,
    shapely_iou,
    untrained_parameters,
    write,
)
from mmengine import Config
from mmengine.optim import OptimWrapper
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from mmrotate.structures.bbox import RotatedBoxes

import morcnn
from morcnn.data.geometry import box_corners
from morcnn.engine.config import class_names, load_config, shipped_configs
from morcnn.engine.nodes import nested_dicts
from morcnn.errors import ConfigError, WeightsError
from morcnn.models.backbones.efg import edge_magnitude
from morcnn.models.necks.smff import Alignment
from morcnn.weights.reading import local_copy, read_checkpoint

SMALL = {"widths": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}
PAPER_MILLIONS = {
    "morcnn_lsk-s_3x_dronevehicle": 54.90,
    "morcnn_swin-s_3x_dronevehicle": 131.65,
    "concat_swin-s_3x_dronevehicle": 116.48,
    "morcnn_vmamba-s_3x_dronevehicle": 132.73,
    "concat_vmamba-s_3x_dronevehicle": 117.56,
    "hds-lsk_3x_dronevehicle": 47.13,
    "hds-lsk-rfa_3x_dronevehicle": 47.73,
    "oriented-rcnn_lsk-s_1x_dronevehicle-infrared": 30.97,
}


def distinct_models():
    """One config for each model: many differ in their data, schedule or loss weights alone."""
    paths = sorted(shipped_configs().items(), key=lambda item: item[0] in PAPER_MILLIONS)
    models = {}
    for name, path in paths:
        model = Config.fromfile(path).model
        for head in nested_dicts(model):
            for key in "num_classes", "visible_weight", "infrared_weight", "modality":
                head.pop(key, None)
        models[json.dumps(model, sort_keys=True)] = name
    return sorted({*models.values(), *PAPER_MILLIONS})


@pytest.mark.parametrize("name", distinct_models())
def test_every_model_builds_is_fast_and_trains_every_parameter(name):
    cfg = load_config(name, {"model.precision": "float32"}, from_scratch=True)
    if two_stages := "roi_head" in cfg.model:
        cfg.model.train_cfg.rcnn.sampler.update(num=16, pos_fraction=0.5)
        cfg.model.train_cfg.rpn_proposal.max_per_img = 8
    log = []
    model = morcnn.accelerate(MODELS.build(cfg.model), log=log.append)
    if name in PAPER_MILLIONS:
        count = sum(p.numel() for key, p in model.named_parameters() if "supervision" not in key)
        assert count / 1e6 == pytest.approx(PAPER_MILLIONS[name], rel=0.005)
    channels = 6 if cfg.model.get("fusion") or cfg.model.data_preprocessor.get("modality") else 3
    classes = len(class_names(cfg))
    batches = (batch([8, 8], channels, (64, 64), classes) for _ in range(8))
    # On so small an image, no RoI or sampled anchor reaches the coarse levels' own layers.
    coarse = r"neck\.fpn_convs\.[123]\.|bbox_head\.box_tower\.norms\.[123]\."
    assert untrained_parameters(model, *batches, ignoring=coarse) == []
    assert parameters_without_gradient(model, batch([0, 0], channels, (64, 64))) == []
    assert len(log) == 1 and ("the RoI head" if two_stages else "bbox_head") in log[0]


@pytest.mark.parametrize("name", ["morcnn_tiny_demo", "moon_tiny_demo"])
def test_a_model_learns_to_find_what_it_is_shown(name):
    model, data = build_model(name), batch([0, 0], 6 if "morcnn" in name else 3, (64, 64))
    places = torch.tensor([[[20, 24, 30, 12, 0.6]], [[42, 38, 26, 14, -0.9]]])
    for i, (image, sample) in enumerate(zip(data["inputs"], data["data_samples"], strict=True)):
        mask = cv2.fillPoly(
            np.zeros((64, 64), np.uint8), box_corners(places[i].numpy()).astype(int), 1
        )
        image //= 8
        image[i::3] += 200 * torch.from_numpy(mask)
        sample.gt_instances = InstanceData(bboxes=RotatedBoxes(places[i]), labels=torch.tensor([i]))
    wrapper = OptimWrapper(torch.optim.AdamW(model.parameters(), 2e-3))
    for _ in range(60):
        model.train_step(copy.deepcopy(data), wrapper)
    with torch.no_grad():
        for i, sample in enumerate(model.eval().test_step(data)):
            best = sample.pred_instances[0]
            assert best.labels == i and best.scores > 0.5
            assert shapely_iou(best.bboxes, places[i]) > 0.6


def test_lsk_s_has_the_official_size_and_names():
    backbone = morcnn.LSKBackbone()
    assert sum(p.numel() for p in backbone.parameters()) == 13_840_892
    names = {
        "patch_embed1.proj.weight",
        "patch_embed4.norm.running_var",
        "norm3.bias",
        "block3.3.layer_scale_2",
    }
    names |= {
        f"block1.0.attn.spatial_gating_unit.{conv}.bias"
        for conv in ("conv0", "conv_spatial", "conv1", "conv2", "conv_squeeze", "conv")
    }
    assert names | {"block2.1.mlp.dwconv.dwconv.weight", "block2.1.attn.proj_2.bias"} <= set(
        backbone.state_dict()
    )


def test_edges_are_central_differences_and_padding_is_none():
    image = torch.zeros(1, 3, 12, 12)
    image[..., :8, :9] = 2.0
    assert edge_magnitude(image).max() == pytest.approx(1e-3)
    ramp = 1 + 3 * torch.arange(8.0) + 4 * torch.arange(8.0)[:, None]
    assert edge_magnitude(ramp.expand(1, 3, 8, 8).bfloat16())[0, 0, 4, 4] == 10


def test_edge_guidance_starts_silent_and_then_learns():
    backbone, pair = morcnn.HDSLSK(**SMALL).eval(), torch.randn(1, 6, 50, 70)
    streams = backbone(pair)
    for (_, guided), plain in zip(streams, backbone.infrared(pair[:, 3:]), strict=True):
        torch.testing.assert_close(guided, plain)
    (streams[-1][1] * torch.randn_like(streams[-1][1])).sum().backward()
    assert all(join.weight.grad.any() for join in backbone.efg.joins)


def test_smff_starts_at_a_usable_scale():
    (fused,) = morcnn.SMFF(in_channels=[32])([torch.randn(2, 2, 32, 16, 16)])
    assert 0.2 < fused.std() < 2


def test_smff_follows_its_equations():
    smff, pair = (
        morcnn.SMFF(in_channels=[8], reduction=2).double(),
        torch.randn(2, 2, 8, 9, 7).double(),
    )
    for parameter in smff.parameters():
        parameter.data.normal_(0, 0.4)
    weights = smff.levels[0].state_dict()

    def conv(name, x, scale=1):
        kernel = weights[f"{name}.weight"] * scale
        return F.conv2d(x, kernel, weights.get(f"{name}.bias"), padding="same")

    def mean_and_max(x):
        return torch.stack([x.mean(1), x.amax(1)], 1)

    aligned, attended = [], []
    for name, x in zip(("visible", "infrared"), pair, strict=True):
        offsets = conv(f"align_{name}.offset", x, 72**-0.5)
        x = torchvision.ops.deform_conv2d(x, offsets, weights[f"align_{name}.weight"], padding=1)
        aligned.append(x)
        down, up = (weights[f"attend_{name}.channel.{i}.weight"].T for i in (0, 2))
        logits = sum((pooled @ down).relu() @ up for pooled in (x.mean((2, 3)), x.amax((2, 3))))
        x = x * logits.sigmoid()[..., None, None]
        attended.append(x * conv(f"attend_{name}.spatial", mean_and_max(x)).sigmoid())
    a, b = conv("select.conv1", aligned[0]), conv("select.conv2", aligned[1])
    choice = conv("select.conv_squeeze", mean_and_max(torch.cat([a, b], 1))).sigmoid()
    expected = conv("select.conv", a * choice[:, :1] + b * choice[:, 1:]) * sum(attended)
    torch.testing.assert_close(smff([pair])[0], expected, atol=1e-5, rtol=1e-5)


def test_rfa_changes_every_level_of_a_plain_pyramid():
    rfa, maps = morcnn.RFAFPN([4, 8], 6, 3), [torch.randn(1, 4, 4, 4), torch.randn(1, 8, 2, 2)]
    augmented = rfa(maps)
    rfa.lateral_convs[-1] = rfa.lateral_convs[-1].lateral
    assert [torch.allclose(a, b) for a, b in zip(augmented, rfa(maps), strict=True)] == [False] * 3


def pretrained(path, state):
    torch.save({"state_dict": state}, path)
    return {"type": "Pretrained", "checkpoint": str(path)}


def test_pretrained_weights_reach_both_streams(tmp_path):
    state = morcnn.LSKBackbone(**SMALL).state_dict()
    init = pretrained(tmp_path / "lsk.pth", state | {"head.weight": torch.zeros(1)})
    options = {
        f"model.backbone.{key}": value
        for key, value in {**SMALL, "init_cfg": init, "mlp_ratios": (8, 8, 4, 4)}.items()
    }
    options["model.backbone.init_cfg"] = init | {"_delete_": True}
    model = MODELS.build(load_config("morcnn_tiny_demo", options).model)
    model.init_weights()
    for stream in model.backbone.visible, model.backbone.infrared:
        torch.testing.assert_close(dict(stream.state_dict()), dict(state), check_stride=False)


def test_any_registered_backbone_makes_two_pretrained_streams(tmp_path):
    resnet = {"type": "mmdet.ResNet", "depth": 18}
    state = MODELS.build(resnet).state_dict()
    backbone = morcnn.TwoStreamBackbone(
        visible=resnet, init_cfg=pretrained(tmp_path / "r18.pth", state)
    )
    backbone.init_weights()
    assert torch.equal(backbone.infrared.layer4[1].conv2.weight, state["layer4.1.conv2.weight"])
    assert backbone.visible.conv1.weight is not backbone.infrared.conv1.weight
    with pytest.raises(ConfigError, match="cuts a pair"):
        backbone(torch.zeros(1, 3, 32, 32))


def test_weights_for_one_stream_or_another_model_are_an_error(tmp_path):
    one = {f"visible.{k}": v for k, v in morcnn.LSKBackbone(**SMALL).state_dict().items()}
    with pytest.raises(WeightsError, match="infrared took 0 of"):
        morcnn.HDSLSK(**SMALL, init_cfg=pretrained(tmp_path / "one.pth", one)).init_weights()
    other = morcnn.LSKBackbone(widths=[10, 20, 30, 40]).state_dict()
    with pytest.raises(WeightsError, match="another model"):
        morcnn.LSKBackbone(
            **SMALL, init_cfg=pretrained(tmp_path / "other.pth", other)
        ).init_weights()


def test_a_failed_download_says_what_to_do(tmp_path, monkeypatch):
    def offline(*_):
        raise OSError("no route")

    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    init = load_config("morcnn_lsk-s_3x_dronevehicle").model.backbone.init_cfg
    with pytest.raises(WeightsError, match=r"(?s)save it as .*lsk_s_backbone.*--from-scratch"):
        morcnn.HDSLSK(**SMALL, init_cfg=init).init_weights()


def test_two_models_from_a_hub_do_not_share_a_cache_file(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "download_url_to_file", lambda url, to: write(Path(to), url))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    urls = [f"https://hub.example/timm/{name}/resolve/main/model.safetensors" for name in "ab"]
    assert [local_copy(url).read_text() for url in urls] == urls


def test_an_adam_step_moves_offsets_by_a_fraction_of_a_cell():
    alignment, x = Alignment(256), 3 * torch.randn(1, 256, 8, 8).relu()
    optimizer = torch.optim.AdamW(alignment.parameters(), lr=1e-3)
    alignment(x, alignment.offset(x)).square().mean().backward()
    optimizer.step()
    assert 0 < alignment.offset(x).abs().max() < 0.1


def test_format_1_offsets_keep_their_size(tmp_path):
    plain, x = torch.nn.Conv2d(4, 18, 3, padding=1), torch.randn(1, 4, 5, 5)
    alignment = Alignment(4)
    model = torch.nn.ModuleDict({"level": torch.nn.ModuleDict({"align_visible": alignment})})
    state = {"weight": alignment.weight, **plain.state_dict(prefix="offset.")}
    torch.save({f"level.align_visible.{k}": v for k, v in state.items()}, tmp_path / "old.pth")
    model.load_state_dict(read_checkpoint(tmp_path / "old.pth")["state_dict"], strict=True)
    assert torch.equal(alignment.offset(x), plain(x))


def test_both_modalities_reach_the_model_as_rgb():
    image = torch.arange(6, dtype=torch.uint8).view(6, 1, 1).expand(6, 20, 40)
    plain = {"mean": [-1] * 3, "std": [1] * 3}
    inputs = morcnn.TwoStreamDataPreprocessor(**plain)({"inputs": [image]})["inputs"]
    assert inputs.shape == (1, 6, 32, 64) and not inputs[..., 20:, :].any()
    assert inputs[0, :, 0, 0].tolist() == [3, 2, 1, 6, 5, 4]
    inputs = morcnn.TwoStreamDataPreprocessor(**plain, modality="infrared")({"inputs": [image]})[
        "inputs"
    ]
    assert inputs[0, :, 0, 0].tolist() == [6, 5, 4]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_training_under_autocast(device, dtype):
    if (device, dtype) == ("cpu", torch.float16):
        pytest.skip("not a CPU format")
    model = build_model("morcnn_tiny_demo").to(device)
    with torch.autocast(device, dtype):
        assert parameters_without_gradient(model, batch([3, 0])) == []


def test_detections_do_not_depend_on_the_batch(device):
    model, data = build_model("morcnn_tiny_demo").to(device).eval(), batch([0, 0, 0])
    for layer in model.rpn_head.rpn_cls, model.roi_head.bbox_head.fc_cls:
        layer.weight.data *= 100
    with torch.no_grad():
        together = model.test_step(copy.deepcopy(data))[1].pred_instances
        alone = model.test_step({key: value[1:2] for key, value in data.items()})[0].pred_instances
    assert len(alone) > 0
    torch.testing.assert_close(together.bboxes, alone.bboxes, atol=1e-2, rtol=0)


def test_a_crowded_image_trains(device):
    model = build_model("morcnn_tiny_demo").to(device)
    assert parameters_without_gradient(model, batch([2500], size=(256, 256))) == []
