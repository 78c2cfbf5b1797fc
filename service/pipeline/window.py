"""The newest hops of one run."""

from collections import deque
from dataclasses import dataclass

from doastream.dsp.array import Complex64
from doastream.dsp.flags import Flag
from doastream.service.messages.hop import Hop


@dataclass(eq=False, slots=True)
class WindowSum:
    scatter: Complex64
    early: Complex64 | None  # Over the first half of the hops.
    count: int
    new_count: int  # In no earlier sum.
    effective_count: float
    flags: set[Flag]


class Window:
    def __init__(self, hops: int) -> None:
        self.hops: deque[Hop] = deque(maxlen=hops)
        self._length, self._longest_hop, self._new_count = hops, 0, 0

    @property
    def snapshots(self) -> int:
        return self.hops[-1].header.sample_index + self.hops[-1].snapshots - self.hops[0].header.sample_index

    def continues_with(self, hop: Hop) -> bool:
        if not self.hops:
            return False
        last, header = self.hops[-1].header, hop.header
        return header.run == last.run and header.seq == last.seq + 1 and header.sample_index > last.sample_index

    def add(self, hop: Hop) -> None:
        self.hops.append(hop)
        self._new_count += hop.count
        self._longest_hop = max(self._longest_hop, hop.snapshots)
        # A shut gate makes no hops, and must not stretch the window.
        while self.snapshots > self._length * self._longest_hop:
            self.hops.popleft()

    def take_sum(self) -> WindowSum:
        """Add the hops afresh: subtracting the oldest would leave a loud burst's rounding behind for ever."""
        scatter, early, count, effective_count, flags = None, None, 0, 0.0, set[Flag]()
        for index, hop in enumerate(self.hops):
            if index == len(self.hops) // 2:
                early = scatter
            scatter = hop.scatter if scatter is None else scatter + hop.scatter
            count += hop.count
            effective_count += hop.effective_count
            flags.update(hop.header.flags)
        assert scatter is not None
        new_count, self._new_count = min(self._new_count, count), 0
        return WindowSum(scatter, early, count, new_count, effective_count, flags)
