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


def test_a_kernel_is_known_to_be_cached_once_it_has_run(tmp_path):
    script = """
import numpy as np
from doastream.dsp.compiled import is_cached
from doastream.dsp.dc_offset import _move_towards, _squared_length
before = is_cached(_squared_length)
_squared_length(np.ones(2, complex))
print(before, is_cached(_squared_length), is_cached(_move_towards))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"False True False\n"
