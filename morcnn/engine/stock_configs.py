"""What lets a config of MMRotate's own run in our commands with no edit."""

from typing import Any

import torch
from mmengine import Config
from mmengine.logging import print_log

from morcnn.evaluation.metric import RotatedAPMetric

_DOTA_METRIC_SETTINGS = ("iou_thrs", "eval_mode", "prefix", "collect_device")


def _with_our_metric(metric: Any) -> list[Any]:
    kind = str(metric.get("type")).rpartition(".")[2]
    ours = {"type": RotatedAPMetric.__name__}
    if metric.get("format_only") or metric.get("merge_patches"):  # these write files, not scores
        return [metric]
    if kind == "RotatedCocoMetric":
        return [metric, ours]
    if kind != "DOTAMetric" or metric.get("scale_ranges") or metric.get("outfile_prefix"):
        return [metric]
    return [
        {**ours, "prefix": "dota", **{k: metric[k] for k in _DOTA_METRIC_SETTINGS if k in metric}}
    ]


def use_our_metric(cfg: Config) -> None:
    """It replaces DOTAMetric under the same keys, and runs beside RotatedCocoMetric."""
    for key in "val_evaluator", "test_evaluator":
        if given := cfg.get(key):
            stock = given if isinstance(given, list) else [given]
            metrics = [own for metric in stock for own in _with_our_metric(metric)]
            cfg[key] = metrics[0] if len(metrics) == 1 else metrics


def fit_amp_to_machine(cfg: Config) -> None:
    """mmengine's mixed precision refuses a CPU, where the fast path's precision takes its place."""
    wrapper = cfg.get("optim_wrapper") or {}
    if wrapper.get("type") == "AmpOptimWrapper" and not torch.cuda.is_available():
        for key in "loss_scale", "dtype", "use_fsdp":
            wrapper.pop(key, None)
        wrapper["type"] = "OptimWrapper"
        print_log("AmpOptimWrapper needs a GPU; on this CPU, --precision decides.", "current")
