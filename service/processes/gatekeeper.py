"""Answers ZeroMQ when it asks whether a peer may connect, by its authentication protocol (ZAP, RFC 27)."""

import logging
import threading

import zmq
from zmq.utils import z85

from doastream.service.keys import ServiceKeys
from doastream.service.multipart import READABLE, Socket
from doastream.service.processes.peers import Peers

log = logging.getLogger(__name__)

POLL_MS = 100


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
