"""No image is both trained on and scored."""

import json
import random
import shutil

import numpy as np
import pytest
from helpers import run, write, write_noise

from morcnn.data.holdout import fingerprint
from morcnn.data.images import write_image
from morcnn.engine.config import build_dataset, load_config
from morcnn.engine.nodes import LOADERS
from morcnn.engine.splits import separate_splits
from morcnn.errors import ConfigError, DataError

OBJECT = "10 10 30 10 30 20 10 20 object 0"
PHOTOS = [f"p{i}" for i in range(10)]
SMALL = (
    "--cfg-options",
    "train_cfg.max_epochs=1",
    *(
        f"{name}_dataloader.dataset.pipeline.{i}.scale=64"
        for name, i in (("train", 2), ("val", 1), ("test", 1))
    ),
)


def write_samples(root, stems, labels=OBJECT):
    for stem in stems:
        for folder in "visible", "infrared":
            write_noise(root / folder / f"{stem}.png")
        write(root / "labels" / f"{stem}.txt", labels)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """Each file's photograph is the start of its name. Read-only."""
    root = tmp_path_factory.mktemp("pool")
    copies = [f"p{i}_jpg.rf.{j:032x}" for i in range(10, 14) for j in range(3)]
    tiles = [f"p{i}__64__{x}___0" for i in range(14, 17) for x in (0, 40)]
    write_samples(root, stems := PHOTOS + copies + tiles)
    for folder in "visible", "infrared":
        shutil.copy(root / folder / "p0.png", root / folder / "p0_again.png")
        (root / f"linked-{folder}").symlink_to(root / folder)
        for split, own in ("train", PHOTOS[:6]), ("val", PHOTOS[6:8]), ("test", PHOTOS[8:]):
            for stem in own:
                write(
                    root / split / folder / f"{stem}.png",
                    (root / folder / f"{stem}.png").read_bytes(),
                )
            write(root / f"{split}.txt", "\n".join(own))
    write(root / "labels" / "p0_again.txt", OBJECT)
    return root, [*stems, "p0_again"]


def photographs(cfg, loader):
    dataset = build_dataset(cfg, loader)
    return {dataset.get_data_info(i)["img_id"].partition("_")[0] for i in range(len(dataset))}


def config(root, shared=(), **own):
    options = {
        f"{loader}.dataset.{key}": value
        for loader in LOADERS
        for key, value in dict(shared).items()
    }
    options |= {
        f"{name}_dataloader.dataset.{key}": value
        for name in own
        for key, value in own[name].items()
    }
    return load_config("morcnn_tiny_own", options, data_root=str(root))


def folders(prefix):
    return {name: f"{prefix}{name}" for name in ("visible", "infrared")}


def test_no_setting_lets_a_test_image_be_trained_on(pool):
    (root, stems), rng, accepted = pool, random.Random(0), 0

    def some_options(chance):
        choices = (
            {"holdout": rng.choice([0, 0.1, 0.3, 0.5])},
            {
                "ids": rng.choice(
                    [rng.sample(stems, rng.randint(2, 25)), "{split}.txt", "train.txt"]
                )
            },
            folders(rng.choice(["linked-", "{split}/", "train/", "test/"])),
            {"split": rng.choice(["train", "val", "trainval", "all"])},
            {"skip_bad": True},
        )
        return {
            key: value for own in choices if rng.random() < chance for key, value in own.items()
        }

    for _ in range(200):
        cfg = config(
            root,
            some_options(0.3),
            **{name: some_options(0.15) for name in ("train", "val", "test")},
        )
        try:
            separate_splits(cfg)
            trained, *scored = (photographs(cfg, loader) for loader in LOADERS)
        except (ConfigError, DataError):
            continue
        accepted += 1
        assert trained and not trained & set().union(*scored)
    assert accepted > 30


def test_shared_ids_are_divided_and_a_loaders_own_are_used_whole(pool):
    def counts(cfg):
        separate_splits(cfg)
        return [len(photographs(cfg, loader)) for loader in LOADERS]

    root, names = pool[0], ("train", "val", "test")
    assert counts(config(root, {"ids": PHOTOS})) == [8, 2, 2]
    assert counts(config(root)) == [13, 4, 4]
    assert counts(config(root, {"ids": "{split}.txt"})) == [6, 2, 2]
    assert counts(config(root, **{name: {"ids": f"{name}.txt"} for name in names})) == [6, 2, 2]
    # These share one label folder.
    assert counts(config(root, folders("{split}/"))) == [6, 2, 2]
    assert counts(config(root, **{name: folders(f"{name}/") for name in names})) == [6, 2, 2]


