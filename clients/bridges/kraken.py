"""KrakenSDR's IQ server: plain TCP, one frame for each request."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import NoReturn

import numpy as np
from msgspec.structs import replace

from doastream.clients.bridges.outbox import Send
from doastream.clients.bridges.reconnect import RadioLost, tell
from doastream.clients.files.kraken import HEADER_BYTES, Frame
from doastream.clients.files.sample_types import CF32
from doastream.clients.files.samples import in_memory
from doastream.service.messages.block import Block

SILENCE_S = 30.0  # A decimated frame can take many seconds to fill.


def download(send: Send, stream: str, host: str, port: int) -> NoReturn:
    """Forward the usable frames until the server goes away, then raise RadioLost."""
    last: Block | None = None
    for frame, payload in _frames(host, port):
        if not frame.usable:
            tell("skipping frames while the Kraken calibrates or synchronises")
            if last is not None:
                send(_end_after(last))
            last = None
            continue
        if last is None:
            tell("receiving %d channels", frame.elements)
        if clipped := [channel for channel in range(frame.elements) if frame.clipped_mask >> channel & 1]:
            tell("channels %s clip; lower the Kraken's gain", clipped)
        samples = in_memory(np.frombuffer(payload, CF32).reshape(frame.elements, -1).T)
        for last in frame.segment(samples).blocks(stream):
            send(last)
    raise RadioLost("the IQ server closed the connection")


def _frames(host: str, port: int) -> Iterator[tuple[Frame, bytes]]:
    try:
        with socket.create_connection((host, port), timeout=SILENCE_S) as server, server.makefile("rb") as incoming:
            server.sendall(b"streaming")
            while len(header := incoming.read(HEADER_BYTES)) == HEADER_BYTES:
                frame = Frame.parse(header)
                if len(payload := incoming.read(frame.payload_bytes)) < frame.payload_bytes:
                    return
                with suppress(OSError):  # The next read tells of a closed connection, and this frame is still good.
                    server.sendall(b"IQDownload")  # Before forwarding, so that the next frame is not dropped meanwhile.
                yield frame, payload
    except (OSError, ValueError) as error:
        raise RadioLost(f"{error} (is Heimdall running there, with out_data_iface_type = eth?)") from error


def _end_after(block: Block) -> Block:
    """Return the empty block which says that the jump to come is a pause, and not loss."""
    header = replace(block.header, sample_index=block.header.sample_index + block.snapshots, time_ns=None, end=True)
    return Block(block.stream, header, block.samples[:0])
