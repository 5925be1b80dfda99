"""The parts of the plus recipes, and a failed sensor."""

import json

import numpy as np
import pytest
import torch
from helpers import (
    batch,
    build_model,
    instances,
    losses_of,
    read_image,
    run,
    untrained_parameters,
    write_noise,
)
from mmdet.structures import DetDataSample

from morcnn import Detector, TwoStreamPhotometric, TwoStreamRandomDisplace
from morcnn.data.labels import Labels
from morcnn.engine.config import load_config
from morcnn.engine.runs import train
from morcnn.errors import ConfigError
from morcnn.models.modality_dropout import ModalityDropout, shows_anything
from morcnn.models.necks.offset_experiment import offset_errors
from morcnn.ops import deform_conv2d
from morcnn.weights.reading import read_checkpoint

PLUS = {
    "model.modality_dropout": 0.3,
    "model.fusion.joint_offsets": True,
    "model.fusion.alignment_weight": 0.5,
}
AVERAGING = {"custom_hooks": [{"type": "EMAHook", "momentum": 0.5, "update_buffers": True}]}


def train_plus(scenes, folder, **options):
    usual = {"work_dir": str(folder), "train_cfg.max_epochs": 2, "randomness.seed": 0}
    balanced = {"train_dataloader.sampler": {"_delete_": True, "type": "ClassBalancedSampler"}}
    options = PLUS | AVERAGING | balanced | usual | options
    return train(load_config("morcnn_tiny_demo", options, data_root=str(scenes)))


@pytest.fixture(scope="module")
def robust(scenes, tmp_path_factory):
    return train_plus(scenes, tmp_path_factory.mktemp("plus"))


def test_every_added_parameter_trains(device):
    model = build_model("morcnn_tiny_demo", **PLUS).to(device)
    assert untrained_parameters(model, *(batch([3, 0]) for _ in range(6))) == []
    assert "loss_alignment" in losses_of(model, batch([0, 0]))


@pytest.mark.parametrize(("rates", "expected"), [(0.4, [0.8, 0.8]), ((0.1, 0.3), [0.9, 0.7])])
def test_dropout_takes_one_stream_at_its_rate_and_never_the_only_one(rates, expected, device):
    pair, dropout = torch.randn(3000, 6, 2, 2, device=device), ModalityDropout(rates)
    pair[:500, 3:] = 0.7
    maps = ((torch.ones(3000, 1, 1, 1, device=device),) * 2,)
    dropout.draw(pair, [DetDataSample()] * 3000)
    kept = torch.cat(dropout(maps, pair)[0], 1)[..., 0, 0].cpu()
    assert (kept[:500] == torch.tensor([1, 0])).all() and kept.any(1).all()
    assert kept[500:].mean(0).tolist() == pytest.approx(expected, abs=0.03)
    assert torch.cat(dropout.eval()(maps, pair)[0], 1)[500:].all()


def test_a_pair_that_keeps_one_stream_gets_its_labels():
    samples, dropout = batch([1] * 40, size=(8, 8))["data_samples"], ModalityDropout(0.6)
    for sample in samples:
        sample.visible_instances, sample.infrared_instances = instances(2), instances(3)
    pair = torch.randn(40, 6, 2, 2)
    counts = [len(sample.gt_instances) for sample in dropout.draw(pair, samples)]
    kept = torch.cat(dropout(((torch.ones(40, 1, 1, 1),) * 2,), pair)[0], 1).flatten(1)
    assert counts == [{(1, 1): 1, (1, 0): 2, (0, 1): 3}[tuple(row)] for row in kept.tolist()]
    assert set(counts) == {1, 2, 3} and {len(sample.gt_instances) for sample in samples} == {1}


