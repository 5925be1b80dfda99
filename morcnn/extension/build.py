"""Compile mmcv's ops from the sources in the installed package.

Nearly all of mmcv's own build goes on parsing torch's headers once per file. Here the files
are included into a few translation units, so that the headers are parsed a few times.
"""

import os
import platform
import re
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from filelock import FileLock

from morcnn.errors import SetupError
from morcnn.extension.cuda import cuda_architectures, find_toolkit
from morcnn.extension.toolchain import check_compiler
from morcnn.system.cache import cache_dir

LIBRARY = "_ext.pyd" if sys.platform == "win32" else "_ext.so"

# The files of one family define the same helpers, so they must go to different units.
# Other files clash with single members: after changing this order, build for CPU and CUDA.
_CPU_FAMILIES = (
    ("bezier_align", "roi_align", "roi_align_rotated"),
    ("deform_conv", "modulated_deform_conv"),
)
_CUDA_FAMILIES = (
    ("nms_cuda", "min_area_polygons", "box_iou_rotated_cuda", "convex_iou")
    + ("line_nms_cuda", "box_iou_quadri_cuda", "nms_quadri_cuda", "nms_rotated_cuda"),
    # The first two clash with most of the first family, and land beside members that they can bear.
    ("iou3d_cuda", "carafe_cuda", "carafe_naive_cuda", "correlation_cuda"),
    ("points_in_boxes_cuda", "roiaware_pool3d_cuda", "roipoint_pool3d_cuda"),
    ("bias_act_cuda", "filtered_lrelu", "upfirdn2d_kernel"),
    ("ball_query_cuda", "stack_ball_query_cuda"),
    ("group_points_cuda", "stack_group_points_cuda"),
)
_CUDA_UNITS = 8


def library_path() -> Path:
    """Where the build for this Python, torch, mmcv and GPU is, or will be."""
    from mmcv import __version__ as mmcv_version

    architectures = cuda_architectures()
    target = "sm" + "_".join(architectures) if architectures else "cpu"
    key = (
        f"mmcv{mmcv_version}-torch{torch.__version__}-cuda{torch.version.cuda}-"
        f"{sys.implementation.cache_tag}-{platform.machine()}-{target}"
    )
    return cache_dir() / "ops" / key / LIBRARY


def build_once(sources: Path) -> Path:
    """The built library. Other processes wait for the one that builds; a kill costs only time."""
    library = library_path()
    if library.exists():
        return library
    library.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(library.with_name("lock")):  # the kernel releases it when its holder dies
        if not library.exists():
            for abandoned in library.parent.glob("build-*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(prefix="build-", dir=library.parent))
            _compile(sources, folder)
            (folder / LIBRARY).replace(library)
            shutil.rmtree(folder, ignore_errors=True)
    return library


def _deal(files: list[Path], families: tuple[tuple[str, ...], ...], hands: int) -> list[list[Path]]:
    """Deal files like cards: each family in a row, and psamask (it defines `min`) last."""
    rank = {stem: i for i, stem in enumerate(sum(families, ()))} | {"psamask": len(files) + 1}
    ordered = sorted(files, key=lambda file: (rank.get(file.stem, len(files)), file.stem))
    return [ordered[hand::hands] for hand in range(hands)]


def translation_units(sources: Path, cuda: bool) -> dict[str, list[Path]]:
    """Each unit's file name and the sources that it includes, the slowest units first."""
    root = sources / "pytorch"
    units: dict[str, list[Path]] = {}
    if cuda:
        hands = _deal(list(root.glob("cuda/*.cu")), _CUDA_FAMILIES, _CUDA_UNITS)
        units |= {f"cuda{i}.cu": hand for i, hand in enumerate(hands)}
        units["cudabind.cpp"] = sorted(root.glob("cuda/*.cpp"))
    units["pybind.cpp"] = [root / "pybind.cpp"]
    units["dispatch.cpp"] = sorted(set(root.glob("*.cpp")) - {root / "pybind.cpp"})
    hands = _deal(list(root.glob("cpu/*.cpp")), _CPU_FAMILIES, 3)
    return units | {f"cpu{i}.cpp": hand for i, hand in enumerate(hands)}


def _compile(sources: Path, folder: Path) -> None:
    import ninja
    from torch.utils import cpp_extension

    architectures = cuda_architectures()
    cuda = bool(architectures)
    if not (sources / "pytorch" / "pybind.cpp").exists():
        raise SetupError(
            f"mmcv's compiled ops do not load, and {sources} holds no sources to build them from. "
            "Reinstall mmcv for this torch, or replace it: pip install onedl-mmcv"
        )
    check_compiler()
    includes = [sources / "common", sources / "pytorch"]
    toolkit = find_toolkit() if cuda else None
    paths = toolkit.flags(folder) if toolkit else []
    if cuda:
        includes.append(sources / "common" / "cuda")
    # A toolkit may lack the libraries' headers (cusparse.h); torch's own wheels bring them.
    wheel_headers = Path(sysconfig.get_path("purelib")).glob("nvidia/*/include") if cuda else ()
    late_includes = [f"-idirafter{path}" for path in wheel_headers]
    units = translation_units(sources, cuda)
    for name, files in units.items():
        text = "".join(f'#include "{file.as_posix()}"\n' for file in files)
        (folder / name).write_text(text, encoding="utf-8")

    print(
        f"morcnn: building mmcv's ops for {'CPU and CUDA' if cuda else 'the CPU'}. "
        f"This happens once and takes {'several' if cuda else 'about two'} minutes.",
        file=sys.stderr,
        flush=True,
    )
    flags = ["-O2", "-w", *(["-DMMCV_WITH_CUDA"] if cuda else [])]
    environment = {
        "PATH": os.pathsep.join([ninja.BIN_DIR, os.environ.get("PATH", "")]),
        "MAX_JOBS": os.environ.get("MAX_JOBS", str(min(os.cpu_count() or 1, len(units)))),
        "TORCH_CUDA_ARCH_LIST": ";".join(architectures),
    }
    try:
        with (
            patch.dict(os.environ, environment),
            patch.object(cpp_extension, "CUDA_HOME", toolkit and str(toolkit.home)),
        ):
            cpp_extension.load(
                "_ext",
                [str(folder / name) for name in units],
                extra_cflags=flags + [flag for flag in paths if flag[1] == "I"] + late_includes,
                extra_ldflags=[flag for flag in paths if flag[1] == "L"],
                extra_cuda_cflags=flags + [f"-Xcompiler={flag}" for flag in late_includes],
                extra_include_paths=[str(path) for path in includes],
                build_directory=str(folder),
                is_python_module=False,
            )
    except RuntimeError as error:
        log = folder.with_name("build.log")
        log.write_text(str(error), encoding="utf-8")
        causes = [line for line in str(error).splitlines() if re.search(r"(error|fatal) *:", line)][
            :3
        ]
        raise SetupError(
            "\n".join(["mmcv's ops did not compile.", *causes, f"The whole log is in {log}"])
        ) from None
