import numpy as np
import pytest
import torch
from mmengine import init_default_scope

import morcnn  # noqa: F401
from moon.scenes import write_dota
from morcnn.cli import main
from morcnn.data.scenes import write_dronevehicle


@pytest.fixture(autouse=True)
def _seeded():
    init_default_scope("mmrotate")
    np.random.seed(0)
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda-triton", "cuda-mmcv"])
def device(request, monkeypatch):
    """Each device, and on CUDA each set of kernels, in true float32."""
    name, _, kernels = request.param.partition("-")
    if kernels:
        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
        monkeypatch.setenv("MORCNN_KERNELS", kernels)
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return name


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Generated pairs in DroneVehicle's layout. Read-only."""
    root = tmp_path_factory.mktemp("scenes")
    for seed, (split, count) in enumerate({"train": 8, "val": 3, "test": 5}.items()):
        write_dronevehicle(root, split, count, seed)
    return root


def _train_briefly(folder, config, data):
    words = "train", config, "--data-root", data, "--work-dir", folder, "--seed", 0
    assert main([*map(str, words), "--cfg-options", "train_cfg.max_epochs=1"]) == 0
    return folder


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The work folder of two steps of MO R-CNN. Read-only."""
    return _train_briefly(tmp_path_factory.mktemp("run"), "morcnn_tiny_demo", scenes)


@pytest.fixture(scope="session")
def trained_moon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("moon")
    write_dota(folder, "train", 8, 0)
    return _train_briefly(folder, "moon_tiny_demo", folder)
