"""MMRotate's own configs in our commands. Only their images and backbones are made smaller."""

import json
import pickle

import numpy as np
import pytest
import torch
from helpers import example, run, write, write_noise
from mmengine import Config

from benchmarks.stock import MMROTATE
from moon.scenes import write_dota
from morcnn import Detector, config_path
from morcnn.engine.nodes import nested_dicts
from morcnn.ops import rotated_iou
from morcnn.weights.reading import read_checkpoint

FAMILIES = {
    "csl": "rotated-retinanet-rbox-le90_r50_fpn_csl-gaussian_amp-1x_dota",
    "gliding_vertex": "gliding-vertex-rbox_r50_fpn_1x_dota",
    "gwd": "rotated-retinanet-hbox-oc_r50_fpn_gwd_1x_dota",
    "h2rbox": "h2rbox-le90_r50_fpn_adamw-1x_dota",
    "h2rbox_v2": "h2rbox_v2-le90_r50_fpn-1x_dota",
    "kfiou": "roi-trans-le90_r50_fpn_kfiou-ln_1x_dota",
    "kld": "rotated-retinanet-rbox-le90_r50_fpn_kld_1x_dota",
    "oriented_rcnn": "oriented-rcnn-le90_r50_fpn_1x_dota",
    "psc": "rotated-fcos-hbox-le90_r50_fpn_psc-dual_1x_dota",
    "r3det": "r3det-oc_r50_fpn_1x_dota",
    "roi_trans": "roi-trans-le90_r50_fpn_1x_dota",
    "rotated_atss": "rotated-atss-le90_r50_fpn_1x_dota",
    "rotated_faster_rcnn": "rotated-faster-rcnn-le90_r50_fpn_1x_dota",
    "rotated_fcos": "rotated-fcos-le90_r50_fpn_1x_dota",
    "rotated_retinanet": "rotated-retinanet-rbox-le90_r50_fpn_1x_dota",
    "rotated_rtmdet": "rotated_rtmdet_tiny-3x-dota",
    "s2anet": "s2anet-le135_r50_fpn_1x_dota",
}
GPU_ONLY = {
    "cfa": "cfa-qbox_r50_fpn_1x_dota",
    "oriented_reppoints": "oriented-reppoints-qbox_r50_fpn_1x_dota",
    "rotated_reppoints": "rotated-reppoints-qbox_r50_fpn_1x_dota",
    "sasm_reppoints": "sasm-reppoints-qbox_r50_fpn_1x_dota",
}


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Two generated scenes, where MMRotate's configs look for DOTA's tiles."""
    root = tmp_path_factory.mktemp("tiles")
    write_dota(root, "trainval", 2, 0)
    for labels in (root / "trainval/labelTxt").iterdir():
        rows = [row for row in labels.read_text().splitlines() if len(row.split()) == 10]
        write(root / "trainval/annfiles" / labels.name, "\n".join(rows))
    return root


def small_config(family, folder):
    cfg = Config.fromfile(MMROTATE / "configs" / family / f"{(FAMILIES | GPU_ONLY)[family]}.py")
    for node in nested_dicts(cfg._cfg_dict):
        for key in "scale", "size", "crop_size":
            if node.get(key) == (1024, 1024):
                node[key] = 160, 160
        if "fc_out_channels" in node:
            node["fc_out_channels"] = 16
        if "nms_pre" in node:
            node.update(nms_pre=50, max_per_img=50)
        if "score_thr" in node:
            node["score_thr"] = 0.001
        if str(node.get("type")).endswith(
            "RandomSampler"
        ):  # all of them, so that chance plays no part
            node["num"] = 20_000
        rotated = node.get("iou_calculator", {}).get("type") == "RBboxOverlaps2D"
        if rotated and node.get("match_low_quality", "pos_iou_thr" in node):
            # Anchors that hold a whole object tie for its best IoU, and rounding would choose.
            node.update(match_low_quality=False, pos_iou_thr=0.2, neg_iou_thr=0.15)
        if node.get("type") == "SASAssigner":
            node["topk"] = 4  # the cells of the coarsest level
        if "num_workers" in node:
            node.update(num_workers=0, batch_size=2)
    if cfg.model.backbone.get("depth") == 50:
        cfg.model.backbone.update(base_channels=4, zero_init_residual=False)
        cfg.model.neck.in_channels = [16, 32, 64, 128]
    cfg.train_cfg.max_epochs, cfg.default_hooks.logger.interval = 1, 1
    cfg.dump(folder / "config.py")
    return folder / "config.py"


def logged_loss(folder):
    lines = next(folder.glob("*/vis_data/scalars.json")).read_text().splitlines()
    return json.loads(lines[0])["loss"]


@pytest.mark.parametrize("family", FAMILIES | GPU_ONLY)
def test_a_family_trains_is_tested_and_predicts_alike_on_both_paths(
    family, tiles, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    config, image = small_config(family, tmp_path), sorted((tiles / "trainval/images").iterdir())[0]
    weights, losses, tested, predicted = tmp_path / "fast/model.safetensors", [], [], []
    for name, flag in ("fast", "--precision=float32"), ("own", "--no-fast"):
        folder = tmp_path / name
        words = "--data-root", tiles, "--work-dir", folder, flag
        status = run("train", config, *words, "--from-scratch", "--seed", 0)
        if family in GPU_ONLY and not torch.cuda.is_available():
            assert status == 1 and "needs a GPU" in capsys.readouterr().err
            return
        assert status == 0
        losses.append(logged_loss(folder))
        assert run("test", config, weights, *words, "--out", folder / "all.pkl") == 0
        assert json.loads((folder / "metrics.json").read_text())["images"] == 2
        tested.append(pickle.loads((folder / "all.pkl").read_bytes())[0]["pred_instances"])
        assert (
            run("predict", weights, image, "--out", folder / "found", "--least-score", 0.001, flag)
            == 0
        )
        predicted.append(
            json.loads((folder / "found" / f"{image.stem}.json").read_text())["detections"]
        )
        assert ("Fast path" in capsys.readouterr().out) == (name == "fast")
    assert losses[0] == pytest.approx(losses[1], rel=2e-3)
    assert_alike(*((own["bboxes"], own["scores"]) for own in tested))
    assert_alike(
        *(
            [torch.tensor([one[key] for one in own]) for key in ("box", "score")]
            for own in predicted
        )
    )
    assert len(Detector(weights, precision="bfloat16", least_score=0.001)(image))
    for file in [*tmp_path.glob("*/*.pth"), *tmp_path.glob("*/*.safetensors")]:
        file.unlink()


def assert_alike(first, second):
    """After one step scores lie so close that rounding can swap a few of them in NMS."""
    same = (rotated_iou(first[0], second[0]) > 0.99) & (
        (first[1][:, None] - second[1]).abs() < 1e-4
    )
    assert len(first[0]) and same.any(1).float().mean() >= 0.9


def test_a_stock_checkpoint_predicts_and_exports(tiles, tmp_path, capsys):
    runtime = pytest.importorskip("onnxruntime")
    config = small_config("oriented_rcnn", tmp_path)
    assert run("train", config, "--data-root", tiles, "--work-dir", tmp_path, "--from-scratch") == 0
    state = read_checkpoint(tmp_path / "epoch_1.pth")["state_dict"]
    torch.save({"state_dict": state}, stock := tmp_path / "stock.pth")
    image = write_noise(tmp_path / "x.png", (160, 160))[..., ::-1]
    words = "predict", stock, tmp_path / "x.png", "--out", tmp_path / "found"
    assert run(*words) == 1 and "--config" in capsys.readouterr().err
    assert run(*words, "--config", config) == 0
    assert run("export", stock, "--config", config, "--format", "onnx", "--least-score", 0.01) == 0
    session = runtime.InferenceSession(stock.with_suffix(".onnx"))
    boxes, scores, _ = session.run(None, {"image": image[None].astype(np.float32)})
    expected = Detector(stock, config=config, fast=False, least_score=0.01, device="cpu")(image)
    assert_alike(
        *(
            [torch.from_numpy(x) for x in own]
            for own in ((expected.boxes, expected.scores), (boxes, scores))
        )
    )
    assert run("check-data", config, "--data-root", tiles) == 1
    assert "not DOTADataset" in capsys.readouterr().err


def test_the_documented_retinanet_takes_its_classes_from_the_data(scenes, tmp_path):
    cfg = Config.fromfile(example("plugin.md", "two_stream_retinanet.py", tmp_path))
    ours = Config.fromfile(config_path("morcnn_tiny_demo"))
    for key in "train_dataloader", "val_dataloader", "test_dataloader":
        cfg[key] = ours[key]
    cfg.merge_from_dict(
        {
            "model.bbox_head.stacked_convs": 1,
            "model.backbone.depths": [1] * 4,
            "train_cfg.max_epochs": 1,
        }
    )
    cfg.dump(tmp_path / "c.py")
    assert run("train", tmp_path / "c.py", "--data-root", scenes, "--work-dir", tmp_path) == 0
    detector = Detector(tmp_path / "model.safetensors", least_score=0.001)
    result = detector(*np.random.randint(256, size=(2, 128, 160, 3), dtype=np.uint8))
    assert detector.network.model.bbox_head.num_classes == 5 and set(result.names) <= set(
        detector.classes
    )
