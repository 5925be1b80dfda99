"""What the study compares: each variant is a base config and a few changes to it."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from mmengine import Config

from benchmarks.ablations.screening import DESIGN

Options = dict[str, Any]
DISPLACEMENTS = (0, 2, 4, 6, 8)
_DATASET, _HEAD = "train_dataloader.dataset", "model.roi_head.bbox_head"


class Variant(NamedTuple):
    task: str
    changes: Options = {}
    """Dotted config keys; or ``cmlf``, ``displace``, ``photometric`` and ``rotate``, for the pipeline."""
    seeds: tuple[int, ...] = (0, 1, 2)
    displaced: bool = False
    """Whether it is also scored at each of ``DISPLACEMENTS``."""

    @property
    def config(self) -> Path:
        return Path(__file__).parent / "configs" / f"{self.task}.py"

    def options(self) -> Options:
        steps = {
            "load": {"type": "TwoStreamLoadImages"},
            "label": {"type": "TwoStreamLoadAnnotations"},
            "cmlf": None,
            "displace": None,
            "photometric": None,
            "flip": {"type": "TwoStreamRRandomFlip"},
            "rotate": None if self.task == "moon" else {"type": "TwoStreamPolyRandomRotate"},
            "pack": {"type": "TwoStreamPackInputs"},
        }
        pipeline = [self.changes.get(name, step) for name, step in steps.items()]
        settings = {key: value for key, value in self.changes.items() if key not in steps}
        return settings | {f"{_DATASET}.pipeline": list(filter(None, pipeline))}


def _labels(name: str) -> Options:
    return {f"{_DATASET}.label_set": name}


def _one_stream(modality: str, backbone: Options) -> Options:
    only = {"model.data_preprocessor.modality": modality, "model.fusion": None}
    return NO_SMS | NO_RFA | _labels(modality) | only | {"model.backbone": backbone}


def _class_loss(loss: Options) -> Options:
    setting = {"type": "SigmoidRoILoss", "loss": loss}
    return {f"{_HEAD}.loss_cls": setting, "model.roi_head.roi_learner.loss_cls": setting}


LSK = {
    "_delete_": True,
    "type": "LSKBackbone",
    "widths": [16, 32, 48, 64],
    "depths": [1, 1, 1, 1],
    "mlp_ratios": [2, 2, 2, 2],
    "dropout": 0.0,
    "drop_path": 0.0,
}
NO_SMS: Options = {"model.roi_head.stream_channels": None}
NO_SMFF: Options = {"model.fusion": {"_delete_": True, "type": "ConcatFusion"}}
NO_RFA: Options = {"model.neck.type": "mmdet.FPN"}
NO_EFG: Options = {"model.backbone.efg": False}
NO_SUBSPACES: Options = {f"{_HEAD}.loss_subspace": None, f"{_HEAD}.subspace_regression": None}
NO_BRANCHES: Options = {
    "model.neck.type": "mmdet.FPN",
    "model.branches": None,
    "model.roi_head.pooling": None,
    f"{_HEAD}.decoupled": False,
}
ROI_TRANSFORMER = NO_BRANCHES | NO_SUBSPACES
FOCAL = _class_loss({"type": "mmdet.FocalLoss", "gamma": 2.0, "alpha": 0.25})
GHM = _class_loss({"type": "mmdet.GHMC", "bins": 30, "momentum": 0.75})
TAUGHT_OFFSETS: Options = {"model.fusion.joint_offsets": True, "model.fusion.alignment_weight": 1.0}
STRONG_SMS: Options = {"model.roi_head.visible_weight": 0.5, "model.roi_head.infrared_weight": 0.5}
DROPOUT: Options = {"model.modality_dropout": (0.28, 0.32)}

_FOR_BOTH: dict[str, Options] = {
    "cosine schedule": {
        "param_scheduler": [
            {"type": "LinearLR", "start_factor": 0.1, "by_epoch": False, "end": 30},
            {"type": "CosineAnnealingLR", "eta_min_ratio": 0.02, "convert_to_iter_based": True},
        ]
    },
    "weight averaging": {
        "custom_hooks": [{"type": "EMAHook", "momentum": 0.02, "update_buffers": True}]
    },
    "class-balanced sampling": {
        "train_dataloader.sampler": {"_delete_": True, "type": "ClassBalancedSampler"}
    },
}
CANDIDATES: dict[str, dict[str, Options]] = {
    "morcnn": {
        **_FOR_BOTH,
        "random displacement": {"displace": {"type": "TwoStreamRandomDisplace", "most": 2}},
        "photometric changes": {"photometric": {"type": "TwoStreamPhotometric"}},
        "tolerant CMLF": {"cmlf": {"type": "CMLF", "threshold": 0.3}},
        "subspace loss": {
            f"{_HEAD}.type": "SubspaceBBoxHead",
            f"{_HEAD}.subspaces": [["car", "van"], ["truck", "freight-car"], ["bus"]],
            f"{_HEAD}.loss_subspace": {"type": "SubspaceLoss"},
            "custom_imports.imports": ["moon"],
        },
        "taught offsets": TAUGHT_OFFSETS,
    },
    "moon": {
        **_FOR_BOTH,
        "rotation": {"rotate": {"type": "TwoStreamPolyRandomRotate"}},
        "LSK backbone": {"model.backbone": LSK},
        "ordinary RoI align": {"model.roi_head.pooling": None},
        "subspace loss x5": {f"{_HEAD}.loss_subspace.loss_weight": 0.1},
        "no subspace regression": {f"{_HEAD}.subspace_regression": None},
    },
}


def with_candidates(task: str, names: Iterable[str]) -> Options:
    always = STRONG_SMS | DROPOUT if task == "morcnn" else {}
    return always | {k: v for name in names for k, v in CANDIDATES[task][name].items()}


def _vedai_stream(modality: str) -> Options:
    stream = Config.fromfile(Variant("vedai").config).stream.to_dict()
    return _one_stream(modality, {"_delete_": True, **stream})


STUDY = {
    "visible-only": Variant("morcnn", _one_stream("visible", LSK)),
    "infrared-only": Variant("morcnn", _one_stream("infrared", LSK)),
    "concat": Variant("morcnn", NO_SMS | NO_SMFF | NO_RFA | NO_EFG),
    "+efg": Variant("morcnn", NO_SMS | NO_SMFF | NO_RFA),
    "+rfa": Variant("morcnn", NO_SMS | NO_SMFF, displaced=True),
    "+smff": Variant("morcnn", NO_SMS, displaced=True),
    "morcnn": Variant("morcnn"),
    "morcnn-visible-labels": Variant("morcnn", _labels("visible")),
    "morcnn-infrared-labels": Variant("morcnn", _labels("infrared")),
    "+smff-taught": Variant("morcnn", NO_SMS | TAUGHT_OFFSETS, displaced=True),
    "morcnn-strong-sms": Variant("morcnn", STRONG_SMS),
    "morcnn-plus": Variant(
        "morcnn", with_candidates("morcnn", ["class-balanced sampling", "subspace loss"])
    ),
    "roi-transformer": Variant("moon", ROI_TRANSFORMER),
    "+focal": Variant("moon", ROI_TRANSFORMER | FOCAL),
    "+ghm": Variant("moon", ROI_TRANSFORMER | GHM),
    "+multi-branch": Variant("moon", NO_SUBSPACES),
    "+subspace-loss": Variant("moon", NO_BRANCHES),
    "moon": Variant("moon"),
    "moon-plus": Variant("moon", with_candidates("moon", ["class-balanced sampling"])),
    "vedai-visible": Variant("vedai", _vedai_stream("visible")),
    "vedai-infrared": Variant("vedai", _vedai_stream("infrared")),
    "vedai-fused": Variant("vedai"),
}
"""Scored on the test split."""


def _trial(task: str, changes: Options, seeds: tuple[int, ...] = (0,)) -> Variant:
    return Variant(task, changes, seeds)


def _focal(gamma: float, alpha: float, weight: float) -> Options:
    loss = {"type": "mmdet.FocalLoss", "gamma": gamma, "alpha": alpha, "loss_weight": weight}
    return ROI_TRANSFORMER | _class_loss(loss)


TRIALS = {
    "morcnn": STUDY["morcnn"],
    "morcnn, strong SMS and dropout": Variant("morcnn", with_candidates("morcnn", [])),
    "morcnn-plus": STUDY["morcnn-plus"],
    "roi-transformer": STUDY["roi-transformer"],
    "roi-transformer, decoupled box head": _trial(
        "moon", ROI_TRANSFORMER | {f"{_HEAD}.decoupled": True}
    ),
    "focal, weight 4": _trial("moon", _focal(2.0, 0.25, 4.0)),
    "focal, prior 0.1": _trial(
        "moon",
        ROI_TRANSFORMER
        | FOCAL
        | {f"{_HEAD}.loss_cls.prior": 0.1, "model.roi_head.roi_learner.loss_cls.prior": 0.1},
    ),
    "focal, gamma 0 (plain sigmoid)": _trial("moon", _focal(0.0, 0.5, 2.0)),
    "moon": STUDY["moon"],
    "moon, no subspace loss": _trial("moon", {f"{_HEAD}.loss_subspace": None}, seeds=(0, 1)),
    "moon, no subspace regression": _trial(
        "moon", CANDIDATES["moon"]["no subspace regression"], seeds=(0, 1)
    ),
    **{
        f"moon, {name}": _trial("moon", CANDIDATES["moon"][name])
        for name in (*_FOR_BOTH, "LSK backbone")
    },
}
"""Searches for a cause or a setting. Scored on the validation split."""

SCREENING = {
    f"{task}-screen-{number}": Variant(
        task, with_candidates(task, compress(names, row > 0)), seeds=(10 + number,)
    )
    for task, names in CANDIDATES.items()
    for number, row in enumerate(DESIGN)
}
VARIANTS = STUDY | TRIALS | SCREENING
