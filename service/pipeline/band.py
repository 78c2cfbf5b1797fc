"""One band of a stream, whole or a sub-band, while its hop is being summed."""

from concurrent.futures import Executor

import numpy as np

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.hop_sum import HopSum, Parts
from doastream.dsp.sampling import effective_share
from doastream.dsp.steady_wave import SteadyWave, WaveFinder
from doastream.dsp.subbands import BandFilter
from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.dc import DcRemoval, DcWarning
from doastream.service.pipeline.settings import StreamSettings, Subband

PROBE_SNAPSHOTS = 256
PROBE_INTERVAL_SNAPSHOTS = 8192  # The noise's correlation in time changes slowly, so short hops share a measurement.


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
