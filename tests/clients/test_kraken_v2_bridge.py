"""The bridge against a stand-in for the data server of KrakenSDR's second generation."""

import itertools
import socket
from types import SimpleNamespace

import numpy as np
import pytest

from doastream.clients.bridges import heimdall_v2
from doastream.clients.bridges.heimdall_v2 import PacketClock
from doastream.clients.bridges.kraken import download
from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.dsp import estimate
from doastream.dsp.flags import Flag
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.clients.bridging import bridge_output
from tests.clients.captures import joined, places, scene
from tests.clients.kraken_stand_in import heimdall, kraken_packet, push_unasked

X = scene(5, 1000)
GOOD = kraken_packet(X)
OTHER = scene(5, 1000, angle_deg=-50)
RATE_HZ = 4000  # A packet then lasts the 0.25 s that the noise source needs to fade, and a retune needs 16 of them.
SKIPPED = "uncalibrated packets skipped"


@pytest.fixture
def bridged(monkeypatch):
    def bridged(*packets, arrivals_s=None, ending="closed"):
        times_s = iter(arrivals_s) if arrivals_s else itertools.count(0, 0.25)
        monkeypatch.setattr(heimdall_v2, "time", SimpleNamespace(monotonic=times_s.__next__))
        blocks = []
        relay = Relay(blocks.append, "kraken", "kraken")
        with heimdall(packets, talk=push_unasked) as port, pytest.raises(RadioLost, match=ending):
            download(relay, "127.0.0.1", [port], RATE_HZ)
        return blocks, relay.counts

    return bridged


def reduced(blocks):
    reducer = Reducer(PipelineSettings())
    hops = [hop for block in blocks for hop in reducer.push(block)]
    return hops, reducer.counters()["kraken"]


def test_the_command_gives_the_samples_the_tuning_and_the_bearing():
    with heimdall([kraken_packet(OTHER, state=1), GOOD], talk=push_unasked) as port:
        blocks = bridge_output(1000, "kraken", "127.0.0.1", "--port", port)

    np.testing.assert_allclose(joined(blocks), X, atol=0.75 / 127.5)  # Half a step in each of I and Q.
    assert (blocks[0].header.sample_rate_hz, blocks[0].header.center_frequency_hz) == (2.4e6, 433e6)
    assert estimate(joined(blocks), spacing=0.5).angles_deg == pytest.approx([20], abs=0.2)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        *[({"state": state}, "not calibrated") for state in (0, 1, 2, 3, 5, 0x100)],
        ({"state": 0x304}, "stale"),
        *[({"state": state}, "coherent mode") for state in (0x404, 0x804, 0x1800)],
    ],
)
def test_an_uncalibrated_packet_is_skipped_named_and_counted_and_is_not_loss(bridged, caplog, header, cause):
    blocks, counts = bridged(GOOD, kraken_packet(OTHER, **header), kraken_packet(X, state=0x104))

    assert places(blocks) == [(0, 1000, False), (1000, 0, True), (2000, 1000, False)]
    assert counts == {SKIPPED: 1}
    assert cause in caplog.text
    assert reduced(blocks)[1].snapshots_lost == 0


@pytest.mark.parametrize("packet", [kraken_packet(X[:1]), kraken_packet(X, frequency_hz=np.arange(1, 6) * 1e8)])
def test_tuners_that_make_no_array_are_never_said_to_be_received(bridged, caplog, packet):
    assert bridged(packet, packet) == ([], {SKIPPED: 2})
    assert "coherent mode" in caplog.text
    assert "receiving" not in caplog.text


def test_the_noise_source_is_skipped_until_it_has_left_the_buffers(bridged):
    blocks, counts = bridged(kraken_packet(OTHER, noise_source=1), kraken_packet(OTHER), GOOD)
    assert (places(blocks), counts) == ([(2000, 1000, False)], {SKIPPED: 2})


@pytest.mark.parametrize("change", [{"frequency_hz": 868e6}, {"gain_db": 40.0}, {"retunes": 1}, {"retuning": 1}])
def test_four_seconds_are_skipped_after_a_retune_even_if_the_header_still_says_calibrated(bridged, change):
    lasting = {name: value for name, value in change.items() if name != "retuning"}

    blocks, counts = bridged(GOOD, kraken_packet(X, **change), *[kraken_packet(X, **lasting)] * 17)

    assert places(blocks) == [(0, 1000, False), (1000, 0, True), (18_000, 1000, False)]
    assert blocks[-1].header.center_frequency_hz == change.get("frequency_hz", 433e6)
    assert counts == {SKIPPED: 17}


def test_a_converter_at_its_limit_is_flagged(bridged):
    for gain, flagged in ((1, False), (8, True)):
        hops, _ = reduced(bridged(*[kraken_packet(gain * X)] * 2)[0])
        assert {Flag.CLIPPING in hop.header.flags for hop in hops} == {flagged}


def test_packets_dropped_during_a_stall_count_as_loss(bridged):
    # Of the 40 packets of a 10 s stall, 3 wait in the socket and come in a rush.
    arrivals_s = [*np.arange(8) / 4, *[11.75] * 3, *np.arange(48, 60) / 4]

    blocks, counts = bridged(*[GOOD] * len(arrivals_s), arrivals_s=arrivals_s)

    assert list(counts.values()) == [37]
    assert reduced(blocks)[1].snapshots_lost == 37_000


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kept_share", [1.0, 0.97, 0.45])
def test_the_clock_counts_a_slow_link_s_loss_and_takes_no_jitter_or_drift_for_it(seed, kept_share):
    rng, packet_s, clock = np.random.default_rng(seed), 0.05, PacketClock()
    kept = np.flatnonzero(rng.random(72_000) < kept_share)  # An hour, in which the crystals drift by up to 0.7 s.
    delays_s = rng.exponential(0.01, len(kept)) + 0.8 * (rng.random(len(kept)) < 0.001)
    arrivals_s = np.maximum.accumulate(kept * packet_s * (1 + (seed - 2) * 1e-4) + delays_s)

    dropped = sum(clock.dropped(arrival_s, packet_s) for arrival_s in arrivals_s.tolist())

    assert dropped == pytest.approx(72_000 - len(kept), rel=0.04)


@pytest.mark.parametrize(
    ("damaged", "cause"),
    [(GOOD[:-1], "closed"), (b"\0" + GOOD, "sync word"), (GOOD[:4] + b"\xff" * 28, "outside the limits")],
)
def test_a_damaged_packet_ends_the_connection_and_is_not_forwarded(bridged, damaged, cause):
    assert places(bridged(GOOD, damaged, ending=cause)[0]) == [(0, 1000, False)]


def test_the_next_port_is_tried_when_one_is_closed_or_is_no_kraken():
    blocks = []
    with (
        socket.socket() as closed,
        heimdall([b"HTTP/1.1 400"]) as stranger,
        heimdall([GOOD], talk=push_unasked) as port,
    ):
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(RadioLost, match="closed the connection"):
            download(Relay(blocks.append, "kraken", ""), "127.0.0.1", [closed.getsockname()[1], stranger, port])

    assert places(blocks) == [(0, 1000, False)]
