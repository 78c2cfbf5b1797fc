"""Read a service's estimates as they are published."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import zmq

from doastream.clients.transport.connection import Connection
from doastream.service.addresses import PUBLISH
from doastream.service.messages.estimate import EstimateMessage, topic
from doastream.service.messages.header import BAND_STREAM_PATTERN, check_stream_id
from doastream.service.multipart import receive, wait

QUEUE_MESSAGES = 10_000
CHECK_INTERVAL_S = 0.5


class Subscriber:
    """The estimates of one stream and its sub-bands, or of all streams. It outlasts restarts of the service.

    The service waits for no subscriber: one that falls far behind misses estimates, which shows as a jump in `seq`.

    Args:
        endpoint: The service's publishing socket.
        stream: The stream's id, or None for all.
        wait_s: How long to wait for the service at the start, before ConnectionError is raised.
        keys: The client's folder from `doastream keygen`, if the service asks for keys.
    """

    def __init__(
        self, endpoint: str = PUBLISH, stream: str | None = None, *, wait_s: float = 20.0, keys: Path | None = None
    ) -> None:
        own = topic() if stream is None else topic(check_stream_id(stream, BAND_STREAM_PATTERN))
        self._connection = Connection(zmq.SUB, endpoint, keys, QUEUE_MESSAGES, wait_s)
        self._connection.socket.subscribe(own)
        self._connection.socket.subscribe(own.removesuffix(b"/") + b".")

    @property
    def connected(self) -> bool:
        return self._connection.is_up()

    def receive(self, timeout_s: float | None = None) -> EstimateMessage | None:
        """Return the next estimate, or None once `timeout_s` has passed."""
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        socket = self._connection.socket
        while not wait(socket, min(max(deadline - time.monotonic(), 0), CHECK_INTERVAL_S)):
            self._connection.is_up()  # Reads the connection's events, which would otherwise pile up.
            if time.monotonic() >= deadline:
                return None
        return EstimateMessage.decode(receive(socket))

    def __iter__(self) -> Iterator[EstimateMessage]:
        return iter(self.receive, None)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
