"""A large map with vector labels: its bands, its tiles and its holdout."""

import json

import numpy as np
import pyogrio
import pytest
import shapely
import yaml
from helpers import UTM, polygon, read_image, read_levels, run, shapely_iou, write, write_map
from rasterio.warp import transform_geom

import morcnn
from morcnn.data.tiles import Tile
from morcnn.engine.config import build_dataset, load_config
from morcnn.errors import DataError

BOXES = np.array([[20 + 28 * i, 30 + 6 * i, 16, 6, 0.3 * i - 1.3] for i in range(10)])
NAMES = ["boat", "oil, tank"] * 5
CUTTING = "--size", 64, "--overlap", 24


@pytest.fixture
def bands():
    return np.random.randint(1, 4000, (120, 300, 4)).astype(np.uint16)


def write_vectors(path, crs="EPSG:4326", field="Class"):
    on_ground = shapely.transform(
        list(map(polygon, BOXES)), lambda p: np.transpose(UTM @ tuple(p.T))
    )
    shapes = [shapely.geometry.shape(transform_geom("EPSG:32633", crs, own)) for own in on_ground]
    column = np.array(NAMES, object)
    pyogrio.raw.write(
        path, shapely.to_wkb(shapes), [column], [field], crs=crs, geometry_type="Polygon"
    )
    return path


def split(tmp_path, image, labels, *options):
    source = write_map(tmp_path / "map.tif", image)
    return run("split", source, tmp_path / "tiles", "--labels", labels, *CUTTING, *options)


@pytest.mark.parametrize(
    ("name", "crs"), [("a.geojson", "EPSG:4326"), ("a.shp", "EPSG:32633"), ("a.gpkg", "EPSG:3857")]
)
def test_vector_labels_give_the_boxes_and_the_splits_share_no_ground(name, crs, bands, tmp_path):
    assert split(tmp_path, bands, write_vectors(tmp_path / name, crs)) == 0
    cfg, found, columns = load_config(tmp_path / "tiles/data.yaml"), [], []
    for loader in "train_dataloader", "val_dataloader":
        dataset = build_dataset(cfg, loader)
        tiles = [Tile.named(dataset.get_data_info(i)["img_id"]) for i in range(len(dataset))]
        columns.append([tile.x for tile in tiles])
        found.append(dataset.whole_annotations([tiles[0].image])[tiles[0].image]["shared"])
    assert [len(own.boxes) for own in found] == [8, 2]
    assert max(columns[0]) + 64 <= min(columns[1])
    assert shapely_iou(np.concatenate([own.boxes for own in found]), BOXES).diagonal().min() > 0.999
    assert dataset.metainfo["classes"] == ("boat", "oil tank") and found[1].classes.tolist() == [
        0,
        1,
    ]


def test_labels_that_do_not_fit_are_refused(bands, tmp_path, capsys):
    labels = write_vectors(tmp_path / "a.geojson", field="kind")
    assert split(tmp_path, bands, labels) == 1 and "--class-field" in capsys.readouterr().err
    content = labels.read_text()
    write(labels, content.replace("[ 15.", "[ 16."))
    assert split(tmp_path, bands, labels, "--class-field", "kind") == 1
    assert "none lies on" in capsys.readouterr().err
    write(labels, content.replace('"boat"', "null", 1))
    assert split(tmp_path, bands, labels, "--class-field", "kind") == 1
    assert "feature 1: it has no class" in capsys.readouterr().err


def test_another_holdout_replaces_the_tiles_and_keeps_the_users_keys(bands, tmp_path):
    labels, data = write_vectors(tmp_path / "a.geojson"), tmp_path / "tiles/data.yaml"
    assert split(tmp_path, bands, labels) == 0
    write(data, data.read_text() + "skip_bad: true\n")
    assert split(tmp_path, bands, labels, "--holdout", 0.5) == 0
    trained, held = (
        [Tile.named(own.stem).x for own in (tmp_path / "tiles" / name / "images").iterdir()]
        for name in ("train", "val")
    )
    assert max(trained) + 64 <= min(held) < 160 and yaml.safe_load(data.read_text())["skip_bad"]


def test_bands_are_chosen_alike_from_files_and_arrays(bands, tmp_path):
    path = write_map(tmp_path / "map.tif", bands)
    expected = read_levels(bands[..., 2::-1], bands[..., 3])
    for source in path, bands:
        chosen = read_levels(source, source, visible_bands=(3, 2, 1), infrared_bands=4)
        np.testing.assert_array_equal(chosen, expected)
    with pytest.raises(DataError, match="has 4 bands, so no band 5"):
        read_levels(path, visible_bands=5)


def test_weights_remember_the_bands_of_their_tiles(bands, tmp_path):
    chosen = "--visible-bands", 3, 2, 1, "--infrared-bands", 4
    assert split(tmp_path, bands, write_vectors(tmp_path / "a.geojson"), *chosen) == 0
    tile = read_image(tmp_path / "tiles/train/infrared/map_train__64__0___0.png")
    np.testing.assert_array_equal(tile[..., 0], bands[:64, :64, 3])
    data, out = tmp_path / "tiles/data.yaml", tmp_path / "run"
    assert run("train", data, "--model", "morcnn_tiny_own", "--epochs", 1, "--work-dir", out) == 0
    weights = out / "model.safetensors"
    assert run("test", data, weights, "--work-dir", out) == 0
    with morcnn.Detector(weights).open(tmp_path / "map.tif") as scene:
        np.testing.assert_array_equal(
            scene.read().values, read_levels(bands[..., 2::-1], bands[..., 3])
        )
    assert run("predict", weights, tmp_path / "map.tif", "--format", "geojson", "--out", out) == 0
    assert json.loads((out / "map.geojson").read_text())["type"] == "FeatureCollection"
