"""The arguments that several commands share."""

import argparse
import importlib
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import morcnn
from morcnn.data.modalities import MODALITIES
from morcnn.errors import ConfigError
from morcnn.system.user_code import import_modules

if TYPE_CHECKING:
    from mmengine import Config


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a data.yaml, a config file, or a shipped config's name")
    add_override_arguments(parser)


def add_recipe_arguments(parser: argparse.ArgumentParser) -> None:
    text = "for a data.yaml: swift-s (default), swift-n, swift-m, morcnn, moon, or a config"
    parser.add_argument("--model", metavar="NAME", help=text)
    parser.add_argument(
        "--size", type=int, nargs="+", metavar="PX", help="resize to fit this side, or W and H"
    )


def add_bands_arguments(parser: argparse.ArgumentParser) -> None:
    for name in MODALITIES:
        text = "the file's bands to read, counted from 1: one, or red, green and blue"
        parser.add_argument(f"--{name}-bands", type=int, nargs="+", metavar="N", help=text)


def add_override_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data-root", metavar="DIR", help="the data set's folder")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, such as train_cfg.max_epochs=1",
    )


def add_speed_arguments(parser: argparse.ArgumentParser) -> None:
    text = "default: auto, which is bfloat16 where the device has it"
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], help=text)
    parser.add_argument(
        "--no-fast", action="store_true", help="run the model's own code alone, in float32"
    )


def add_import_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="FILE_OR_MODULE",
        help="your own code, which registers parts that the weights name",
    )


def load_framework(args: argparse.Namespace) -> None:
    """Register morcnn's parts, MOON's and the user's."""
    morcnn.register()
    importlib.import_module("moon")
    import_modules(vars(args).get("imports", ()))


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add_speed_arguments(parser)
    parser.add_argument(
        "--work-dir", metavar="DIR", help="for logs and results (default: work_dirs/CONFIG)"
    )
    parser.add_argument(
        "--launcher", choices=["none", "pytorch", "slurm", "mpi"], help="torchrun needs none"
    )
    parser.add_argument("--local_rank", "--local-rank", help=argparse.SUPPRESS)


def add_start_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--from-scratch", action="store_true", help="use no pretrained weights")
    parser.add_argument("--seed", type=int, metavar="N", help="default: at random")


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    add_start_arguments(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--resume", action="store_true", help="continue from the last good checkpoint"
    )
    start.add_argument(
        "--overwrite", action="store_true", help="replace an earlier run in the work folder"
    )
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the batch"
    )


def add_fold_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fold", help="VEDAI's fold: 1 to 10, or the name of a pair of id lists")


def add_folds_argument(parser: argparse.ArgumentParser) -> None:
    every = [str(fold) for fold in range(1, 11)]
    parser.add_argument(
        "--folds", nargs="+", default=every, metavar="FOLD", help="VEDAI's; default: 1 to 10"
    )


def config_from(args: argparse.Namespace, **dataset_options: Any) -> "Config":
    """Load the framework and the config, and apply whichever of the arguments above ``args`` has."""
    load_framework(args)
    from mmengine import DictAction

    from morcnn.engine.config import load_config
    from morcnn.engine.fast_hook import fast_settings
    from morcnn.engine.process import tune_process, use_amp

    tune_process()
    given = vars(args)
    if wrong := [option for option in args.cfg_options if "=" not in option]:
        raise ConfigError(f"--cfg-options takes KEY=VALUE, not '{wrong[0]}'.")
    parsed = argparse.Namespace()
    DictAction([], "options")(argparse.ArgumentParser(), parsed, args.cfg_options)
    flags = {
        "work_dir": given.get("work_dir"),
        "launcher": given.get("launcher"),
        "load_from": given.get("weights"),
        "resume": given.get("resume") or None,
        "randomness.seed": given.get("seed"),
        "auto_scale_lr.enable": given.get("auto_scale_lr") or None,
    }
    options = parsed.options | {key: value for key, value in flags.items() if value is not None}
    dataset_options = {"data_root": args.data_root, "fold": given.get("fold"), **dataset_options}
    recipe = {key: given.get(key) for key in ("model", "epochs", "size", "batch")}
    scratch = given.get("from_scratch", False)
    cfg = load_config(args.config, options, from_scratch=scratch, **recipe, **dataset_options)
    if given.get("no_fast"):
        fast_settings(cfg)["enable"] = False
    if given.get("precision"):
        fast_settings(cfg)["precision"] = args.precision
    if given.get("amp"):
        use_amp(cfg)
    return cfg


def new_folder(name: str) -> Path:
    """``work_dirs/NAME`` or, if that is taken, ``NAME-2`` and so on."""
    paths = (Path("work_dirs", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(path for path in paths if not path.exists())
