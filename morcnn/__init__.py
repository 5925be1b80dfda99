"""Oriented object detection in paired aerial images, as a plugin for MMRotate 1.x.

Importing this package registers its modules with ``mmrotate.registry``. Where MMRotate is not
installed, ``Detector`` still runs ONNX files.
"""

import importlib
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from morcnn.errors import ConfigError, SetupError
from morcnn.extension import finder, toolchain

__version__ = "0.1.0"

_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
"""The folder of shipped configs."""

_EXPORTS = {
    "data.datasets.dota": ["CheckedDOTADataset"],
    "data.datasets.hituav": ["CheckedHITUAVDataset"],
    "data.datasets.ssdd": ["CheckedSSDDDataset"],
    "data.datasets.hrsc": ["CheckedHRSCDataset"],
    "data.datasets.dronevehicle": ["TwoStreamDroneVehicleDataset"],
    "data.datasets.folders": ["TwoStreamDataset"],
    "data.datasets.msrs": ["TwoStreamMSRSDataset"],
    "data.datasets.ogsod": ["TwoStreamOGSODDataset"],
    "data.datasets.vedai": ["TwoStreamVEDAIDataset"],
    "data.samplers": ["ClassBalancedSampler"],
    "data.transforms.cmlf": ["CMLF", "fuse_labels"],
    "data.transforms.geometric": [
        "TwoStreamPolyRandomRotate",
        "TwoStreamRRandomFlip",
        "TwoStreamRResize",
    ],
    "data.transforms.loading": [
        "TwoStreamLoadAnnotations",
        "TwoStreamLoadImages",
        "TwoStreamPackInputs",
    ],
    "data.transforms.mosaic": ["mosaic_collate"],
    "data.transforms.sensors": ["TwoStreamPhotometric", "TwoStreamRandomDisplace"],
    "engine.fast_hook": ["AccelerateHook"],
    "engine.muon": ["MuonAdamW"],
    "evaluation.metric": ["RotatedAPMetric"],
    "fast.accelerate": ["accelerate"],
    "inference.detector": ["Detector"],
    "models.backbones.efg": ["EFG"],
    "models.backbones.lsk": ["LSKBackbone"],
    "models.backbones.timm_backbone": ["TimmBackbone"],
    "models.backbones.two_stream": ["HDSLSK", "TwoStreamBackbone"],
    "models.backbones.vmamba": ["VMambaBackbone"],
    "models.detectors": [
        "MORCNN",
        "TwoStreamMixin",
        "TwoStreamRefineDetector",
        "TwoStreamSingleStageDetector",
    ],
    "models.feature_maps": ["FeatureMaps"],
    "models.heads.sms": ["SMSRoIHead"],
    "models.heads.swift": ["SwiftHead"],
    "models.necks.fusion": ["SMFF", "ConcatFusion"],
    "models.necks.rfa": ["RFAFPN"],
    "models.preprocessor": ["TwoStreamDataPreprocessor"],
}
_HOMES = {name: f"morcnn.{module}" for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'morcnn' has no attribute '{name}'")


def config_path(name: str) -> str:
    """A shipped config's file, by its name, for use in ``_base_``."""
    paths = [path for path in CONFIGS.rglob("*.py") if path.stem == name.removesuffix(".py")]
    if not paths:
        raise ConfigError(f"No shipped config is named {name}; they are in {CONFIGS}")
    return str(paths[0])


def register() -> None:
    """Load the framework, building mmcv's ops if need be, and register every module."""
    if not find_spec("mmrotate"):
        raise SetupError(
            "MMRotate is not installed, so this installation runs only .onnx files. For the rest, "
            "install morcnn with its dependencies: pip install ."
        )
    toolchain.check_opencv()
    importlib.import_module("mmengine")  # first: it keeps hold of the real stdout
    with toolchain.quiet_imports():
        importlib.import_module("mmdet.datasets")
        importlib.import_module("mmrotate.datasets")
    for module in _HOMES.values():
        importlib.import_module(module)


def _started_as_command() -> bool:
    """Whether this process is ``morcnn`` or ``python -m morcnn``, whose ``--help`` must not wait.

    Python imports this package before it runs ``__main__``, so only the command line can tell.
    """
    program = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else "".join(sys.argv[:1])
    return Path(program).name in ("morcnn", "morcnn.exe")


finder.install()
if find_spec("mmrotate") and not _started_as_command():
    register()
