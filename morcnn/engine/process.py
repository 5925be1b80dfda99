"""Settings for a process that is ours alone. Commands apply them; importing morcnn never does."""

import atexit
import ctypes
import gc
import os
import platform

import torch
from mmengine import Config

from morcnn.engine.fast_hook import fast_settings
from morcnn.engine.nodes import LOADERS
from morcnn.errors import ConfigError
from morcnn.fast.precision import has_native_bfloat16
from morcnn.system.parallel import core_count

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def tune_process() -> None:
    gc.freeze()  # a full collection would walk the whole framework, for 0.4 s, every few steps
    atexit.register(gc.unfreeze)  # or Triton reports its frozen objects as leaks
    # glibc would map each large feature map afresh and fault its pages in; have it reuse them.
    if platform.libc_ver()[0] == "glibc" and not torch.cuda.is_available():
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def is_first_process() -> bool:
    """Of a distributed run, by its launcher's variables, before the processes have joined."""
    ranks = map(os.environ.get, ("RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"))
    return next(filter(None, ranks), "0") == "0"


def fit_to_machine(cfg: Config) -> None:
    """Join ``torchrun``'s other processes, and suit the loaders to the device."""
    if "LOCAL_RANK" in os.environ and cfg.get("launcher", "none") == "none":
        cfg.launcher = "pytorch"
    gpu = torch.cuda.is_available()
    if cfg.get("launcher") == "pytorch" and not gpu and not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo")
        atexit.register(torch.distributed.destroy_process_group)  # or its threads abort the exit
    for loader in filter(None, map(cfg.get, LOADERS)):
        loader.setdefault("pin_memory", gpu)
        # On a CPU the model needs every core, and loading is a sliver of the work.
        loader.setdefault("num_workers", min(4, core_count()) if gpu else 0)
        if not loader["num_workers"]:
            loader["persistent_workers"] = False


def use_amp(cfg: Config) -> None:
    """What ``--amp`` asks for: bfloat16 on the fast path, or else float16 with loss scaling."""
    gpu, fast = torch.cuda.is_available(), fast_settings(cfg)
    if fast.get("enable", True) and (not gpu or has_native_bfloat16(torch.device("cuda"))):
        fast["precision"] = "bfloat16"
    elif not gpu:
        raise ConfigError("Without the fast path, --amp needs a GPU.")
    elif cfg.optim_wrapper.get("type", "OptimWrapper") == "OptimWrapper":
        cfg.optim_wrapper.update(type="AmpOptimWrapper", loss_scale="dynamic")
