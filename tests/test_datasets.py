import os
import shutil
import time

import cv2
import numpy as np
import pytest
from helpers import write, write_noise
from PIL import Image

import morcnn
from morcnn.data import scan
from morcnn.errors import ConfigError, DataError

CAR = "10 10 30 10 30 20 10 20 car 0\n"
CLEAN = CAR + "40 5 50 5 50 35 40 35 big-truck 1\n"
BOXES = [[20, 15, 20, 10, 0], [45, 20, 30, 10, -np.pi / 2]]


def own_data(root, labels=CLEAN, stems=("a",), **options):
    for stem in stems:
        for folder in "visible", "infrared":
            if not list((root / folder).glob(f"{stem}.*")):
                write_noise(root / folder / f"{stem}.png")
        if labels is not None:
            write(root / "labels" / f"{stem}.txt", labels)
    return morcnn.TwoStreamDataset(
        root, **{"classes": ["car", "big-truck"], "test_mode": True, **options}
    )


def labels_of(dataset, index=0, name="shared"):
    return dataset.get_data_info(index)["annotations"][name]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "imagesource:GoogleEarth\ngsd:0.146\nacquisition dates:2017-08-13\n" + CLEAN,
        "x1 y1 x2 y2 x3 y3 x4 y4 name difficult\n" + CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", ", "),
        CLEAN.replace("car 0", "CAR").replace("big-truck", "Big Truck"),
        CLEAN.replace("10 10 30 10 30 20 10 20", "10.0 20 30 20 30 10 1e1 10"),
        CLEAN + "10 10 20 10 20 10 10 10 car 0",
    ],
)
def test_dota_text_as_people_save_it(tmp_path, text):
    boxes, classes, difficult = labels_of(own_data(tmp_path, text))
    np.testing.assert_allclose(boxes, BOXES, atol=1e-5)
    assert (classes.tolist(), difficult.tolist()) == ([0, 1], [False, True])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("10 10 30 10 30 20 10 20 bike 0", "unknown class 'bike'"),
        ("10 10 30 10 car", "5 fields"),
        ("10 10 30 ten 30 20 10 20 car", "found 'ten'"),
        ("10 10 30 nan 30 20 10 20 car", "found 'nan'"),
        ("0 0.1 0.1 0.3 0.1 0.3 0.2 0.1 0.2", "label_format='yolo'"),
        ("stray words", "2 fields"),
        (b"10 10 30 10 30 20 10 20 \xff", "not UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(DataError, match=f"a.txt, line 3: .*{cause}"):
        own_data(
            tmp_path, (CAR + "\n").encode() + (line.encode() if isinstance(line, str) else line)
        )


def test_drops_are_counted_and_difficult_objects_train(tmp_path):
    dataset = own_data(
        tmp_path,
        CLEAN + "10 10 20 10 20 10 10 10 car 0\n90 0 99 0 99 9 90 9 car",
        "ab",
        test_mode=False,
    )
    assert dataset.notes == {
        "boxes with no area dropped": 2,
        "boxes wholly outside their image dropped": 2,
    }
    assert not labels_of(dataset).difficult.any()


def test_yolo_labels_and_their_missing_files(tmp_path):
    write(tmp_path / "labels" / "a.txt", "1 0.25 0.25 0.75 0.25 0.75 0.5 0.25 0.5")
    write(tmp_path / "labels" / "classes.txt", "car\nbig-truck")
    dataset = own_data(tmp_path, None, "ab", label_format="yolo")
    np.testing.assert_allclose(labels_of(dataset).boxes, [[32, 18, 32, 12, 0]], atol=1e-5)
    assert len(labels_of(dataset, 1).boxes) == 0 and sum(dataset.notes.values()) == 1
    for line, cause in (
        ("2" + " 0.5" * 8, "unknown class 2"),
        ("0 .5 .5 -.1 .1", "negative"),
        ("0 .5 .5 .1 .1 .9", "6 fields"),
        ("0" + " 30" * 8, "not pixels"),
    ):
        with pytest.raises(DataError, match=f"line 1: .*{cause}"):
            own_data(tmp_path, line, label_format="yolo")


def test_upright_yolo_rows_are_read_but_not_among_oriented_ones(tmp_path):
    dataset = own_data(tmp_path, "1  0.5  0.375  0.5  0.25  \r\n", label_format="yolo")
    np.testing.assert_allclose(labels_of(dataset).boxes, [[32, 18, 32, 12, 0]], atol=1e-5)
    with pytest.raises(DataError, match="line 2: 5 fields"):
        own_data(tmp_path, "1 .2 .2 .7 .2 .7 .5 .2 .5\n1 .2 .2 .7 .2", label_format="yolo")


def test_files_pair_by_stem_under_any_path(tmp_path):
    root = tmp_path / "visible_set [1] 数据"
    write_noise(root / "Visible" / "IMG 1.JPG")
    write_noise(root / "infrared" / "img 1.png", channels=1)
    write(root / "labels" / "Img 1.TXT", CAR)
    for stray in (
        "Visible/._IMG 1.JPG",
        "Visible/Thumbs.db",
        "labels/.DS_Store",
        "labels/desktop.ini",
    ):
        write(root / stray, b"\0")
    dataset = own_data(root, None, (), pipeline=[{"type": "TwoStreamLoadImages"}])
    assert len(dataset) == 1 and dataset[0]["img"].shape == (48, 64, 6)


def test_every_bad_file_is_named_at_once(tmp_path):
    own_data(tmp_path, stems="abcde")
    (tmp_path / "visible" / "a.png").unlink()
    write_noise(tmp_path / "visible" / "a.jpg")
    for name in "visible/a.jpg", "infrared/e.png":
        write(tmp_path / name, (tmp_path / name).read_bytes()[:1500])
    (tmp_path / "infrared" / "b.png").unlink()
    (tmp_path / "labels" / "c.txt").unlink()
    write(tmp_path / "labels" / "z.txt", CAR)
    with pytest.raises(DataError) as error:
        own_data(tmp_path, stems=())
    for part in (
        "a.jpg: the image is truncated",
        "b.png: no image",
        "c.png: no label",
        "e.png: ",
        "z.txt: no image",
    ):
        assert part in str(error.value)
    dataset = own_data(tmp_path, stems=(), skip_bad=True)
    assert len(dataset) == 1 and len(dataset.problems) == 5


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_an_exif_turned_image_is_read_as_displayed(tmp_path, suffix):
    shown = np.zeros((48, 64, 3), np.uint8)
    shown[:16, :16] = 255
    stored, exif = Image.fromarray(np.rot90(shown)), Image.Exif()
    exif[274] = 6
    (tmp_path / "visible").mkdir()
    stored.save(tmp_path / "visible" / f"a.{suffix}", exif=exif)
    image = own_data(tmp_path, pipeline=[{"type": "TwoStreamLoadImages"}])[0]["img"]
    assert np.abs(image[..., :3] - shown.astype(int)).mean() < 2


def test_unequal_sizes_need_a_frame(tmp_path):
    write_noise(tmp_path / "infrared" / "a.png", (32, 24))
    write(tmp_path / "thermal" / "a.txt", "5 5 15 5 15 10 5 10 car")
    with pytest.raises(DataError, match="64x48 but .* 32x24.*frame"):
        own_data(tmp_path)
    own_data(tmp_path, frame="visible")
    sets = {"visible": "labels", "infrared": "thermal"}
    dataset = morcnn.TwoStreamDataset(
        tmp_path,
        classes=["car", "big-truck"],
        labels=sets,
        frame="visible",
        pipeline=[{"type": "TwoStreamLoadImages"}],
    )
    np.testing.assert_allclose(labels_of(dataset, name="infrared").boxes, BOXES[:1], atol=1e-5)
    assert dataset[0]["img"].shape == (48, 64, 6)


def test_id_lists(tmp_path):
    write(tmp_path / "some.txt", "\ufeffid\r\nC\r\n\r\nvisible/a.png\r\nC\r\n")
    dataset = own_data(tmp_path, stems="abc", ids="some.txt")
    assert [dataset.get_data_info(i)["img_id"] for i in range(len(dataset))] == ["c", "a"]
    with pytest.raises(DataError, match="id q: no image"):
        own_data(tmp_path, ids=["q"])


def test_the_label_cache_notices_any_change(tmp_path, monkeypatch):
    monkeypatch.setenv("MORCNN_CACHE", str(tmp_path / "cache"))
    clock = time.time_ns
    monkeypatch.setattr(scan.time, "time_ns", lambda: clock() + 10**10)
    first = own_data(tmp_path, CLEAN + "1 1 1 1 1 1 1 1 car", [f"{i:03d}" for i in range(201)])
    with monkeypatch.context() as patch:
        patch.setattr(scan, "open_scene", None)  # a second scan would fail
        again = own_data(tmp_path, stems=())
    assert again.notes == first.notes
    np.testing.assert_equal(again.get_data_info(200), first.get_data_info(200))
    path = tmp_path / "labels" / "007.txt"
    before = path.stat()
    write(
        path, path.read_text().replace("10 10 30", "12 10 32").replace("30 20 10 20", "32 20 12 20")
    )
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert labels_of(own_data(tmp_path, stems=()), 7).boxes[0, 0] == 22


def test_mistakes_in_the_options(tmp_path):
    with pytest.raises(DataError, match="no such folder.*--data-root"):
        morcnn.TwoStreamDroneVehicleDataset(tmp_path)
    with pytest.raises(ConfigError, match="classes"):
        morcnn.TwoStreamDataset(tmp_path)
    assert (
        morcnn.TwoStreamVEDAIDataset(tmp_path / "absent", lazy_init=True).metainfo["classes"][0]
        == "car"
    )


def xml_object(name, shape="polygon", shift=0):
    values = {
        "polygon": {
            "x1": 110,
            "y1": 110,
            "x2": 130,
            "y2": 110,
            "x3": 130,
            "y3": 120,
            "x4": 110,
            "y4": 120,
        },
        "bndbox": {"xmin": 80, "ymin": 110, "xmax": 110, "ymax": 120},
        "point": {"x": 1, "y": 1},
    }[shape]
    inner = "".join(f"<{tag}>{value + shift}</{tag}>" for tag, value in values.items())
    return f"<object><name>{name}</name><{shape}>{inner}</{shape}></object>\n"


def dronevehicle(root, scenes, xml):
    shutil.copytree(
        scenes / "val", root / "val" / "val", dirs_exist_ok=True
    )  # doubled by unzipping
    write(root / "val" / "val" / "vallabelr" / "00001.xml", xml)
    return morcnn.TwoStreamDroneVehicleDataset(
        root, split="val", pipeline=[{"type": "TwoStreamLoadImages"}]
    )


def test_dronevehicle_as_released(tmp_path, scenes):
    names = "feright car", "feright_car", "feright", "truvk", "*"
    objects = (
        "".join(xml_object(name, shift=i) for i, name in enumerate(names))
        + xml_object("bus", "bndbox")
        + xml_object("car", "point")
    )
    head = (
        '\ufeff\n<?xml version="1.0" encoding="gbk"?><Annotation>'.encode()
        + "<path>图</path>".encode("gbk")
    )
    dataset = dronevehicle(tmp_path, scenes, head + f"{objects}</Annotation>".encode())
    boxes, classes, _ = labels_of(dataset, name="infrared")
    assert [dataset.metainfo["classes"][i] for i in classes] == ["freight-car"] * 3 + [
        "truck",
        "bus",
    ]
    np.testing.assert_allclose(
        boxes[[0, -1]], [BOXES[0], [-5, 15, 30, 10, 0]], atol=1e-5
    )  # not clipped
    assert all(dataset.notes[note] == 1 for note in dataset.notes if "feright_car" not in note)
    assert len(dataset.notes) == 7
    framed = cv2.imread(str(scenes / "val" / "valimgr" / "00001.jpg"))
    np.testing.assert_array_equal(dataset[0]["img"][..., 3:], framed[100:-100, 100:-100])


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (
            f"<annotation>\n{xml_object('car')}{xml_object('tank')}</annotation>",
            "line 3: unknown class 'tank'",
        ),
        (
            f"<annotation>\n{xml_object('car').replace('130', '')}</annotation>",
            "line 2: expected a number",
        ),
        ("<annotation>\n<object>", "line 2: not valid XML"),
        ("<other/>", "line 1: expected <annotation>"),
        ('\n<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "line 2: XML entities"),
    ],
)
def test_bad_xml_is_named(tmp_path, scenes, xml, message):
    with pytest.raises(DataError, match=f"00001.xml, {message}"):
        dronevehicle(tmp_path, scenes, xml)


