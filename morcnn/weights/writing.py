"""Write inference weights, with their description."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import nn

from morcnn.models.training_only import training_only_prefixes
from morcnn.system.files import replacing


def save_weights(path: Path, model: nn.Module, description: Mapping[str, Any]) -> None:
    left_out = training_only_prefixes(model)
    tensors = {
        # A copy, because layers may share a tensor, which safetensors refuses.
        name: value.detach().cpu().contiguous().clone()
        for name, value in model.state_dict().items()
        if not name.startswith(left_out)
    }
    with replacing(path, durable=True) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, {"morcnn": json.dumps(description)}))
