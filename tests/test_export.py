"""Exported files: what they hold, and that they find what their weights do."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
from helpers import random_boxes, run, shapely_iou, write
from mmengine import Config
from mmrotate.registry import MODELS
from test_shipped_weights import WALKERS, draw_yard
from test_stock_configs import small_config

from benchmarks.exported import on_openvino
from morcnn import Detector
from morcnn.data.images import write_image
from morcnn.data.inputs.description import InputDescription
from morcnn.data.scenes import paired_scene
from morcnn.engine.config import drop_pretrained
from morcnn.engine.describing import describe_model
from morcnn.errors import ConfigError, SetupError, WeightsError
from morcnn.evaluation.detections import Detections
from morcnn.evaluation.merging import suppress
from morcnn.ops import rotated_nms
from morcnn.weights.writing import save_weights

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

FOR_TENSORRT = {
    *("Abs", "Add", "And", "Atan", "AveragePool", "BatchNormalization", "Cast", "Clip", "Concat"),
    *("Conv", "Cos", "Div", "Equal", "Erf", "Exp", "Expand", "Floor", "Gather", "GatherElements"),
    *("GatherND", "Gemm", "Greater", "GreaterOrEqual", "HardSigmoid", "Identity"),
    *("InstanceNormalization", "LayerNormalization", "Less", "LessOrEqual", "Log", "MatMul", "Max"),
    *("MaxPool", "Min", "Mod", "Mul", "Neg", "NonMaxSuppression", "Not", "Or", "Pad", "Pow"),
    *("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Relu", "Reshape", "Resize"),
    *("ScatterND", "Sigmoid", "Sin", "Slice", "Softmax", "Split", "Sqrt", "Squeeze", "Sub", "TopK"),
    *("Transpose", "Unsqueeze", "Where", "ConstantOfShape"),
}
"""Those of onnx-tensorrt's table for TensorRT 10.0 that we need."""


def assert_suits_tensorrt(path):
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    graph, kinds = model.graph, onnx.TensorProto
    assert {node.domain for node in graph.node} == {""} and not model.functions
    assert {node.op_type for node in graph.node} <= FOR_TENSORRT
    for end in *graph.input, *graph.output:
        assert all(side.dim_value > 0 for side in end.type.tensor_type.shape.dim)
    constants = {own.name: onnx.numpy_helper.to_array(own) for own in graph.initializer}
    types = {own.name: own.type.tensor_type.elem_type for own in graph.value_info}
    assert kinds.DOUBLE not in types.values()
    for node in graph.node:
        options = {own.name: onnx.helper.get_attribute_value(own) for own in node.attribute}
        if node.op_type == "TopK":
            assert options.get("sorted", 1) == 1 and constants[node.input[1]] < 3840
        if node.op_type in ("Clip", "Floor", "Pow", "Pad"):
            assert types[node.output[0]] in (kinds.FLOAT, kinds.FLOAT16), node
        if node.op_type == "ScatterND":
            assert options.get("reduction", b"none") == b"none"
        if node.op_type == "Resize":
            assert options["mode"] in (b"nearest", b"linear") and not options.get("antialias")


def assert_same(found, expected, iou=0.999, score=1e-4):
    assert len(found) == len(expected) > 0
    same = shapely_iou(found.boxes, expected.boxes) > iou
    same &= found.labels[:, None] == expected.labels
    same &= np.abs(found.scores[:, None] - expected.scores) < score
    assert same.any(1).all()


def by_torch(weights, **options):
    return Detector(weights, device="cpu", precision="float32", **options)


def exported(weights, out, *options):
    assert run("export", weights, "--out", out, *options) == 0
    return out


@pytest.fixture(scope="module")
def with_nms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    return exported("thermal-drone", folder / "nms.onnx", "--least-score", 0.02)


@pytest.fixture(scope="module")
def without_nms(with_nms):
    return exported("thermal-drone", with_nms.with_name("fixed.onnx"), "--no-nms", "--batch", 3)


def test_the_graph_alone_gives_the_detections(with_nms):
    image = np.dstack([draw_yard()] * 3)[None].astype(np.float32)
    boxes, scores, labels = onnxruntime.InferenceSession(with_nms).run(None, {"image": image})
    expected = by_torch("thermal-drone", least_score=0.02)(draw_yard())
    np.testing.assert_allclose(scores, expected.scores, atol=1e-4)
    assert shapely_iou(boxes, expected.boxes).diagonal().min() > 0.999
    assert labels.tolist() == expected.labels.tolist()


