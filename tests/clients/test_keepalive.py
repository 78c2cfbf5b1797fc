"""A client notices a service whose machine has gone silent without closing the connection."""

import ctypes
import socket
import struct

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from doastream.clients.subscriber import Subscriber
from tests.running import eventually

SO_ATTACH_FILTER, BPF_RETURN = 26, 6


def fall_silent(descriptor):
    """Make the kernel discard every packet that comes for this socket, as if its machine had no power."""
    keep_nothing = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as own:
        try:
            own.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(keep_nothing)))
        except OSError:
            pytest.skip("this kernel has no socket filters")


def test_a_subscriber_gives_up_a_silent_connection_and_makes_a_new_one():
    with zmq.Context() as context, context.socket(zmq.XPUB) as service:
        service.rcvtimeo = 30_000
        port = service.bind_to_random_port("tcp://127.0.0.1")
        with service.get_monitor_socket(zmq.EVENT_ACCEPTED) as accepted, Subscriber(f"tcp://127.0.0.1:{port}"):
            service.recv(), service.recv()  # The two subscriptions.
            fall_silent(int(recv_monitor_message(accepted)["value"]))
            eventually(lambda: accepted.poll(0), 90)
