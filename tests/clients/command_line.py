"""Runs `doastream` as a user does, or inside the test's own process where that is only quicker."""

import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from io import StringIO
from unittest.mock import patch

import pytest

from doastream.clients.cli import main
from tests.running import DOASTREAM, started


def run(*arguments, timeout_s=180):
    return subprocess.run([*DOASTREAM, *map(str, arguments)], capture_output=True, text=True, timeout=timeout_s)


def start(*arguments):
    """Run a command until the block ends. It hears Ctrl-C even if the tests run in a shell's background."""
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return started(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c)


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def doastream(*arguments):
    with (
        patch.object(sys, "argv", ["doastream", *map(str, arguments)]),
        patch("signal.signal"),
        redirect_stdout(StringIO()) as out,
        redirect_stderr(StringIO()) as err,
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    return Outcome(stopped.value.code or 0, out.getvalue(), err.getvalue())
