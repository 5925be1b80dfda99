"""MMRotate's own detectors, from their shipped configs, with and without ``accelerate``."""

import copy
from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.models import GPU, generated_batch, inference
from benchmarks.stock import PEERS, peer_model
from benchmarks.timing import Row, interleaved, rows_of
from morcnn.fast.accelerate import accelerate
from morcnn.ops import rotated_iou


def _share_found_again(expected: Any, found: Any) -> float:
    same = rotated_iou(expected.bboxes, found.bboxes) > 0.99
    return (same & (expected.labels[:, None] == found.labels)).any(1).float().mean().item()


def _with_spread_scores(model: Any, data: dict[str, Any]) -> Any:
    """Random weights give activations that vanish, and so one score for every box.

    So BatchNorm takes its statistics from ``data``.
    """
    norms = [m for m in model.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    for norm in norms:
        norm.train().momentum = 1.0
    with torch.no_grad():
        images = model.data_preprocessor(data)["inputs"]
        features = model.extract_feat(images)
        if hasattr(model, "bbox_head"):
            model.bbox_head(features)
    return model.eval()


def stock_detectors(rounds: int, size: tuple[int, int] = (1024, 1024)) -> Iterator[Row]:
    data = generated_batch(1, size, 0, 3)
    for name in PEERS:
        stock = _with_spread_scores(peer_model(name), data)
        calls = {
            contender: inference(accelerate(copy.deepcopy(stock), precision=kind, log=len), data)
            for contender, kind in (("accelerated", "auto"), ("accelerated, float32", "float32"))
        }
        calls["stock"] = inference(stock, data)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            share = _share_found_again(calls["stock"]()[0], calls["accelerated, float32"]()[0])
        if not share > 0.9:
            raise SystemExit(f"{name}: only {share:.0%} of the stock detections are found")
        work = f"{name} inference, {size[0]}x{size[1]}"
        yield from rows_of(work, interleaved(calls, rounds, warm_up=5 if GPU else 0))
        yield Row(work, "agreement in float32", f"{share:.1%} of the detections")
