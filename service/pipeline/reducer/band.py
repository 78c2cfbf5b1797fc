"""One band of a stream, whole or a sub-band, while its hop is being summed.

A wave in its mean is kept. An offset is removed where it can be, and flagged until then.
"""

from concurrent.futures import Executor

import numpy as np

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.dc_offset import DcOffset, DcWatch
from doastream.dsp.hop_sum import HopSum, Parts
from doastream.dsp.sampling import effective_share
from doastream.dsp.steady_wave import FindWave, SteadyWave, WaveFinder
from doastream.dsp.subbands import BandFilter
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.settings import StreamSettings, Subband

PROBE_SNAPSHOTS = 256
PROBE_INTERVAL_SNAPSHOTS = 8192  # The noise's correlation in time changes slowly, so short hops share a measurement.
REVIEW_HOPS = 100
WAVE_REVIEW_S = 0.1


class Band:
    def __init__(
        self,
        settings: StreamSettings,
        span: Span,
        rate_hz: float | None,
        part: Subband | None,
        pool: Executor | None,
        threads: int,
    ) -> None:
        self.span, elements = span, span.inputs
        self._settings = settings
        self._waves: WaveFinder | None = None  # Made once there is a mean to explain.
        self._filter = None
        if part and rate_hz:
            offset_hz = -part.offset_hz if settings.invert_iq else part.offset_hz
            self._filter = BandFilter(elements, offset_hz, part.bandwidth_hz, rate_hz)
        # A band without DC keeps its mean, because decimation folds some other frequency onto 0 Hz.
        has_dc = settings.remove_dc and (self._filter is None or self._filter.passes_dc)
        self._dc = (DcRemoval if rate_hz else DcWarning)(elements) if has_dc else None
        self._no_offset = np.zeros(elements, np.complex128)
        self.sum = HopSum(elements, pool, threads)
        self._probe = np.empty((PROBE_SNAPSHOTS, 2 * elements), np.float32)
        self._share, self._until_probe = 1.0, 0

    def describe(self, settings: StreamSettings) -> None:
        """Take up settings that describe the array anew, and choose the same signal."""
        self._settings, self._waves = settings, None

    def interrupt(self) -> None:
        """Note that the next snapshot does not follow the last."""
        if self._filter:
            self._filter.restart()

    def add(self, parts: Parts) -> None:
        if self._filter:
            parts = self._filter.feed(parts)
        if self._until_probe <= 0 and (held := self.sum.count) < PROBE_SNAPSHOTS:
            self._probe[held : held + len(parts)] = parts[: PROBE_SNAPSHOTS - held]
        self.sum.add(parts)

    def take(self, elapsed_s: float) -> tuple[Complex64, float, bool]:
        """Close the hop. Return its Σ x xᴴ, its effective count, and whether it may still hold a DC offset."""
        if not (count := self.sum.count):
            return self.sum.take(self._no_offset), 1.0, False
        if self._until_probe <= 0:
            # One snapshot has nothing to tell, and its layout would have the kernel compiled again in mid-stream.
            self._share = effective_share(self._probe[:count].view(np.complex64).T) if count > 1 else 1.0
            self._until_probe = PROBE_INTERVAL_SNAPSHOTS
        self._until_probe -= max(count, PROBE_SNAPSHOTS)
        effective_count = max(count * self._share, 1.0)
        if self._dc is None:
            return self.sum.take(self._no_offset), effective_count, False
        scatter, holds_dc = self._dc.take(self.sum, effective_count, elapsed_s, self._find_wave)
        return scatter, effective_count, holds_dc

    def _find_wave(self, mean: Complex) -> SteadyWave | None:
        self._waves = self._waves or WaveFinder(*Array(self._settings, self.span).input_responses())
        return self._waves.find(mean)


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
