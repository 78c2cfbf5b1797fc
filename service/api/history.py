"""Each stream's recent estimates, kept as the bytes that arrived, within one budget of memory."""

import bisect
import itertools
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

BUDGET_BYTES = 64 * 2**20  # Two thirds of it hold the page's minute of twelve sources.
JITTER_NS = 10**8  # A sender that stamps its blocks by the host's clock may step back this far without starting anew.

# Parsing every estimate would cost ten times as much. No string can hold these, because its quotes are escaped.
_CAPTURED = re.compile(rb'"time_ns":(-?\d+)')
_PUBLISHED = re.compile(rb'"published_ns":(\d+)')
_SOURCE = b'"track_id":'
_TRACK = re.compile(rb'"track_id":(\d+|null)')
_FLAGS = re.compile(rb'"flags":\[([^\]]+)')


class Entry(NamedTuple):
    number: int  # Rises with every estimate, whatever the senders do, and from one process to the next.
    time_ns: int  # Of capture, or of publication if the sender gives no time.
    json: bytes


class History:
    """The stream that holds most gives way, so a fast one uses all that is spare but cannot push out a slow one."""

    def __init__(self, budget_bytes: int = BUDGET_BYTES) -> None:
        self._budget_bytes = budget_bytes
        self._entries: dict[str, deque[Entry]] = {}
        self._bytes: dict[str, int] = {}
        self._resumed: dict[str, int] = {}  # The number of the estimate at which the sender's clock last went back.
        self._total_bytes = 0
        self._numbers = itertools.count(time.time_ns() // 1000)  # In microseconds, which JavaScript holds exactly.

    def add(self, stream: str, json: bytes) -> None:
        if stream not in self._entries:
            self._entries[stream], self._bytes[stream] = deque(), 0
        stamp = _CAPTURED.search(json) or _PUBLISHED.search(json)
        entries, entry = self._entries[stream], Entry(next(self._numbers), int(stamp[1]) if stamp else 0, json)
        if entries and entries[-1].time_ns > entry.time_ns + JITTER_NS:
            self._resumed[stream] = entry.number
        entries.append(entry)
        self._bytes[stream] += len(json)
        self._total_bytes += len(json)
        self._trim()

    def forget(self, stream: str) -> None:
        self._entries.pop(stream, None)
        self._resumed.pop(stream, None)
        self._total_bytes -= self._bytes.pop(stream, 0)

    def newest(self, stream: str) -> Entry | None:
        return next(self._newest_first(stream), None)

    def after(self, stream: str, number: int) -> list[Entry]:
        return list(itertools.takewhile(lambda entry: entry.number > number, self._newest_first(stream)))[::-1]

    def oldest_within(self, stream: str, span_s: float) -> Entry | None:
        """Return the start of the span that ends with the newest estimate, or stops short where the clock went back."""
        if not (entries := self._entries.get(stream)):
            return None
        resumed, from_ns = self._resumed.get(stream, 0), entries[-1].time_ns - round(span_s * 1e9)
        return entries[bisect.bisect(entries, False, key=lambda it: it.number >= resumed and it.time_ns >= from_ns)]

    def last(self, stream: str, span_s: float) -> list[Entry]:
        oldest = self.oldest_within(stream, span_s)
        return self.after(stream, oldest.number - 1) if oldest else []

    def _newest_first(self, stream: str) -> Iterator[Entry]:
        return reversed(self._entries.get(stream, ()))

    def _trim(self) -> None:
        while self._total_bytes > self._budget_bytes:
            largest = max(self._bytes, key=self._bytes.__getitem__)
            entries = self._entries[largest]
            if len(entries) == 1:  # Every stream keeps its newest.
                return
            # A hundredth at a time, so that most estimates need no search through the streams.
            size = sum(len(entries.popleft().json) for _ in range(1 + len(entries) // 100))
            self._bytes[largest] -= size
            self._total_bytes -= size


def representative(entries: Sequence[Entry]) -> Entry:
    """Return the newest of the estimates with the most sources, so that thinning does not hide a short burst."""
    return max(reversed(entries), key=lambda entry: entry.json.count(_SOURCE))


def thinned(entries: Iterable[Entry], rate_hz: float) -> list[Entry]:
    return [representative(period) for period in _periods(entries, rate_hz)]


def outlined(entries: Iterable[Entry], rate_hz: float) -> list[Entry]:
    """Return the newest estimate of each period, and as many more as it takes to show all its tracks and flags."""
    kept = []
    for period in _periods(entries, rate_hz):
        shown: set[object] = set()
        for entry in reversed(period):
            if not (features := _features(entry.json)) <= shown:
                shown |= features
                kept.append(entry)
    return sorted(kept)


def _features(json: bytes) -> set[object]:
    tracks = _TRACK.findall(json)
    # A source without a track shows only in the count, which also gives an empty estimate a feature.
    return {len(tracks), *tracks, *b",".join(_FLAGS.findall(json)).split(b",")}


def _periods(entries: Iterable[Entry], rate_hz: float) -> Iterator[list[Entry]]:
    period_ns = round(1e9 / rate_hz)
    return (list(period) for _, period in itertools.groupby(entries, lambda entry: entry.time_ns // period_ns))