def test_each_draw_goes_where_a_recorded_graph_would_read_it():
    pair, dropout = torch.randn(40, 6, 2, 2), ModalityDropout(0.6)
    maps, read_by_graph = ((torch.ones(40, 1, 1, 1),) * 2,), dropout._chosen(pair)
    for _ in range(3):
        before = read_by_graph.clone()
        dropout.draw(pair, [DetDataSample()] * 40)
        assert not torch.equal(read_by_graph, before)
        assert torch.equal(torch.cat(dropout(maps, pair)[0], 1).flatten(1) > 0, read_by_graph)


def test_only_an_image_of_one_colour_is_blank():
    pair = torch.zeros(2, 6, 8, 8)
    pair[:, :, :5, :6] = torch.tensor([-2.1, -2.0, -1.8, 2.2, 2.4, 2.6])[:, None, None]
    pair[1, 4, 2, 2] -= 0.017  # one grey level
    assert shows_anything(pair).tolist() == [[False, False], [False, True]]


@pytest.mark.parametrize(
    "options",
    [{"model.modality_dropout": 1}, {"model.modality_dropout": 0.2, "model.fusion": None}],
)
def test_meaningless_dropout_is_refused(options):
    with pytest.raises(ConfigError, match="modality_dropout"):
        build_model("morcnn_tiny_demo", **options)


@pytest.mark.parametrize("name", ["visible", "infrared"])
def test_a_missing_image_is_a_blank_one_for_such_weights_only(name, robust, trained):
    pair = {
        key: np.random.randint(256, size=(128, 160, 3), dtype=np.uint8)
        for key in ("visible", "infrared")
    }
    detector = Detector(robust, least_score=0.05)
    alone = detector(**{name: pair[name]})
    white = detector(**dict.fromkeys(pair, np.full((128, 160), 255, np.uint8)) | {name: pair[name]})
    assert len(alone) and alone.to_dict() == white.to_dict() != detector(**pair).to_dict()
    with pytest.raises(ConfigError, match="need visible and infrared.*modality_dropout"):
        Detector(trained / "model.safetensors")(**{name: pair[name]})
    with pytest.raises(ConfigError, match="need visible and infrared"):
        detector()


def test_predict_goes_on_when_a_sensor_fails(robust, trained, tmp_path, capsys):
    for name in "v/both", "i/both", "v/day", "i/night", "other/unrelated":
        write_noise(tmp_path / f"{name}.png", (160, 128))

    def predict(weights, out, *inputs):
        paths = [name if name == "-" else tmp_path / name for name in inputs]
        return run("predict", weights, *paths, "--out", tmp_path / out, "--least-score", 0.05)

    assert predict(robust, "all", "v", "i") == 0
    assert "night.png: taken as infrared, alone" in capsys.readouterr().err
    assert predict(robust, "one", "-", "i/night.png") == predict(robust, "one", "v/day.png") == 0
    night = read_image(tmp_path / "i/night.png")[..., ::-1]
    expected = Detector(robust, least_score=0.05)(infrared=night).to_dict()
    assert json.loads((tmp_path / "one/night.json").read_text()) == expected
    for name in "day.json", "night.json":
        assert (tmp_path / "one" / name).read_text() == (tmp_path / "all" / name).read_text()
    assert predict(robust, "unmatched", "v", "other") == 1
    for inputs in ("v/day.png",), ("-", "i"), ("-",):
        assert predict(trained / "model.safetensors", "refused", *inputs) == 1
    assert not (tmp_path / "refused").exists() and not (tmp_path / "unmatched").exists()


