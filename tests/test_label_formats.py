"""One scene in every label format, and what each does with a bad file."""

import json
import math

import numpy as np
import pytest
from helpers import polygon, shapely_iou, write, write_noise

from morcnn import CheckedDOTADataset, TwoStreamDataset
from morcnn.data.geometry import box_corners
from morcnn.errors import DataError

SIZE, CLASSES = (200, 100), ["car", "small truck"]
TURNED = np.array([[50, 40, 40, 16, 0.5], [140, 60, 30, 12, -1.2]])
UPRIGHT = TURNED * [1, 1, 1, 1, 0]


def quads(boxes):
    return box_corners(boxes).tolist()


def outlines(boxes):
    """With more points than corners."""
    return [list(polygon(box).segmentize(9).exterior.coords) for box in boxes]


def text(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def yolo(shapes):
    return text([i, *np.divide(own, SIZE).ravel()] for i, own in enumerate(shapes))


def voc(tag, keys, rows):
    def one(name, row):
        fields = "".join(f"<{k}>{v}</{k}>" for k, v in zip(keys.split(), row, strict=True))
        return f"<object>\n<name>{name}</name><{tag}>{fields}</{tag}></object>\n"

    return f"<annotation>\n{''.join(map(one, CLASSES, rows))}</annotation>"


def labelme(kind, shapes, **more):
    own = [
        {"label": c, "points": p, "shape_type": kind} for c, p in zip(CLASSES, shapes, strict=True)
    ]
    return json.dumps({"shapes": own, "imageWidth": 200, "imageHeight": 100} | more, indent=1)


def coco(annotations, names=("JPEGImages\\a.png",), size=SIZE):
    images = [
        {"id": i, "file_name": n, "width": size[0], "height": size[1]} for i, n in enumerate(names)
    ]
    categories = [{"id": 7 + i, "name": name} for i, name in enumerate([*CLASSES, "unused"])]
    own = [
        {"id": i, "image_id": 0, "category_id": 7 + i % 2} | a for i, a in enumerate(annotations)
    ]
    return json.dumps({"images": images, "annotations": own, "categories": categories}, indent=1)


def cvat(tag, rows):
    def one(name, row):
        return f'<{tag} label="{name}" {" ".join(f"{k}={str(v)!r}" for k, v in row.items())}/>\n'

    image = (
        f'<image name="a.png" width="200" height="100">\n{"".join(map(one, CLASSES, rows))}</image>'
    )
    return f"<annotations>\n<version>1.1</version>\n{image}</annotations>"


def bounds(boxes):
    return [[x - w / 2, y - h / 2, x + w / 2, y + h / 2] for x, y, w, h, _ in boxes.tolist()]


def corner_and_size(boxes):
    return [[x - w / 2, y - h / 2, w, h] for x, y, w, h, _ in boxes.tolist()]


DEGREES = np.degrees(TURNED[:, 4]).tolist()
FORMS = {
    "dota": (
        TURNED,
        "a.txt",
        text([*np.ravel(q), c] for q, c in zip(quads(TURNED), CLASSES, strict=True)),
    ),
    "yolo oriented": (TURNED, "a.txt", yolo(quads(TURNED))),
    "yolo polygons": (TURNED, "a.txt", yolo(outlines(TURNED))),
    "yolo upright": (UPRIGHT, "a.txt", yolo(UPRIGHT[:, :4].reshape(2, 2, 2))),
    "yolo mixed": (UPRIGHT, "a.txt", yolo([UPRIGHT[0, :4].reshape(2, 2), outlines(UPRIGHT)[1]])),
    "voc": (UPRIGHT, "a.xml", voc("bndbox", "xmin ymin xmax ymax", bounds(UPRIGHT))),
    "robndbox": (TURNED, "a.xml", voc("robndbox", "cx cy w h angle", TURNED)),
    "labelme rectangles": (
        UPRIGHT,
        "a.json",
        labelme("rectangle", np.reshape(bounds(UPRIGHT), (2, 2, 2))[:, ::-1].tolist()),
    ),
    "labelme polygons": (TURNED, "a.json", labelme("polygon", outlines(TURNED))),
    "x-anylabeling rectangles": (UPRIGHT, "a.json", labelme("rectangle", quads(UPRIGHT))),
    "x-anylabeling rotations": (TURNED, "a.json", labelme("rotation", quads(TURNED))),
    "coco boxes": (
        UPRIGHT,
        "all.json",
        coco({"bbox": b, "segmentation": []} for b in corner_and_size(UPRIGHT)),
    ),
    "coco polygons": (
        TURNED,
        "all.json",
        coco(
            {"bbox": [0, 0, 1, 1], "segmentation": [np.ravel(p).tolist()]} for p in outlines(TURNED)
        ),
    ),
    "coco of detectron2": (
        TURNED,
        "all.json",
        coco({"bbox": [*b[:4], -math.degrees(b[4])]} for b in TURNED.tolist()),
    ),
    "coco of cvat": (
        TURNED,
        "all.json",
        coco(
            {"bbox": b, "attributes": {"rotation": d}}
            for b, d in zip(corner_and_size(TURNED), DEGREES, strict=True)
        ),
    ),
    "cvat boxes": (
        TURNED,
        "all.xml",
        cvat(
            "box",
            [
                dict(zip(("xtl", "ytl", "xbr", "ybr", "rotation"), (*b, d % 360), strict=True))
                for b, d in zip(bounds(TURNED), DEGREES, strict=True)
            ],
        ),
    ),
    "cvat polygons": (
        TURNED,
        "all.xml",
        cvat("polygon", [{"points": ";".join(f"{x},{y}" for x, y in p)} for p in outlines(TURNED)]),
    ),
}


def opened(root, name, content, **options):
    write_noise(root / "images/a.png", SIZE)
    write(root / "labels" / name, content)
    return CheckedDOTADataset(
        root, **{"images": "images", "labels": "labels", "classes": CLASSES} | options
    )


def labels_of(dataset, name="shared"):
    return dataset.get_data_info(0)["annotations"][name]


@pytest.mark.parametrize("from_windows", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_format_is_recognised_and_gives_the_same_boxes(form, from_windows, tmp_path):
    boxes, name, content = FORMS[form]
    if from_windows:
        name, content = name.upper(), "\ufeff" + content.replace("\n", "\r\n").replace("car", "Car")
    labels = labels_of(opened(tmp_path, name, content))
    assert labels.classes.tolist() == [0, 1]
    assert shapely_iou(labels.boxes, boxes).diagonal().min() > 0.9999


@pytest.mark.parametrize(
    ("form", "old", "new", "cause"),
    [
        ("labelme polygons", '"label": "small truck"', '"label": "bus"', "unknown class 'bus'"),
        (
            "labelme polygons",
            '"label": "small truck"',
            '"name": "bus"',
            "an object with no 'label'",
        ),
        (
            "coco boxes",
            '"id": 1,\n   "image_id": 0',
            '"id": 1, "image_id": 5',
            r"image_id 5 is not listed \(id 1\)",
        ),
        ("cvat boxes", '<box label="small truck"', '\n<box label="bus"', "unknown class 'bus'"),
        ("cvat boxes", "<version>1.1</version>", "\n<track/>", "this is 'CVAT for video'"),
    ],
)
def test_a_bad_object_is_named_with_its_line(form, old, new, cause, tmp_path):
    _, name, content = FORMS[form]
    opens_above = name.endswith(".json")
    line = content[: content.index(old)].count("\n") + (0 if opens_above else 2)
    with pytest.raises(DataError, match=f"{name}, line {line}: {cause}"):
        opened(tmp_path, name, content.replace(old, new))


def test_what_is_ambiguous_is_refused(tmp_path):
    with pytest.raises(DataError, match="look like radians"):
        opened(tmp_path / "1", "all.json", coco({"bbox": box} for box in TURNED.tolist()))
    write(tmp_path / "labels/a.xml", FORMS["voc"][2])
    with pytest.raises(DataError, match="set label_format to yolo or robndbox"):
        opened(tmp_path, *FORMS["yolo oriented"][1:])
    assert len(opened(tmp_path, *FORMS["yolo oriented"][1:], label_format="voc")) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("all.json", coco([{"bbox": [1, 1, 9, 9]}], size=(400, 100))),
        ("a.json", labelme("polygon", quads(TURNED), imageWidth=400)),
    ],
)
def test_labels_for_another_size_are_refused(name, content, tmp_path):
    with pytest.raises(DataError, match="drawn on an image of 400x100, but this one is 200x100"):
        opened(tmp_path, name, content)


