"""What a bridge's log says, while its radio or the service holds it up."""

import threading

import pytest

from doastream.clients.bridges import relay as relay_module
from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.clients.files.recording import Segment
from doastream.clients.files.samples import in_memory
from tests.clients.captures import scene
from tests.running import eventually

SEGMENT = Segment(in_memory(scene().T))


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    for name in ("RETRY_S", "RESUME_S"):
        monkeypatch.setattr(relay_module, name, 0)


def run(relay, *connections):
    """Make each connection in turn, and then stop as Ctrl-C does."""
    waiting = list(connections)

    def connect():
        if not waiting:
            raise KeyboardInterrupt
        waiting.pop(0)()
        raise RadioLost("unplugged")

    with pytest.raises(KeyboardInterrupt):
        relay.keep_connected(connect)


def test_every_outage_is_said_once_however_soon_it_follows_the_last(caplog):
    relay = Relay([].append, "radio", "usrp")

    def absent():
        pass

    def working():
        relay.forward(SEGMENT)
        relay.forward(SEGMENT)

    run(relay, absent, absent, working, absent, working, working)

    lost = "usrp: unplugged; trying again"
    assert caplog.messages == [lost, *["usrp: receiving samples", lost] * 3]


def test_a_radio_that_flickers_cannot_flood_the_log(caplog, monkeypatch):
    monkeypatch.setattr(relay_module, "RESUME_S", 3600)
    relay = Relay([].append, "radio", "usrp")

    run(relay, *[lambda: relay.forward(SEGMENT)] * 100)

    assert caplog.messages == ["usrp: receiving samples", "usrp: unplugged; trying again"]


def test_a_driver_that_never_returns_is_named(caplog):
    relay = Relay([].append, "radio", "usrp")

    def hang():
        relay.forward(SEGMENT)
        relay.silence_s = 0.01
        eventually(lambda: caplog.messages[-1] == "usrp: no samples are coming; check the radio")

    run(relay, hang)


def test_a_service_that_is_connected_but_takes_nothing_is_named(caplog, monkeypatch):
    monkeypatch.setattr(relay_module, "STALL_S", 0.01)
    relay = Relay(lambda _: eventually(lambda: "the service is not taking samples" in caplog.text), "radio", "usrp")

    run(relay, lambda: relay.forward(SEGMENT))


def test_the_last_totals_are_said_when_the_bridge_stops(caplog):
    relay, threads = Relay([].append, "radio", "usrp"), threading.active_count()

    def skip():
        relay.count("frames skipped")
        eventually(lambda: caplog.messages == ["usrp: frames skipped: 1 so far"])
        relay.count("frames skipped", 1999)

    run(relay, skip)

    assert caplog.messages[-1] == "usrp: frames skipped: 2,000 so far"
    eventually(lambda: threading.active_count() <= threads)
