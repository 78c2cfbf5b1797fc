"""What the status says about senders that never get a block through."""

import socket

import zmq

from doastream.service.addresses import split_address
from doastream.service.messages.header import MAX_FRAME_BYTES
from tests.running import eventually, running

# ZMTP 3.0 by hand, because only so can a frame be announced without being sent.
GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
READY_AS_PUSH = b"\x04\x1a\x05READY\x0bSocket-Type\0\0\0\x04PUSH"


def test_a_silent_an_oversized_and_a_mismatched_sender_are_told_apart():
    with running() as service:

        def advises(text):
            return eventually(lambda: text in service.get("/v1/status")["advice"])

        advises("connected, but has sent nothing")
        with socket.create_connection(split_address(service.ingest)) as oversized:
            oversized.sendall(GREETING + READY_AS_PUSH)
            eventually(lambda: service.get("/v1/status")["pairs"][0]["ingest"]["senders"] == 2)
            oversized.sendall(b"\x02" + (MAX_FRAME_BYTES + 1).to_bytes(8))
            advises("A frame over 256 MiB")
        with service.context.socket(zmq.PUB) as mismatched:
            mismatched.connect(service.ingest)
            advises("needs a PUSH socket")
