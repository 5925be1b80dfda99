"""The fast path as a hook, for our runner and for MMRotate's own."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import HOOKS

from morcnn.errors import ConfigError
from morcnn.fast.accelerate import accelerate
from morcnn.fast.precision import check_precision
from morcnn.fast.repairs import repair


def prepare(
    model: Any, *, enable: bool = True, precision: str | None = None, **settings: Any
) -> Any:
    """``model`` on the fast path or, without ``enable``, with only the repairs."""
    if enable:
        return accelerate(model, precision=precision, **settings)
    if check_precision(precision or getattr(model, "precision", "auto")) == "bfloat16":
        raise ConfigError("bfloat16 is part of the fast path, which is turned off.")
    model.precision = "float32"
    return repair(model)


@HOOKS.register_module()
class AccelerateHook(Hook):
    """Calls :func:`morcnn.accelerate` on the runner's model, with these settings."""

    priority = "HIGHEST"  # before any hook copies the model

    def __init__(
        self, *, enable: bool = True, precision: str | None = None, cuda_graphs: bool | None = None
    ) -> None:
        self.settings: dict[str, Any] = {
            "enable": enable,
            "precision": precision,
            "cuda_graphs": cuda_graphs,
        }

    def before_run(self, runner: Any) -> None:
        prepare(
            runner.model.module if is_model_wrapper(runner.model) else runner.model, **self.settings
        )


def fast_settings(cfg: Any) -> dict[str, Any]:
    """A config's one AccelerateHook, to read or change. It is added if there is none."""
    if not cfg.get("default_hooks"):
        cfg.default_hooks = {}
    for hook in cfg.get("custom_hooks") or ():
        if isinstance(hook, dict) and hook.get("type") == AccelerateHook.__name__:
            cfg.default_hooks.pop("accelerate", None)
            return hook
    if not cfg.default_hooks.get("accelerate"):  # as with other default hooks, None turns it off
        enable = "accelerate" not in cfg.default_hooks
        cfg.default_hooks["accelerate"] = {"type": AccelerateHook.__name__, "enable": enable}
    return cfg.default_hooks["accelerate"]
