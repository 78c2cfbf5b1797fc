"""The peers of a socket: who may connect, by ZeroMQ's authentication protocol (ZAP, RFC 27), and how many have.

A peer that left is told from one that ZeroMQ cut off for the size of a frame.
"""

import contextlib
import logging
import os
import select
import threading
import time
from dataclasses import dataclass

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from doastream.service.keys import ServiceKeys
from doastream.service.multipart import READABLE, Socket, can

WATCHED = zmq.EVENT_ACCEPTED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
HANG_UP = getattr(select, "POLLRDHUP", select.POLLHUP)  # Linux tells a half-closed connection apart.
log = logging.getLogger(__name__)

POLL_MS = 100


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


class Gatekeeper:
    """It has its own thread, so that a busy process still takes connections.

    pyzmq's authenticator would end at the first error, and cannot make a handshake wait until `Peers` has seen it.
    """

    def __init__(self, context: "zmq.Context[Socket]", keys: ServiceKeys | None) -> None:
        self.watched: list[Peers] = []
        self._keys, self._stopping = keys, False
        self._requests = context.socket(zmq.REP)
        self._requests.linger = 0
        self._requests.bind("inproc://zeromq.zap.01")
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._thread.join()
        for peers in self.watched:
            peers.close()

    def _run(self) -> None:
        while not self._stopping:
            sockets = [self._requests, *(peers.events for peers in self.watched)]
            ready = dict(zmq.zmq_poll([(socket, READABLE) for socket in sockets], POLL_MS))
            request = self._requests.recv_multipart() if self._requests in ready else None
            admitted = False
            try:
                for peers in self.watched:
                    peers.catch_up()
                admitted = bool(request and self._admits(*request))
            except Exception:
                log.exception("Checking a connection failed")
            if request:
                self._requests.send_multipart([*request[:2], b"200" if admitted else b"400", b"", b"", b""])

    def _admits(self, *request: bytes) -> bool:
        _version, _number, domain, _address, _identity, mechanism, *credentials = request
        if mechanism == b"NULL":  # ZeroMQ asks this only for a socket that was bound without keys.
            return True
        return bool(self._keys and self._keys.admits(domain.decode(), z85.encode(credentials[0])))
