"""The sender and the subscriber against bare ZeroMQ sockets."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq

from doastream.clients.sender import Sender
from doastream.clients.subscriber import Subscriber
from doastream.service.keys import ServiceKeys, generate

SNAPSHOTS = (np.arange(12).reshape(3, 4) * (1 + 2j)).astype(np.complex64)
ESTIMATE = {
    **{"v": 1, "seq": 0, "sample_index": 0, "snapshots": 4, "time_ns": None, "spacing_wavelengths": 0.5},
    **{"sources": [], "coupling": {"re": [1], "im": [0], "std": [0]}, "flags": []},
}


@pytest.fixture
def bind():
    context, sockets = zmq.Context(), []

    def bound(kind, endpoint="tcp://127.0.0.1:*", secret_key=None):
        sockets.append(socket := context.socket(kind))
        if secret_key:
            socket.curve_server, socket.curve_secretkey = True, secret_key
        socket.rcvhwm, socket.rcvtimeo = 4, 30_000
        socket.bind(endpoint)
        return socket, socket.last_endpoint.decode()

    yield bound
    context.destroy(linger=0)


def test_blocks_follow_the_wire_format_and_count_their_own_indices(bind):
    peer, endpoint = bind(zmq.PULL)
    with Sender(endpoint, "radio-1") as sender:
        sender.send(SNAPSHOTS, sample_rate_hz=1e6)
        sender.send(SNAPSHOTS)
        sender.send(SNAPSHOTS, 100)
        sender.send(SNAPSHOTS, end=True)
        streams, headers, payloads = zip(*(peer.recv_multipart() for _ in range(4)), strict=True)

    assert set(streams) == {b"radio-1"}
    assert json.loads(headers[0]) == {
        "v": 1,
        "elements": 3,
        "dtype": "cf32_le",
        "sample_index": 0,
        "sample_rate_hz": 1e6,
    }
    assert [json.loads(header)["sample_index"] for header in headers] == [0, 4, 100, 104]
    assert set(payloads) == {SNAPSHOTS.T.tobytes()}


def test_a_radio_may_reuse_its_buffer(bind):
    peer, endpoint = bind(zmq.PULL)
    buffer = np.zeros((16_384, 64), np.complex64)
    with Sender(endpoint) as sender:
        for number in range(10):
            buffer[:] = number
            sender.send(buffer.T)
        received = [np.frombuffer(peer.recv_multipart()[2], np.complex64) for _ in range(10)]

    assert all((samples == number).all() for number, samples in enumerate(received))


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_closing_loses_nothing_to_a_slow_service(bind, transport, tmp_path_factory):
    place = "127.0.0.1:*" if transport == "tcp" else tmp_path_factory.mktemp("s") / "in"
    peer, endpoint = bind(zmq.PULL, f"{transport}://{place}")

    def send():
        with Sender(endpoint) as sender:
            for _ in range(80):
                sender.send(SNAPSHOTS)

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        time.sleep(0.3)
        indices = [json.loads(peer.recv_multipart()[1])["sample_index"] for _ in range(80)]
        sending.result()

    assert indices == list(range(0, 320, 4))


def test_a_sender_waits_for_a_service_that_starts_after_it(bind, tmp_path_factory):
    endpoint = f"ipc://{tmp_path_factory.mktemp('s')}/in"
    with ThreadPoolExecutor() as pool:
        connecting = pool.submit(Sender, endpoint)
        time.sleep(0.2)
        peer, _ = bind(zmq.PULL, endpoint)
        with connecting.result() as sender:
            sender.send(SNAPSHOTS)

    assert peer.recv_multipart()[2] == SNAPSHOTS.T.tobytes()


@pytest.mark.parametrize("client", [Sender, Subscriber])
def test_an_absent_service_is_named(client, tmp_path_factory):
    with pytest.raises(ConnectionError, match=r"no service at ipc://.*doastream serve"):
        client(f"ipc://{tmp_path_factory.mktemp('s')}/nobody", wait_s=0.1)


def test_a_service_with_keys_takes_only_a_sender_with_keys(bind, tmp_path):
    service_keys, client_keys = generate(tmp_path)
    peer, endpoint = bind(zmq.PULL, secret_key=ServiceKeys(service_keys).secret)
    with pytest.raises(ConnectionError, match="--keys"):
        Sender(endpoint, wait_s=1)
    with Sender(endpoint, keys=client_keys) as sender:
        sender.send(SNAPSHOTS)

    assert peer.recv_multipart()[2] == SNAPSHOTS.T.tobytes()


def test_the_wrong_port_is_named(bind):
    _, endpoint = bind(zmq.PUB)
    with pytest.raises(ConnectionError, match="answers but refuses"):
        Sender(endpoint, wait_s=1)


@pytest.mark.parametrize("endpoint", ["127.0.0.1:5555", "tcp://127.0.0.1", "tcp://127.0.0.1:99999", "ipc://"])
def test_a_malformed_endpoint_is_refused(endpoint):
    with pytest.raises(ValueError, match=r"endpoint looks like|a host and a port|cannot connect"):
        Sender(endpoint)


@pytest.mark.parametrize("blocks", [10, 100_000])
def test_a_service_that_stops_with_blocks_unread_is_an_error(bind, blocks):
    peer, endpoint = bind(zmq.PULL)
    sender = Sender(endpoint, wait_s=1)
    threading.Timer(0.3, peer.close).start()

    with pytest.raises(ConnectionError), sender:  # noqa: PT012
        for _ in range(blocks):
            sender.send(np.ones((64, 256), np.complex64))


def test_a_subscriber_gets_its_stream_and_sub_bands_alone(bind):
    peer, endpoint = bind(zmq.XPUB)
    with Subscriber(endpoint, "a") as subscriber:
        peer.recv(), peer.recv()  # The two subscriptions.
        for stream in ("ab", "a", "b.a", "a.low"):
            peer.send_multipart([f"estimates/{stream}/".encode(), json.dumps(ESTIMATE | {"stream": stream}).encode()])

        assert [subscriber.receive(30).stream for _ in range(2)] == ["a", "a.low"]
        assert subscriber.receive(0.05) is None
