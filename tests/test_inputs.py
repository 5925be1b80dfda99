"""One scene gives one network input, however it is saved and whichever command reads it."""

import os

import cv2
import numpy as np
import pytest
import rasterio
from helpers import UTM, read_levels, run, write, write_map, write_noise, write_raster, write_video
from PIL import Image
from rasterio.control import GroundControlPoint

import morcnn
from morcnn.data.images import write_image
from morcnn.data.inputs import rasters, source
from morcnn.data.inputs.description import InputDescription
from morcnn.data.inputs.levels import NO_DATA
from morcnn.data.inputs.measure import measure_inputs
from morcnn.data.inputs.scene import open_scene
from morcnn.data.inputs.windows import plan
from morcnn.errors import ConfigError, DataError
from morcnn.inference.jobs import Job

SIZE = 160, 128
PIPELINE = [{"type": "TwoStreamLoadImages"}, {"type": "TwoStreamRResize", "scale": SIZE}]
STORED_AS = {
    1: lambda x: x,
    2: lambda x: x[:, ::-1],
    3: lambda x: x[::-1, ::-1],
    4: lambda x: x[::-1],
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x),
    7: lambda x: x.swapaxes(0, 1)[::-1, ::-1],
    8: lambda x: np.rot90(x, -1),
}
DEPTHS = {
    "8 bits": lambda x: x,
    "11 bits": lambda x: x.astype(np.uint16) * 8 + 1,
    "counts": lambda x: x.astype(np.uint16) * 7 + 29_000,
    "signed": lambda x: x.astype(np.int16) * 4 - 301,
    "degrees": lambda x: x.astype(np.float32) / 8 - 10.01,
    "double": lambda x: x / 255 + 1,
}


def scene_levels(rng, bands):
    """A hundredth is black and a hundredth white, so that stretching gives these levels back."""
    levels = rng.integers(256, size=(SIZE[1], SIZE[0], bands), dtype=np.uint8)
    levels[20:34, 20:36], levels[60:74, 90:106] = 0, 255
    return levels


def as_tiff(path, image, rng):
    extra = rng.integers(2) if image.shape[2] == 3 else rng.choice([0, 2])
    if extra == 1:  # near infrared, which GDAL calls alpha
        image = np.dstack([image, np.where(rng.random(image.shape[:2]) < 0.1, 0, image[..., 1])])
    options = {
        "compress": rng.choice(["none", "lzw", "deflate", "zstd", "packbits"]),
        "interleave": rng.choice(["pixel", "band"]),
        "bigtiff": rng.choice(["yes", "no"]),
        "endianness": rng.choice(["little", "big"]),
        **({"tiled": True, "blockxsize": 64, "blockysize": 64} if rng.integers(2) else {}),
    }
    if extra == 2:
        image = image.repeat(3, 2)
    elif image.shape[2] == 1 and rng.integers(2):
        inverse = -image if image.dtype.kind == "f" else ~image
        return write_raster(path.with_suffix(".tif"), inverse, photometric="miniswhite", **options)
    if image.shape[2] > 1 and rng.integers(2):
        options["photometric"] = rng.choice(["rgb", "minisblack"])
    return write_raster(path.with_suffix(".tif"), image, **options)


def as_jpeg_2000(path, image, rng):
    return write_raster(
        path.with_suffix(".jp2"), image, driver="JP2OpenJPEG", reversible=True, quality=100
    )


def as_photograph(path, image, rng):
    suffix = rng.choice([".png", ".bmp", ".webp"] if image.itemsize == 1 else [".png"])
    return write(path.with_suffix(suffix), cv2.imencode(suffix, image[..., ::-1])[1].tobytes())


def as_turned(path, image, rng):
    tag, exif = int(rng.integers(1, 9)), Image.Exif()
    exif[274] = tag
    path = path.with_suffix(rng.choice([".png", ".tif", ".webp"]))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(STORED_AS[tag](image).squeeze()).save(path, exif=exif, lossless=True)
    return path


def as_palette(path, image, rng):
    order = rng.permutation(256).astype(np.uint8)
    picture = Image.fromarray(order[image[..., 0]]).convert("P")
    picture.putpalette(np.argsort(order).repeat(3).tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path := path.with_suffix(rng.choice([".png", ".tif"])))
    return path


def save_somehow(path, image, rng):
    ways = [as_tiff, as_tiff]
    ways += [as_jpeg_2000, as_photograph] if image.dtype.kind == "u" else []
    ways += [as_turned, as_turned] if image.itemsize == 1 else []
    ways += [as_palette] if (image.itemsize, image.shape[2]) == (1, 1) else []
    return ways[rng.integers(len(ways))](path, image, rng)