@pytest.mark.parametrize("resolution", [512, 1024])
def test_vedai_from_either_kind_of_label_file(tmp_path, resolution):
    images, labels = tmp_path / f"Vehicules{resolution}", tmp_path / f"Annotations{resolution}"
    for number in range(1, 5):
        write_noise(images / f"{number:08d}_co.png")
        write_noise(images / f"{number:08d}_ir.png", channels=1)
    write(images / "00000001_ir.png2.png", b"")
    corners = "10 30 30 10 10 10 20 20"
    write(labels / "00000001.txt", f"20 15 0 11 1 0 {corners}\n20 15 0 7 1 0 {corners}\n")
    write(labels / "00000004.txt", "20 15 1 1 0\n")
    write(labels / f"annotation{resolution}.txt", f"00000002 20 15 0 {corners} 011 1 0\n")
    write(labels / "fold03test.txt", "00000001\n00000002\n00000003\n00000004\n")
    dataset = morcnn.TwoStreamVEDAIDataset(tmp_path, fold=3, split="test", resolution=resolution)
    assert (len(dataset), dataset.split, sum(dataset.notes.values())) == (2, "fold03test", 3)
    for index in range(2):
        np.testing.assert_allclose(labels_of(dataset, index).boxes, BOXES[:1], atol=1e-5)
        assert dataset.metainfo["classes"][labels_of(dataset, index).classes[0]] == "pickup"
    assert len(morcnn.TwoStreamVEDAIDataset(tmp_path, ids=[2], resolution=resolution)) == 1
    with pytest.raises(DataError, match="00000009_co.png: no such file"):
        morcnn.TwoStreamVEDAIDataset(tmp_path, ids=[9], resolution=resolution)


