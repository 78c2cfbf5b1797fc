import zmq

from doastream.service.ingest import raw_feed as tap
from doastream.service.runtime.sockets import Sockets
from doastream.service.settings import ServiceSettings
from tests.running import eventually, free_port


def test_large_blocks_for_a_stalled_recorder_are_bounded_in_bytes_and_flow_again_when_it_reads(monkeypatch):
    samples, sent = bytes(2 * tap.LARGE_BYTES), 40
    monkeypatch.setattr(tap, "MOST_LARGE_BYTES", 3 * len(samples))
    settings = ServiceSettings(tap=f"tcp://127.0.0.1:{free_port()}")
    with Sockets(settings) as sockets:
        source = tap.Tap(settings, sockets)
        recorder = sockets.connect(sockets.open(zmq.SUB, subscribe=b"s", rcvhwm=1, maxmsgsize=-1), settings.tap)
        source.read_subscription()
        assert recorder.recv_multipart() == [b"s", b"0"]

        def offer(header):
            source.offer([zmq.Frame(b"s"), zmq.Frame(header), zmq.Frame(samples)])

        for _ in range(sent):
            offer(b"early")
        received = []

        def caught_up():
            offer(b"late")
            received.append(recorder.recv_multipart())
            return received[-1][1] == b"late"

        eventually(caught_up)
    assert 3 <= len(received) - 1 < sent / 4  # The kernel and the recorder's own queue hold a few more.
    assert all(frames[2] == samples for frames in received)