@pytest.fixture(scope="module")
def watched(trained):
    """A detector, trained on frames of SIZE in a border of 100, that keeps what its network is given."""
    detector = morcnn.Detector(trained / "model.safetensors", least_score=0.9)
    step = detector.network.model.test_step

    def test_step(data):
        detector.given += [image.permute(1, 2, 0).numpy() for image in data["inputs"]]
        return step(data)

    detector.network.model.test_step = test_step
    return detector


def from_predict(detector, out, visible, infrared):
    detector.given = []
    job = Job(detector, out, pictures=False, overwrite=True)
    job.run({"visible": visible, "infrared": infrared})
    assert not job.problems
    return detector.given[0]


def from_training(root, pipeline=PIPELINE[:1], index=0, **options):
    dataset = morcnn.TwoStreamDataset(
        root, labels=None, classes=["car"], pipeline=pipeline, **options
    )
    return dataset[index]["img"]


@pytest.mark.parametrize("seed", range(40))
def test_every_encoding_gives_one_input_to_training_split_and_predict(seed, watched, tmp_path):
    rng = np.random.default_rng(seed)
    levels = {"visible": scene_levels(rng, 3), "infrared": scene_levels(rng, 1)}
    expected = np.dstack([levels["visible"][..., ::-1], levels["infrared"].repeat(3, 2)])
    factor, bordered = int(rng.choice([1, 1, 2])), seed % 4 == 0
    border, paths, images = 100 * factor * bordered, [], []
    for name, own in levels.items():
        own = own.repeat(factor, 0).repeat(factor, 1)
        own = np.pad(own, ((border, border), (border, border), (0, 0)), constant_values=255)
        images.append(DEPTHS[rng.choice(["8 bits", "8 bits", *DEPTHS])](own))
        paths.append(save_somehow(tmp_path / "in" / name / "a", images[-1], rng))
    np.testing.assert_array_equal(from_training(tmp_path / "in", PIPELINE, border=border), expected)
    np.testing.assert_array_equal(from_predict(watched, tmp_path / "found", *paths), expected)
    watched(*images)
    np.testing.assert_array_equal(watched.given[-1], expected)
    if not bordered:
        side = 96 * factor
        assert (
            run(
                "split",
                tmp_path / "in",
                tmp_path / "tiles",
                "--size",
                side,
                "--overlap",
                0,
                "--workers",
                1,
            )
            == 0
        )
        last = from_training(tmp_path / "tiles", index=3)  # it lacks the black patch
        np.testing.assert_array_equal(last[::factor, ::factor], expected[-96:, -96:])
    if all(image.dtype.kind == "u" for image in images):
        kinds = (
            ("bgr0", "gbrp16le")[images[0].itemsize - 1],
            ("gray", "gray16le")[images[1].itemsize - 1],
        )
        films = [
            write_video(tmp_path / f"{kind}.mkv", [image.squeeze()] * 2, pixels=kind)
            for image, kind in zip(images, kinds, strict=True)
        ]
        np.testing.assert_array_equal(from_predict(watched, tmp_path / "found", *films), expected)


@pytest.mark.parametrize("tag", STORED_AS)
def test_a_large_image_read_by_window_is_turned_like_a_small_one(tag, tmp_path, monkeypatch):
    shown, exif = np.random.randint(256, size=(30, 40, 3), dtype=np.uint8), Image.Exif()
    exif[274] = tag
    Image.fromarray(STORED_AS[tag](shown)).save(tmp_path / "a.tif", exif=exif)
    monkeypatch.setattr(rasters, "MOST_PIXELS_AT_ONCE", 0)
    with open_scene({"visible": tmp_path / "a.tif"}, InputDescription()) as scene:
        np.testing.assert_array_equal(scene.read((3, 5, 20, 9)).values, shown[5:14, 3:23, ::-1])


def test_a_deep_image_is_stretched_alike_whole_and_in_strips(monkeypatch):
    image = np.random.normal(8000, 50, (700, 300)).astype(np.float32)
    image[300:320, :9] = np.nan
    whole = read_levels(image)
    monkeypatch.setattr(source, "_STRIP_PIXELS", 5000)
    monkeypatch.setattr("morcnn.data.inputs.scene.MOST_PIXELS_AT_ONCE", 0)
    np.testing.assert_array_equal(read_levels(image), whole)
    assert 0.0005 < (whole == 255).mean() < 0.003 and 120 < np.median(whole) < 135


