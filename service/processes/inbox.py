"""The messages that ingest has read and not yet reduced, by stream."""

import time
from collections import deque
from collections.abc import Iterator

import zmq

from doastream.service.messages.block import Block
from doastream.service.messages.header import MAX_FRAME_BYTES
from doastream.service.messages.hop import Hop

SLICE_S = 0.005  # A block of many hops gives way to other streams this often.
MOST_MESSAGES, MOST_BYTES = 16, MAX_FRAME_BYTES
COSTLY_S = 0.1  # Of processor time for one block. Waiting for such blocks would leave others ten messages a second.

Frames = list[zmq.Frame]


class Inbox:
    """The messages of one stream and its sub-bands."""

    def __init__(self) -> None:
        self.read_s = 0.0  # When its newest message was, on the monotonic clock.
        self.current: Frames | None = None  # The message that is being reduced.
        self._waiting: deque[tuple[Block | Hop, Frames]] = deque()
        self._waiting_bytes = 0
        self._hops: Iterator[Hop] = iter(())
        self._spent_s = 0.0
        self._slice_start_s: float | None = None
        self._last_was_costly = False

    @property
    def idle(self) -> bool:
        return not (self.current or self._waiting)

    @property
    def full(self) -> bool:
        return len(self._waiting) >= MOST_MESSAGES or self._waiting_bytes >= MOST_BYTES

    @property
    def costly(self) -> bool:
        """It goes by the processor's time, because a machine that merely stalls must make no stream lose blocks."""
        start_s = self._slice_start_s
        return self._last_was_costly or self._spent_s + (time.process_time() - start_s if start_s else 0) > COSTLY_S

    def put(self, message: Block | Hop, frames: Frames) -> None:
        self._waiting.append((message, frames))
        self._waiting_bytes += len(frames[-1])
        self.read_s = time.monotonic()

    def pop(self) -> tuple[Block | Hop, Frames]:
        message, frames = self._waiting.popleft()
        self._waiting_bytes -= len(frames[-1])
        return message, frames

    def begin(self, frames: Frames, hops: Iterator[Hop]) -> None:
        self.current, self._hops, self._spent_s = frames, hops, 0.0

    def reduce_a_slice(self) -> list[Hop]:
        """Return the current message's next hops. After its last, or an error, `current` is None."""
        frames, self.current = self.current, None
        hops, deadline_s = [], time.monotonic() + SLICE_S
        self._slice_start_s = start_s = time.process_time()
        try:
            for hop in self._hops:
                hops.append(hop)
                if time.monotonic() > deadline_s:
                    self.current = frames
                    break
        finally:
            self._slice_start_s = None
            self._spent_s += time.process_time() - start_s
        if self.current is None:
            self._last_was_costly = self._spent_s > COSTLY_S
        return hops