@pytest.mark.parametrize("root", ["", "OGSOD-1.0"])
def test_ogsod(tmp_path, root):
    for sensor in "rgb", "sar":
        write_noise(tmp_path / "OGSOD-1.0" / sensor / "images" / "test" / "1.png")
    write(
        tmp_path / "OGSOD-1.0(obb_label) " / "test" / "labelTxt" / "1.txt",
        CAR.replace("car", "harbor"),
    )
    assert labels_of(
        morcnn.TwoStreamOGSODDataset(tmp_path / root, split="test")
    ).classes.tolist() == [2]


def test_dronevehicles_damaged_files_are_left_out_of_training_only(tmp_path, scenes):
    shutil.copytree(scenes, tmp_path, dirs_exist_ok=True)
    for split in "train", "val":
        write(tmp_path / split / f"{split}img" / "00001.jpg", b"")
        cut = tmp_path / split / f"{split}imgr" / "00002.jpg"
        write(cut, cut.read_bytes()[:3000])
        write(tmp_path / split / f"{split}label" / "99999.xml", "<annotation/>")
    dataset = morcnn.TwoStreamDroneVehicleDataset(tmp_path)
    assert (len(dataset), len(dataset.problems)) == (6, 3)
    with pytest.raises(DataError, match="cannot be used"):
        morcnn.TwoStreamDroneVehicleDataset(tmp_path, split="val", test_mode=True)


