"""Each stream's recent estimates, kept as the bytes that arrived, within one budget of memory."""

import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

BUDGET_BYTES = 32 * 2**20  # Shared equally, so that a fast stream cannot push out a slow one.

# Parsing every estimate would cost ten times as much. No string can hold these, because its quotes are escaped.
_CAPTURED = re.compile(rb'"time_ns":(-?\d+)')
_PUBLISHED = re.compile(rb'"published_ns":(\d+)')
_NO_SOURCE = b'"sources":[]'


class Entry(NamedTuple):
    number: int  # Rises with every estimate, whatever the clocks and the senders do.
    time_ns: int  # Of capture, or of publication if the sender gives no time.
    json: bytes


class History:
    def __init__(self, budget_bytes: int = BUDGET_BYTES) -> None:
        self._budget_bytes = budget_bytes
        self._entries: dict[str, deque[Entry]] = {}
        self._bytes: dict[str, int] = {}
        self._numbers = itertools.count()

    def add(self, stream: str, json: bytes) -> None:
        if stream not in self._entries:
            self._entries[stream], self._bytes[stream] = deque(), 0
            for other in self._entries:  # A silent stream must give up its larger share too.
                self._trim(other)
        stamp = _CAPTURED.search(json) or _PUBLISHED.search(json)
        self._entries[stream].append(Entry(next(self._numbers), int(stamp[1]) if stamp else 0, json))
        self._bytes[stream] += len(json)
        self._trim(stream)

    def forget(self, stream: str) -> None:
        self._entries.pop(stream, None)
        self._bytes.pop(stream, None)

    def newest(self, stream: str) -> Entry | None:
        return next(self._newest_first(stream), None)

    def after(self, stream: str, number: int) -> list[Entry]:
        return list(itertools.takewhile(lambda entry: entry.number > number, self._newest_first(stream)))[::-1]

    def last(self, stream: str, span_s: float) -> list[Entry]:
        """Return the span that ends with the newest estimate. It stops short where the sender's clock went back."""
        end_ns = newest.time_ns if (newest := self.newest(stream)) else 0
        within = itertools.takewhile(
            lambda entry: 0 <= end_ns - entry.time_ns <= span_s * 1e9, self._newest_first(stream)
        )
        return list(within)[::-1]

    def _newest_first(self, stream: str) -> Iterator[Entry]:
        return reversed(self._entries.get(stream, ()))

    def _trim(self, stream: str) -> None:
        entries = self._entries[stream]
        while len(entries) > 1 and self._bytes[stream] > self._budget_bytes / len(self._entries):
            self._bytes[stream] -= len(entries.popleft().json)


def representative(entries: Sequence[Entry]) -> Entry:
    """Return the newest estimate that holds a source, if any does, so that thinning does not hide a short burst."""
    return next((entry for entry in reversed(entries) if _NO_SOURCE not in entry.json), entries[-1])


def thinned(entries: Iterable[Entry], rate_hz: float) -> list[Entry]:
    period_ns = round(1e9 / rate_hz)
    periods = itertools.groupby(entries, lambda entry: entry.time_ns // period_ns)
    return [representative(list(period)) for _, period in periods]
