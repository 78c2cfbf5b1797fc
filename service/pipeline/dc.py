"""What becomes of a band's DC offset: it is removed where it can be, and flagged until then."""

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.dc_offset import DcOffset, DcWatch
from doastream.dsp.hop_sum import HopSum

REVIEW_HOPS = 100


class DcRemoval:
    """For a known sample rate."""

    def __init__(self, elements: int) -> None:
        self._offset, self._watch = DcOffset(elements), DcWatch(elements)

    def take(self, hop: HopSum, effective_count: float, elapsed_s: float) -> tuple[Complex64, bool]:
        """Return the hop's Σ x xᴴ, and whether it may still hold an offset."""
        (mean, power), count = hop.moments(), hop.count
        self._offset.update(mean, power, count, elapsed_s)
        if self._offset.settled:
            return hop.take(self._offset.mean), False
        scatter = hop.take(np.zeros_like(mean))
        self._watch.add(scatter, mean, count, effective_count)
        return scatter, self._watch.found()


class DcWarning:
    """For an unknown rate. Radar returns and channel estimates come that way, and their mean is the signal."""

    def __init__(self, elements: int) -> None:
        self._watch, self._hops, self._found = DcWatch(elements), 0, False
        self._no_offset = np.zeros(elements, np.complex128)

    def take(self, hop: HopSum, effective_count: float, elapsed_s: float) -> tuple[Complex64, bool]:
        """Judge each stretch after the first only at its end: a verdict costs many hops' time, and an offset may go."""
        (mean, _), count = hop.moments(), hop.count
        scatter = hop.take(self._no_offset)
        self._watch.add(scatter, mean, count, effective_count)
        self._hops += 1
        if self._hops % REVIEW_HOPS == 0:
            self._found, self._watch = self._watch.found(), DcWatch(len(mean))
        elif self._hops < REVIEW_HOPS:
            self._found = self._watch.found()
        return scatter, self._found
