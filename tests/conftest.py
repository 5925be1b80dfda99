import numpy as np
import pytest
import torch
from mmengine import init_default_scope

import morcnn  # noqa: F401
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
