"""The raw blocks that a running service receives."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import zmq

from doastream.clients.transport.connection import Connection
from doastream.clients.transport.http import request
from doastream.service.ingest.raw_feed import LAST_QUESTION
from doastream.service.messages.block import Block
from doastream.service.messages.header import check_stream_id
from doastream.service.messages.hop import decode_inbound
from doastream.service.multipart import receive, wait

QUEUE_BLOCKS = 256
QUEUE_BYTES = 512 << 20
CONNECT_S = 5.0
SILENCE_S = 5.0
_POLL_S = 0.1
_LOOK_S = 0.2
_ANSWER_S = 0.5
_MOST_WAITING_BLOCKS = 4 * QUEUE_BLOCKS  # Under a reader that is too slow, the queue may never run dry.

log = logging.getLogger(__name__)


def find_tap(http: str, stream: str | None) -> tuple[str, str]:
    """Ask the service where it republishes a stream, or its only stream. Return that endpoint and the stream's id."""
    status: dict[str, Any] = request("GET", http, "/v1/status")
    streams = {name: state["tap"] for name, state in status["streams"].items() if "." not in name}
    if stream is None:
        if len(streams) != 1:
            raise ValueError(f"the service has {', '.join(streams) or 'no stream yet'}; name one with --stream")
        (stream,) = streams
    taps = [streams[stream]] if stream in streams else _all_taps(status)
    if len(taps) > 1:
        raise ValueError(f"none of the service's ingests has the stream {stream} yet; start its sender first")
    if not taps or not taps[0]:
        raise ConnectionError("the service's ingest is down; see `doastream status`")
    return taps[0], check_stream_id(stream)


def _all_taps(status: dict[str, Any]) -> list[str | None]:
    return [pair["ingest"] and pair["ingest"]["tap"] for pair in status["pairs"]]


class TappedStream:
    """One stream's blocks, across restarts of the service. Whatever it misses is counted or said.

    Args:
        http: The service's address. A restarted service has a new tap, which is asked for there.
        stream: The stream's id, or None for the service's only one.
    """

    def __init__(self, http: str, stream: str | None, keys: Path | None = None) -> None:
        self._http, self._keys = http, keys
        endpoint, self.stream = find_tap(http, stream)
        self.blocks_missed = 0  # Dropped by the service, because they were read too slowly.
        self.outages = 0
        self.service_gone = False
        self._tally: int | None = None  # How many blocks the tap has offered, as far as it has told.
        self._breaks = 0  # Those of this connection that have been said.
        self._queue_blocks = QUEUE_BLOCKS
        self._connection = self._connect(endpoint)

    def close(self) -> None:
        self._connection.close()

    def blocks(self, stopped: Callable[[], bool]) -> Iterator[Block]:
        """Yield blocks until `stopped()`, and then those that were already waiting."""
        heard_s = looked_s = checked_s = time.monotonic()
        flowing = silent = False
        while not stopped():
            waiting = wait(self._connection.socket, _POLL_S)
            if not waiting or time.monotonic() - checked_s > _POLL_S:  # Samples may resume without another pause.
                self._check_connection()
                checked_s = time.monotonic()
            if waiting:
                if block := self._block_in(receive(self._connection.socket)):
                    if silent:
                        log.warning("Samples of %s are arriving.", self.stream)
                    heard_s, flowing, silent = time.monotonic(), True, False
                    yield block
                continue
            if flowing:  # No later block may come to show that the last ones were dropped, so ask for the tally.
                self._connection.socket.subscribe(self.stream)
                flowing = False
            now_s = time.monotonic()
            if not (silent or self.service_gone) and now_s - heard_s > SILENCE_S:
                log.warning(
                    "No samples of %s for %g s. Is its sender running, and sending samples rather than hops?",
                    self.stream,
                    SILENCE_S,
                )
                silent = True
            # A stream that has fallen silent may have moved to another of the service's ingests.
            if (self.service_gone and now_s - looked_s > _LOOK_S) or (silent and now_s - looked_s > SILENCE_S):
                self._look_again()
                looked_s = time.monotonic()
        yield from self._waiting_blocks()
        self._check_connection()

    def _waiting_blocks(self) -> Iterator[Block]:
        """Read on to the answer to a last question, which stands behind all that is queued."""
        socket, question = self._connection.socket, self.stream.encode() + LAST_QUESTION
        for _ in range(_MOST_WAITING_BLOCKS):
            socket.subscribe(question)  # Again and again, because a full queue drops the answer too.
            if not wait(socket, _ANSWER_S if self._connection.is_up() else 0):
                socket.subscribe(question)
                if not wait(socket, _POLL_S):
                    return
            frames = receive(socket)
            if block := self._block_in(frames):
                yield block
            elif frames[0].bytes == question:
                return

    def _block_in(self, frames: list[zmq.Frame]) -> Block | None:
        if frames[0].bytes.removesuffix(LAST_QUESTION) != self.stream.encode():  # A subscription matches by prefix.
            return None
        holds_block, tally = len(frames) > 2, int(frames[-1].bytes)
        if self._tally is not None:
            self.blocks_missed += max(tally - self._tally - holds_block, 0)
        self._tally = tally
        if not holds_block:
            return None
        # ZeroMQ only counts blocks, so the queue shrinks when they are large.
        if (room := max(QUEUE_BYTES // max(len(frames[2]), 1), 1)) < self._queue_blocks:
            self._connection.socket.rcvhwm = self._queue_blocks = room
        message = decode_inbound(frames[:-1])
        return message if isinstance(message, Block) else None

    def _check_connection(self) -> None:
        gone = not self._connection.is_up()
        if self._connection.breaks > self._breaks and not self.service_gone:  # Even one that has mended since.
            log.warning("The service has gone, so samples of %s are being missed. Waiting for it.", self.stream)
            self.outages += 1
            self._tally, self.service_gone = None, True
        if self.service_gone and not gone:
            log.warning("The service is back.")
        self.service_gone, self._breaks = gone, self._connection.breaks

    def _look_again(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # The outage has been reported, and may last.
            endpoint, _ = find_tap(self._http, self.stream)
            if endpoint != self._connection.endpoint:
                old, self._connection = self._connection, self._connect(endpoint)
                self._tally, self._breaks = None, 0
                old.close()

    def _connect(self, endpoint: str) -> Connection:
        try:
            connection = Connection(zmq.SUB, endpoint, self._keys, self._queue_blocks, CONNECT_S)
        except ConnectionError as error:
            if not endpoint.startswith("ipc:"):
                raise
            raise ConnectionError(
                "the service offers raw blocks only to its own user on its own machine; "
                "start it with --tap tcp://HOST:PORT"
            ) from error
        connection.socket.subscribe(self.stream)
        return connection
