import json
import pickle

import cv2
import numpy as np
import pytest
import rasterio
import shapely
import torch
from helpers import UTM, read_image, run, shapely_iou, write, write_map, write_noise
from mmengine.structures import InstanceData
from rasterio.warp import transform

from morcnn import Detector
from morcnn.data.geometry import enclosing_boxes
from morcnn.data.images import write_image
from morcnn.data.scenes import paint, paired_scene
from morcnn.errors import ConfigError, DataError


@pytest.fixture(scope="module")
def weights(trained):
    return trained / "model.safetensors"


@pytest.fixture(scope="module")
def detector(weights):
    return Detector(weights, least_score=0.05, precision="float32")


def pair(seed=0, size=(160, 128)):
    return [picture for picture, _ in paired_scene(np.random.default_rng(seed), size)]


def test_it_finds_what_the_test_command_finds(detector, trained, scenes, tmp_path):
    options = (
        "--data-root",
        scenes,
        "--work-dir",
        tmp_path,
        "--out",
        tmp_path / "all.pkl",
        "--precision",
        "float32",
    )
    assert (
        run(
            "test",
            "morcnn_tiny_demo",
            trained / "epoch_1.pth",
            *options,
            "--cfg-options",
            "test_dataloader.batch_size=1",
        )
        == 0
    )
    expected = pickle.loads((tmp_path / "all.pkl").read_bytes())[0]["pred_instances"]
    images = [
        read_image(scenes / "test" / f"testimg{r}" / "00001.jpg")[100:-100, 100:-100, ::-1]
        for r in ("", "r")
    ]
    result = detector(*images)
    assert len(result) > 0 and result.labels.tolist() == expected["labels"].tolist()
    np.testing.assert_allclose(result.boxes, expected["bboxes"], atol=1e-3)
    assert all((tmp_path / name).exists() for name in ("pr_curves.png", "confusion.png", "worst"))
    assert (trained / "curves.png").exists()


def test_paths_arrays_and_kinds_of_infrared_agree(weights, tmp_path):
    detector = Detector(weights, least_score=0.05, precision="float32", infrared_range=(0, 65535))
    visible, infrared = pair()
    write_image(tmp_path / "v.png", visible)
    write_image(tmp_path / "i.tif", infrared[..., 0].astype(np.uint16) * 257)
    expected = detector(visible[..., ::-1], infrared)
    for result in (
        detector(tmp_path / "v.png", str(tmp_path / "i.tif")),
        detector(tmp_path / "v.png", infrared[..., 0]),
    ):
        np.testing.assert_allclose(result.scores[:10], expected.scores[:10], atol=1e-4)


def test_mistakes_with_inputs(detector, weights, trained_moon):
    visible, infrared = pair()
    with pytest.raises(ConfigError, match="need visible and infrared"):
        detector(visible)
    with pytest.raises(DataError, match="160x128 but .* 80x64"):
        detector(visible, infrared[::2, ::2])
    with pytest.raises(DataError, match=r"expected \(H, W\)"):
        detector(visible.transpose(2, 0, 1), infrared)
    assert Detector(weights, frame="infrared")(visible, infrared[::2, ::2]).size == (80, 64)
    single = Detector(trained_moon / "epoch_1.pth", least_score=0.01)
    assert len(single(visible)) > 0
    with pytest.raises(ConfigError, match="one image"):
        single(visible, infrared)


def blob_finder(weights, **options):
    """A detector whose network is replaced by one that boxes every bright blob, cut or whole."""
    detector = Detector(weights, **options)
    detector.seen = 0

    def test_step(data):
        for image, sample in zip(data["inputs"], data["data_samples"], strict=True):
            detector.seen += 1
            contours, _ = cv2.findContours(
                (image[-1].numpy() > 128).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
            )
            quads = np.float32([cv2.boxPoints(cv2.minAreaRect(c)) + 0.5 for c in contours]).reshape(
                -1, 4, 2
            )
            boxes = torch.tensor(enclosing_boxes(quads)).float() + torch.tensor([0, 0, 1, 1, 0])
            scores = 1 / (1 + boxes[:, 2] / 100)  # a fragment scores better than the whole
            sample.pred_instances = InstanceData(
                bboxes=boxes, scores=scores, labels=torch.zeros(len(boxes)).long()
            )
        return data["data_samples"]

    detector.network.model.test_step = test_step
    return detector


def scene_of_blobs():
    image = np.full((700, 900, 3), 20, np.uint8)
    boxes = np.array(
        [
            [x, y, 44, 12, np.random.uniform(-1.5, 1.5)]
            for x in range(40, 880, 59)
            for y in range(40, 680, 61)
        ]
    )
    for box in boxes:
        paint(image, box, 255)
    return image, boxes


