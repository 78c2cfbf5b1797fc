"""What becomes of a band's mean: a wave is kept, and an offset is removed where it can be and flagged until then."""

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.dc_offset import DcOffset, DcWatch
from doastream.dsp.hop_sum import HopSum
from doastream.dsp.steady_wave import FindWave, SteadyWave

REVIEW_HOPS = 100
WAVE_REVIEW_S = 0.1


class DcRemoval:
    """For a known sample rate."""

    def __init__(self, elements: int) -> None:
        self._offset, self._watch = DcOffset(elements), DcWatch(elements)
        self._wave: SteadyWave | None = None
        self._until_review_s = 0.0

    def take(self, hop: HopSum, effective_count: float, elapsed_s: float, find: FindWave) -> tuple[Complex64, bool]:
        """Return the hop's Σ x xᴴ, and whether it may still hold an offset."""
        (mean, power), count, offset = hop.moments(), hop.count, self._offset
        if self._wave and offset.has_lost(mean, self._wave.common_offset):
            offset.forget()
            self._wave = None
        to_subtract = offset.to_subtract(mean, hop.covariance(offset.stride), count, effective_count)
        offset.update(mean, power, count, elapsed_s)
        if not offset.settled:
            scatter = hop.take(np.zeros_like(mean))
            self._watch.add(scatter, mean, count, effective_count)
            return scatter, self._watch.found(find)
        self._until_review_s -= elapsed_s
        if self._until_review_s <= 0:
            self._wave, self._until_review_s = find(offset.mean) if offset.beyond_chance else None, WAVE_REVIEW_S
        if self._wave:
            return hop.take(np.full_like(mean, self._wave.common_offset)), not self._wave.certain
        return hop.take(to_subtract), False


class DcWarning:
    """For an unknown rate. Radar returns and channel estimates come that way, and their mean is the signal."""

    def __init__(self, elements: int) -> None:
        self._watch, self._hops, self._found = DcWatch(elements), 0, False
        self._no_offset = np.zeros(elements, np.complex128)

    def take(self, hop: HopSum, effective_count: float, elapsed_s: float, find: FindWave) -> tuple[Complex64, bool]:
        """Judge each stretch after the first only at its end: a verdict costs many hops' time, and an offset may go."""
        (mean, _), count = hop.moments(), hop.count
        scatter = hop.take(self._no_offset)
        self._watch.add(scatter, mean, count, effective_count)
        self._hops += 1
        if self._hops % REVIEW_HOPS == 0:
            self._found, self._watch = self._watch.found(find), DcWatch(len(mean))
        elif self._hops < REVIEW_HOPS:
            self._found = self._watch.found(find)
        return scatter, self._found
