"""Pairs a second at several batch sizes: MO R-CNN beside YOLO26x-OBB with six channels."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import OBBModel

from benchmarks import models
from benchmarks.models import DEVICE, GPU
from benchmarks.timing import Row, interleaved

_SIZE, _OBJECTS = (640, 512), 17
_BATCHES = (2, 12, 32) if GPU else (1,)
_WARM_UP = 6 if GPU else 1


def _ours(data: dict[str, Any], training: bool) -> Callable[[], object]:
    model = models.our_model(models.MORCNN)
    return models.training_step(model, data, True) if training else models.inference(model, data)


def _yolo(data: dict[str, Any], training: bool) -> Callable[[], object]:
    """Its network and loss alone, in ``channels_last``. It predicts in float16, and needs no NMS."""
    model = OBBModel("yolo26x-obb.yaml", ch=6, nc=5, verbose=False)
    model.args = get_cfg()
    model = model.train() if training else model.eval().fuse(verbose=False)
    dtype = torch.float16 if GPU and not training else torch.float32
    model.to(DEVICE, dtype, memory_format=torch.channels_last)
    pixels = torch.stack(data["inputs"]).contiguous(memory_format=torch.channels_last)
    pixels = pixels.pin_memory() if GPU else pixels
    objects = [sample.gt_instances for sample in data["data_samples"]]
    labels = {
        "batch_idx": torch.arange(len(objects)).repeat_interleave(_OBJECTS).float(),
        "cls": torch.cat([own.labels for own in objects])[:, None].float(),
        "bboxes": torch.cat([own.bboxes.tensor for own in objects])
        / torch.tensor([*_SIZE, *_SIZE, 1]),
    }
    optimizer = torch.optim.AdamW(model.parameters(), lr=0, fused=True)

    def images() -> torch.Tensor:
        return pixels.to(DEVICE, non_blocking=True).to(dtype) / 255

    def step() -> None:
        with torch.autocast(DEVICE.type, torch.bfloat16, GPU):
            loss = model({"img": images()} | {k: x.to(DEVICE) for k, x in labels.items()})[0].sum()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()

    return step if training else torch.inference_mode()(lambda: model(images()))


def pairs_a_second(rounds: int) -> Iterator[Row]:
    for training in True, False:
        for batch in _BATCHES:
            data = models.generated_batch(batch, _SIZE, _OBJECTS, 6)
            calls = {"ours": _ours(data, training), "YOLO26x-OBB": _yolo(data, training)}
            work = f"{'training' if training else 'inference'}, {batch} pairs at once"
            for name, times in interleaved(calls, rounds, _WARM_UP).items():
                yield Row(work, name, f"{batch / statistics.median(times):.3g} pairs/s")
