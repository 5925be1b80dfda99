import builtins
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import write
from torch.utils import cpp_extension

from morcnn.errors import SetupError
from morcnn.extension import build, cuda, finder, toolchain


def test_every_source_is_in_one_unit_and_families_are_apart():
    root = finder.mmcv_dir() / "ops" / "csrc"
    units = build.translation_units(root, cuda=True)
    patterns = "*.cpp", "cpu/*.cpp", "cuda/*.cpp", "cuda/*.cu"
    assert sorted(sum(units.values(), [])) == sorted(
        f for p in patterns for f in (root / "pytorch").glob(p)
    )
    for name, files in units.items():
        families = (
            build._CUDA_FAMILIES
            if name.endswith(".cu")
            else build._CPU_FAMILIES * name.startswith("cpu")
        )
        assert all(sum(file.stem in family for file in files) <= 1 for family in families)


def test_builders_take_turns_and_a_killed_one_leaves_no_trap(tmp_path, monkeypatch):
    monkeypatch.setenv("MORCNN_CACHE", str(tmp_path))
    builds = []

    def compile_slowly(_, folder):
        builds.append(folder)
        time.sleep(0.2)
        (folder / build.LIBRARY).write_text("built")

    monkeypatch.setattr(build, "_compile", compile_slowly)
    folder = build.library_path().parent
    (folder / "build-killed").mkdir(parents=True)
    holder = f"import filelock, os; lock = filelock.FileLock({str(folder / 'lock')!r})"
    holder += "; lock.acquire(); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", holder])
    with ThreadPoolExecutor(3) as pool:
        assert {path.read_text() for path in pool.map(build.build_once, [tmp_path] * 3)} == {
            "built"
        }
    assert len(builds) == 1 and not list(folder.glob("build-*"))


def test_a_working_extension_is_left_alone_and_a_broken_one_passed_over(tmp_path, monkeypatch):
    working = sys.modules[finder.MODULE].__file__
    monkeypatch.setattr(finder, "mmcv_dir", lambda: tmp_path)
    own = tmp_path / "_ext.abi3.so"
    own.symlink_to(working)
    assert finder.ExtensionFinder().find_spec(finder.MODULE, None) is None
    (broken := tmp_path / "other" / "_ext.so").parent.mkdir()
    broken.write_text("for another torch")
    monkeypatch.setattr(finder, "mmcv_dir", lambda: broken.parent)
    monkeypatch.setattr(build, "build_once", lambda _: own.with_name(build.LIBRARY))
    assert finder.ExtensionFinder().find_spec(finder.MODULE, None).origin == str(
        tmp_path / build.LIBRARY
    )
    assert broken.read_text() == "for another torch"


def test_the_compiler_is_the_systems_if_it_suits_and_else_the_wheels(tmp_path, monkeypatch):
    def toolkit(folder, version):
        write(folder / "bin/nvcc", f"#!/bin/sh\necho release {version}, V0\n").chmod(0o755)
        return folder

    monkeypatch.delenv("CUDA_HOME", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "99.1")
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(toolkit(tmp_path / "old", "98.0")))
    with pytest.raises(SetupError, match="pip install 'cuda-toolkit"):
        cuda.find_toolkit()
    wheels = toolkit(tmp_path / "site/nvidia/cu99", "99.1")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert cuda.find_toolkit() == (wheels, True)
    monkeypatch.setattr(cpp_extension, "CUDA_HOME", str(toolkit(tmp_path / "new", "99.4")))
    assert cuda.find_toolkit() == (tmp_path / "new", False)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "old"))
    with pytest.raises(SetupError, match="Unset it"):
        cuda.find_toolkit()


def test_each_missing_tool_has_its_remedy(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SetupError, match=r"apt install g\+\+"):
        toolchain.check_compiler()

    def without_libgl(name, *_):
        raise ImportError("libGL.so.1: cannot open shared object file")

    with pytest.raises(SetupError, match="libgl1"), monkeypatch.context() as patch:
        patch.setattr(builtins, "__import__", without_libgl)
        toolchain.check_opencv()


@pytest.mark.parametrize(
    "command",
    [["-m", "morcnn", "--help"], ["-m", "morcnn", "demo", "--help"], ["tools/train.py", "--help"]],
)
def test_help_loads_no_framework(command):
    root = os.path.dirname(os.path.dirname(__file__))
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command], capture_output=True, text=True, cwd=root
    )
    assert done.returncode == 0 and "usage: morcnn" in done.stdout
    assert "torch" not in done.stderr and "numpy" not in done.stderr
