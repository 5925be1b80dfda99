"""What a model costs to run: parameters, operations and time."""

import statistics
import time
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample
from torch.utils.flop_counter import FlopCounterMode

from morcnn.data.inputs.source import Size
from morcnn.engine.fast_hook import prepare

_WARM_UP, _LEAST_CALLS, _SECONDS = 3, 5, 2


class Costs(NamedTuple):
    parameters: int
    """Without those that only training uses."""
    gflop: float
    """Of convolutions and matrix products, with a multiplication and an addition as two."""
    milliseconds: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.milliseconds)


@torch.no_grad()
def measure_costs(model: Any, size: Size, channels: int, *, fast: bool, precision: str) -> Costs:
    """For one image of noise, from its pixels to boxes after NMS. This accelerates ``model``."""
    shape = size[1], size[0]
    pixels = np.random.default_rng(0).integers(256, size=(*shape, channels), dtype=np.uint8)

    def predict() -> float:
        start = time.perf_counter()
        about = {"img_shape": shape, "ori_shape": shape, "scale_factor": (1.0, 1.0)}
        image, sample = torch.from_numpy(pixels).permute(2, 0, 1), DetDataSample(metainfo=about)
        (found,) = model.test_step({"inputs": [image], "data_samples": [sample]})
        found.pred_instances.scores.cpu()  # it waits for a GPU
        return 1000 * (time.perf_counter() - start)

    parameters = sum(p.numel() for name, p in model.named_parameters() if "supervision" not in name)
    with FlopCounterMode(display=False) as counter:
        predict()
    prepare(model, enable=fast, precision=precision, log=lambda _: None)
    for _ in range(_WARM_UP):
        predict()
    times: list[float] = []
    while len(times) < _LEAST_CALLS or sum(times) < 1000 * _SECONDS:
        times.append(predict())
    return Costs(parameters, counter.get_total_flops() / 1e9, times)
