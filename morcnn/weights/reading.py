"""Read tensors from a file or URL without running any code from it."""

import argparse
import codecs
import pickle
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import numpy as np
import safetensors
import safetensors.torch
import torch
from filelock import FileLock
from mmengine.runner.checkpoint import get_external_models, get_torchvision_models
from torch import Tensor

from morcnn.errors import WeightsError
from morcnn.weights.migrations import migrate
from morcnn.weights.shipped import shipped_weights
from morcnn.weights.unzipped import is_unzipped, load_unzipped


class _Skipped:
    """Takes the place of the logs and functions that mmengine pickles into its checkpoints."""

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


_ARRAY_BUILDERS = {
    f"{module}.{builder.__name__}": builder  # type: ignore[union-attr]
    for builder in (np.empty(0).__reduce__()[0], np.float64(0).__reduce__()[0])
    for module in ("numpy.core.multiarray", "numpy._core.multiarray")
}
_HARMLESS = _ARRAY_BUILDERS | {
    "argparse.Namespace": argparse.Namespace,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,
    "mmengine.logging.history_buffer.HistoryBuffer": _Skipped,
    "mmengine.optim.scheduler.param_scheduler.OneCycleParamScheduler": _Skipped,
    "builtins.getattr": _Skipped,
}
"""What checkpoints hold besides tensors: arrays, a script's arguments, and what we do not need."""


def _unpickled(path: Path) -> Any:
    if is_unzipped(path):
        return load_unzipped(path, dict.fromkeys(_HARMLESS, _Skipped))
    allowed: list[Any] = [(value, name) for name, value in _HARMLESS.items()]
    allowed += {type(np.dtype(code)) for code in "?bBhHiIlLefd"}
    with torch.serialization.safe_globals(allowed):
        return torch.load(path, map_location="cpu", weights_only=True)


def local_copy(source: str | Path) -> Path:
    """The file behind a path, a URL or a name such as ``thermal-drone`` or ``torchvision://resnet50``."""
    url = str(source)
    scheme, _, name = url.partition("://")
    if not name:
        path = Path(url).expanduser()
        return path if path.is_file() else shipped_weights().get(url, path)
    if scheme in ("torchvision", "open-mmlab"):
        urls = get_torchvision_models() if scheme == "torchvision" else get_external_models()
        if name not in urls:
            raise WeightsError(f"{source}: {scheme} has no weights named '{name}'.")
        url = urls[name]
    parts = Path(urlparse(url).path).parts
    # On a model hub, at OWNER/MODEL/resolve/REVISION/FILE, every model's file has the same name.
    kept = parts[1:] if parts[3:4] == ("resolve",) else parts[-1:]
    path = Path(torch.hub.get_dir(), "checkpoints", "--".join(kept))
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):  # every rank of a distributed run comes here
            if not path.exists():
                torch.hub.download_url_to_file(url, str(path))
    except OSError as error:
        raise WeightsError(
            f"Could not download {url} ({error}).\nFetch it on another machine and save it as "
            f"{path}, or train without pretrained weights: --from-scratch"
        ) from None
    return path


def plain_state(state: dict[str, Any]) -> dict[str, Any]:
    """A scheduler's state without its functions, which the config supplies again."""
    return {k: v for k, v in state.items() if not (callable(v) or isinstance(v, _Skipped))}


def read_checkpoint(source: str | Path) -> dict[str, Any]:
    """A checkpoint or weight file in today's format, with its tensors under ``state_dict``.

    The header of a safetensors file comes under ``header``; see ``migrate`` for the rest.
    """
    return migrate(_read(source), source)


def _read(source: str | Path) -> dict[str, Any]:
    path = local_copy(source)
    if not path.is_file():
        raise WeightsError(f"{path}: no such file.")
    try:
        if path.suffix.lower() == ".safetensors":
            with safetensors.safe_open(path, "pt") as file:
                header = file.metadata() or {}
            return {"state_dict": safetensors.torch.load_file(path), "header": header}
        content = _unpickled(path)
    except Exception as error:  # a damaged pickle can fail with any type
        if isinstance(error, pickle.UnpicklingError) and "Unsupported global" in str(error):
            raise WeightsError(
                f"{path} holds Python objects besides tensors, and loading them could run code. "
                "If you trust it, load it yourself and save its state_dict alone."
            ) from None
        raise WeightsError(f"{path} is cut short, damaged or not a weight file.") from error
    if isinstance(content, dict):
        tensors = content.get("state_dict", content.get("model", content))
        if isinstance(tensors, dict) and any(isinstance(v, Tensor) for v in tensors.values()):
            state = {
                str(name).removeprefix("module."): value
                for name, value in tensors.items()
                if isinstance(value, Tensor)
            }
            return {**({} if tensors is content else content), "state_dict": state}
    raise WeightsError(f"{path} holds no weights.")
