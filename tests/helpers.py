"""Slow, obvious references, and small inputs."""

import copy
import math
import os
import re
import warnings
from pathlib import Path

import av
import numpy as np
import rasterio
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from mmrotate.structures.bbox import RotatedBoxes
from shapely import affinity, box

from morcnn import accelerate
from morcnn.cli import main
from morcnn.data.images import write_image
from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.reader import open_source
from morcnn.data.inputs.scene import open_scene
from morcnn.data.modalities import MODALITIES
from morcnn.engine.config import load_config


def polygon(values):
    x, y, w, h, angle = map(float, values)
    turned = affinity.rotate(box(-w / 2, -h / 2, w / 2, h / 2), angle, (0, 0), use_radians=True)
    return affinity.translate(turned, x, y)


def shapely_iou(a, b):
    iou = np.zeros((len(a), len(b)))
    others = [polygon(row) for row in b]
    for i, p in enumerate(map(polygon, a)):
        for j, q in enumerate(others):
            shared = p.intersection(q, grid_size=1e-9).area if p.intersects(q) else 0
            iou[i, j] = shared / (p.area + q.area - shared)
    return iou


def random_boxes(count, extent=100, sides=(4, 40)):
    low = torch.tensor([0, 0, sides[0], sides[0], -math.pi])
    high = torch.tensor([extent, extent, sides[1], sides[1], math.pi])
    return low + torch.rand(count, 5) * (high - low)


def instances(count, classes=5, extent=64):
    boxes = RotatedBoxes(random_boxes(count, extent, (10, 30)))
    return InstanceData(bboxes=boxes, labels=torch.randint(classes, (count,)))


def batch(counts, channels=6, size=(64, 96), classes=5):
    """What a loader gives, with ``counts[i]`` objects in image i."""
    samples = []
    for count in counts:
        sample = DetDataSample(
            metainfo={"img_shape": size, "ori_shape": size, "scale_factor": (1, 1)}
        )
        sample.gt_instances = instances(count, classes, min(size))
        samples.append(sample)
    images = [torch.randint(256, (channels, *size), dtype=torch.uint8) for _ in counts]
    return {"inputs": images, "data_samples": samples}


def build_model(name, fast=True, **options):
    options = {"model.precision": "float32"} | options
    model = MODELS.build(load_config(name, options, from_scratch=True).model)
    model.init_weights()
    return accelerate(model, log=len) if fast else model


def losses_of(model, data):
    return model(**model.data_preprocessor(data, True), mode="loss")


def parameters_without_gradient(model, data):
    """Those that the loss does not reach, which distributed training refuses, or reaches with NaN."""
    model.zero_grad()
    total, _ = model.parse_losses(losses_of(model, data))
    total.backward()
    assert total.isfinite()
    trainable = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    return [name for name, p in trainable if p.grad is None or not p.grad.isfinite().all()]


def untrained_parameters(model, *batches, ignoring=None):
    """Those whose gradient is zero in every batch. Layers that start at zero hide the ones behind
    them, so they are first moved off it, as a step of training would."""
    for p in model.parameters():
        if not p.any():
            p.data.normal_(0, 0.02)
    idle = {name for name, p in model.named_parameters() if p.requires_grad}
    idle = {name for name in idle if not (ignoring and re.match(ignoring, name))}
    for data in batches:
        assert parameters_without_gradient(model, copy.deepcopy(data)) == []
        idle = {name for name in idle if not model.get_parameter(name).grad.any()}
        if not idle:
            break
    return sorted(idle)


def example(page, name, folder):
    """The file that a docs page prints under ``# name``."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text()
    return write(
        folder / name, re.search(rf"```python\n(# {re.escape(name)}\n.*?)```", text, re.DOTALL)[1]
    )


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_noise(path, size=(64, 48), channels=3, dtype=np.uint8):
    image = np.random.randint(np.iinfo(dtype).max, size=(size[1], size[0], channels)).astype(dtype)
    write_image(path, image)
    return image


def read_image(path):
    """The stored values, as BGR."""
    with open_source(path) as source:
        values = source.read((0, 0, *source.size)).values
    return values.repeat(3 // values.shape[2], 2)


def read_levels(*inputs, **options):
    description = InputDescription().with_options(paired=len(inputs) == 2, **options)
    with open_scene(dict(zip(MODALITIES, inputs, strict=False)), description) as scene:
        return scene.read().values


UTM = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_000_000)


def write_raster(path, image, transform=None, crs=None, driver="GTiff", mask=None, **options):
    """``image`` has its bands last, in the file's order."""
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.atleast_3d(image).transpose(2, 0, 1)
    count, height, width = bands.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        place = crs, transform, image.dtype
        with rasterio.open(path, "w", driver, width, height, count, *place, **options) as file:
            file.write(bands)
            if mask is not None:
                file.write_mask(mask)
    return path


def write_map(path, image, transform=UTM, crs="EPSG:32633", **options):
    return write_raster(path, image, transform, crs, **options)


def write_video(path, frames, codec="ffv1", pixels="bgr0", rate=10, times=None, **options):
    """Frames are RGB or grey, of 8 or 16 bits. ``times`` count frames."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.pix_fmt = pixels
        for time, image in zip(times or range(len(frames)), frames, strict=True):
            kinds = ("gray", "gray16le") if image.ndim == 2 else ("rgb24", "rgb48le")
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image), kinds[image.itemsize - 1]
            )
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    # As root, SVT-AV1 leaves this thread at real-time priority, where it starves every other process.
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return path


def run(*words):
    return main([str(word) for word in words])
