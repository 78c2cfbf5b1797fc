"""The newest estimate of each stream, kept as the bytes that arrived: nothing is parsed until somebody asks."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

import zmq

from doastream.service.addresses import Inner, Link
from doastream.service.messages.estimate import topic
from doastream.service.multipart import READABLE, can
from doastream.service.pipeline.settings import parent_stream
from doastream.service.runtime.sockets import Sockets

log = logging.getLogger(__name__)

BATCH_S = 0.02  # Waking for every estimate would take processor time from the worker.
BATCH_MOST = 1000


class Arrival(NamedTuple):
    json: bytes
    at_s: float  # On the monotonic clock.
    link: Link


class Estimates:
    def __init__(self, sockets: Sockets, links: list[Link]) -> None:
        self.newest: dict[str, Arrival] = {}
        self.listeners: list[Callable[[str, bytes], None]] = []  # Each gets every estimate's stream id and JSON.
        self.on_forget: list[Callable[[str], None]] = []
        self._sockets = {
            link: sockets.connect(sockets.open(zmq.SUB, subscribe=topic()), link.endpoint(Inner.ESTIMATES))
            for link in links
        }

    async def follow(self) -> None:
        while True:
            try:
                self.catch_up()
            except Exception:
                log.exception("A listener to the estimates failed")
            await asyncio.sleep(BATCH_S)

    def catch_up(self) -> None:
        for link, socket in self._sockets.items():
            for _ in range(BATCH_MOST):
                if not can(socket, READABLE):
                    break
                stream, estimate = socket.recv().split(b"/")[1].decode(), socket.recv()
                self.newest[stream] = Arrival(estimate, time.monotonic(), link)
                for listener in self.listeners:
                    listener(stream, estimate)

    def forget(self, stream: str) -> None:
        """Drop a stream and its sub-bands."""
        self.catch_up()
        for name in [name for name in self.newest if parent_stream(name) == stream]:
            del self.newest[name]
            for listener in self.on_forget:
                listener(name)