def test_a_repeated_row_is_one_object(tmp_path):
    dataset = own_data(
        tmp_path, CLEAN + CAR + "30 10 30 20 10 20 10 10 Car\n" + CAR.replace("car", "big-truck")
    )
    assert labels_of(dataset).classes.tolist() == [0, 1, 1]
    assert dataset.notes["repeated objects kept once"] == 2


@pytest.mark.parametrize(
    ("endings", "classes", "difficult"),
    [
        (["type 1", "type"], [1, 0], [False, False]),
        (["type 1", "type 1 0", "type 0"], [0, 1, 0], [True, False, False]),
        (["type 2"], [2], [False]),
        (["type-1"], [1], [False]),
        (["type 1.0"], [0], [True]),
    ],
)
def test_a_class_may_end_in_a_digit(tmp_path, endings, classes, difficult):
    names = ["type", "type 1", "type 2"] if endings != ["type 2"] else ["a", "b", "type 2"]
    text = "".join(f"{i} 10 30 10 30 20 {i} 20 {ending}\n" for i, ending in enumerate(endings))
    labels = labels_of(own_data(tmp_path, text, classes=names))
    assert (labels.classes.tolist(), labels.difficult.tolist()) == (classes, difficult)
    with pytest.raises(DataError, match="line 1: 'type 1' is ambiguous"):
        own_data(tmp_path, CAR.replace("car 0", "type 1"), classes=["type", "type 1"])


