"""Report the versions, the device, and whether the compiled ops work. Builds nothing unasked."""

import argparse
import importlib
import platform

import morcnn
from morcnn.errors import SetupError
from morcnn.extension import finder, toolchain

_PACKAGES = ("torch", "torchvision", "numpy", "cv2", "mmengine", "mmcv", "mmdet", "mmrotate")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--build", action="store_true", help="build mmcv's ops now if they are missing"
    )


def _say(topic: str, finding: object) -> None:
    print(f"{topic:<12} {finding}", flush=True)


def _try_ops(device: str) -> None:
    import mmcv.ops
    import torch

    from morcnn import ops

    boxes = torch.tensor([[0, 0, 4, 2, 0], [0, 0, 4, 2, torch.pi / 2]], device=device)
    image = torch.ones(1, 1, 3, 3, device=device)
    try:
        thirds = [
            mmcv.ops.box_iou_rotated(boxes, boxes)[0, 1],
            ops.rotated_iou(boxes, boxes)[0, 1],
            ops.deform_conv2d(image, image.new_zeros(1, 18, 3, 3), image)[0, 0, 1, 1] / 27,
        ]
        if any(abs(float(value) - 1 / 3) > 1e-3 for value in thirds):
            raise RuntimeError("wrong results")
    except RuntimeError as error:
        raise SetupError(
            f"The ops fail on {device}: {error}\nIf mmcv came with ops built for another device, "
            "reinstall it without them (pip install --force-reinstall --no-deps --no-binary "
            "onedl-mmcv onedl-mmcv), and morcnn will build its own."
        ) from error


def run(args: argparse.Namespace) -> None:
    _say("morcnn", morcnn.__version__)
    _say("python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    toolchain.check_opencv()
    for name in _PACKAGES:
        try:
            _say(name, importlib.import_module(name).__version__)
        except (ImportError, AssertionError, RuntimeError) as error:
            raise SetupError(f"{name} does not import: {error}") from error
    import torch

    from morcnn.extension.build import library_path
    from morcnn.extension.cuda import cuda_architectures, find_toolkit
    from morcnn.ops.device import kernels_for

    gpus = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())]
    _say("device", ", ".join(gpus) or f"CPU, {torch.get_num_threads()} threads (no GPU found)")
    library = finder.shipped_extension() or library_path()
    if cuda_architectures() and not library.exists():
        _say("nvcc", find_toolkit())
    if not (library.exists() or args.build):
        _say(
            "mmcv's ops", "not built yet. First use builds them, and so does: morcnn doctor --build"
        )
        toolchain.check_compiler()
        _say("compiler", "found")
        return
    importlib.import_module(finder.MODULE)
    _say("mmcv's ops", library)
    for device in ("cpu", "cuda") if gpus else ("cpu",):
        _try_ops(device)
        _say(
            f"ops on {device}",
            f"work; ours use {kernels_for(torch.zeros(1, device=device))}'s kernels",
        )
