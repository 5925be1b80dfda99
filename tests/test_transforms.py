import numpy as np
import pytest
import shapely
from helpers import polygon, random_boxes, shapely_iou
from mmengine.dataset import Compose

import morcnn
from morcnn.data.labels import Labels
from morcnn.models.backbones.efg import edge_magnitude

STEPS = {
    "resize": [{"type": "TwoStreamRResize", "scale": (333, 200)}],
    "stretch": [{"type": "TwoStreamRResize", "scale": (190, 128), "keep_ratio": False}],
    "flip": [{"type": "TwoStreamRRandomFlip", "prob": 1}],
    "rotate": [{"type": "TwoStreamPolyRandomRotate", "prob": 1}],
}
STEPS["all"] = STEPS["resize"] + STEPS["flip"] + STEPS["rotate"] * 2
LOAD, PACK = [{"type": "TwoStreamLoadAnnotations"}], [{"type": "TwoStreamPackInputs"}]


def painted_pair():
    """Each modality has three objects of its own, each alone in one channel."""
    image, sets = np.zeros((128, 160, 6), np.uint8), {}
    ys, xs = np.mgrid[:512, :640] / 4 + 1 / 8
    for start, name in (0, "visible"), (3, "infrared"):
        boxes = random_boxes(3, 30, (10, 18)).numpy() + np.float32([65, 49, 16, 0, 0])
        for channel, box in enumerate(boxes, start):
            cover = shapely.contains_xy(polygon(box), xs, ys).reshape(128, 4, 160, 4).mean((1, 3))
            image[..., channel] = np.round(255 * cover)
        sets[name] = Labels(boxes, np.arange(3), np.zeros(3, bool))
    return {"img": image, "annotations": sets, "label_set": "infrared"}


@pytest.mark.parametrize("steps", STEPS)
def test_boxes_of_both_label_sets_stay_on_their_pixels(steps):
    for _ in range(8):
        packed = Compose(LOAD + STEPS[steps] + PACK)(painted_pair())
        image, sample = packed["inputs"].numpy() / 255, packed["data_samples"]
        ys, xs = np.mgrid[: image.shape[1], : image.shape[2]] + 0.5
        for start, own in (
            (0, sample.visible_instances),
            (3, sample.infrared_instances),
            (3, sample.gt_instances),
        ):
            assert own.labels.tolist() == [0, 1, 2]
            for mass, box in zip(image[start:], own.bboxes.tensor.numpy(), strict=False):
                centre = np.average(xs, weights=mass), np.average(ys, weights=mass)
                np.testing.assert_allclose(centre, box[:2], atol=0.15)
                assert mass.sum() == pytest.approx(box[2] * box[3], rel=0.03)
                assert (
                    mass[shapely.contains_xy(polygon(box).buffer(1.5), xs, ys)].sum()
                    > 0.99 * mass.sum()
                )


def test_rotation_drops_what_leaves_and_its_corners_are_no_edges():
    boxes = np.float32([[5, 5, 8, 4, 0], [80, 64, 8, 4, 0]])
    labels = Labels(boxes, np.arange(2), np.zeros(2, bool))
    results = {"img": np.full((128, 160, 6), 200, np.uint8), "label_set": "visible"}
    results = Compose(LOAD)(results | {"annotations": {"visible": labels, "infrared": labels}})
    packed = Compose(PACK)(morcnn.TwoStreamPolyRandomRotate.rotate(results, 45))
    sample = packed["data_samples"]
    assert sample.gt_instances.labels.tolist() == sample.infrared_instances.labels.tolist() == [1]
    data = morcnn.TwoStreamDataPreprocessor()(
        {"inputs": [packed["inputs"]], "data_samples": [sample]}
    )
    assert edge_magnitude(data["inputs"][:, 3:]).max() < 0.02


def test_an_image_without_objects_passes_every_step():
    results = painted_pair() | {
        "annotations": dict.fromkeys(("visible", "infrared"), Labels.empty()),
        "label_set": "cmlf",
    }
    sample = Compose(LOAD + STEPS["all"] + PACK)(results)["data_samples"]
    assert sample.gt_instances.bboxes.shape == sample.visible_instances.bboxes.shape == (0, 5)


def test_label_fusion_follows_the_rule():
    for _ in range(10):
        infrared = random_boxes(12, 120).numpy()
        visible = np.concatenate(
            [infrared[:8] + np.random.normal(0, [1.5, 1.5, 0, 0, 0.05], (8, 5)), random_boxes(3)]
        )
        visible_labels, infrared_labels = np.arange(11) + 100, np.arange(12)
        iou = shapely_iou(visible, infrared)
        expected = [
            100 + column.argmax() if column.max() > 0.7 else j for j, column in enumerate(iou.T)
        ]
        alone = iou.max(1) <= 0.7
        boxes, labels = morcnn.fuse_labels(visible, visible_labels, infrared, infrared_labels)
        assert labels.tolist() == expected + visible_labels[alone].tolist()
        np.testing.assert_array_equal(boxes, np.concatenate([infrared, visible[alone]]))
        assert infrared_labels.tolist() == list(range(12))


def test_label_fusion_at_its_edges():
    box = [161, 315, 67, 21, 0.18]
    assert morcnn.fuse_labels([box], [1], [[161, 315, 68, 21, 0.18]], [0])[1].tolist() == [1]
    assert morcnn.fuse_labels([[0, 0, 7, 3, 0]], [1], [[0, 0, 10, 3, 0]], [0])[1].tolist() == [0, 1]
    assert morcnn.fuse_labels([], [], [box], [2])[1].tolist() == [2]
    assert morcnn.fuse_labels([box], [3], [], [])[1].tolist() == [3]


def test_cmlf_step_names_its_label_set():
    sample = Compose([*LOAD, {"type": "CMLF", "threshold": 0.99}, *PACK])(painted_pair())[
        "data_samples"
    ]
    assert (sample.label_set, len(sample.gt_instances), len(sample.visible_instances)) == (
        "cmlf",
        6,
        3,
    )