@pytest.mark.parametrize("fill", [0, -9999, -20_000, np.nan, -3.4e38, "declared"])
def test_fill_values_and_hot_pixels_do_not_set_the_range(fill, tmp_path):
    levels = scene_levels(np.random.default_rng(0), 1)
    image = np.pad(
        levels / np.float32(4) + 280,
        ((0, 0), (0, 90), (0, 0)),
        constant_values=5 if fill == "declared" else fill,
    )
    image[-1, 0], levels[-1, 0] = 5000, 255
    got = read_levels(
        write_raster(tmp_path / "a.tif", image, nodata=5 if fill == "declared" else None)
    )
    np.testing.assert_array_equal(got[:, :160], levels.repeat(3, 2))
    assert (got[:, 160:] == (0 if fill in (0, -9999, -20_000) else NO_DATA)).all()


def test_only_a_true_alpha_band_hides_a_maps_pixels(tmp_path):
    image = np.full((20, 20, 4), (200, 100, 50, 64), np.uint8)
    image[:5, :, 3] = 0
    assert (read_levels(write_map(tmp_path / "a.tif", image)) == (50, 100, 200)).all()
    image[5:, :, 3] = 255
    got = read_levels(write_map(tmp_path / "a.tif", image))
    assert (got[:5] == NO_DATA).all() and (got[5:] == (50, 100, 200)).all()


def test_complex_sar_is_its_amplitude(tmp_path):
    levels = scene_levels(np.random.default_rng(0), 1)
    waves = ((levels + 9.0) * np.exp(6j * np.random.rand(*levels.shape))).astype(np.complex64)
    np.testing.assert_array_equal(
        read_levels(write_raster(tmp_path / "a.tif", waves)), levels.repeat(3, 2)
    )


def test_a_fixed_range_is_applied_unrounded_or_refused(tmp_path):
    counts = np.random.randint(7000, 8000, (48, 64)).astype(np.uint16)
    for name in "visible_range", "infrared_range":  # one image takes either
        np.testing.assert_allclose(
            read_levels(counts, **{name: (7000, 8020)})[..., 0], (counts - 7000) / 4, atol=1e-3
        )
    for fixed in (5000, 7200), (0, 65535):
        with pytest.raises(DataError, match=rf"lie in 70\d\d to 79\d\d.*{fixed[0]} to {fixed[1]}"):
            read_levels(counts, infrared_range=fixed)
    write_noise(tmp_path / "visible" / "a.png")
    write_image(tmp_path / "infrared" / "a.png", counts)
    with pytest.raises(DataError, match="(?s)cannot be used.*a.png.*flatten"):  # before training
        morcnn.TwoStreamDataset(tmp_path, labels=None, classes=["car"], infrared_range=(0, 99))
    for wrong in (9, 1), (1,), "low", (0, np.inf):
        with pytest.raises(ConfigError, match="infrared_range"):
            read_levels(counts, infrared_range=wrong)


@pytest.mark.parametrize("beside", ["a.jpg.aux.xml", "a.prj"])
def test_a_jpeg_with_a_world_file_is_a_map(beside, tmp_path):
    write_noise(tmp_path / "a.jpg")
    write(tmp_path / "a.jgw", "0.5\r\n0\r\n0\r\n-0.5\r\n500000.25\r\n4999999.75\r\n")
    system = rasterio.CRS.from_epsg(32633).to_wkt()
    write(
        tmp_path / beside,
        system if beside == "a.prj" else f"<PAMDataset><SRS>{system}</SRS></PAMDataset>",
    )
    with open_scene({"visible": tmp_path / "a.jpg"}, InputDescription()) as scene:
        assert (scene.transform, scene.crs.to_epsg()) == (UTM, 32633)
        assert scene.ground_resolution == pytest.approx(0.5, rel=1e-3)


@pytest.mark.parametrize("crs", [None, "EPSG:32633", 'LOCAL_CS["site",UNIT["metre",1]]'])
def test_two_maps_share_a_grid_in_training_split_and_predict(crs, watched, tmp_path):
    ground = np.random.randint(256, size=(128, 190, 3), dtype=np.uint8)
    paths = (
        write_map(
            tmp_path / "visible" / "a.tif", ground[:, 30:], UTM @ UTM.translation(30, 0), crs
        ),
        write_map(tmp_path / "infrared" / "a.tif", ground[:, :160, 0], UTM, crs),
    )
    write(tmp_path / "thermal" / "a.txt", "40 10 60 10 60 20 40 20 car")
    expected = np.tile(np.uint8(NO_DATA), (128, 160, 2))
    expected[:, :130] = ground[:, 30:160, [2, 1, 0, 0, 0, 0]]
    np.testing.assert_array_equal(from_training(tmp_path), expected)
    np.testing.assert_array_equal(from_predict(watched, tmp_path / "found", *paths), expected)
    assert run("split", tmp_path, tmp_path / "tiles", "--size", 160, "--overlap", 0) == 0
    np.testing.assert_array_equal(from_training(tmp_path / "tiles")[:128], expected)
    dataset = morcnn.TwoStreamDataset(tmp_path, labels={"infrared": "thermal"}, classes=["car"])
    boxes = dataset.get_data_info(0)["annotations"]["infrared"].boxes
    np.testing.assert_allclose(boxes, [[20, 15, 20, 10, 0]], atol=1e-3)


