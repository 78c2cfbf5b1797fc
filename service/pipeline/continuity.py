"""Where each message stands in its stream: what was lost before it, and when it was captured."""

from collections import deque
from enum import Enum, auto
from typing import NamedTuple

from doastream.service.messages.header import Header, Layout
from doastream.service.messages.process_reports import IngestCounters

TIME_JUMP_NS = 10**8  # Anything less may be the jitter of a host's clock.
_LATEST_NS = 2**63 - 1
REMEMBERED_RUNS = 8
LEAST_PATIENCE_MESSAGES = 32
RISING_RESTARTS = 3


class Tuning(NamedTuple):
    elements: int
    sample_rate_hz: float | None
    center_frequency_hz: float | None
    spacing_m: float | None = None
    layout: Layout | None = None


class Step(Enum):
    """How a message follows the one before it."""

    CONTINUES = auto()
    AFTER_END = auto()
    GAP = auto()
    TIME_JUMP = auto()  # The index goes on but the time does not: the radio paused, or its clock was set.
    RESTART = auto()  # A stream's first message is one too, and so is a change between two senders of one id.


class Continuity:
    def __init__(self) -> None:
        self.tuning: Tuning | None = None
        self.stamp: tuple[int, int] | None = None  # The newest (sample index, time in ns) that the sender gave.
        self.snapshots_gated = 0
        self.senders = ClashWatch()
        self._received = self._lost = self._messages = self._gaps = self._restarts = self._retunes = 0
        self._time_jumps, self._next_index, self._ended = 0, 0, False

    def inspect(self, header: Header) -> tuple[Step, Tuning]:
        """Place a message without counting it. What it leaves out of the tuning holds on until a restart."""
        known, frequency_hz, spacing_m = self.tuning, header.center_frequency_hz or None, header.spacing_m or None
        if (
            known is None
            or header.sample_index < self._next_index
            or header.elements != known.elements
            or (header.sample_index > self._next_index and self.senders.explains(header, self._next_index))
        ):
            return Step.RESTART, Tuning(header.elements, header.sample_rate_hz, frequency_hz, spacing_m, header.layout)
        rate_hz = header.sample_rate_hz or known.sample_rate_hz
        frequency_hz, spacing_m = frequency_hz or known.center_frequency_hz, spacing_m or known.spacing_m
        tuning = Tuning(known.elements, rate_hz, frequency_hz, spacing_m, header.layout or known.layout)
        if self._ended:
            return Step.AFTER_END, tuning
        if header.sample_index != self._next_index:
            return Step.GAP, tuning
        if header.time_ns is not None and known.sample_rate_hz:
            expected_ns = self.time_ns(header.sample_index)
            if expected_ns is not None and abs(header.time_ns - expected_ns) > TIME_JUMP_NS:
                return Step.TIME_JUMP, tuning
        return Step.CONTINUES, tuning

    def accept(self, header: Header, snapshots: int, step: Step, tuning: Tuning) -> None:
        clash = False
        if self.tuning and (header.sample_index, header.elements) != (self._next_index, self.tuning.elements):
            clash = self.senders.break_off(header, self._next_index, self.tuning.elements)
        else:
            self.senders.follow()
        if step is Step.GAP:
            self._gaps += 1
            self._lost += header.sample_index - self._next_index
        if step is Step.RESTART:
            self._restarts += self.tuning is not None and not clash
        elif tuning != self.tuning:
            self._retunes += 1
        if header.time_ns is not None:
            self.stamp = (header.sample_index, header.time_ns)
        elif step is Step.RESTART or tuning[:2] != (self.tuning or tuning)[:2]:
            self.stamp = None
        self._time_jumps += step is Step.TIME_JUMP
        self._received += snapshots
        self._messages += 1
        self.tuning, self._next_index, self._ended = tuning, header.sample_index + snapshots, header.end

    def time_ns(self, sample_index: int) -> int | None:
        """Return when a snapshot was captured. Without a sample rate, the newest stamp is all that is known."""
        if self.stamp is None or self.tuning is None:
            return None
        stamp_index, stamp_ns = self.stamp
        rate_hz = self.tuning.sample_rate_hz
        time_ns = stamp_ns + (round((sample_index - stamp_index) * 1e9 / rate_hz) if rate_hz else 0)
        return time_ns if time_ns <= _LATEST_NS else None

    def counters(self) -> IngestCounters:
        tuning = self.tuning._asdict() if self.tuning else {}
        return IngestCounters(
            snapshots_received=self._received,
            snapshots_lost=self._lost,
            snapshots_gated=self.snapshots_gated,
            messages=self._messages,
            gaps=self._gaps,
            restarts=self._restarts,
            retunes=self._retunes,
            time_jumps=self._time_jumps,
            clashes=self.senders.clashes,
            clashing=self.senders.clashing,
            **{name: value for name, value in tuning.items() if name != "layout"},
        )


class _Left(NamedTuple):
    """Where a run stood when a message broke it off."""

    next_index: int
    elements: int
    at_message: int


class ClashWatch:
    """Tells two senders that share a stream id from one sender that restarts or loses samples.

    One sender never returns to a run that it has left, and never restarts again and again at a rising index.
    """

    def __init__(self) -> None:
        self.clashes = 0
        self._left: deque[_Left] = deque(maxlen=REMEMBERED_RUNS)
        self._restart_indices: deque[int] = deque(maxlen=RISING_RESTARTS - 1)  # The newest that rose in a row.
        self._messages = self._break_at_message = self._clash_until_message = 0
        self._went_back = False  # At the newest break.
        self._patience_messages = LEAST_PATIENCE_MESSAGES  # Grows to span the turns of a slow second sender.

    @property
    def clashing(self) -> bool:
        return self._messages < self._clash_until_message

    def explains(self, header: Header, next_index: int) -> bool:
        """Tell whether a message that breaks the current run comes from another sender."""
        index = header.sample_index
        if left := self._resumed(header):
            # After a restart, a loss may happen to end where the old run did.
            return index < next_index or self._messages - left.at_message <= self._patience_messages
        if index >= next_index:  # Only while the senders still take turns, or it would hide one sender's loss.
            return self.clashing and self._went_back
        rising = len(self._restart_indices) == RISING_RESTARTS - 1 and index > self._restart_indices[-1]
        return rising and self._messages - self._break_at_message <= self._patience_messages

    def follow(self) -> None:
        """Count a message that continues the current run."""
        self._messages += 1

    def break_off(self, header: Header, next_index: int, elements: int) -> bool:
        """Count a message that does not, given where that run stood. Return whether another sender explains it."""
        clash, left = self.explains(header, next_index), self._resumed(header)
        if left:
            self._left.remove(left)
        if clash:
            away_messages = self._messages - (left.at_message if left else self._break_at_message)
            held = self._patience_messages if self.clashing else LEAST_PATIENCE_MESSAGES
            self._patience_messages = max(held, 4 * away_messages)
            self._clash_until_message = self._messages + self._patience_messages
            self.clashes += 1
        self._went_back = header.sample_index < next_index
        if self._went_back:
            if self._restart_indices and header.sample_index <= self._restart_indices[-1]:
                self._restart_indices.clear()
            self._restart_indices.append(header.sample_index)
        if next_index:  # Any restart would resume a run that stood at 0.
            self._left.append(_Left(next_index, elements, self._messages))
        self._break_at_message = self._messages
        self._messages += 1
        return clash

    def _resumed(self, header: Header) -> _Left | None:
        return next((left for left in reversed(self._left) if left[:2] == (header.sample_index, header.elements)), None)
