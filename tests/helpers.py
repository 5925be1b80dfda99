"""Slow, obvious references, and small inputs."""

import math

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmrotate.registry import MODELS
from mmrotate.structures.bbox import RotatedBoxes
from shapely import affinity, box

from morcnn.cli import main
from morcnn.data.images import write_image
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


def build_model(name, **options):
    options = {"model.precision": "float32"} | options
    model = MODELS.build(load_config(name, options, from_scratch=True).model)
    model.init_weights()
    return model


def losses_of(model, data):
    return model(**model.data_preprocessor(data, True), mode="loss")


def parameters_without_gradient(model, data):
    model.zero_grad()
    total, _ = model.parse_losses(losses_of(model, data))
    total.backward()
    assert total.isfinite()
    trainable = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    return [name for name, p in trainable if p.grad is None or not p.grad.isfinite().all()]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_noise(path, size=(64, 48), channels=3, dtype=np.uint8):
    image = np.random.randint(np.iinfo(dtype).max, size=(size[1], size[0], channels)).astype(dtype)
    write_image(path, image)
    return image


def run(*words):
    return main([str(word) for word in words])
