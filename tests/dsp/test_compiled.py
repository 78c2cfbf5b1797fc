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
