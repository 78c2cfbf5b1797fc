"""The messages that ingest has read and not yet reduced, by stream."""

import math
import time
from collections import deque
from collections.abc import Iterator

import zmq

from doastream.service.messages.block import Block
from doastream.service.messages.header import MAX_FRAME_BYTES
from doastream.service.messages.hop import Hop
from doastream.service.pipeline.settings import DEFAULT_HOP_S, NOMINAL_RATE_HZ

SLICE_S = 0.005  # A block of many hops gives way to other streams this often.
MOST_MESSAGES, MOST_BYTES = 16, MAX_FRAME_BYTES
LONGEST_WAIT_S = 0.1  # Of any stream, for each block of another.

Frames = list[zmq.Frame]


class Inbox:
    """The messages of one stream and its sub-bands.

    Costs are in the processor's time, because a machine that merely stalls must make no stream lose blocks.
    """

    def __init__(self) -> None:
        self.current: Frames | None = None  # The message that is being reduced.
        self._waiting: deque[tuple[Block | Hop, Frames]] = deque()
        self._waiting_bytes = 0
        self._hops: Iterator[Hop] = iter(())
        self._read_s = -math.inf  # When its newest message was, on the monotonic clock.
        self._message_s = 0.0  # How much signal that message spans.
        self._turn_start_s: float | None = None
        self._spent_s = self._last_spent_s = self._usual_cost_s = 0.0

    @property
    def idle(self) -> bool:
        return not (self.current or self._waiting)

    @property
    def full(self) -> bool:
        return len(self._waiting) >= MOST_MESSAGES or self._waiting_bytes >= MOST_BYTES

    def would_starve(self, other: "Inbox") -> bool:
        """Tell whether the other stream would fall behind if it got only one message in for each of this one's."""
        cost_s, other_cost_s, patience_s = self._cost_s(), other._cost_s(), LONGEST_WAIT_S
        if other_cost_s < other._message_s:  # Alone, it keeps a radio's pace.
            patience_s = min(max(other._message_s, DEFAULT_HOP_S), LONGEST_WAIT_S)
        silent_s = time.monotonic() - other._read_s
        return other_cost_s < patience_s < cost_s and silent_s < MOST_MESSAGES * min(cost_s, LONGEST_WAIT_S)

    def put(self, message: Block | Hop, frames: Frames) -> None:
        self._waiting.append((message, frames))
        self._waiting_bytes += len(frames[-1])
        self._read_s = time.monotonic()
        self._message_s = message.snapshots / (message.header.sample_rate_hz or NOMINAL_RATE_HZ)

    def pop(self) -> tuple[Block | Hop, Frames]:
        message, frames = self._waiting.popleft()
        self._waiting_bytes -= len(frames[-1])
        return message, frames

    def begin(self, frames: Frames, hops: Iterator[Hop]) -> None:
        self.current, self._hops = frames, hops

    def reduce_a_slice(self) -> list[Hop]:
        """Return the current message's next hops. After its last, or an error, `current` is None."""
        frames, self.current = self.current, None
        hops, deadline_s = [], time.monotonic() + SLICE_S
        for hop in self._hops:
            hops.append(hop)
            if time.monotonic() > deadline_s:
                self.current = frames
                break
        return hops

    def start_turn(self) -> None:
        self._turn_start_s = time.process_time()

    def end_turn(self) -> None:
        self._spent_s, self._turn_start_s = self._spent_so_far_s(), None
        if not self.current:
            spent_s, self._spent_s = self._spent_s, 0.0
            # One message that was a little slow is chance.
            self._usual_cost_s = spent_s if spent_s > LONGEST_WAIT_S else min(spent_s, self._last_spent_s)
            self._last_spent_s = spent_s

    def _spent_so_far_s(self) -> float:
        return self._spent_s + (time.process_time() - self._turn_start_s if self._turn_start_s else 0)

    def _cost_s(self) -> float:
        spent_s = self._spent_so_far_s()
        return spent_s if spent_s > LONGEST_WAIT_S else self._usual_cost_s
