"""Counts the peers of a socket, and tells one that left from one that ZeroMQ cut off for the size of a frame."""

import contextlib
import os
import select
import time
from dataclasses import dataclass

import zmq
from zmq.utils.monitor import recv_monitor_message

from doastream.service.multipart import READABLE, Socket, can

WATCHED = zmq.EVENT_ACCEPTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
HANG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)  # Linux tells a half-closed connection apart.


@dataclass
class _Peer:
    descriptor: int | None = None  # Our own duplicate.
    admitted: bool = False


class Peers:
    """ZeroMQ reports both endings alike. So this holds each connection open, and then looks whether the peer hung up.

    `catch_up` must run before each handshake may finish, or a peer could be cut off before its connection is held.
    """

    def __init__(self, socket: Socket) -> None:
        self.events = socket.get_monitor_socket(WATCHED)
        self.accepted = self.admitted = self.disconnected = self.cut_off = 0
        self.cut_off_s = 0.0  # When the last one was, on the monotonic clock.
        self._peers: dict[int, _Peer] = {}  # By ZeroMQ's descriptor, oldest first.

    def catch_up(self) -> None:
        while can(self.events, READABLE):
            news = recv_monitor_message(self.events)
            if news["event"] == zmq.EVENT_ACCEPTED:
                self._accept(int(news["value"]))
            elif news["event"] == zmq.EVENT_DISCONNECTED:
                self._release(int(news["value"]))
            else:
                self._admit()

    def close(self) -> None:
        for descriptor in list(self._peers):
            self._release(descriptor)

    def _accept(self, descriptor: int) -> None:
        self.accepted += 1
        peer = self._peers[descriptor] = _Peer()
        with contextlib.suppress(OSError):  # It has gone already.
            peer.descriptor = os.dup(descriptor)

    def _admit(self) -> None:
        """The event does not say whose handshake it was. Older ones that are still unfinished have stalled."""
        self.admitted += 1
        if waiting := [peer for peer in self._peers.values() if not peer.admitted]:
            waiting[-1].admitted = True

    def _release(self, descriptor: int) -> None:
        self.disconnected += 1
        peer = self._peers.pop(descriptor, _Peer())
        if peer.descriptor is None:
            return
        hang_up = select.poll()
        hang_up.register(peer.descriptor, HANG_UP)
        if peer.admitted and not hang_up.poll(0):
            self.cut_off_s = time.monotonic()
            self.cut_off += 1
        os.close(peer.descriptor)
