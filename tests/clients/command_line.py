"""Runs `doastream` as a user does, or inside the test's own process where that is only quicker."""

import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from unittest.mock import patch

import pytest

from doastream.clients.cli import main

COMMAND = (sys.executable, "-m", "doastream.clients")


def run(*arguments, timeout_s=180):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=timeout_s)


def start(*arguments):
    return subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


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
