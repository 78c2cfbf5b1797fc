"""What reaches the terminal: nothing that commands it, and no traceback for Ctrl-C."""

import os
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from tests.clients.captures import scene
from tests.clients.command_line import doastream

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\rx\u202e"
# The signal comes in the middle of an import, whose own `except` would swallow it as some libraries' do.
INTERRUPTED = """
import os, runpy, sys, time

module, number = sys.argv.pop(1), int(sys.argv.pop(1))

class Interrupter:
    def find_spec(self, name, path, target=None):
        if name == module:
            sys.meta_path.remove(self)
            try:
                os.kill(os.getpid(), number)
                time.sleep(0.05)
            except BaseException as error:
                raise RuntimeError("the import failed") from error

sys.meta_path.insert(0, Interrupter())
runpy.run_module("doastream.clients", run_name="__main__")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["typer", "doastream.clients.cli.commands.estimate", "numpy"])
def test_a_stop_during_an_import_prints_nothing(tmp_path, module, number):
    np.save(path := tmp_path / "x.npy", scene())
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED, module, str(int(number)), "estimate", path],
        capture_output=True,
        text=True,
        timeout=180,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    )

    assert (done.returncode, done.stderr) == (128 + number, "")


@pytest.mark.parametrize("state", ["whole", "damaged", "absent", "an option"])
def test_a_file_s_name_is_spelled_out(tmp_path, state):
    path = tmp_path / f"{HOSTILE}.npy"
    if state == "whole":
        np.save(path, scene())
    elif state == "damaged":
        path.write_text("no array")

    outcome = doastream("estimate", f"--{HOSTILE}" if state == "an option" else path)

    assert (outcome.code == 0) == (state == "whole")
    assert "]0;title" in outcome.err
    assert not set("\x1b\x07\x9b\r\u202e") & set(outcome.out + outcome.err)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf_8(tmp_path):
    np.save(path := tmp_path / os.fsdecode(b"caf\xe9.npy"), scene())

    assert "caf\\udce9.npy: NumPy array" in doastream("estimate", path).err
