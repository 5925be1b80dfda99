"""Report what a config's data hold, and draw samples as the model will see them.

Exits with 1 if any file cannot be used, a training image is also scored, or pairs are plainly unregistered.
"""

import argparse
from pathlib import Path
from typing import Any

from morcnn.cli import options
from morcnn.errors import ConfigError, DataError, MissingFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config_arguments(parser)
    options.add_fold_argument(parser)
    options.add_recipe_arguments(parser)
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: work_dirs/CONFIG/check-data"
    )
    parser.add_argument(
        "--samples", type=int, default=8, metavar="N", help="training samples to draw"
    )


def _describe_distance(distance: dict[str, Any] | None) -> str:
    if distance is None:
        return "The two images have too few edges in common to tell whether they are registered."
    apart = f"The two images lie {distance['pixels']:.1f} px apart."
    advice = "Run morcnn register on them, and give its file as rig."
    return f"UNREGISTERED: {apart} {advice}" if distance["too_far"] else apart


def _describe(report: dict[str, Any]) -> str:
    from morcnn.data.survey import AGREEMENTS
    from morcnn.evaluation.tables import format_table

    sets = report["objects"]
    rows = [[name, *(own[name] for own in sets.values())] for name in next(iter(sets.values()), ())]
    lines = [f"{report['samples']:,} samples, {report['without_objects']:,} without objects"]
    lines += [format_table([["class", *sets], *rows])] if rows else []
    lines += [
        f"{count:,} {name}: {AGREEMENTS[name]}" for name, count in report["agreement"].items()
    ]
    lines += [f"mended: {count:,} {note}" for note, count in report["repairs"].items()]
    lines += [_describe_distance(report["distance"])] if "distance" in report else []
    lines += [f"OVERLAP: {overlap}" for overlap in report["overlaps"]]
    return "\n".join(lines + [f"UNUSABLE: {problem}" for problem in report["problems"]])


def _draw_samples(dataset: Any, loader: Any, count: int, out: Path) -> None:
    """As one batch, since a ``collate_fn`` may make mosaics of it."""
    import numpy as np
    from mmengine.runner import Runner

    from morcnn.data.images import write_image
    from morcnn.evaluation.drawing import draw_boxes
    from morcnn.system.files import file_name

    if count < 1:
        return
    np.random.seed(0)
    settings = {key: loader[key] for key in ("collate_fn",) if key in loader}
    order = np.random.permutation(len(dataset))[:count].tolist()
    settings |= {"dataset": dataset, "sampler": order, "batch_size": count}
    batch = next(iter(Runner.build_dataloader(settings)))
    for inputs, sample in zip(batch["inputs"], batch["data_samples"], strict=True):
        image = inputs.permute(1, 2, 0).numpy()
        targets, own = (
            sample.gt_instances,
            [sample.get(f"{name}_instances") for name in ("visible", "infrared")],
        )
        others = np.concatenate([x.bboxes.tensor for x in (targets, *own) if x is not None])
        boxes, labels = targets.bboxes.tensor.numpy(), targets.labels.numpy()
        write_image(
            out / file_name(f"{sample.img_id}.jpg"),
            draw_boxes(image, dataset.metainfo["classes"], boxes, labels, truth=others),
        )


def _overlaps(cfg: Any) -> tuple[list[str], bool]:
    """What training and scoring share, and whether that stops training."""
    from morcnn.engine.config import checked_datasets
    from morcnn.engine.splits import separate_splits

    try:
        separate_splits(cfg)
    except ConfigError as error:
        return [str(error)], True
    except DataError:  # the training split's own report names it
        return [], False
    copies = [
        (path, dataset.drops_copies)
        for node, dataset in checked_datasets(cfg, "train_dataloader")
        for path in node.get("left_out", ())
    ]
    lines = [
        f"{path}: a copy of a validation or test image, not counted above" for path, _ in copies
    ]
    return lines, not all(dropped for _, dropped in copies)


def _require_our_datasets(cfg: Any) -> None:
    from morcnn.engine.config import checked_datasets
    from morcnn.engine.nodes import LOADERS, dataset_configs

    ours = [node for loader in LOADERS for node, _ in checked_datasets(cfg, loader)]
    if others := [node for node in dataset_configs(cfg) if node not in ours]:
        raise ConfigError(
            f"check-data supports morcnn's data sets, not {others[0]['type']}. CheckedDOTADataset "
            "reads DOTA's layout: morcnn check-data moon_r50_1x_dota --data-root DIR"
        )


def _report_on(dataset: Any, is_train: bool, overlaps: list[str]) -> dict[str, Any]:
    from morcnn.data.survey import survey
    from morcnn.registration.distance import measure_distance

    report = survey(dataset) | {"overlaps": overlaps if is_train else []}
    if is_train and dataset.paired:
        distance = measure_distance(dataset)
        report["distance"] = distance and distance._asdict()
    return report


def run(args: argparse.Namespace) -> int:
    _require_our_datasets(options.config_from(args))
    cfg = options.config_from(args, skip_bad=True)
    from mmengine.logging import MMLogger

    from morcnn.engine.config import build_datasets
    from morcnn.engine.inputs import read_as, stated_input
    from morcnn.engine.nodes import LOADERS
    from morcnn.engine.splits import SCORING_LOADERS, check_objects
    from morcnn.system.files import write_json

    MMLogger.get_instance(f"check-data-{id(args)}", log_level="WARNING")  # the report says it all
    out, reports = args.out or Path(cfg.work_dir, "check-data"), {}
    overlaps, failed = _overlaps(cfg)
    read_as(cfg, stated_input(cfg), *SCORING_LOADERS)
    for loader in filter(cfg.get, LOADERS):
        split = loader.removesuffix("_dataloader")
        try:
            datasets = build_datasets(cfg, loader)
            if len(datasets) == 1:
                check_objects(datasets[0])
        except DataError as error:
            print(f"\n== {split}\n{error}")
            failed |= split == "train" or not isinstance(error, MissingFolder)
            continue
        for number, dataset in enumerate(datasets, 1):
            name = f"{split}-{number}" if number > 1 else split
            reports[name] = report = _report_on(dataset, split == "train", overlaps)
            failed |= bool(dataset.problems or (report.get("distance") or {}).get("too_far"))
            print(f"\n== {name}: {dataset.data_root} ({dataset.split})\n{_describe(report)}")
        if split == "train":
            _draw_samples(datasets[0], cfg[loader], args.samples, out)
    if reports:
        write_json(out / "report.json", reports)
        print(f"\nThe report and the drawn samples are in {out}")
    return int(failed)
