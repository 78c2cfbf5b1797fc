"""Fairness between streams: their queue of hops, bounded in bytes and in delay, and their turns at a process's time."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, KeysView
from typing import Generic, TypeVar

from doastream.service.pipeline.settings import parent_stream

Item = TypeVar("Item")

MOST_BYTES = 64 << 20
OVERHEAD_BYTES = 2048  # Python's objects for one item, which outweigh a small array's hop.


class Backlog(Generic[Item]):
    """Each item leaves exactly once and in its stream's order: by `take`, or through `skip`.

    A stream and its sub-bands count as one, so that having many earns neither more turns nor more room.
    """

    def __init__(self, skip: Callable[[Item], None], max_delay_s: float, most_bytes: int = MOST_BYTES) -> None:
        self._skip, self._max_delay_s, self._most_bytes = skip, max_delay_s, most_bytes
        # By parent and then by stream, both in the order of their turns. None is empty.
        self._queues: dict[str, dict[str, deque[tuple[float, int, Item]]]] = {}
        self._bytes: Counter[str] = Counter()  # By parent.
        self._total_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._queues)

    @property
    def parents(self) -> KeysView[str]:
        """The streams that have items, or whose sub-bands have."""
        return self._queues.keys()

    def add(self, stream: str, item: Item, size_bytes: int) -> None:
        """Queue an item. When there is no room, the stream that holds the most loses its oldest."""
        size_bytes, parent = size_bytes + OVERHEAD_BYTES, parent_stream(stream)
        self._queues.setdefault(parent, {}).setdefault(stream, deque()).append((time.monotonic(), size_bytes, item))
        self._bytes[parent] += size_bytes
        self._total_bytes += size_bytes
        while self._total_bytes > self._most_bytes:
            bands = self._queues[max(self._bytes, key=self._bytes.__getitem__)]
            # Of equally long queues, the one whose turn is furthest off loses, so that every band gets its turn.
            self._skip(self._pop(max(reversed(bands), key=lambda band: len(bands[band]))))

    def take(self, parent: str | None = None) -> Item:
        """Return the oldest item of this parent or the next or, if that has waited too long, the newest."""
        parent = parent or next(iter(self._queues))
        bands = self._queues[parent] = self._queues.pop(parent)
        stream = next(iter(bands))
        queue = bands[stream] = bands.pop(stream)
        if time.monotonic() - queue[0][0] > self._max_delay_s:
            while len(queue) > 1:
                self._skip(self._pop(stream))
        return self._pop(stream)

    def discard(self, unwanted: Callable[[str], bool]) -> None:
        """Drop whole streams, without calling `skip`."""
        for stream, queue in [entry for bands in self._queues.values() for entry in bands.items()]:
            while queue and unwanted(stream):
                self._pop(stream)

    def _pop(self, stream: str) -> Item:
        bands = self._queues[parent := parent_stream(stream)]
        _, size_bytes, item = bands[stream].popleft()
        self._bytes[parent] -= size_bytes
        self._total_bytes -= size_bytes
        if not bands[stream]:
            del bands[stream]
        if not bands:
            del self._queues[parent], self._bytes[parent]
        return item


class Turns:
    """The stream that has had the least time goes next, so a costly one waits while cheap ones catch up."""

    def __init__(self) -> None:
        self._had_s: dict[str, float] = {}
        self._level_s = 0.0  # What the last one to go had had. A stream saves up no time by being idle.

    def choose(self, waiting: Iterable[str]) -> str:
        """Of equals, the first goes."""
        stream = min(waiting, key=self._had)
        self._level_s = self._had(stream)
        return stream

    def charge(self, stream: str, spent_s: float) -> None:
        self._had_s[stream] = self._had(stream) + spent_s

    def forget(self, stream: str) -> None:
        self._had_s.pop(stream, None)

    def _had(self, stream: str) -> float:
        return max(self._had_s.get(stream, 0.0), self._level_s)
