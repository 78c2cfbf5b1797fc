"""The raw blocks that a running service receives."""

import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import zmq

from doastream.clients.connection import Connection
from doastream.clients.http import request
from doastream.service.messages.block import Block
from doastream.service.messages.header import check_stream_id
from doastream.service.messages.inbound import decode_inbound
from doastream.service.multipart import receive, wait

QUEUE_MESSAGES = 256
CONNECT_S = 5.0
SILENCE_S = 5.0
_POLL_S = 0.1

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


def tapped_blocks(
    endpoint: str, stream: str, keys: Path | None = None, stopped: Callable[[], bool] = lambda: False
) -> Iterator[Block]:
    """Yield a stream's blocks until `stopped()`. Those that a slow reader misses show as a jump in `sample_index`."""
    try:
        connection = Connection(zmq.SUB, endpoint, keys, QUEUE_MESSAGES, CONNECT_S)
    except ConnectionError as error:
        if not endpoint.startswith("ipc:"):
            raise
        raise ConnectionError(
            "the service offers raw blocks only to its own user on its own machine; start it with --tap tcp://HOST:PORT"
        ) from error
    try:
        connection.socket.subscribe(stream)
        warn_at: float | None = time.monotonic() + SILENCE_S
        while not stopped():
            if wait(connection.socket, _POLL_S):
                message = decode_inbound(receive(connection.socket))
                if isinstance(message, Block) and message.stream == stream:  # A subscription matches by prefix.
                    warn_at = None
                    yield message
            elif warn_at and time.monotonic() > warn_at:
                log.warning(
                    "No samples of %s yet. Is its sender running, and sending samples rather than hops?", stream
                )
                warn_at = None
    finally:
        connection.close()
