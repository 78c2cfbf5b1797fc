"""The compile cache's folder."""

import os
import subprocess
import sys


def test_a_cache_folder_that_cannot_be_written_is_named_with_the_cure(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    command = [sys.executable, "-c", "import doastream.dsp.sampling"]

    error = subprocess.run(command, env=environment, capture_output=True, text=True, cwd=tmp_path).stderr

    assert "cannot keep compiled code in" in error
    assert "set NUMBA_CACHE_DIR" in error


def test_a_notice_is_given_once_when_a_kernel_compiles_and_not_when_it_is_cached(tmp_path):
    script = """
import numpy as np
from doastream.dsp.compiled import compiling_short_loops
from doastream.dsp.dc_offset import DcOffset
with compiling_short_loops("Wait."):
    DcOffset(2).update(np.ones(2, complex), 3.0, 10, 0.01)
"""
    command, environment = [sys.executable, "-c", script], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    errors = [subprocess.run(command, env=environment, capture_output=True, text=True).stderr for _ in range(2)]

    assert errors == ["Wait.\n", ""]


def test_the_callers_own_loops_compile_as_before_once_ours_have():
    script = """
import numba, numpy as np
from doastream.dsp.compiled import compiling_short_loops

def instructions():
    @numba.njit(fastmath=True)
    def total(values):
        result = 0.0
        for index in range(len(values)):
            result += values[index]
        return result
    total(np.ones(3))
    return total.inspect_llvm(total.signatures[0]).count("fadd")

before = instructions()
with compiling_short_loops(""):
    during = instructions()
print(before, during, instructions())
"""
    before, during, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())

    assert after == before > during