@pytest.mark.parametrize("suffix", [".tif", ".png"])
def test_a_file_name_need_not_be_utf_8(suffix, tmp_path):
    image = write_noise(path := tmp_path / (os.fsdecode(b"caf\xe9 &%20") + suffix))
    np.testing.assert_array_equal(read_levels(path), image)


def described(tmp_path, sizes, name="{}", **options):
    for i, size in enumerate(sizes):
        write_map(
            tmp_path / "images" / f"{name.format(i)}.tif",
            np.zeros(size[::-1], np.uint8),
            **{"transform": None, "crs": None} | options,
        )
    dataset = morcnn.CheckedDOTADataset(tmp_path, images="images", labels=None)
    return InputDescription.from_dict(measure_inputs(dataset).to_dict() | {"scale": SIZE})


def zoom_and_windows(trained, given, **options):
    given = np.zeros(given[::-1], np.uint8) if isinstance(given, tuple) else given
    with open_scene({"visible": given}, trained, find_border=True) as scene:
        chosen = plan(scene, **{"zoom": None, "tile": None, "overlap": None} | options)
    return round(chosen.size[0] / chosen.windows[0][2], 2), len(chosen.windows) > 1


def test_frames_are_resized_whole_and_scenes_keep_the_usual_zoom(tmp_path):
    trained = described(tmp_path, [SIZE] * 20 + [(640, 512)])
    expected = {
        SIZE: (1, False),
        (320, 256): (0.5, False),
        (256, 320): (0.5, False),
        (80, 64): (2, False),
        (600, 400): (1, True),
        (3200, 2560): (1, True),
    }
    assert {size: zoom_and_windows(trained, size) for size in expected} == expected
    assert zoom_and_windows(trained, (320, 256), zoom=1) == (1, True)


def test_among_varied_training_images_a_similar_one_is_a_frame(tmp_path):
    trained = described(tmp_path, [(200 + 10 * i, 150 + 3 * i) for i in range(13)])
    assert zoom_and_windows(trained, (400, 120)) == (0.4, False)
    assert zoom_and_windows(trained, (900, 900))[1]


def test_tiles_and_maps_are_never_shrunk_to_a_frame(tmp_path):
    assert zoom_and_windows(
        described(tmp_path / "t", [(128, 128)], "a__128__{}___0"), (256, 256)
    ) == (1, True)
    trained, blank = (
        described(tmp_path / "m", [SIZE], transform=UTM, crs="EPSG:32633"),
        np.zeros((256, 320), np.uint8),
    )
    assert zoom_and_windows(trained, write_map(tmp_path / "same.tif", blank)) == (1, True)
    assert zoom_and_windows(
        trained, write_map(tmp_path / "fine.tif", blank, UTM @ UTM.scale(0.5))
    ) == (0.5, False)
    at_60_north = rasterio.Affine(2, 0, 0, 0, -2, 8_399_738)  # Web Mercator doubles lengths there
    assert zoom_and_windows(
        trained, write_map(tmp_path / "web.tif", blank, at_60_north, "EPSG:3857")
    ) == (2, True)


def test_files_that_would_be_misread_are_refused(tmp_path):
    page = Image.fromarray(write_noise(tmp_path / "a.png", (200, 200)))
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    with pytest.raises(DataError, match="several pages"):
        read_levels(tmp_path / "pages.tif")
    write(tmp_path / "a.pgw", "1\n0\n0")
    with pytest.raises(DataError, match="no georeference from .*a.pgw"):
        read_levels(tmp_path / "a.png")
    write(tmp_path / "a.pgw", "1\n0\n0\n-1\n5\n5\n")
    write(tmp_path / "a.png", (tmp_path / "a.png").read_bytes()[:50_000])
    with pytest.raises(DataError, match="truncated"):
        read_levels(tmp_path / "a.png")


def test_control_points_on_a_grid_make_a_map(tmp_path):
    points = [
        GroundControlPoint(y, x, *(UTM @ (x, y))) for x, y in ((0, 0), (9, 0), (0, 9), (9, 9))
    ]
    path = write_map(tmp_path / "a.tif", np.zeros((9, 9), np.uint8), None, gcps=points)
    with open_scene({"visible": path}, InputDescription()) as scene:
        assert scene.transform.almost_equals(UTM) and scene.crs.to_epsg() == 32633
