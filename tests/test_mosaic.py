"""Mosaics keep every box on its object, in both images and in each label set."""

import cv2
import numpy as np
import pytest
import torch
from helpers import polygon, random_boxes
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmrotate.structures.bbox import RotatedBoxes
from shapely import box

from morcnn import mosaic_collate
from morcnn.data.geometry import box_corners, cut_to_window, le90
from morcnn.errors import ConfigError


def painted(boxes, shape):
    """White where the boxes are, exact to an eighth of a pixel."""
    image = np.zeros((8 * shape[0], 8 * shape[1]), np.uint8)
    for corners in box_corners(np.asarray(boxes)):
        cv2.fillConvexPoly(image, (8 * corners - 0.5).round().astype(np.int32), 255)
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)


def pair(label, dtype=np.uint8):
    """One object, which lies elsewhere in each image. The detection targets are the infrared ones."""
    sample, images = DetDataSample(metainfo={"img_path": f"{label}.png"}), []
    for name in "visible", "infrared":
        boxes = random_boxes(1, 30, (14, 24)) + torch.tensor([25, 17, 0, 0, 0])
        own = InstanceData(bboxes=RotatedBoxes(boxes), labels=torch.tensor([label]))
        sample.set_field(own, f"{name}_instances")
        images += [painted(boxes, (64, 80))] * 3
    sample.gt_instances = own
    return {"inputs": torch.from_numpy(np.stack(images).astype(dtype)), "data_samples": sample}


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_boxes_stay_on_their_objects(dtype):
    overlaps = []
    for _ in range(5):
        made = mosaic_collate([pair(i, dtype) for i in range(4)], size=(160, 128), rotate=0.5)
        assert made["inputs"].shape == (4, 6, 128, 160) and made["inputs"].numpy().dtype == dtype
        for images, sample in zip(made["inputs"].numpy(), made["data_samples"], strict=True):
            assert torch.equal(
                sample.gt_instances.bboxes.tensor, sample.infrared_instances.bboxes.tensor
            )
            for image, own in (
                (images[0], sample.visible_instances),
                (images[3], sample.infrared_instances),
            ):
                boxed, white = painted(own.bboxes.tensor, image.shape) > 127, image > 127
                overlaps.append((boxed & white).sum() / (boxed | white).sum())
    assert np.median(overlaps) > 0.95 and min(overlaps) > 0.75


def test_mixup_blends_pixels_and_joins_labels():
    made = mosaic_collate([pair(i) for i in range(8)], mosaic=0, mixup=1, zoom=(1, 1))
    assert made["inputs"].shape == (8, 6, 64, 80)
    for i, (images, sample) in enumerate(zip(made["inputs"], made["data_samples"], strict=True)):
        own = sample.visible_instances
        assert len(own) == 2 and own.labels[0] == i
        expected = np.mean([painted(one[None], (64, 80)) for one in own.bboxes.tensor], 0)
        assert np.abs(images[0].numpy() - expected).max() < 20


def test_upright_boxes_are_cut_exactly_and_slanted_ones_only_shrink():
    boxes = le90(
        (random_boxes(400, 80, (4, 50)) - torch.tensor([10, 10, 0, 0, 0])).double().numpy()
    )
    boxes[:200, 4] = np.random.choice([0, -np.pi / 2], 200)
    window = box(0, 0, 60, 50)
    for i, (whole, cut) in enumerate(zip(boxes, cut_to_window(boxes, (60, 50)), strict=True)):
        shown = polygon(whole).intersection(window)
        if not cut[3]:
            assert shown.area <= polygon(whole).area / 2
        elif i < 200 or window.contains(polygon(whole)):
            assert shown.symmetric_difference(polygon(cut)).area < 1e-4
        else:
            assert polygon(whole).buffer(1e-6).contains(polygon(cut))


@pytest.mark.parametrize("wrong", [{"mixup": 2}, {"zoom": (0, 1)}, {"size": 8}])
def test_impossible_settings_are_refused(wrong):
    with pytest.raises(ConfigError):
        mosaic_collate([pair(0)], **wrong)