def test_an_object_on_a_seam_is_found_once_and_whole(weights):
    image, boxes = scene_of_blobs()
    result = blob_finder(weights)(image, image)
    assert len(result) == len(boxes) and shapely_iou(boxes, result.boxes).max(1).min() > 0.75


def test_maps_on_two_grids_give_geojson_in_wgs84_and_skip_nodata(weights, tmp_path):
    image, boxes = scene_of_blobs()
    visible = image.copy()
    visible[:, 482:] = 0
    finer = (
        cv2.resize(np.pad(image[..., 0], ((10, 0), (20, 0))), None, fx=2, fy=2).astype(np.uint16)
        * 257
    )
    shifted = UTM @ rasterio.Affine.translation(-20, -10) @ rasterio.Affine.scale(0.5)
    paths = (
        write_map(tmp_path / "v.tif", visible, nodata=0),
        write_map(tmp_path / "i.tif", finer, shifted),
    )
    detector = blob_finder(weights)
    result, expected = detector(*paths), boxes[boxes[:, 0] < 482]
    assert len(result) == len(expected) and shapely_iou(expected, result.boxes).max(1).min() > 0.75
    with detector.open(*paths) as scene:
        assert detector.seen < 0.8 * len(detector.plan(scene).windows)
    for feature, box in zip(json.loads(result.to_geojson())["features"], result.boxes, strict=True):
        shape = shapely.geometry.shape(feature["geometry"])
        x, y = transform("EPSG:4326", "EPSG:32633", *shape.centroid.xy)
        assert shape.exterior.is_ccw and 15 < shape.centroid.x < 15.01
        np.testing.assert_allclose((x[0], y[0]), UTM @ tuple(box[:2].astype(float)), atol=0.01)
    with pytest.raises(DataError, match="different ground"):
        detector(
            paths[0],
            write_map(tmp_path / "far.tif", finer, UTM @ rasterio.Affine.translation(9000, 0)),
        )


def test_a_raster_cannot_name_other_files(detector, tmp_path):
    disguised = write(
        tmp_path / "a.tif",
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand/></VRTDataset>',
    )
    with pytest.raises(DataError, match="a.tif"):
        detector(disguised, disguised)


def test_one_bad_file_does_not_cost_the_folder(weights, tmp_path, capsys):
    for stem in "abc":
        for folder, picture in zip(("v", "i"), pair(), strict=True):
            write_image(tmp_path / folder / f"{stem}.png", picture)
    write(tmp_path / "i" / "a.png", b"broken")
    write_noise(tmp_path / "v" / "alone.png")
    words = (
        "predict",
        weights,
        tmp_path / "v",
        tmp_path / "i",
        "--out",
        tmp_path / "out",
        "--least-score",
        0.05,
    )
    assert run(*words, "--fusion-maps") == 1
    printed = capsys.readouterr().err
    assert "a.png: not an image" in printed and "alone.png" in printed
    found = json.loads((tmp_path / "out" / "c.json").read_text())["detections"]
    assert found and {"b.jpg", "b_smff.png"} <= {
        path.name for path in (tmp_path / "out" / "pictures").iterdir()
    }
    assert run(*words) == 1 and "--overwrite" in capsys.readouterr().err
    run(*words, "--format", "dota", "--overwrite")
    first = (tmp_path / "out" / "c.txt").read_text().split()[:10]
    assert first[8] == found[0]["class"]
    np.testing.assert_allclose(np.float64(first[:8]), np.ravel(found[0]["corners"]), atol=0.011)


def test_two_videos(weights, tmp_path):
    for i, name in enumerate(("v.avi", "i.avi")):
        writer = cv2.VideoWriter(
            str(tmp_path / name), cv2.VideoWriter.fourcc(*"MJPG"), 10, (160, 128)
        )
        for seed in range(6):
            writer.write(pair(seed)[i])
        writer.release()
    assert (
        run(
            "predict",
            weights,
            tmp_path / "v.avi",
            tmp_path / "i.avi",
            "--out",
            tmp_path,
            "--least-score",
            0.05,
        )
        == 0
    )
    frames = json.loads((tmp_path / "v.json").read_text())
    assert [frame["seconds"] for frame in frames] == [0, 0.1, 0.2, 0.3, 0.4, 0.5] and frames[5][
        "detections"
    ]
    assert cv2.VideoCapture(str(tmp_path / "pictures" / "v.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 6
