"""Tells two senders that share a stream id from one sender that restarts or loses samples."""

from collections import deque
from typing import NamedTuple

from doastream.service.messages.header import Header

REMEMBERED_RUNS = 8
LEAST_PATIENCE_MESSAGES = 32
RISING_RESTARTS = 3


class _Left(NamedTuple):
    """Where a run stood when a message broke it off."""

    next_index: int
    elements: int
    at_message: int


class ClashWatch:
    """One sender never returns to a run that it has left, and never restarts again and again at a rising index."""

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
