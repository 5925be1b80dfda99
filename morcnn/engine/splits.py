"""Make sure that a run learns from something, and is scored on what it has not seen."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mmengine import Config

from morcnn.data.holdout import FINGERPRINT_LENGTH, fingerprint, origin
from morcnn.data.scan import Entry
from morcnn.data.transforms.cmlf import chosen_labels
from morcnn.engine.config import checked_datasets
from morcnn.engine.nodes import dataset_configs
from morcnn.errors import ConfigError, DataError

SCORING_LOADERS = ("val_dataloader", "test_dataloader")


def _samples(dataset: Any) -> Iterator[dict[str, Any]]:
    if hasattr(dataset, "get_data_info"):
        yield from map(dataset.get_data_info, range(len(dataset)))


def check_objects(dataset: Any) -> None:
    """Refuse labels that hold nothing to learn or to score. ``dataset`` may be a wrapper."""
    cause = None
    for sample in _samples(dataset):
        if not sample.get("label_set"):
            return
        difficult = chosen_labels(sample["annotations"], sample["label_set"]).difficult
        if not difficult.all():
            return
        if len(difficult) or not cause:
            found = (
                "only difficult objects, which are not scored" if len(difficult) else "no objects"
            )
            cause = f"The {sample['split']} split's {sample['label_set']} labels hold {found}"
    if cause:
        raise DataError(
            f"{cause}. Check the label folder and label_format of {sample['img_path']}."
        )


def _place(entry: Entry) -> tuple[str, str]:
    """The same for one file by any path, and for tiles and augmented copies in one folder."""
    folder, name = os.path.split(os.path.realpath(entry.images[0]))
    return folder, origin(name.rpartition(".")[0])


def _dealt_apart(trained: list[Entry], scored: list[Entry]) -> dict[str, str]:
    """Training images named as tiles or augmented copies of a scored one in another folder.

    Splits may each number their images from 1. Then they have a name in common, and are not related.
    """

    def families(entries: list[Entry]) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for entry in entries:
            found.setdefault(origin(entry.id), {})[entry.id] = entry.images[0]
        return found

    others = families(scored)
    return {
        path: next(iter(others[name].values()))
        for name, own in families(trained).items()
        if name in others and own.keys().isdisjoint(others[name])
        for path in own.values()
    }


def _is_labelled(entry: Entry) -> bool:
    """Blank tiles are alike without being copies."""
    own = entry.labels.values()
    return not own or any(os.path.getsize(x) if isinstance(x, str) else x for x in own)


def _fingerprints(entries: list[Entry]) -> Iterator[tuple[str, Entry]]:
    for entry in entries:
        with suppress(OSError):  # the data set's own check names it
            if _is_labelled(entry):
                yield fingerprint(entry.images), entry


def separate_splits(cfg: Config) -> set[str]:
    """Refuse a config whose training images are also scored. Returns their fingerprints.

    Mere copies of scored images are left out of training, if the data set allows it.
    """
    scored: list[Entry] = []
    for loader in SCORING_LOADERS:
        for _, dataset in checked_datasets(cfg, loader):
            with suppress(DataError):  # it is reported when that split is used
                scored += dataset.entries()
    places, contents = {_place(entry): entry for entry in scored}, dict(_fingerprints(scored))
    trained: set[str] = set()
    for node, dataset in checked_datasets(cfg, "train_dataloader"):
        entries = dataset.entries()
        if shared := [entry for entry in entries if places and _place(entry) in places]:
            raise ConfigError(
                f"{len(shared):,} of the {len(entries):,} training images are also validation or "
                f"test images, or named as their tiles or copies, such as {shared[0].images[0]}. Give each "
                "split its own folders or ids, or set holdout=0.2. To train on all without scoring, "
                "add --cfg-options val_dataloader=None test_dataloader=None."
            )
        own = list(_fingerprints(entries))
        copies = {entry.images[0]: contents[key].images[0] for key, entry in own if key in contents}
        copies |= _dealt_apart(entries, scored)
        if copies and not (dataset.drops_copies or dataset.skip_bad):
            raise DataError(
                f"{len(copies):,} training images are copies of validation or test images, or "
                f"named as their tiles or augmented copies, such as "
                f"{' and '.join(next(iter(copies.items())))}. Remove or rename them, or set skip_bad=True on "
                "the training set to leave them out."
            )
        if copies:
            node["left_out"] = list(copies)
        trained |= {key for key, entry in own if entry.images[0] not in copies}
    return trained


def validates_apart(cfg: Config) -> bool:
    """Whether no validation image is a test image. Only then may validation choose the weights."""
    places: list[set[tuple[str, str]]] = []
    for loader in SCORING_LOADERS:
        datasets = checked_datasets(cfg, loader)
        if len(datasets) < len(dataset_configs(cfg, (loader,))):
            return False  # the images of a stock data set are not known
        places.append(set())
        for _, dataset in datasets:
            with suppress(DataError):  # a split that is not there
                places[-1].update(map(_place, dataset.entries()))
    return places[0].isdisjoint(places[1])


def fingerprints_in(joined: str) -> set[str]:
    return {joined[i : i + FINGERPRINT_LENGTH] for i in range(0, len(joined), FINGERPRINT_LENGTH)}


def images_trained_on(cfg: Config, trained_on: str) -> list[str]:
    """Those of the test set's images whose fingerprints the weights hold."""
    known = fingerprints_in(trained_on)
    datasets = checked_datasets(cfg, "test_dataloader") if known else []
    entries = [entry for _, dataset in datasets for entry in dataset.entries()]
    return [entry.images[0] for key, entry in _fingerprints(entries) if key in known]
