"""Give any built MMRotate detector whichever fast parts apply."""

from collections.abc import Callable
from typing import Any

from mmengine.logging import print_log
from torch import nn

from morcnn.fast.detector import Features, parts_of
from morcnn.fast.graphs import GraphCache
from morcnn.fast.layers import rearrange_layers
from morcnn.fast.networks import BoxHeadNetwork, FeatureNetwork, Network
from morcnn.fast.operators import replace_operators
from morcnn.fast.precision import check_precision
from morcnn.fast.repairs import repair
from morcnn.fast.roi import BatchedRoILoss, BatchedRoIPrediction
from morcnn.fast.rpn import BatchedRPNLoss, BatchedRPNPrediction
from morcnn.fast.sms import FoldedSupervision
from morcnn.fast.steps import PredictionStep, TrainingStep
from morcnn.fast.takeover import FastPath, Takeover, Unsupported

_FEATURE_PARTS = "backbone", "modality_dropout", "fusion", "neck", "branches"


def log_line(line: str) -> None:
    print_log(line, logger="current")


def _roi_takeovers(path: FastPath, roi_head: Any) -> list[Takeover]:
    heads = getattr(roi_head, "bbox_head", [])
    heads = heads if isinstance(heads, nn.ModuleList | list) else [heads]
    takeovers: list[Takeover] = [BoxHeadNetwork(path, head, "bbox_head") for head in heads]
    takeovers += [BatchedRoILoss(path, roi_head), BatchedRoIPrediction(path, roi_head)]
    if getattr(roi_head, "supervision", None) and hasattr(roi_head, FoldedSupervision.method):
        takeovers.append(FoldedSupervision(path, roi_head))
    return takeovers


def _takeovers(path: FastPath, model: Any) -> list[Takeover]:
    takeovers: list[Takeover] = []
    for name, part in parts_of(model):
        if name in _FEATURE_PARTS:
            label = "" if isinstance(part, nn.Identity) else name
            takeovers.append(FeatureNetwork(path, part, label))
        elif name == "roi_head":
            takeovers += _roi_takeovers(path, part)
        elif name.startswith(("rpn_head", "bbox_head")):
            takeovers.append(Network(path, part, name))
        if name == "rpn_head":
            takeovers += [BatchedRPNLoss(path, part), BatchedRPNPrediction(path, part)]
    graphs = GraphCache()
    whole = [kind(path, model, graphs) for kind in (Features, TrainingStep, PredictionStep)]
    return [*takeovers, *replace_operators(path, model), *whole]


def _report(path: FastPath, takeovers: list[Takeover]) -> None:
    reasons = {}
    for takeover in takeovers:
        try:
            takeover.foresee()
        except Unsupported as reason:
            reasons[takeover] = reason
    active = [own for own in takeovers if own.label and own not in reasons]
    layers, replaced = (
        ", ".join(dict.fromkeys(own.label for own in active if isinstance(own, Network) == wanted))
        for wanted in (True, False)
    )
    precision = {"auto": "bfloat16 (where the device has it)"}.get(path.precision, path.precision)
    done = (
        layers and f"{precision} and channels_last in {layers}",
        replaced and f"our code for {replaced}",
    )
    path.say_once(f"Fast path: {'; '.join(filter(None, done)) or 'nothing applies'}.")
    for takeover, why in reasons.items():
        takeover.explain(why)


def accelerate(
    model: Any,
    *,
    precision: str | None = None,
    cuda_graphs: bool | None = None,
    log: Callable[[str], object] = log_line,
) -> Any:
    """Speed up ``model`` in place, and return it. No class and no parameter changes.

    Args:
        precision: ``auto`` is bfloat16 where the device has it natively, in layers that are known to
            work in it. ``bfloat16`` is that on any device, and in your own layers too.
            By default the model's own setting, or else ``auto``.
        cuda_graphs: replay the model as CUDA graphs. By default the model's own setting, or True.
        log: gets a line on what is fast, and one for each part that runs its own code.
    """
    settings = getattr(model, "fast_path", model)
    precision = check_precision(precision or getattr(settings, "precision", "auto"))
    graphs = getattr(settings, "cuda_graphs", True) if cuda_graphs is None else cuda_graphs
    if settings is not model:  # it is accelerated already
        settings.precision, settings.cuda_graphs = precision, graphs
        return model
    model.fast_path = path = FastPath(precision, graphs, log)
    repair(model)
    rearrange_layers(path, model)
    _report(path, [takeover for takeover in _takeovers(path, model) if takeover.install()])
    return model
