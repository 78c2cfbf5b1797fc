"""What becomes of a band's DC offset: it is removed where it can be, and flagged until then."""

import numpy as np

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.dc_offset import DcOffset, DcWatch
from doastream.dsp.hop_sum import HopSum

REVIEW_HOPS = 100


class DcRemoval:
    """For a known sample rate."""

    def __init__(self, elements: int) -> None:
        self._offset, self._watch = DcOffset(elements), DcWatch(elements)

    def take(self, hop: HopSum, effective_count: float, elapsed_s: float) -> tuple[Complex64, bool]:
        """Return the hop's Σ x xᴴ, and whether it may still hold an offset."""
        mean, count = hop.mean, hop.count
        self._offset.update(mean, hop.power, count, elapsed_s)
        if self._offset.settled:
            return hop.take(self._offset.mean), False
        scatter = hop.take(np.zeros_like(mean))
        return scatter, self._watch.update(scatter, mean, count, effective_count)


class DcWarning:
    """For an unknown rate. Radar returns and channel estimates come that way, and their mean is the signal."""

    def __init__(self, elements: int) -> None:
        self._first_watch, self._hops, self._found = DcWatch(elements), 0, False
        self._no_offset = np.zeros(elements, np.complex128)
        self._since_review: tuple[Complex64, Complex, int, float] | None = None

    def take(self, hop: HopSum, effective_count: float, elapsed_s: float) -> tuple[Complex64, bool]:
        mean, count = hop.mean, hop.count
        scatter = hop.take(self._no_offset)
        self._hops += 1
        if self._hops <= REVIEW_HOPS:
            self._found = self._first_watch.update(scatter, mean, count, effective_count)
        else:
            self._review(scatter, count * mean, count, effective_count)
        return scatter, self._found

    def _review(self, scatter: Complex64, total: Complex, count: int, effective_count: float) -> None:
        """Judge each stretch afresh and only once: a verdict costs as much as many hops, and an offset may go."""
        if held := self._since_review:
            scatter, total = held[0] + scatter, held[1] + total
            count, effective_count = held[2] + count, held[3] + effective_count
        self._since_review = (scatter, total, count, effective_count)
        if self._hops % REVIEW_HOPS == 0:
            self._found = DcWatch(len(total)).update(scatter, total / count, count, effective_count)
            self._since_review = None
