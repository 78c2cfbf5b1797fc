import subprocess
import sys

import pytest
from typer.main import get_command

from doastream.clients.cli.app import app
from tests.clients.command_line import doastream, run


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from doastream.clients.cli.app import app; app(['--help'], standalone_mode=False); "
        "print('loaded', *{'numpy', 'pydantic', 'zmq', 'rich', 'httpx'} & set(sys.modules))"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert "demo" in printed
    assert printed.splitlines()[-1] == "loaded"


@pytest.mark.parametrize("command", get_command(app).commands)
def test_each_command_has_help(command):
    outcome = doastream(command, "--help")

    assert outcome.code == 0
    assert outcome.out.startswith(f"Usage: doastream {command}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("estimat", "No such command"),
        ("estimate", "Missing argument"),
        ("estimate x.npy --spacing half", "spacing: expected a number"),
        ("estimate x.npy --spacing -1", "spacing"),
        ("estimate x.npy --spacing 0.5 --sector -180 180", "-90 to 90"),
        ("estimate x.npy --json --csv", "not both"),
        ("estimate x.npy --output x.txt", ".csv or .jsonl"),
        ("estimate absent.npy", "absent.npy"),
        ("simulate absent.toml", "absent.toml: No such file"),
        ("simulate --speed nan", "--speed"),
        ("simulate --hop 100", "need --reduce"),
        ("simulate --duration 0", "--duration"),
        ("simulate --elements 1", "elements must be from 2"),
        ("subscribe --from 5556", "tcp://"),
        ("subscribe --from ipc://absent --wait 0", "no service"),
        ("subscribe --from ipc://absent --wait nan", "wait"),
        ("bench everything", "estimator"),
    ],
)
def test_a_mistake_gives_one_line(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = doastream(*arguments.split())

    assert outcome.code != 0
    assert outcome.out == ""
    assert outcome.err.count("\n") == 1
    assert cause in outcome.err


def test_a_sender_without_a_service_says_so(tmp_path_factory):
    done = run("simulate", "--to", f"ipc://{tmp_path_factory.mktemp('s')}/nobody", "--wait", 1.1)

    assert done.returncode == 1
    assert "Waiting up to 1.1 s" in done.stderr
    assert "start one with `doastream serve`" in done.stderr.splitlines()[-1]
    assert "Sent" not in done.stderr
