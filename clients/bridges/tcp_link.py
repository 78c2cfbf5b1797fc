"""A TCP connection to a radio, on which every failure is `RadioLost`."""

import socket
from contextlib import suppress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from doastream.clients.bridges.relay import RadioLost
from doastream.service import keepalive

READ_S = 30.0  # Before a server whose host still answers is given up.


class TcpLink:
    def __init__(self, host: str, port: int) -> None:
        self._socket = socket.create_connection((host, port), timeout=keepalive.CONNECT_S)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (
            (socket.TCP_KEEPIDLE, keepalive.IDLE_S),
            (socket.TCP_KEEPINTVL, keepalive.INTERVAL_S),
            # This stands for the count of probes, and also ends the wait for a request that is never acknowledged.
            (socket.TCP_USER_TIMEOUT, 1000 * (keepalive.IDLE_S + keepalive.PROBES * keepalive.INTERVAL_S)),
        ):
            self._socket.setsockopt(socket.IPPROTO_TCP, option, value)
        self._peeked = b""
        self.allow_pauses_of(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def allow_pauses_of(self, pause_s: float) -> None:
        self._socket.settimeout(READ_S + pause_s)

    def ask(self, request: bytes) -> None:
        with suppress(OSError):  # The next read tells of a broken connection, and what came before it is still good.
            self._socket.sendall(request)

    def peek(self, size: int) -> bytes:
        """Return the next bytes, and leave them for the next read, which must ask for no fewer."""
        self._peeked = self.read(size).tobytes()
        return self._peeked

    def read(self, size: int) -> NDArray[np.uint8]:
        """Return exactly this many bytes, in memory of their own."""
        received = np.empty(size, np.uint8)
        view, filled = received.data, len(self._peeked)
        view[:filled], self._peeked = self._peeked, b""
        try:
            while filled < size:
                if not (count := self._socket.recv_into(view[filled:])):
                    raise RadioLost("the server closed the connection")
                filled += count
        except OSError as error:
            raise RadioLost(error.strerror or f"nothing came for {self._socket.gettimeout():.0f} s") from error
        return received