def test_a_listing_says_which_images_there_are_and_its_crowds_are_not_trained_on(tmp_path):
    content = coco([{"bbox": [1, 1, 9, 9]}, {"bbox": [20, 1, 90, 90], "iscrowd": 1}])
    write_noise(tmp_path / "images/unlisted.png", SIZE)
    trained = opened(tmp_path, "all.json", content, labels="labels/all.json")
    assert len(trained) == 1 and labels_of(trained).classes.tolist() == [0]
    scored = opened(tmp_path, "all.json", content, test_mode=True)
    assert labels_of(scored).difficult.tolist() == [False, True]
    with pytest.raises(DataError, match="gone.png: no image of that name"):
        opened(tmp_path, "all.json", coco([], ("a.png", "gone.png")))


def test_grouped_polygons_are_one_object(tmp_path):
    halves = [[[10, 10], [20, 10], [20, 20], [10, 20]], [[40, 10], [50, 10], [50, 20], [40, 20]]]
    shapes = [{"label": "car", "points": own, "group_id": 0} for own in halves]
    shapes.append({"label": "nose", "points": [[1, 1]], "shape_type": "point"})
    boxes = labels_of(opened(tmp_path, "a.json", json.dumps({"shapes": shapes}))).boxes
    np.testing.assert_allclose(boxes, [[30, 15, 40, 10, 0]], atol=1e-4)


@pytest.mark.parametrize(
    ("visible", "infrared", "patterns"),
    [
        ("DJI_0001_W.JPG", "DJI_0001_T.JPG", ("*_W.JPG", "*_t")),
        ("DJI_0001.jpg", "DJI_0001_ir.png", ("*", "*_ir")),
        ("DJI_1158_0001_V.jpg", "DJI_1159_0001_T.jpg", ("DJI_????_*_V", "DJI_????_*_T")),
    ],
)
@pytest.mark.parametrize("listed", [False, True])
def test_pairs_in_one_folder_and_labels_named_after_either_image(
    visible, infrared, patterns, listed, tmp_path
):
    write_noise(tmp_path / "day" / visible, (400, 200))
    write_noise(tmp_path / "day" / infrared, SIZE)
    if listed:
        write(
            tmp_path / "all.json",
            coco(({"bbox": b} for b in corner_and_size(UPRIGHT)), [f"day/{infrared}"]),
        )
    else:
        write((tmp_path / "day" / infrared).with_suffix(".json"), FORMS["labelme rectangles"][2])
    dataset = TwoStreamDataset(
        tmp_path,
        visible=patterns[0],
        infrared=patterns[1],
        labels=".",
        classes=CLASSES,
        frame="visible",
    )
    assert len(dataset) == 1 and dataset.get_data_info(0)["img_id"].endswith("0001")
    np.testing.assert_allclose(labels_of(dataset, "infrared").boxes, 2 * UPRIGHT, atol=1e-4)
