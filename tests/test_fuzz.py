"""Mangled files give labels or a DataError that names the file, never anything else."""

import os
import random
import struct
import zlib
from collections import Counter

import numpy as np
import pytest
from helpers import read_levels, write, write_map, write_noise

from moon.subspaces.ap_table import read_ap_table
from moon.subspaces.files import read_subspaces
from morcnn import CheckedDOTADataset
from morcnn.data.data_file import DataFile
from morcnn.data.formats import text
from morcnn.data.formats.coco import read_coco
from morcnn.data.formats.cvat import read_cvat
from morcnn.data.formats.dota import read_dota
from morcnn.data.formats.dronevehicle import read_dronevehicle
from morcnn.data.formats.hrsc import read_hrsc
from morcnn.data.formats.labelme import read_labelme
from morcnn.data.formats.robndbox import read_robndbox
from morcnn.data.formats.vectors import read_vectors
from morcnn.data.formats.vedai import read_vedai, read_vedai_combined
from morcnn.data.formats.yolo import read_yolo
from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.rig import Rig
from morcnn.data.inputs.scene import open_scene
from morcnn.data.labels import ClassTable, to_labels
from morcnn.errors import ConfigError, DataError
from morcnn.evaluation.figures import figure
from morcnn.system.files import file_name

RUNS = int(os.environ.get("FUZZ_RUNS", 300))
CLASSES = ClassTable(("car", "truck"))
PIECES = [
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\r",
    b"\n",
    b"\t",
    b",",
    b'"',
    b"nan",
    b"1e999",
    b"-",
    b"<",
    b"&x;",
    b"9" * 5000,
    "²٣".encode(),
    b"[" * 2000,
]


def labels_by(reader):
    def read(path):
        boxes = to_labels(
            reader(str(path), CLASSES, (64, 64), Counter()), (64, 64), path, Counter()
        ).boxes
        assert np.isfinite(boxes).all() and (boxes[:, 2:4] > 0).all()

    return read


def listed(reader):
    return lambda path, classes, _, notes: [
        row for image in reader(path, classes, notes) for row in image.rows
    ]


MBOX = "".join(f"<mbox_{key}>9</mbox_{key}>" for key in ("cx", "cy", "w", "h", "ang"))
READERS = {
    "dota": (labels_by(read_dota), "gsd:1\n1 1 9 1 9 5 1 5 car 0\n2 2 9 2 9 6 2 6 truck 1\n"),
    "yolo": (labels_by(read_yolo), "0 .1 .1 .9 .1 .9 .5 .1 .5\n" * 2),
    "dronevehicle": (
        labels_by(read_dronevehicle),
        "<annotation><object><name>car</name><bndbox><xmin>1</xmin><ymin>1</ymin>"
        "<xmax>9</xmax><ymax>5</ymax></bndbox></object></annotation>",
    ),
    "robndbox": (
        labels_by(read_robndbox),
        "<annotation><object><name>car</name><difficult>0</difficult><robndbox><cx>9</cx><cy>9</cy>"
        "<w>9</w><h>5</h><angle>1</angle></robndbox></object></annotation>",
    ),
    "hrsc": (labels_by(read_hrsc), f"<HRSC_Image><HRSC_Object>{MBOX}</HRSC_Object></HRSC_Image>"),
    "yolo polygons": (labels_by(read_yolo), "0 .1 .1 .9 .1 .9 .5 .5 .6 .1 .5\n1 .5 .5 .2 .2\n"),
    "labelme": (
        labels_by(read_labelme),
        '{"shapes": [{"label": "car", "points": [[1, 1], [9, 5]], "shape_type": "rectangle"},'
        '{"label": "car", "points": [[1, 1], [9, 1], [5, 7]], "group_id": 1}], "imageWidth": 64}',
    ),
    "coco": (
        labels_by(listed(read_coco)),
        '{"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 2, "name": "car"}],'
        '"annotations": [{"image_id": 1, "category_id": 2, "bbox": [1, 1, 8, 4]},'
        '{"image_id": 1, "category_id": 2, "segmentation": [[1, 1, 9, 1, 5, 7]]}]}',
    ),
    "cvat": (
        labels_by(listed(read_cvat)),
        '<annotations><image name="a.png"><polygon label="car" points="1,1;9,1;5,7"/>'
        '<box label="car" xtl="1" ytl="1" xbr="9" ybr="5" rotation="30"/></image></annotations>',
    ),
    "rig": (
        Rig.read,
        '{"matrix": [[2, 0, 9], [0, 2, 9]], "visible_size": [99, 99], "infrared_size": [32, 32]}',
    ),
    "data file": (
        lambda path: DataFile(path).datasets("test"),
        "path: .\ntrain: [a, b]\nval: c\ninfrared: '{split}'\nnc: 2\nnames:\n  0: car\n  1: truck\n",
    ),
    "vedai": (
        lambda path: read_vedai(path, CLASSES, Counter()),
        "5 3 0 1 1 0 1 9 9 1 1 1 5 5\n" * 2,
    ),
    "vedai combined": (
        lambda path: read_vedai_combined(path, {1}, CLASSES, Counter()),
        "1 5 3 0 1 9 9 1 1 1 5 5 2 1 0\n" * 2,
    ),
    "ids": (text.read_ids, "00000001\n00000002\n"),
    "aps": (lambda path: read_ap_table(path, CLASSES.names), "m,car,truck\na,50,60\nb,55,65\n"),
    "subspaces": (read_subspaces, '{"format_version": 1, "subspaces": [["car"], ["truck"]]}'),
}