@pytest.mark.parametrize("file", ["with_nms", "without_nms"])
def test_frames_counts_and_scenes_give_what_the_weights_do(file, request):
    yard = draw_yard()
    ours, theirs = Detector(request.getfixturevalue(file), least_score=0.1), "thermal-drone"
    theirs = by_torch(theirs, least_score=0.1)
    doubled, counts = yard.repeat(2, 0).repeat(2, 1), 7000 + 8 * yard.astype(np.uint16)
    for image in yard, doubled, counts, np.tile(yard, (2, 2))[:700, :1100]:
        found, expected = ours(image), theirs(image)
        assert_same(found, expected)
        assert (found.reading, found.size) == (expected.reading, expected.size)


@pytest.mark.parametrize("file", ["with_nms", "without_nms"])
def test_openvino_finds_the_same_turned_boxes(file, request):
    turn = cv2.getRotationMatrix2D((320, 256), 30, 1)
    image = cv2.warpAffine(draw_yard(), turn, (640, 512), borderMode=cv2.BORDER_REFLECT)
    expected = by_torch("thermal-drone", least_score=0.1)(image)
    assert np.abs(np.sin(2 * expected.boxes[:, 4])).max() > 0.05
    assert_same(
        on_openvino(request.getfixturevalue(file), exact=True, least_score=0.1)(image), expected
    )


def test_an_image_of_another_shape_is_padded_or_cut_at_the_same_zoom(without_nms):
    detector, yard = Detector(without_nms), draw_yard()
    part = yard[:330, :400]
    assert_same(detector(part), by_torch("thermal-drone")(part), 0.95, 0.02)
    upright = np.pad(yard[:, 64:576], ((64, 64), (0, 0)), "edge")
    found = detector(upright)
    assert "too large for the file" in found.reading
    centres = sorted((found.boxes[:, :2] + [64, -64]).tolist())
    np.testing.assert_allclose(centres, WALKERS, atol=3)


def test_half_precision_shrinks_the_file_and_keeps_the_boxes(without_nms, tmp_path):
    half = exported("thermal-drone", tmp_path / "half.onnx", "--no-nms", "--half")
    assert half.stat().st_size < 2 / 3 * without_nms.stat().st_size
    assert_same(Detector(half)(draw_yard()), Detector(without_nms)(draw_yard()), 0.97, 0.02)
    for file in half, without_nms:
        assert_suits_tensorrt(file)


def test_int8_is_fitted_to_the_given_images_and_keeps_the_boxes(without_nms, tmp_path, capsys):
    words = "export", "thermal-drone", "--out", tmp_path / "small.onnx", "--int8", tmp_path
    assert run(*words) == 1 and "holds no images" in capsys.readouterr().err
    assert run(*words, tmp_path) == 1 and "one folder" in capsys.readouterr().err
    write_image(tmp_path / "yard.png", draw_yard())
    assert run(*words) == 0
    assert (tmp_path / "small.onnx").stat().st_size < 0.4 * without_nms.stat().st_size
    found = Detector(tmp_path / "small.onnx")(draw_yard())
    assert_same(found, Detector(without_nms)(draw_yard()), 0.85, 0.1)


def test_neither_the_command_nor_a_detector_needs_the_framework(without_nms, tmp_path):
    write_image(image := tmp_path / "yard.png", draw_yard())
    words = "predict", without_nms, image, "--out", tmp_path / "found"
    command = [sys.executable, "-X", "importtime", "-m", "morcnn", *words]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    packages = {line.split("|")[-1].strip().split(".")[0] for line in imports.splitlines()}
    assert "onnxruntime" in packages and not packages & {"torch", "mmengine", "matplotlib"}
    assert len(json.loads((tmp_path / "found/yard.json").read_text())["detections"]) == len(WALKERS)
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'mmengine', 'mmrotate']));"
        "import morcnn; print(len(morcnn.Detector(sys.argv[1])(sys.argv[2])))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, without_nms, image])
    assert int(printed) == len(WALKERS)


def test_what_a_file_cannot_do_is_refused(with_nms, tmp_path):
    faint = draw_yard() // 3 + 60
    assert_same(Detector(with_nms)(faint), by_torch("thermal-drone", least_score=0.02)(faint))
    assert Detector(with_nms)(faint).scores.min() < 0.25  # so the default is the file's own
    for options in (
        {"least_score": 0.01},
        {"fast": False},
        {"precision": "float32"},
        {"device": "x"},
    ):
        with pytest.raises(ConfigError):
            Detector(with_nms, **options)
    with pytest.raises(ConfigError, match="larger --size"):
        Detector(with_nms, tile=1024)(draw_yard())
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        with pytest.raises(SetupError, match="onnxruntime-gpu"):
            Detector(with_nms, device=0)
    model = onnx.load(with_nms)
    del model.metadata_props[:]
    files = {
        "missing": None,
        "cut": with_nms.read_bytes()[:9999],
        "bare": model.SerializeToString(),
    }
    for name, content in files.items():
        path = tmp_path / f"{name}.onnx"
        with pytest.raises(WeightsError, match=name):
            Detector(write(path, content) if content else path)
    for name, *options in ("a.onnx", "--batch", 2), ("a.safetensors", "--half"):
        assert run("export", "thermal-drone", "--out", tmp_path / name, *options) == 1


