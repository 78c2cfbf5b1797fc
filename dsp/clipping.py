"""Finds clipping at any level, from samples that pile up at their extreme.

A signal's values thin out towards its extreme, and a periodic one visits each as often as the next. Only a limiter
makes the outermost value far more common than the one inside it. Each I and each Q has two such ends.
"""

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.compiled import kernel, scalar_routine
from doastream.dsp.hop_sum import Parts

PILE_RATIO = 6  # A quantised sine lingers at its peak, and reaches 4.8 as it leaves it for the first time.
PILE_MARGIN = 16  # Against chance.
LEAST_LEVELS = 8  # A signal that spans fewer steps has no tail to judge by.
# After both, the extremes are forgotten, so that one glitch does not hide a lower limit for ever.
MEMORY_HOPS, MEMORY_SNAPSHOTS = 100, 2**14
_ROW_VALUES, _CHUNK_ROWS = 256, 64

# What is kept for each end. The lower ends are negated, so that both are maxima.
_OUTER, _OUTER_COUNT, _INNER, _INNER_COUNT, _REACHED, _PILED = range(6)
_Ends = NDArray[np.float64]  # (2, parts, 6)
_Bars = NDArray[np.float32]  # (2, parts): what a value must reach to change an end.


class ClipWatch:
    """Its verdicts do not depend on how the samples are cut."""

    def __init__(self, elements: int) -> None:
        parts = 2 * elements
        self._ends = np.zeros((2, parts, 6))
        self._bars = np.empty((2, parts), np.float32)
        self._forget()

    def add(self, parts: Parts) -> None:
        self._snapshots += len(parts)
        _follow_ends(parts, self._ends, self._bars)

    def take(self) -> bool:
        """Return whether a sample of the hop that ends here lies on a pile."""
        clipped = _reached_a_pile(self._ends, self._bars)
        self._hops += 1
        if self._hops >= MEMORY_HOPS and self._snapshots >= MEMORY_SNAPSHOTS:
            self._forget()
        return clipped

    def _forget(self) -> None:
        """Keep only the piles that are still growing."""
        self._ends[self._ends[..., _PILED] == 0] = -np.inf, 0, -np.inf, 0, 0, 0
        self._ends[..., _PILED] = 0
        self._bars[:] = -np.inf
        self._hops = self._snapshots = 0


@kernel
def _follow_ends(parts: Parts, ends: _Ends, bars: _Bars) -> None:
    """Vector registers find each part's range in a chunk. Only a part that reaches a bar is read value by value."""
    values, width = parts.reshape(-1), parts.shape[1]
    row = width * max(_ROW_VALUES // width, 1)  # Several snapshots, so that even a small array fills the registers.
    high, low, reaching = np.empty(row, parts.dtype), np.empty(row, parts.dtype), np.zeros(width, np.bool_)
    for start in range(0, len(values), _CHUNK_ROWS * row):
        chunk = values[start : start + _CHUNK_ROWS * row]
        used = min(row, len(chunk))
        for index in range(used):
            high[index] = low[index] = chunk[index]
        for first in range(row, len(chunk), row):
            line = chunk[first : first + row]
            for index in range(len(line)):
                value, highest, lowest = line[index], high[index], low[index]
                high[index], low[index] = value if value > highest else highest, value if value < lowest else lowest
        for first in range(0, used, width):
            highs, lows = high[first : first + width], low[first : first + width]
            for part in range(width):
                reaching[part] |= (highs[part] >= bars[0, part]) | (-np.float32(lows[part]) >= bars[1, part])
        for part in range(width):
            if reaching[part]:
                reaching[part] = False
                for index in range(part, len(chunk), width):
                    level = np.float32(chunk[index])
                    if level >= bars[0, part]:
                        _count(level, 0, part, ends, bars)
                    if -level >= bars[1, part]:
                        _count(-level, 1, part, ends, bars)


@scalar_routine
def _count(level: np.float32, side: int, part: int, ends: _Ends, bars: _Bars) -> None:
    end = ends[side, part]
    if level > end[_OUTER]:
        end[_INNER], end[_INNER_COUNT] = end[_OUTER], end[_OUTER_COUNT]
        end[_OUTER], end[_OUTER_COUNT], end[_REACHED] = level, 1, 1
    elif level == end[_OUTER]:
        end[_OUTER_COUNT], end[_REACHED] = end[_OUTER_COUNT] + 1, 1
    elif level > end[_INNER]:
        end[_INNER], end[_INNER_COUNT] = level, 1
    elif level == end[_INNER]:
        end[_INNER_COUNT] += 1
    # On a pile, or a dead channel, the rest of the hop has nothing to add but a new extreme.
    settled = end[_REACHED] and _is_pile(end)
    bars[side, part] = np.nextafter(np.float32(end[_OUTER]), np.float32(np.inf)) if settled else end[_INNER]


@scalar_routine
def _is_pile(end: NDArray[np.float64]) -> bool:
    return bool(end[_OUTER_COUNT] >= PILE_MARGIN + PILE_RATIO * end[_INNER_COUNT])


@kernel
def _reached_a_pile(ends: _Ends, bars: _Bars) -> bool:
    """Judge each end alone, and the outermost of all channels together, which shows a shared limit sooner."""
    clipped, width = False, ends.shape[1]
    has_tail = np.empty(width, np.bool_)
    for side in range(2):
        own, outermost = ends[side], 0.0
        for part in range(width):
            outer, span = own[part, _OUTER], ends[0, part, _OUTER] + ends[1, part, _OUTER]
            has_tail[part] = outer > 0 and LEAST_LEVELS * (outer - own[part, _INNER]) <= span
            if has_tail[part]:
                outermost = max(outermost, outer)
        shared_count, next_level, next_count = 0.0, -np.inf, 0.0
        for part in range(width):
            if has_tail[part]:
                level, count = own[part, _OUTER], own[part, _OUTER_COUNT]
                if level == outermost:
                    shared_count += count
                    level, count = own[part, _INNER], own[part, _INNER_COUNT]
                if level >= next_level:
                    next_level, next_count = level, count + (next_count if level == next_level else 0)
        shared = shared_count >= PILE_MARGIN + PILE_RATIO * next_count
        for part in range(width):
            alone, bars[side, part] = _is_pile(own[part]), own[part, _INNER]
            if own[part, _REACHED] and has_tail[part] and (alone or (shared and own[part, _OUTER] == outermost)):
                clipped, own[part, _PILED] = True, 1
            own[part, _REACHED] = 0
    return clipped
