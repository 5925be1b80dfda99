"""A researcher's own parts: the files of docs/extending.md, and the faults that they used to meet."""

import ast
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from helpers import batch, build_model, example, losses_of, run, untrained_parameters, write
from mmrotate.registry import MODELS
from torch import nn

import morcnn
from morcnn.engine.config import load_config
from morcnn.errors import ConfigError
from morcnn.weights.reading import read_checkpoint
from morcnn.weights.writing import save_weights

BRIEFLY = (
    "--cfg-options",
    "train_cfg.max_epochs=1",
    "train_dataloader.dataset.pipeline.2.scale=(160,128)",
)
SMALL_TEST = "test_dataloader.dataset.pipeline.1.scale=(160,128)"


@pytest.fixture(autouse=True)
def _forget_users_code(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget_my_parts()


def forget_my_parts():
    sys.modules.pop("my_parts", None)
    for name, kind in list(MODELS.module_dict.items()):
        if kind.__module__ == "my_parts":
            del MODELS.module_dict[name]


def train_and_test(config, scenes, folder, *options):
    words = "--data-root", scenes, "--work-dir", folder
    assert run("train", config, *words, *options, *BRIEFLY, SMALL_TEST) == 0
    assert run("test", config, folder / "model.safetensors", *words) == 0
    return folder / "model.safetensors"


def pair_in(scenes):
    return [scenes / "test" / folder / "00001.jpg" for folder in ("testimg", "testimgr")]


def test_own_fusion_head_and_backbone_from_training_to_predict(scenes, tmp_path, capsys):
    parts = example("extending.md", "my_parts.py", tmp_path)
    config = example("extending.md", "my_model.py", tmp_path)
    weights = train_and_test(config, scenes, tmp_path / "run")
    assert "the RoI head runs its own code, because it has a CalmHead" in capsys.readouterr().out
    model = build_model(config, **{"model.precision": "auto"})
    assert {"loss_agreement", "loss_calm"} < losses_of(model, batch([2, 2])).keys()
    assert (
        untrained_parameters(
            model, *(batch([9, 9], size=(256, 256)) for _ in range(9)), ignoring="neck"
        )
        == []
    )
    forget_my_parts()
    words = "predict", weights, *pair_in(scenes), "--out", tmp_path / "found"
    assert run(*words) == 1 and "--import" in capsys.readouterr().err
    assert run(*words, "--import", parts, "--least-score", 0.01) == 0
    assert json.loads((tmp_path / "found/00001.json").read_text())["detections"]
    assert run("export", weights) == 1 and "it has a CalmHead" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("old", "new"),
    [("import torch\n", "import torch\nint('oops')\n"), ("2 * c, 1, 1)", "int('oops'), 1, 1)")],
)
def test_an_error_in_the_users_module_is_shown_with_its_line(old, new, scenes, tmp_path, capsys):
    parts = example("extending.md", "my_parts.py", tmp_path)
    write(parts, parts.read_text().replace(old, new))
    config = example("extending.md", "my_model.py", tmp_path)
    assert run("train", config, "--data-root", scenes, "--work-dir", tmp_path / "run") == 1
    error = capsys.readouterr().err
    assert f'File "{parts}", line' in error and "int('oops')" in error


def test_a_one_stage_detector_survives_a_failed_sensor(scenes, tmp_path):
    weights = train_and_test(
        example("extending.md", "my_fcos.py", tmp_path), scenes, tmp_path / "run"
    )
    detector, (visible, infrared) = morcnn.Detector(weights, least_score=0.001), pair_in(scenes)
    alone = detector(infrared=infrared)
    blank = detector(np.zeros(alone.size[::-1], np.uint8), infrared)
    assert (
        len(alone) and alone.to_dict() == blank.to_dict() != detector(visible, infrared).to_dict()
    )


def test_a_fusions_losses_are_refused_where_they_would_be_dropped(scenes, tmp_path, capsys):
    neck = [
        {"type": "SMFF", "in_channels": [16, 32, 48, 64], "alignment_weight": 1},
        {"type": "RFAFPN"},
    ]
    base = '_base_ = __import__("morcnn").config_path("morcnn_tiny_demo")'
    config = write(
        tmp_path / "c.py", f"{base}\nmodel = dict(fusion=None)\n_base_.model.neck = {neck}"
    )
    assert run("train", config, "--data-root", scenes, "--work-dir", tmp_path / "run") == 1
    assert "model.fusion" in capsys.readouterr().err