def mangled(data, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice(
            [b"", rng.choice(PIECES), rng.randbytes(1), data[rng.randrange(len(data) + 1) :][:12]]
        )
        data = data[:start] + piece + data[start + rng.choice([0, 1, 5]) :]
    return data


def survives(read, path, clean):
    read(write(path, clean))
    rng = random.Random(0)
    for _ in range(RUNS):
        try:
            read(write(path, mangled(clean, rng)))
        except (DataError, ConfigError) as error:
            assert path.name in str(error)


@pytest.mark.parametrize("name", READERS)
def test_mangled_labels(name, tmp_path):
    survives(READERS[name][0], tmp_path / "labels.txt", READERS[name][1].encode())


@pytest.mark.filterwarnings("ignore")
def test_mangled_vectors(tmp_path):
    ring = "[[500001, 4999999], [500009, 4999999], [500005, 4999991], [500001, 4999999]]"
    clean = (
        '{"type": "FeatureCollection", "crs": {"type": "name", "properties": {"name": "EPSG:32633"}},'
        '"features": [{"type": "Feature", "properties": {"class": "car"},'
        f'"geometry": {{"type": "Polygon", "coordinates": [{ring}]}}}}]}}'
    )
    image = write_map(tmp_path / "map.tif", np.zeros((64, 64), np.uint8))
    with open_scene({"visible": image}, InputDescription()) as scene:
        survives(
            lambda path: read_vectors(path, scene, Counter()),
            tmp_path / "a.geojson",
            clean.encode(),
        )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
def test_mangled_images(suffix, tmp_path):
    write_noise(path := tmp_path / f"image.{suffix}", (6, 5))
    survives(read_levels, path, path.read_bytes())


def test_input_past_the_limits_is_refused(tmp_path):
    with (huge := tmp_path / "huge.txt").open("wb") as file:
        file.truncate(text.MOST_BYTES + 1)
    with pytest.raises(DataError, match="the limit is 32 MB"):
        text.read_ids(huge)
    with pytest.raises(DataError, match="line 100001: more than 100,000 objects"):
        labels_by(read_dota)(write(huge, "1 1 9 1 9 5 1 5 car\n" * 200_000))
    write_noise(bomb := tmp_path / "bomb.png")
    data, header = (
        bomb.read_bytes(),
        b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0),
    )
    with pytest.raises(DataError, match="60000x60000 pixels; the limit"):
        write(bomb, data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
        CheckedDOTADataset(tmp_path, images="", labels=None)


def test_names_stay_text_and_inside_their_folder(tmp_path):
    for name in "../../x", "/etc/x", "..", "a\\..\\b", "C:x":
        assert (tmp_path / file_name(name)).resolve().parent == tmp_path.resolve()
    with figure(tmp_path / "plot.png", 2, 2) as canvas:
        canvas.subplots().set_xticks([0], [r"$\notmath{$"])
    assert (tmp_path / "plot.png").exists()
