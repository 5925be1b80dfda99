"""Time the first opening of many generated pairs in each label format, with 17 objects in each."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from morcnn import TwoStreamDataset
from morcnn.data.geometry import box_corners
from morcnn.data.images import write_image
from morcnn.data.modalities import MODALITIES
from morcnn.system.files import write_text

SIZE, OBJECTS = (640, 512), 17
_BOXES = np.random.default_rng(0).uniform((50, 50, 20, 10, -1), (590, 460, 60, 20, 1), (OBJECTS, 5))
_QUADS = box_corners(_BOXES).round(2)
_BOUNDS = np.c_[_QUADS.min(1), _QUADS.max(1)].tolist()


def _rows(quads: np.ndarray, form: str) -> str:
    return "".join(form.format(" ".join(f"{v:.6g}" for v in own.flat)) for own in quads)


def _voc() -> str:
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    form = f"<object><name>car</name><bndbox>{box}</bndbox></object>"
    return f"<annotation>{''.join(form.format(*own) for own in _BOUNDS)}</annotation>"


def _labelme() -> str:
    shapes = [{"label": "car", "shape_type": "rotation", "points": own} for own in _QUADS.tolist()]
    return json.dumps({"shapes": shapes})


def _coco(count: int) -> str:
    objects = [{"category_id": 1, "segmentation": [own.ravel().tolist()]} for own in _QUADS]
    content = {
        "categories": [{"id": 1, "name": "car"}],
        "images": [{"id": i, "file_name": f"{i}.jpg"} for i in range(count)],
        "annotations": [own | {"image_id": i} for i in range(count) for own in objects],
    }
    return json.dumps(content)


def _cvat(count: int) -> str:
    form = '<box label="car" xtl="{}" ytl="{}" xbr="{}" ybr="{}" rotation="20"/>'
    boxes = "".join(form.format(*own) for own in _BOUNDS)
    images = (f'<image name="{i}.jpg">{boxes}</image>' for i in range(count))
    return f"<annotations>{''.join(images)}</annotations>"


FOR_EACH_IMAGE = {
    "dota.txt": _rows(_QUADS, "{} car 0\n"),
    "yolo.txt": _rows(_QUADS / SIZE, "0 {}\n"),
    "voc.xml": _voc(),
    "labelme.json": _labelme(),
}
FOR_ALL: dict[str, Callable[[int], str]] = {"coco.json": _coco, "cvat.xml": _cvat}


def _link(source: Path, folder: Path, count: int) -> None:
    folder.mkdir()
    for i in range(count):
        os.link(source, folder / f"{i}{source.suffix}")


def opening_times(root: Path, count: int) -> dict[str, float]:
    for name in MODALITIES:
        write_image(
            root / f"{name}.jpg", np.random.randint(256, size=(*SIZE[::-1], 3), dtype=np.uint8)
        )
        _link(root / f"{name}.jpg", root / name, count)
    times = {}
    for file in *FOR_EACH_IMAGE, *FOR_ALL:
        labels = root / file
        write_text(labels, FOR_ALL[file](count) if file in FOR_ALL else FOR_EACH_IMAGE[file])
        if file in FOR_EACH_IMAGE:
            _link(labels, labels := root / labels.stem, count)
        start = time.perf_counter()
        assert len(TwoStreamDataset(root, labels=labels.name, classes=["car"])) == count
        times[Path(file).stem] = time.perf_counter() - start
    return times


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.label_formats", description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[1800, 18_000], help="of pairs")
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["MORCNN_CACHE"] = str(Path(folder, "cache"))
            times = opening_times(Path(folder), count)
        print(f"{count:,} pairs: {', '.join(f'{name} {own:.1f} s' for name, own in times.items())}")


if __name__ == "__main__":
    main()