def test_a_test_names_its_share_and_knows_the_training_images(tmp_path, capsys):
    write_samples(tmp_path, PHOTOS[:5])
    common = "--data-root", tmp_path, "--work-dir", tmp_path / "run", *SMALL
    assert run("train", "morcnn_tiny_own", *common) == 0
    test = "test", "morcnn_tiny_own", tmp_path / "run" / "model.safetensors", *common
    assert run(*test) == 0 and "the 1 of 5 that holdout=0.2" in capsys.readouterr().out
    assert run(*test, "test_dataloader.dataset.holdout=0.6") == 1
    assert "was trained on 2 of the test images" in capsys.readouterr().err
    assert run(*test, "--split", "all") == 0
    report = json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert (report["images"], report["trained_on"]) == (5, 4) and "share" not in report
    everything = (
        "train",
        "morcnn_tiny_own",
        "--overwrite",
        *common,
        "train_dataloader.dataset.holdout=0",
    )
    assert run(*everything) == 1 and "also validation or test" in capsys.readouterr().err
    assert run(*everything, "--cfg-options", "val_dataloader=None", "test_dataloader=None") == 0


@pytest.mark.parametrize(
    ("labels", "cause"), [("", "no objects"), (OBJECT[:-1] + "1", "only difficult")]
)
def test_labels_with_nothing_to_learn_or_score_are_refused(labels, cause, tmp_path, capsys):
    write_samples(tmp_path, PHOTOS[:3], labels)
    words = "morcnn_tiny_own", "--data-root", tmp_path
    assert (
        run("train", *words, "--work-dir", tmp_path / "run") == 1
        and cause in capsys.readouterr().err
    )
    assert (
        run("check-data", *words, "--out", tmp_path / "seen") == 1
        and cause in capsys.readouterr().out
    )


def test_nearly_flat_images_are_no_copies(tmp_path):
    prints = set()
    for row in range(20):
        image = np.zeros((400, 400, 3), np.uint8)
        image[20 + row, 30] = 255
        write_image(tmp_path / "a.bmp", image)
        prints.add(fingerprint([tmp_path / "a.bmp"]))
    assert len(prints) == 20


@pytest.mark.parametrize(("kind", "status"), [("CheckedSSDDDataset", 0), ("CheckedDOTADataset", 1)])
def test_a_copy_across_splits_is_left_out_of_a_release_and_else_refused(
    kind, status, tmp_path, capsys
):
    test = "test/all" if kind == "CheckedSSDDDataset" else "test"
    for name in "train/{}/a", "train/{}/b", test + "/{}/c":
        write_noise(tmp_path / f"{name.format('images')}.png")
        write(tmp_path / f"{name.format('labelTxt')}.txt", OBJECT.replace("object", "ship"))
    shutil.copy(tmp_path / "train/images/b.png", tmp_path / test / "images/c.png")
    options = (
        "val_dataloader=None",
        *(f"{name}_dataloader.dataset.type={kind}" for name in ("train", "test")),
    )
    words = (
        "oriented-rcnn_r18_ssdd",
        "--data-root",
        tmp_path,
        "--out",
        tmp_path / "seen",
        "--cfg-options",
    )
    assert run("check-data", *words, *options) == status
    report = json.loads((tmp_path / "seen" / "report.json").read_text())["train"]
    assert report["samples"] == 1 and "b.png: a copy" in report["overlaps"][0]


@pytest.mark.parametrize(
    ("trained", "scored", "related"),
    [
        (["a_jpg.rf.1f"], ["a_jpg.rf.2e"], True),
        (["a_jpg.rf.1f"], ["a"], True),
        (["a__64__0___0"], ["a__64__40___0"], True),
        (["a__64__0___0", "a__64__40___0"], ["a__64__0___0"], False),
        (["a", "a_aug1"], ["a"], False),
    ],
)
def test_copies_and_tiles_dealt_into_split_folders_are_refused(trained, scored, related, tmp_path):
    write_samples(tmp_path / "train", trained)
    write_samples(tmp_path / "valid", scored)
    cfg = config(tmp_path, folders("{split}/") | {"labels": "{split}/labels"})
    if related:
        with pytest.raises(DataError, match="copies of validation or test images"):
            separate_splits(cfg)
    else:
        assert len(separate_splits(cfg)) == len(trained)