def pair(seed):
    return [picture for picture, _ in paired_scene(np.random.default_rng(seed), (160, 128))]


@pytest.mark.parametrize(
    ("method", "options"), [("trained", ["--no-nms", "--batch", 2]), ("trained_moon", [])]
)
def test_the_papers_models_find_the_same(method, options, request, tmp_path):
    checkpoint = torch.load(request.getfixturevalue(method) / "epoch_1.pth", map_location="cpu")
    for name, value in checkpoint["state_dict"].items():
        if name.endswith(("rpn_cls.weight", "fc_cls.weight")):
            value *= 10  # scores far enough apart that rounding cannot reorder them
    torch.save(checkpoint, tmp_path / "sharp.pth")
    assert run("export", tmp_path / "sharp.pth") == 0
    weights = tmp_path / "sharp.safetensors"
    file = exported(weights, tmp_path / "m.onnx", *options or ["--least-score", 0.2])
    ours, theirs = Detector(file, least_score=0.2), by_torch(weights, least_score=0.2)
    one, other = (pair(seed)[: len(ours.modalities)] for seed in (1, 2))
    assert_same(ours(*one), theirs(*one))
    assert_same(on_openvino(file, exact=True, least_score=0.2)(*one), theirs(*one))
    if options:
        assert_suits_tensorrt(file)
        two_windows = [np.hstack([a, b[:, :100]]) for a, b in zip(one, other, strict=True)]
        assert_same(ours(*two_windows), theirs(*two_windows))


@pytest.mark.parametrize("family", ["retinanet", "atss", "fcos", "rtmdet"])
def test_mmrotates_one_stage_detectors_find_the_same(family, tmp_path):
    cfg = Config.fromfile(small_config(f"rotated_{family}", tmp_path))
    drop_pretrained(cfg.model)
    cfg.model.bbox_head.update(stacked_convs=1)
    if "depth" in cfg.model.backbone:
        cfg.model.backbone.depth, cfg.model.neck.in_channels = 18, [4, 8, 16, 32]
    model, image = MODELS.build(cfg.model), pair(0)[0]
    for layer in model.modules():  # so that the scores lie apart
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, a=0.7)
    if family == "retinanet":  # its head has no normalisation, and would saturate
        for layer in model.bbox_head.retina_cls, model.bbox_head.retina_reg:
            layer.weight.data *= 1e-2
    description = describe_model(cfg, list("abcdefghijklmno"), InputDescription(scale=(160, 128)))
    save_weights(weights := tmp_path / "m.safetensors", model, description)
    file = exported(weights, tmp_path / "m.onnx", "--no-nms", "--batch", 2)
    assert_suits_tensorrt(file)
    expected = by_torch(weights, least_score=0.01, fast=False)(image)
    assert_same(Detector(file, least_score=0.01)(image), expected, 0.99)
    assert_same(on_openvino(file, exact=True, least_score=0.01)(image), expected, 0.99)


def test_atan2_is_right_in_every_quadrant_and_on_the_axes():
    from morcnn.export.tracing import trace

    class Angle(torch.nn.Module):
        def forward(self, y, x):
            return torch.atan2(y, x)

    values = torch.tensor([-300, -1, -1e-6, 0, 1e-6, 2, 500])
    y, x = torch.cartesian_prod(values, values).T.contiguous()
    model = trace(Angle(), (y, x), ["y", "x"], ["angle"])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (angle,) = session.run(None, {"y": y.numpy(), "x": x.numpy()})
    np.testing.assert_allclose(angle, torch.atan2(y, x), atol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 700])
def test_nms_without_torch_is_the_same(count):
    boxes, labels = random_boxes(count, 200), torch.randint(2, (count,))
    scores = torch.linspace(1, 0.1, count)
    kept = suppress(Detections(boxes.numpy(), scores.numpy(), labels.numpy()), 0.2)
    assert kept.scores.tolist() == scores[rotated_nms(boxes, scores, 0.2, labels)].tolist()


def test_onnx_nms_is_greedy_and_can_find_nothing():
    from morcnn.export.onnx_nms import nms_graph

    graph = nms_graph(0.5, 0.1, 1000)
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 18)], ir_version=8
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())
    boxes, scores, labels = (
        random_boxes(300, 200),
        torch.linspace(1, 0.6, 300),
        torch.randint(2, (300,)),
    )
    feed = {
        own.name: x.numpy() for own, x in zip(graph.input, (boxes, scores, labels), strict=True)
    }
    assert (
        session.run(None, feed)[1].tolist()
        == scores[rotated_nms(boxes, scores, 0.1, labels)].tolist()
    )
    assert session.run(None, feed | {"candidate_scores": scores.numpy() / 2})[0].shape == (0, 5)
