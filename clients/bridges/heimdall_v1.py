"""The IQ server of KrakenSDR's first generation: one frame for each request."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from doastream.clients.bridges.relay import SILENCE_S, RadioLost, Relay
from doastream.clients.bridges.tcp_link import TcpLink
from doastream.clients.files.readers.kraken import HEADER_BYTES, Frame
from doastream.clients.files.sample_types import CF32
from doastream.clients.files.samples import in_memory

PORT = 5000
BUFFERED_FRAMES = 2  # Without a client, the firmware fills its two buffers and drops every later frame.
LONGEST_FRAME_S = 3600.0  # So that a damaged header cannot switch the timeouts off.

Download = tuple[Frame, NDArray[np.uint8]]


def forward_frames(relay: Relay, link: TcpLink) -> NoReturn:
    """Forward the usable frames until the server goes away, then raise RadioLost."""
    last: Frame | None = None
    for frame, payload in _without_stale(_frames(relay, link), relay):
        if last is not None and frame.number > last.number + 1:
            relay.count("frames that the Kraken dropped", frame.number - last.number - 1)
        last = frame
        if not frame.usable:
            relay.count("calibration, dummy or unsynchronised frames skipped")
            relay.trouble("skipping frames while the Kraken calibrates or synchronises")
            relay.pause()
            continue
        if frame.clipped_channels:
            relay.tell(f"channels {frame.clipped_channels} clip; lower the Kraken's gain")
        relay.description = f"{frame.elements} channels"
        relay.forward(frame.segment(in_memory(payload.view(CF32).reshape(frame.elements, -1).T)))
    raise AssertionError("the frames end only with RadioLost")


def _frames(relay: Relay, link: TcpLink) -> Iterator[Download]:
    while True:
        try:
            frame = Frame.parse(link.read(HEADER_BYTES).tobytes())
        except ValueError as error:
            raise RadioLost(str(error)) from error
        payload = link.read(frame.payload_bytes)
        link.ask(b"IQDownload")  # Before forwarding, so that the next frame is not dropped meanwhile.
        if frame.usable and frame.sample_rate_hz:  # A decimated frame can take many seconds to fill.
            fill_s = min(frame.snapshots / frame.sample_rate_hz, LONGEST_FRAME_S)
            link.allow_pauses_of(fill_s)
            relay.silence_s = SILENCE_S + fill_s
        yield frame, payload


def _without_stale(frames: Iterator[Download], relay: Relay) -> Iterator[Download]:
    """Leave out the buffered frames, which may be hours old, unless they lead without a gap into the first new one."""
    held: list[Download] = []
    try:
        for _ in range(BUFFERED_FRAMES + 1):
            frame, payload = next(frames)
            if held and frame.number != held[-1][0].number + 1:
                relay.count("stale frames skipped on joining", len(held))
                held.clear()
            held.append((frame, payload))
    except RadioLost:
        relay.count("stale frames skipped on joining", len(held))
        raise
    while held:
        yield held.pop(0)
    yield from frames
