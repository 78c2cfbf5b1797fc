"""The cache of compiled kernels, on a copy of its two modules and a small kernel. Each run is a new process."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from doastream.dsp import compile_cache, compiled

NOTICE = "Compiling.\n"
MODULES = {
    "__init__.py": "",
    "inner/__init__.py": "",
    "inner/constants.py": "FACTOR = 2\n",
    "unrelated.py": "",
    "callee.py": """
from doastream.dsp.compiled import routine
from doastream.dsp.inner import (
    constants,
)

@routine
def scaled(value):
    return constants.FACTOR * value
""",
    "small.py": """
from doastream.dsp.callee import scaled
from doastream.dsp.compiled import announce, kernel

@kernel
def small(value):
    return scaled(value)

announce("Compiling.", small)
print(small(21), small(0.5))
""",
}


def run(folder, cache="cache"):
    """Return what the kernel printed, and what was logged."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache), "NUMBA_DISABLE_JIT": "0"}
    command = [sys.executable, "-B", "-m", "doastream.dsp.small"]
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    return done.stdout, done.stderr


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    package = folder / "doastream" / "dsp"
    (package / "inner").mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    for module in (compiled, compile_cache):
        shutil.copy(module.__file__, package)
    for name, text in MODULES.items():
        (package / name).write_text(text)
    return folder, run(folder)


@pytest.fixture
def folder(first_run):
    """The package and its warm cache. Numba keys a kernel by its path, so they are put back in the same place."""
    folder = first_run[0]
    saved = shutil.copytree(folder, Path(f"{folder}-saved"))
    yield folder
    shutil.rmtree(folder)
    saved.rename(folder)


def test_the_notice_is_given_once_and_not_while_the_kernels_own_sources_stay_the_same(first_run, folder):
    (folder / "doastream/dsp/unrelated.py").write_text("CHANGED = True\n")

    assert [first_run[1], run(folder)] == [("42 1.0\n", NOTICE), ("42 1.0\n", "")]


def test_a_constant_that_a_callee_imports_is_never_stale(folder):
    (folder / "doastream/dsp/inner/constants.py").write_text("FACTOR = 4\n")

    assert run(folder) == ("84 2.0\n", NOTICE)


def zeroed(data):
    return data[: len(data) // 4] + bytes(len(data) // 4) + data[len(data) // 4 * 2 :]


def truncated(data):
    return data[: len(data) // 2]


@pytest.mark.parametrize(("pattern", "damage"), [("*.nbc", zeroed), ("*.nbi", truncated)])
def test_a_damaged_cache_heals(folder, pattern, damage):
    files = list(folder.rglob(pattern))
    assert files
    for file in files:
        file.write_bytes(damage(file.read_bytes()))

    assert [run(folder), run(folder)] == [("42 1.0\n", NOTICE), ("42 1.0\n", "")]


def test_a_cache_folder_that_cannot_be_written_is_named_with_the_cure(folder):
    (folder / "file").touch()

    error = run(folder, "file/cache")[1]

    assert f"cannot keep compiled code in {folder / 'file/cache'}: set NUMBA_CACHE_DIR" in error