def test_onnx_takes_a_black_image_as_missing(robust, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert run("export", robust, "--out", tmp_path / "m.onnx", "--least-score", 0.05) == 0
    image = np.random.randint(256, size=(1, 128, 160, 3)).astype(np.float32)
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    scores = session.run(None, {"visible": 0 * image, "infrared": image})[1]
    detector = Detector(robust, least_score=0.05, device="cpu", precision="float32")
    expected = detector(infrared=image[0].astype(np.uint8)).scores
    np.testing.assert_allclose(scores[:5], expected[:5], atol=1e-4)


def test_the_weight_file_holds_the_averaged_weights(robust):
    saved, last = read_checkpoint(robust), read_checkpoint(robust.parent / "epoch_2.pth")
    for name, value in saved["state_dict"].items():
        assert torch.equal(value, last["state_dict"][name])
    name = "rpn_head.rpn_cls.weight"  # mmengine keeps the trained weights under this key
    assert not torch.equal(saved["state_dict"][name], last["ema_state_dict"][f"module.{name}"])


@pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU repeats a run exactly")
def test_averaging_and_dropout_resume_exactly(robust, scenes, tmp_path):
    (tmp_path / "epoch_1.pth").write_bytes((robust.parent / "epoch_1.pth").read_bytes())
    resumed = read_checkpoint(train_plus(scenes, tmp_path, resume=True))["state_dict"]
    for name, value in read_checkpoint(robust)["state_dict"].items():
        assert torch.equal(value, resumed[name]), name


def boxes(*rows):
    return torch.tensor(rows).float().view(-1, 5)


def test_the_alignment_loss_is_zero_for_the_offsets_that_align():
    infrared, visible = boxes([22, 10, 30, 14, 0.3]), boxes([30, 6, 30, 14, 0.3], [60, 9, 9, 9, 0])
    field = torch.tensor([-1.0, 2.0]).repeat(9).view(1, 18, 1, 1).expand(1, 18, 8, 16)
    seen = torch.zeros(1, 1, 8, 16)
    seen[0, 0, 6 // 4, 30 // 4] = 1
    aligned = deform_conv2d(seen, field, torch.nn.init.dirac_(torch.empty(1, 1, 3, 3)))
    assert aligned[0, 0, 10 // 4, 22 // 4] == 1
    assert offset_errors([field[0]], 64, visible, infrared).item() == pytest.approx(0, abs=1e-6)
    assert offset_errors([0 * field[0]], 64, visible, infrared).item() == pytest.approx(1.45)
    for others in boxes(), boxes([22, 24, 30, 14, 0.3]):  # none; one parked alongside
        assert len(offset_errors([field[0]], 64, others, infrared)) == 0


def test_the_alignment_loss_reads_the_offsets_on_the_object():
    infrared, field = boxes([46, 10, 8, 8, 0]), torch.ones(1, 18, 8, 16)
    field[..., 2, 10:13] = 0
    assert offset_errors([field[0]], 64, infrared, infrared).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("label_set", ["infrared", "visible", "cmlf"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_displaced_image_takes_its_labels_along(label_set, dtype):
    places = set()
    for _ in range(10):
        image = np.zeros((32, 48, 6), dtype)
        image[12, 20] = 200
        own = Labels(np.float32([[20.5, 12.5, 8, 4, 0]]), np.zeros(1, int), np.zeros(1, bool))
        sets = {"visible": own, "infrared": own}
        results = {"img": image, "label_set": label_set, "label_sets": sets}
        results = TwoStreamRandomDisplace(prob=1)(results)
        for name, first in ("visible", 0), ("infrared", 3):
            x, y = results["label_sets"][name].boxes[0, :2].astype(int)
            assert (results["img"][y, x, first : first + 3] == 200).all()
            assert (x, y) == (20, 12) or (name == "visible") != (label_set == "visible")
            places.add((x, y))
    assert len(places) > 5


def test_photometric_changes_are_per_image_and_alike_for_bytes_and_floats():
    image = np.tile(np.arange(256, dtype=np.uint8)[None, :, None], (2, 1, 6))
    changed = []
    for dtype in np.uint8, np.float32:
        np.random.seed(3)
        changed.append(TwoStreamPhotometric(prob=1)({"img": image.astype(dtype)})["img"])
        assert (
            changed[-1].dtype == dtype and (np.diff(changed[-1].astype(float), axis=1) >= 0).all()
        )
    np.testing.assert_allclose(*changed, atol=0.501)
    assert (changed[0][..., 0] == changed[0][..., 2]).all()
    assert (changed[0][..., 0] != changed[0][..., 3]).any()
