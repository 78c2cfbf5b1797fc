"""Every bridge through an outage of its radio and one of the service. Each of the three is a process of its own."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from tests.running import Service, eventually, free_port, started

ROOT = Path(__file__).parents[2]
KINDS = ["gnuradio", "kraken1", "kraken2", "soapy"]
PATIENCE_S = 120
SOAPY_MODULE = (
    "from tests.clients.soapy_stand_in import *\nfrom tests.clients.live_radios import NetworkDevice as Device"
)


@contextlib.contextmanager
def radio(kind, port, angle_deg):
    command = [sys.executable, "-m", "tests.clients.live_radios", kind, str(port), str(angle_deg)]
    with subprocess.Popen(command, cwd=ROOT) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def bridge(kind, service, folder):
    port, log = free_port(), folder / f"{kind}.log"
    arguments = {
        "gnuradio": ["gnuradio", f"tcp://127.0.0.1:{port}", "--elements", 4, "--sample-rate", "1e5"],
        "kraken1": ["kraken", "127.0.0.1", "--port", port],
        "kraken2": ["kraken", "127.0.0.1", "--port", port, "--sample-rate", "1e5"],
        "soapy": ["soapy", port, "--sample-rate", "1e5", "--center-frequency", "9e8"],
    }[kind]
    (folder / "SoapySDR.py").write_text(SOAPY_MODULE)
    path = {"PYTHONPATH": os.pathsep.join([str(folder), str(ROOT), os.environ.get("PYTHONPATH", "")])}
    sending = "--to", service.ingest, "--stream", kind
    with log.open("w") as file, started("bridge", *arguments, *sending, env=path, stderr=file) as process:
        yield SimpleNamespace(kind=kind, port=port, log=log, process=process)


@contextlib.contextmanager
def serving(service):
    with started("serve", *service.flags, "--no-save-state", "--hang-timeout-s", 300) as service.process:
        service.wait_until_ready()
        yield


def says_receiving(bridge):
    """Whether the newest line that is neither a count nor a remark says so."""
    states = ("receiving", "trying again", "starting the stream", "no samples", "not taking samples", "Waiting")
    lines = [line for line in bridge.log.read_text().splitlines() if any(state in line for state in states)]
    return bool(lines) and ": receiving " in lines[-1]


def expect_bearing(service, bridge, angle_deg):
    def angles_deg():
        return [source["angle_deg"] for source in service.get(f"/v1/streams/{bridge.kind}/doa")["sources"]]

    eventually(lambda: angles_deg() == [pytest.approx(angle_deg, abs=0.3)], PATIENCE_S)
    eventually(lambda: says_receiving(bridge), PATIENCE_S)


def has_keepalive(bridge):
    """Ask the kernel, whose timer number 2 is the keepalive's, about the bridge's connection to its radio."""
    ours = [each.laddr.port for each in psutil.Process(bridge.process.pid).net_connections("tcp4") if each.raddr]
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return any(
        int(row[1][-4:], 16) in ours and int(row[2][-4:], 16) == bridge.port and row[5].startswith("02:")
        for row in rows
    )


@pytest.fixture
def site(tmp_path):
    """The addresses of a service, and one bridge of each kind. Neither the service nor a radio runs yet."""
    with Service() as service, contextlib.ExitStack() as stack:
        yield service, [stack.enter_context(bridge(kind, service, tmp_path)) for kind in KINDS]


@contextlib.contextmanager
def radios(bridges, angle_deg):
    with contextlib.ExitStack() as stack:
        for each in bridges:
            stack.enter_context(radio(each.kind, each.port, angle_deg))
        yield


def test_each_bridge_names_an_outage_of_its_radio_and_recovers(site):
    service, bridges = site
    with serving(service):
        for each in bridges:
            eventually(lambda each=each: "trying again" in each.log.read_text() or "no samples" in each.log.read_text())
            assert "receiving" not in each.log.read_text()
        for angle_deg in (20, -35):  # Twice, because the second outage must be said as well as the first.
            with radios(bridges, angle_deg):
                for each in bridges:
                    expect_bearing(service, each, angle_deg)
                    if each.kind != "soapy":  # Its driver owns the socket.
                        eventually(lambda each=each: has_keepalive(each))
            for each in bridges:
                eventually(lambda each=each: not says_receiving(each), PATIENCE_S)

    assert "no samples for 5 s, only CORRUPTION" in bridges[-1].log.read_text()


def test_each_bridge_names_an_outage_of_the_service_and_recovers(site):
    service, bridges = site
    with radios(bridges, 20):
        for _ in range(2):
            with serving(service):
                for each in bridges:
                    expect_bearing(service, each, 20)
                service.child("ingest").kill()
                service.process.terminate()
            for each in bridges:
                eventually(lambda each=each: not says_receiving(each), PATIENCE_S)

        for each in bridges:
            assert "the service is not taking samples" in each.log.read_text()
            each.process.terminate()
            assert each.process.wait(PATIENCE_S) == 0
        assert bridges[-1].log.read_text().count("opened the device") == 1  # Or its phases would have changed.
