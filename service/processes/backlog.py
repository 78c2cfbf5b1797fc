"""The one kind of queue in the service: fair between streams, and bounded in bytes and in delay."""

import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

MOST_BYTES = 64 << 20
OVERHEAD_BYTES = 2048  # Python's objects for one item, which outweigh a small array's hop.


class Backlog(Generic[Item]):
    """Streams take turns. Each item leaves exactly once and in its stream's order: by `take`, or through `skip`."""

    def __init__(self, skip: Callable[[Item], None], max_delay_s: float, most_bytes: int = MOST_BYTES) -> None:
        self._skip, self._max_delay_s, self._most_bytes = skip, max_delay_s, most_bytes
        self._queues: dict[str, deque[tuple[float, int, Item]]] = {}  # In the order of their turns; none is empty.
        self._bytes: dict[str, int] = {}
        self._total_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._queues)

    def add(self, stream: str, item: Item, size_bytes: int) -> None:
        """Queue an item. When there is no room, the stream that holds the most loses its oldest."""
        size_bytes += OVERHEAD_BYTES
        self._queues.setdefault(stream, deque()).append((time.monotonic(), size_bytes, item))
        self._bytes[stream] = self._bytes.get(stream, 0) + size_bytes
        self._total_bytes += size_bytes
        while self._total_bytes > self._most_bytes:
            self._skip(self._pop(max(self._bytes, key=self._bytes.__getitem__)))

    def take(self) -> Item:
        """Return the next stream's oldest item or, if that has waited too long, its newest."""
        stream = next(iter(self._queues))
        queue = self._queues[stream] = self._queues.pop(stream)
        if time.monotonic() - queue[0][0] > self._max_delay_s:
            while len(queue) > 1:
                self._skip(self._pop(stream))
        return self._pop(stream)

    def discard(self, unwanted: Callable[[str], bool]) -> None:
        """Drop whole streams, without calling `skip`."""
        for stream in [stream for stream in self._queues if unwanted(stream)]:
            while stream in self._queues:
                self._pop(stream)

    def _pop(self, stream: str) -> Item:
        _, size_bytes, item = self._queues[stream].popleft()
        self._bytes[stream] -= size_bytes
        self._total_bytes -= size_bytes
        if not self._queues[stream]:
            del self._queues[stream], self._bytes[stream]
        return item
