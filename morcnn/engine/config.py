"""Find a config, and apply what the command line says."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config, init_default_scope
from mmrotate.registry import DATASETS

import morcnn
from morcnn.data.data_file import DataFile, is_data_file
from morcnn.data.datasets.base import CheckedDataset
from morcnn.engine import recipes
from morcnn.engine.fast_hook import fast_settings
from morcnn.engine.nodes import LOADERS, dataset_configs, nested_dicts, part_class
from morcnn.engine.stock_configs import use_our_metric
from morcnn.errors import ConfigError, MorcnnError
from morcnn.system.user_code import import_modules

WRITTEN_CONFIG = "config.py"
"""The name under which a run from a data file leaves its config in the work folder."""


def shipped_configs() -> dict[str, Path]:
    paths = sorted(morcnn.CONFIGS.rglob("*.py"))
    return {path.stem: path for path in paths if "_base_" not in path.parts}


def find_config(name: str | Path) -> Path:
    """A config's path, or a shipped config's name or path within ``configs/``."""
    path, shipped = Path(name), shipped_configs()
    if path.is_file():
        return path
    stem = path.name.removesuffix(".py")
    if stem in shipped and shipped[stem].parent.match(str(Path("*", *path.parent.parts[-1:]))):
        return shipped[stem]
    near = difflib.get_close_matches(stem, shipped, 3, 0.4)
    hint = f" Did you mean {' or '.join(near)}?" if near else ""
    raise ConfigError(f"{name} is neither a file nor a shipped config.{hint}")


def default_work_dir(config: str | Path) -> Path:
    return Path("work_dirs", Path(config).stem)


def checked_datasets(cfg: Config, loader: str) -> list[tuple[dict[str, Any], CheckedDataset]]:
    """A loader's data sets of ours, each with its config. Their files are not read yet."""
    nodes = dataset_configs(cfg, (loader,))
    built = [DATASETS.build({**node, "lazy_init": True, "pipeline": []}) for node in nodes]
    return [pair for pair in zip(nodes, built, strict=True) if isinstance(pair[1], CheckedDataset)]


def _settle_sharing(cfg: Config) -> None:
    """Tell each data set what it shares with the other loaders' data sets.

    A holdout divides images that training and scoring share, so one with images of its own uses
    them all. A label folder that serves other images too holds no orphans.
    """

    def same(node: dict[str, Any], other: dict[str, Any], *keys: str) -> bool:
        return all(node.get(key) == other.get(key) for key in ("data_root", *keys))

    trained, scored = dataset_configs(cfg, LOADERS[:1]), dataset_configs(cfg, LOADERS[1:])
    for nodes, others in (trained, scored), (scored, trained):
        for node in nodes:
            in_same_folders = [own for own in others if same(node, own, "visible", "images")]
            shares_images = any(same(node, own, "ids", "ann_file") for own in in_same_folders)
            if node.get("holdout") and others and not shares_images:
                node["holdout"] = 0
            if any(same(node, own, "labels") and own not in in_same_folders for own in others):
                node["shared_labels"] = True


def drop_pretrained(model: dict[str, Any]) -> None:
    for node in nested_dicts(model):
        if any(init.get("type") == "Pretrained" for init in nested_dicts(node.get("init_cfg"))):
            node["init_cfg"] = None
        if node.get("type") == "TimmBackbone":
            node["pretrained"] = False


def class_names(cfg: Config) -> tuple[str, ...]:
    """The data set's classes, found without touching its files."""
    datasets = dataset_configs(cfg)
    return (
        tuple(DATASETS.build({**datasets[0], "lazy_init": True}).metainfo["classes"])
        if datasets
        else ()
    )


def build_datasets(cfg: Config, loader: str) -> list[Any]:
    """A loader's data sets, without wrappers."""
    if not (datasets := dataset_configs(cfg, (loader,))):
        raise ConfigError(f"The config's {loader} has no data set with a data_root.")
    return list(map(DATASETS.build, datasets))


def build_dataset(cfg: Config, loader: str) -> Any:
    """The first of them."""
    return build_datasets(cfg, loader)[0]


def _fill_in_classes(model: dict[str, Any], classes: Sequence[str]) -> None:
    """A head's class may have a ``complete_config(cfg, classes)`` for whatever else follows from them."""
    heads = [part for name, part in model.items() if "head" in name and name != "rpn_head"]
    for node in nested_dicts(heads):
        if "num_classes" in node:
            node["num_classes"] = len(classes)
            if complete := getattr(part_class(node), "complete_config", None):
                complete(node, classes)


def _import_custom_modules(cfg: Config, folder: Path) -> None:
    custom = cfg.get("custom_imports") or {}
    names = custom.get("imports") or []
    optional = custom.get("allow_failed_imports", False)
    import_modules([names] if isinstance(names, str) else names, folder, optional=optional)


def load_config(
    name: str | Path,
    options: Mapping[str, Any] | None = None,
    *,
    from_scratch: bool = False,
    model: str | None = None,
    network: Mapping[str, Any] | None = None,
    epochs: int | None = None,
    size: Sequence[int] | None = None,
    batch: int | None = None,
    **dataset_options: Any,
) -> Config:
    """Read a config, or make one from a ``data.yaml`` and a ``model``, and register what it needs.

    ``network`` replaces that model's own, for a test. ``dataset_options`` that are not None go to
    every data set; ``options``, with dotted keys, come last. The heads' classes are then taken from
    the data set.
    """
    morcnn.register()
    data = DataFile(Path(name), dataset_options.get("data_root")) if is_data_file(name) else None
    if model and not data:
        raise ConfigError(f"--model is for a data.yaml; {name} has a model of its own.")
    path = find_config(recipes.config_for(data, model) if data else name)
    try:
        cfg = Config.fromfile(path, import_custom_modules=False)
        if data:
            recipes.use_data(cfg, data, model or path.stem, dataset_options.pop("split", None))
            cfg.model = network or cfg.model
            cfg = Config(cfg.to_dict(), cfg_text=cfg.text, filename=WRITTEN_CONFIG)
        if epochs is not None:
            recipes.set_epochs(cfg, epochs)
        if batch is not None:
            recipes.set_batch(cfg, batch)
        if size:
            recipes.set_size(cfg, size)
        if from_scratch:
            drop_pretrained(cfg.model)
            cfg.load_from = None
            for part in nested_dicts(cfg.model):  # random weights must not be frozen
                if "frozen_stages" in part:
                    part.update(
                        frozen_stages=-1, **({"norm_eval": False} if "depth" in part else {})
                    )
        for dataset in dataset_configs(cfg):
            dataset.update({k: v for k, v in dataset_options.items() if v is not None})
        cfg.merge_from_dict(dict(options or {}))
        _import_custom_modules(cfg, path.parent)
        _settle_sharing(cfg)
        use_our_metric(cfg)
        fast_settings(cfg)
        init_default_scope(cfg.get("default_scope") or "mmrotate")
        if classes := class_names(cfg):
            _fill_in_classes(cfg.model, classes)
    except Exception as error:  # a config is a program, and can fail in any way
        if data and isinstance(error, MorcnnError):
            raise
        raise ConfigError(f"{name if data else path}: {error}") from error
    cfg.setdefault("work_dir", str(default_work_dir(name)))
    return cfg
