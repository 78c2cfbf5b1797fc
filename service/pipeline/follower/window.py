"""The newest hops of one run."""

from collections import deque
from typing import NamedTuple

from msgspec import Struct

from doastream.dsp.array import Complex64
from doastream.dsp.flags import Flag
from doastream.service.messages.hop import Hop, HopHeader

RUN_GROWTH = 4  # Each size of run is this many of the size below, so they add a third to the hops' memory.


class Run(Struct, eq=False):
    """The sum of some hops in a row."""

    hops: int
    scatter: Complex64
    count: int
    effective_count: float
    flags: frozenset[Flag]

    def __add__(self, other: "Run") -> "Run":
        return Run(
            self.hops + other.hops,
            self.scatter + other.scatter,
            self.count + other.count,
            self.effective_count + other.effective_count,
            self.flags | other.flags,
        )


class WindowSum(NamedTuple):
    whole: Run
    early: Complex64 | None  # Over the first half of the hops.
    new_count: int  # In no earlier sum.


class Window:
    """It never subtracts the oldest hop, which would leave a loud burst's rounding behind for ever.

    It keeps the sums of runs of 4, 16, 64... hops instead, so that a long window takes only a few more additions.
    """

    def __init__(self, hops: int) -> None:
        self.headers: deque[HopHeader] = deque()
        self.snapshots = 0
        self._runs: deque[list[Run]] = deque()  # Those that start at each hop, shortest first.
        self._length, self._longest_hop, self._new_count, self._added = hops, 0, 0, 0

    def continues_with(self, header: HopHeader) -> bool:
        if not self.headers:
            return False
        last = self.headers[-1]
        return header.run == last.run and header.seq == last.seq + 1 and header.sample_index > last.sample_index

    def add(self, hop: Hop, scatter: Complex64) -> None:
        """Add a hop, with its scatter as arranged for the array."""
        header, run = hop.header, Run(1, scatter, hop.count, hop.effective_count, frozenset(hop.header.flags))
        self.headers.append(header)
        self._runs.append([run])
        self._new_count += run.count
        self._added += 1
        self._longest_hop, stop = max(self._longest_hop, header.snapshots), header.sample_index + header.snapshots
        # A shut gate makes no hops, and must not stretch the window.
        while len(self._runs) > self._length or stop - self.headers[0].sample_index > self._length * self._longest_hop:
            self.headers.popleft()
            self._runs.popleft()
        self.snapshots = stop - self.headers[0].sample_index
        held, size = len(self._runs), RUN_GROWTH
        while size <= held // 2 and self._added % size == 0:
            self._runs[-size].append(self._sum(held - size, held))
            size *= RUN_GROWTH

    def take_sum(self) -> WindowSum:
        held = len(self._runs)
        whole = self._sum(held // 2, held)
        early = self._sum(0, held // 2) if held > 1 else None
        whole = early + whole if early else whole
        new_count, self._new_count = min(self._new_count, whole.count), 0
        return WindowSum(whole, early.scatter if early else None, new_count)

    def _sum(self, start: int, stop: int) -> Run:
        total = None
        while start < stop:
            for run in reversed(self._runs[start]):
                if run.hops <= stop - start:
                    break
            total, start = total + run if total else run, start + run.hops
        assert total
        return total
