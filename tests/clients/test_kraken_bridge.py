"""The bridge against a stand-in for the IQ server of KrakenSDR's first generation."""

import numpy as np
import pytest

from doastream.clients.bridges.kraken import download
from doastream.clients.bridges.relay import RadioLost, Relay
from doastream.dsp.flags import Flag
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.clients.bridging import bridge_output
from tests.clients.captures import joined, kraken_frame, places, runs, scene
from tests.clients.kraken_stand_in import heimdall

X = scene(5, 3000)
NOISE_SOURCE = np.ones((5, 64), np.complex64)
STALE = "stale frames skipped on joining"


def bridged(frames, ending="closed"):
    blocks = []
    relay = Relay(blocks.append, "kraken", "kraken")
    with heimdall(frames) as port, pytest.raises(RadioLost, match=ending):
        download(relay, "127.0.0.1", [port])
    return blocks, relay.counts


def test_calibration_is_skipped_and_only_dropped_frames_count_as_loss(caplog):
    frames = [
        kraken_frame(X[:, :0], 0, frame_type=1),
        kraken_frame(X[:, :1000], 1),
        kraken_frame(NOISE_SOURCE, 2, frame_type=3, noise_source=1),
        kraken_frame(X[:, :1000], 3, noise_source=1),
        kraken_frame(X[:, :1000], 4, synchronised=0),
        kraken_frame(X[:, 1000:2000], 5, clipped=0b10010),
        kraken_frame(X[:, 2000:], 8),
    ]
    blocks, counts = bridged(frames)

    np.testing.assert_array_equal(joined(blocks), X)
    assert places(blocks) == [(1000, 1000, False), (2000, 0, True), (5000, 1000, False), (8000, 1000, False)]
    reducer = Reducer(PipelineSettings())
    hops = [hop.header for block in blocks for hop in reducer.push(block)]
    assert [(hop.center_frequency_hz, Flag.CLIPPING in hop.flags) for hop in hops] == [(433e6, False), (433e6, True)]
    assert counts == {"calibration, dummy or unsynchronised frames skipped": 4, "frames that the Kraken dropped": 2}
    assert reducer.counters()["kraken"].snapshots_lost == 2000
    assert "channels [1, 4] clip" in caplog.text


@pytest.mark.parametrize(
    ("numbers", "forwarded"),
    [
        ([7, 8, 5000, 5001], [5000, 5001]),
        ([7, 90, 5000, 5001], [5000, 5001]),
        ([7, 4999, 5000, 5001], [4999, 5000, 5001]),
        ([7, 8, 9, 10], [7, 8, 9, 10]),
        ([7, 8], []),
    ],
)
def test_frames_that_waited_in_the_firmware_are_neither_forwarded_nor_loss(numbers, forwarded):
    blocks, counts = bridged([kraken_frame(X[:, :1000], number) for number in numbers])

    assert places(blocks) == [(1000 * number, 1000, False) for number in forwarded]
    assert counts.total() == counts[STALE] == len(numbers) - len(forwarded)


def test_another_kind_of_server_is_named():
    assert bridged([b"HTTP/1.1 400".ljust(1024)], ending="sync word") == ([], {})


def test_the_command_reconnects_after_half_a_frame():
    frames = [kraken_frame(X[:, :1000], number) for number in range(21)]
    with heimdall([*frames[:3], frames[3][:5000]], [frames[4], frames[5], frames[20]]) as port:
        blocks = bridge_output(4000, "kraken", "127.0.0.1", "--port", port)

    assert runs(blocks) == [(0, 3000), (20_000, 21_000)]