def test_timm_streams_start_from_their_weights_and_predict_without_them(scenes, tmp_path):
    state = timm.create_model("resnet18").state_dict()
    safetensors.torch.save_file(state, file := tmp_path / "r18.safetensors")
    config = example("extending.md", "my_timm.py", tmp_path)
    init = {"type": "Pretrained", "checkpoint": str(file)}
    model = MODELS.build(load_config(config, {"model.backbone.init_cfg": init}).model)
    model.init_weights()
    for stream in model.backbone.visible, model.backbone.infrared:
        assert torch.equal(stream.network.layer4[1].conv2.weight, state["layer4.1.conv2.weight"])
    weights = train_and_test(config, scenes, tmp_path / "run", "--from-scratch")
    assert len(morcnn.Detector(weights, least_score=0.01)(*pair_in(scenes)))


@pytest.mark.parametrize(
    "options",
    [
        {"name": "hf-hub:someone/model"},
        {"name": "resnet18", "checkpoint_path": "x"},
        {"name": "no"},
    ],
)
def test_timm_reads_nothing_that_a_weight_file_names(options):
    with pytest.raises(ConfigError):
        morcnn.TimmBackbone(**options)


@pytest.mark.parametrize(
    "stream",
    [
        {"type": "mmdet.ResNet", "depth": 50, "base_channels": 4},
        {"type": "mmdet.CSPNeXt", "deepen_factor": 0.1, "widen_factor": 0.125},
        {"type": "mmdet.SwinTransformer", "embed_dims": 12, "depths": [1, 1, 1, 1]},
        {"type": "TimmBackbone", "name": "convnext_atto"},
        {"type": "TimmBackbone", "name": "mobilenetv3_small_050"},
        {
            "type": "TimmBackbone",
            "name": "swin_tiny_patch4_window7_224",
            "strict_img_size": False,
            "depths": (1, 1, 1, 1),
        },
    ],
    ids=lambda stream: stream.get("name", stream["type"]),
)
def test_efg_starts_silent_and_guides_each_stage_and_those_after_it(stream):
    backbone = morcnn.TwoStreamBackbone(visible=stream, efg={"widths": [2, 2, 2, 2]})
    backbone.eval()
    pair = torch.randn(1, 6, 64, 96)
    plain = backbone.infrared(pair[:, 3:].contiguous())
    assert [x.shape[1] for x in plain] == list(backbone.out_channels)
    for stage, join in reversed([*enumerate(backbone.efg.joins), (len(plain), nn.Linear(1, 1))]):
        join.weight.data.normal_()
        for norm in backbone.efg.modules():
            if isinstance(norm, nn.BatchNorm2d):
                norm.bias.data.fill_(1)
        unchanged = [
            torch.equal(x, guided) for x, (_, guided) in zip(plain, backbone(pair), strict=True)
        ]
        assert unchanged == [level < stage for level in range(len(plain))]


def test_only_declared_parts_are_left_out_of_the_weights(tmp_path):
    model = build_model("morcnn_tiny_demo")
    model.fusion.supervision_gain = nn.Parameter(torch.ones(1))
    save_weights(tmp_path / "m.safetensors", model, {})
    saved = safetensors.torch.load_file(tmp_path / "m.safetensors")
    assert [name for name in saved if "supervision" in name] == ["fusion.supervision_gain"]


def test_threads_can_share_a_detector(trained):
    detector = morcnn.Detector(trained / "model.safetensors", least_score=0.05)
    pairs = np.random.randint(256, size=(8, 2, 128, 160, 3), dtype=np.uint8)
    expected = [detector(*pair).to_dict() for pair in pairs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda pair: detector(*pair).to_dict(), pairs)) == expected


@pytest.mark.parametrize("flag", ["--precision=float32", "--no-fast"])
def test_an_optimisers_stored_state_takes_its_parameters_layout(flag, scenes, tmp_path):
    """Otherwise the fused optimiser pairs each weight with another's moments."""
    stored = Path(__file__).parent / "stored"
    write(tmp_path / "epoch_1.pth", (stored / "2/morcnn.pth").read_bytes())
    words = "--data-root", scenes, "--work-dir", tmp_path, "--resume", flag
    assert (
        run("train", stored / "micro_morcnn.py", *words, "--cfg-options", "train_cfg.max_epochs=2")
        == 0
    )
    before, after = (
        read_checkpoint(tmp_path / f"epoch_{n}.pth")["optimizer"]["state"][0] for n in (1, 2)
    )
    assert after["exp_avg"].is_contiguous() and not before["exp_avg"].is_contiguous()


LAYERS = [
    "cli",
    "inference export",
    "engine",
    "fast evaluation",
    "models weights registration",
    "data",
    "ops",
    "overlap",
    "system extension",
]


def test_imports_point_one_way():
    rank = {name: i for i, names in enumerate(LAYERS) for name in names.split()}
    package = Path(morcnn.__file__).parent
    for path in package.glob("*/**/*.py"):
        room = path.relative_to(package).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            top, *rest = (getattr(node, "module", None) or "").split(".")
            assert top != "moon" or room == "cli", path
            if top == "morcnn" and rest and rest[0] != "errors":
                assert rank[rest[0]] >= rank[room], (path, node.module)
