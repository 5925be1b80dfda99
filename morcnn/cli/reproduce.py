"""Train and score the rows of a paper's table, and print them beside the paper's figures.

Run it again to go on after a stop. A row that several tables share is trained once.
"""

import argparse
import json
from pathlib import Path

from morcnn.cli import options
from morcnn.errors import ConfigError
from morcnn.evaluation.paper_tables import TABLES
from morcnn.system.files import write_json

_RECORD = "arguments.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", choices=TABLES, metavar="TABLE", help=", ".join(TABLES))
    options.add_override_arguments(parser)
    options.add_start_arguments(parser)
    options.add_speed_arguments(parser)
    options.add_folds_argument(parser)
    parser.add_argument("--rows", nargs="+", metavar="CONFIG", help="default: the whole table")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("work_dirs/reproduce"),
        metavar="DIR",
        help="holds a folder for each row (default: work_dirs/reproduce)",
    )


def _arguments(args: argparse.Namespace) -> dict[str, object]:
    """Those that a score depends on."""
    keys = "cfg_options", "from_scratch", "seed", "precision"
    root = args.data_root and str(Path(args.data_root).resolve())
    chosen = {key: vars(args)[key] for key in keys}
    return {"data_root": root, **chosen, **({"precision": "float32"} if args.no_fast else {})}


def _check_same_run(folder: Path, arguments: dict[str, object]) -> None:
    """A quick trial's score must not pass for the real row's."""
    if any(folder.rglob("*.pth")) or any(folder.rglob("metrics.json")):
        record = folder / _RECORD
        before = json.loads(record.read_bytes()) if record.exists() else {}
        if other := [key for key in arguments if before.get(key, ...) != arguments[key]]:
            raise ConfigError(
                f"{folder} holds a run with another --{other[0].replace('_', '-')}. Choose "
                "another --out, or delete that folder."
            )


def _score(args: argparse.Namespace, name: str) -> float:
    folder = args.out / name
    own = argparse.Namespace(**vars(args), config=name, work_dir=str(folder), resume=True)
    folds = args.folds if "_vedai" in name else [""]
    configs = {fold: options.config_from(own, fold=fold or None) for fold in folds}
    from morcnn.engine.experiments import cross_validate, train_and_test
    from morcnn.engine.runs import WEIGHTS_NAME

    for cfg in configs.values():  # VEDAI's rows fine-tune rows of Table I
        parent = Path(cfg.get("load_from") or "")
        if parent.parts[:1] == ("work_dirs",) and parent.parent.name in TABLES["morcnn-1"].rows:
            ours = args.out / parent.parent.name / WEIGHTS_NAME
            cfg.load_from = str(ours if ours.exists() else parent)
    write_json(folder / _RECORD, _arguments(args))
    return (train_and_test(configs[""]) if "" in configs else cross_validate(configs))["mAP"]


def run(args: argparse.Namespace) -> None:
    table = TABLES[args.table]
    names = args.rows or list(table.rows)
    if unknown := [name for name in names if name not in table.rows]:
        raise ConfigError(f"{unknown[0]} is not among this table's rows: {', '.join(table.rows)}")
    for name in names:
        _check_same_run(args.out / name, _arguments(args))
    scores = {name: 100 * _score(args, name) for name in names}
    from mmengine.dist import is_main_process

    from morcnn.evaluation.tables import format_table

    if is_main_process():
        rows = {name: {"paper": table.rows[name], "ours": scores[name]} for name in names}
        write_json(args.out / f"{args.table}.json", {**_arguments(args), "mAP50": rows})
        cells = [
            [name, *(None if x is None else f"{x:.2f}" for x in row.values())]
            for name, row in rows.items()
        ]
        print(table.title, format_table([["config", "the paper's", "ours"], *cells]), sep="\n")
