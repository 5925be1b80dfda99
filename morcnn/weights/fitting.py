"""Put a checkpoint's tensors into a model: all of them, or an error."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.logging import print_log
from torch import nn

from morcnn.errors import WeightsError
from morcnn.models.training_only import training_only_prefixes

_CLASSIFIER = re.compile(r"\.(?!rpn_)\w+_cls\.")
"""How mmdet's heads name the layer that scores the classes: ``fc_cls``, ``conv_cls`` and so on."""


def _summary(names: Sequence[str]) -> str:
    modules = list(dict.fromkeys(name.rpartition(".")[0] or name for name in names))
    return ", ".join(modules[:8]) + (f" and {len(modules) - 8} more" if len(modules) > 8 else "")


def load_weights(
    model: nn.Module,
    checkpoint: Mapping[str, Any],
    source: object,
    classes: Sequence[str] | None = None,
    *,
    fine_tune: bool = False,
) -> None:
    """Load all of the model's inference weights, or raise.

    To ``fine_tune``, only the backbone must fit; what is left out is logged.
    """
    state, wanted = checkpoint["state_dict"], model.state_dict()
    theirs, optional = checkpoint["classes"], training_only_prefixes(model)
    other_classes = bool(classes and theirs and tuple(classes) != theirs)
    if other_classes and not fine_tune:
        raise WeightsError(
            f"{source} was trained on the classes {theirs}, but the data set has {classes}."
        )
    taken = {k: state[k] for k, v in wanted.items() if k in state and state[k].shape == v.shape}
    if other_classes:  # the same count of classes would fit, and mean something else
        taken = {k: v for k, v in taken.items() if not _CLASSIFIER.search(k)}
    missing = [k for k in wanted if k not in taken and not k.endswith("num_batches_tracked")]
    unused = [k for k in state if k not in wanted and not k.startswith(optional)]
    if fine_tune:
        needed = [k for k in missing if k.startswith("backbone.") and ".efg." not in k]
    else:
        needed = [k for k in missing if not k.startswith(optional)]
    if needed or (unused and not fine_tune):
        cause = (
            f"it does not fit {_summary(needed)}" if needed else f"it also has {_summary(unused)}"
        )
        raise WeightsError(f"{source} holds the weights of another model: {cause}.")
    if broken := [k for k, v in taken.items() if not v.isfinite().all()]:
        raise WeightsError(f"{source} holds NaN or infinite values in {_summary(broken)}.")
    model.load_state_dict(taken, strict=False)
    if fine_tune:
        left_out = f"; left out and started afresh: {_summary(missing)}" if missing else ""
        print_log(f"Took {len(taken)} of {len(wanted)} tensors from {source}{left_out}", "current")
