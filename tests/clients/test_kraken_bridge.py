"""The bridge against a stand-in for Heimdall's IQ server."""

import contextlib
import socket
import threading

import numpy as np
import pytest

from doastream.clients.bridges.kraken import download
from doastream.clients.bridges.reconnect import RadioLost
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.clients.bridging import bridge_output
from tests.clients.captures import joined, kraken_frame, places, runs, scene

X = scene(5, 3000)
NOISE_SOURCE = np.ones((5, 64), np.complex64)


@contextlib.contextmanager
def heimdall(*connections):
    """Serve a list of frames to each client in turn. Like the real server, hang up on any inexact request."""

    def serve():
        for frames in connections:
            with listener.accept()[0] as client:
                for index, frame in enumerate(frames):
                    if client.recv(1024) != (b"IQDownload" if index else b"streaming"):
                        break
                    client.sendall(frame)
                client.shutdown(socket.SHUT_WR)
                client.recv(1024)  # Closing on an unread request would reset the connection.

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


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
    blocks = []
    with heimdall(frames) as port, pytest.raises(RadioLost, match="closed"):
        download(blocks.append, "kraken", "127.0.0.1", port)

    np.testing.assert_array_equal(joined(blocks), X)
    assert places(blocks) == [(1000, 1000, False), (2000, 0, True), (5000, 1000, False), (8000, 1000, False)]
    reducer = Reducer(PipelineSettings())
    assert [hop.header.center_frequency_hz for block in blocks for hop in reducer.push(block)] == [433e6] * 2
    assert reducer.counters()["kraken"].snapshots_lost == 2000
    assert "channels [1, 4] clip" in caplog.text


def test_another_kind_of_server_is_named():
    with heimdall([b"HTTP/1.1 400".ljust(1024)]) as port, pytest.raises(RadioLost, match="sync word"):
        download([].append, "kraken", "127.0.0.1", port)


def test_the_command_reconnects_after_half_a_frame():
    first, second = kraken_frame(X[:, :1000], 0), kraken_frame(X[:, 1000:2000], 1)
    with heimdall([first, second[:5000]], [kraken_frame(X[:, 2000:], 2)]) as port:
        blocks = bridge_output(2000, "kraken", "127.0.0.1", "--port", port)

    assert runs(blocks) == [(0, 1000), (2000, 3000)]
