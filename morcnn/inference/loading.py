"""Build a model from a weight file, which may come from a stranger."""

import importlib
import sys
from pathlib import Path
from typing import Any

import mmdet.registry
import mmengine.registry
import mmrotate.registry
from mmengine import ConfigDict, DefaultScope

from morcnn.engine.nodes import nested_dicts
from morcnn.errors import WeightsError
from morcnn.weights.fitting import load_weights
from morcnn.weights.reading import read_checkpoint

_STOCK_DETECTORS = {
    *(
        "TwoStageDetector",
        "FasterRCNN",
        "CascadeRCNN",
        "SingleStageDetector",
        "RetinaNet",
        "FCOS",
        "ATSS",
    ),
    *(
        "RTMDet",
        "RepPointsDetector",
        "RefineSingleStageDetector",
        "H2RBoxDetector",
        "H2RBoxV2Detector",
    ),
}
_STOCK_PARTS = {
    "backbones",
    "necks",
    "dense_heads",
    "roi_heads",
    "losses",
    "layers",
    "task_modules",
    "data_preprocessors",
}
_OPERATORS = {
    *("nms", "soft_nms", "nms_rotated", "nms_quadri"),
    *("RoIAlign", "RoIAlignRotated", "RiRoIAlignRotated", "RoIPool"),
}


def _allowed(name: object) -> bool:
    """Whether ``name`` is a registered part of a network.

    The registries' own look-up would import any dotted path, and some of mmdet's other models
    run a config file or download when they are built.
    """
    if not isinstance(name, str):
        return False
    scope, _, bare = name.rpartition(".")
    if scope in ("mmcls", "mmpretrain"):  # their backbones, once the user has imported them
        theirs = sys.modules.get(f"{scope}.registry")
        home = getattr(theirs and theirs.MODELS.module_dict.get(bare), "__module__", "")
        return ".backbones." in home and "timm" not in home  # timm's wrapper downloads
    owners = {
        "": (mmrotate.registry, mmengine.registry),
        "mmrotate": (mmrotate.registry,),
        "mmdet": (mmdet.registry,),
    }
    for owner in owners.get(scope, ()):
        for registry in owner.MODELS, owner.TASK_UTILS:
            if found := registry.module_dict.get(bare):
                package, *path = found.__module__.split(".")
                return (
                    package not in ("mmdet", "mmrotate")
                    or bare in _STOCK_DETECTORS
                    or bool(_STOCK_PARTS & set(path))
                )
    return name in _OPERATORS


def _model_config(weights: str | Path, description: dict[str, Any] | None) -> ConfigDict:
    if description is None:
        raise WeightsError(
            f"{weights} does not say which model it is for. Add --config CONFIG, or store it once: "
            f"morcnn export {weights} --config CONFIG --out model.safetensors"
        )
    importlib.import_module("moon")  # registers the parts that the file may name
    if not isinstance(description.get("model"), dict):
        raise WeightsError(f"{weights}: its model cannot be built (it is not described).")
    cfg = ConfigDict(description["model"])
    for node in nested_dicts(cfg):
        node.pop("init_cfg", None)
        if node.get("_scope_") not in (None, "mmrotate", "mmdet") or (
            "type" in node and not _allowed(node["type"])
        ):
            raise WeightsError(
                f"{weights} names {node.get('type')!r}, which is not a registered part of a network. "
                "If it is your own, import its module first, or add --import FILE_OR_MODULE."
            )
    return cfg


def stored_model(weights: str | Path) -> ConfigDict:
    """The config of the model that the file describes, if it is safe to build."""
    return _model_config(weights, read_checkpoint(weights)["description"])


def load_model(
    weights: str | Path, description: dict[str, Any] | None = None
) -> tuple[Any, dict[str, Any]]:
    """The model, on the CPU and ready for inference, and its description: by default the file's own."""
    checkpoint = read_checkpoint(weights)
    description = description or checkpoint["description"]
    cfg = _model_config(weights, description)
    try:
        with DefaultScope.overwrite_default_scope("mmrotate"):
            model = mmrotate.registry.MODELS.build(cfg)
    except Exception as error:  # a constructor can refuse a damaged config in any way
        raise WeightsError(f"{weights}: its model cannot be built ({error!r}).") from error
    load_weights(model, checkpoint, weights, description["classes"])
    if model.data_preprocessor.pad_size_divisor == 1:  # such a config pads in its pipeline
        model.data_preprocessor.pad_size_divisor = 32
    return model.eval().requires_grad_(False), description