def test_sub_folders_and_webp_are_used_and_other_kinds_named(tmp_path):
    write(tmp_path / "visible" / "raw.heic", b"")
    write(tmp_path / "visible" / "a.dng", b"")
    write_noise(tmp_path / "visible" / "a.png")
    write_noise(tmp_path / "visible" / "Night" / "a.webp")
    dataset = own_data(tmp_path, stems=["a", "Night/a"])
    assert [dataset.get_data_info(i)["img_id"] for i in range(2)] == ["a", "Night/a"]
    ((note, count),) = dataset.notes.items()
    assert "raw.heic" in note and count == 1


def test_folders_that_cannot_be_meant_are_refused(tmp_path):
    write(tmp_path / "labels" / "classes.txt", "car")
    write(tmp_path / "labels" / "train" / "a.txt", "0" + " 0.5" * 8)
    with pytest.raises(DataError, match="no .txt label file for any image.*labels/train/a.txt"):
        own_data(tmp_path, None, label_format="yolo")
    (tmp_path / "alias").symlink_to(tmp_path / "visible")
    with pytest.raises(DataError, match="paired with itself"):
        own_data(tmp_path, infrared="alias")


def robndbox(name, **fields):
    inner = "".join(f"<{tag}>{value}</{tag}>" for tag, value in fields.items())
    difficult = f"<difficult>{int(name == 'Car')}</difficult>"
    return f"<object><name>{name}</name>{difficult}<robndbox>{inner}</robndbox></object>\n"


def test_hit_uav_and_both_kinds_of_robndbox(tmp_path):
    root = tmp_path / "rotate_xml"
    corners = {
        "left_top": (10, 10),
        "right_top": (30, 10),
        "right_bottom": (30, 20),
        "left_bottom": (10, 20),
    }
    named = {
        f"{axis}_{name}": v
        for name, xy in corners.items()
        for axis, v in zip("xy", xy, strict=True)
    }
    box = {"cx": 30, "cy": 20, "w": 20, "h": 8, "angle": np.pi - 0.5}
    objects = robndbox("Car", **box) + robndbox("Person", **named) + robndbox("DontCare", **box)
    write(root / "Annotations" / "a.xml", f"<annotation>{objects}</annotation>")
    write(root / "ImageSets" / "Main" / "val.txt", "a\r\n")
    for stem in "ab":
        write_noise(root / "JPEGImages" / f"{stem}.jpg")
    dataset = morcnn.CheckedHITUAVDataset(tmp_path, split="val", test_mode=True)
    boxes, classes, difficult = labels_of(dataset)
    np.testing.assert_allclose(boxes, [[30, 20, 20, 8, -0.5], BOXES[0]], atol=1e-5)
    assert (len(dataset), classes.tolist(), difficult.tolist()) == (1, [1, 0], [True, False])
    write(
        root / "Annotations" / "a.xml",
        f"<annotation>\n{robndbox('Car', **box | {'angle': 45})}</annotation>",
    )
    with pytest.raises(DataError, match="line 2: .*radians"):
        morcnn.CheckedHITUAVDataset(root, split="val")


def test_ssdd_holds_a_block_of_its_training_images_out(tmp_path):
    for name in [*(f"train/{{}}/{i:03d}" for i in range(110)), "test/all/{}/000"]:
        write(
            tmp_path / f"{name.format('images')}.png",
            cv2.imencode(".jpg", np.zeros((32, 32)))[1].tobytes(),
        )
        write(tmp_path / f"{name.format('labelTxt')}.txt", CAR.replace("car", "ship"))
    splits = {
        name: morcnn.CheckedSSDDDataset(tmp_path, split=name)
        for name in ("train", "val", "trainval", "test")
    }
    assert list(map(len, splits.values())) == [90, 20, 110, 1]
    assert [entry.id for entry in splits["val"].entries()] == [f"{i:03d}" for i in range(80, 100)]


def test_msrs_holds_a_block_of_its_training_pairs_out(tmp_path):
    for folder, name in [*(("train", f"{i:03d}D") for i in range(50)), ("test", "000N")]:
        for modality in "visible", "infrared":
            write_noise(tmp_path / folder / modality / f"{name}.jpg")
        write(tmp_path / folder / "labels" / f"{name}.txt", "2 .5 .5 .2 .2")
    names = "train", "val", "trainval", "test"
    splits = [morcnn.TwoStreamMSRSDataset(tmp_path, split=name) for name in names]
    assert list(map(len, splits)) == [35, 15, 50, 1] and splits[1].entries()[0].id == "030D"
