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
from doastream.dsp.compiled import notice_if_compiling
from doastream.dsp.dc_offset import DcOffset
with notice_if_compiling("Wait."):
    DcOffset(2).update(np.ones(2, complex), 3.0, 10, 0.01)
"""
    command, environment = [sys.executable, "-c", script], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    errors = [subprocess.run(command, env=environment, capture_output=True, text=True).stderr for _ in range(2)]

    assert errors == ["Wait.\n", ""]
