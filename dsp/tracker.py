"""The warm-started estimator for a stream of windows."""

import functools
import math
from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp import diagnostics
from doastream.dsp.array import Complex, Complex64
from doastream.dsp.compiled import compiling_short_loops, without_type_checks
from doastream.dsp.doubts import doubt_of
from doastream.dsp.flags import Flag
from doastream.dsp.imbsbl import report, update
from doastream.dsp.imbsbl.fft import fft_turns
from doastream.dsp.imbsbl.memory import fresh_memory, pooled_in, setup_for
from doastream.dsp.options import Options
from doastream.dsp.results import ChannelDiagnostics, CouplingDiagnostics, Estimate, PooledCoupling, Spectrum
from doastream.dsp.sampling import effective_share
from doastream.dsp.scatter import as_snapshots, in_single_precision, scatter_of

_NO_SCATTER = np.empty((0, 0), np.complex64)
_HISTORY_ENTRIES = 256


class Tracker:
    """Estimates one window after another, starting each from the last and pooling the coupling over all of them.

    Args:
        elements: How many the array has, from 2 to 1024.
        spacing: Between elements, in wavelengths.
        sources: How many to report. By default, as many as the data shows.
        sector_deg: Report only these angles. By default, the widest sector without grating lobes.
        taps: The length of the coupling vector, so 1 switches coupling off. By default, chosen from the evidence.
        fractional_bandwidth: The band's width over its centre frequency, so that a wide source counts once.
        pooled: What another tracker of the same array has learned of the coupling.
    """

    def __init__(
        self,
        elements: int,
        spacing: float = 0.5,
        *,
        sources: int | None = None,
        sector_deg: tuple[float, float] | None = None,
        taps: int | None = None,
        fractional_bandwidth: float = 0.0,
        pooled: PooledCoupling | None = None,
    ) -> None:
        self.elements = elements
        self.options = Options(spacing, sources, sector_deg, taps, fractional_bandwidth)
        self.options.check_against(elements)
        self._setup = setup_for(elements, self.options)
        self._memory = fresh_memory(elements, self._setup, pooled)
        self._turns = fft_turns(elements)
        self._report_shape = (report.ROWS, max(self._setup.most_sources, self._setup.most_taps, report.SUMMARY_SIZE))
        self._effective_share = 1.0
        self._doubt_bits = 0  # Of the last review. They stand until the next.
        self._newest: diagnostics.NewestWindow | None = None
        self._history: deque[tuple[float, Complex]] = deque(maxlen=_HISTORY_ENTRIES)

    def update(self, snapshots: ArrayLike) -> Estimate:
        """Estimate the next window, of shape (elements, snapshots), which shares no samples with the last."""
        samples = as_snapshots(snapshots, self.elements)
        scatter, count = scatter_of(samples), samples.shape[1]
        estimate = self._follow(scatter, count, count, count * self._effective_share)
        if estimate is not None:
            return estimate
        unit = 1.0
        if not _is_usable(scatter):
            samples, amplitude = in_single_precision(snapshots, "snapshots")
            scatter, unit = scatter_of(samples), amplitude**2
        self._effective_share = effective_share(samples)
        early = scatter_of(samples[:, : count // 2]) if count > 1 else _NO_SCATTER
        return self._review(scatter, early, count, count, count * self._effective_share, unit)

    def update_covariance(
        self,
        scatter: ArrayLike,
        count: int,
        *,
        new_count: int | None = None,
        effective_count: float | None = None,
        early: ArrayLike | None = None,
    ) -> Estimate:
        """Estimate the next window from Σ x xᴴ, of which only the lower triangle is read.

        Args:
            scatter: The sum over the window's snapshots, not their mean. Diagnostics read it again later.
            count: How many snapshots that is.
            new_count: How many of them were in no earlier window. By default, all.
            effective_count: How many independent snapshots they are worth. By default, all.
            early: The same sum over about the first half of the window. It tells a moving source from a close pair.
        """
        new_count = count if new_count is None else new_count
        effective_count = count if effective_count is None else effective_count
        if not (0 <= new_count <= count and 0 < effective_count <= count < math.inf):
            raise ValueError(
                f"count must be positive, and at least new_count and effective_count; "
                f"got {count}, {new_count} and {effective_count}"
            )
        single, unit = self._as_scatter(scatter)
        estimate = self._follow(single, count, new_count, effective_count, unit)
        if estimate is not None:
            return estimate
        if not _is_usable(single) or not np.isfinite(single).all():
            single, unit = in_single_precision(np.tril(scatter), "scatter")
        if (single.diagonal().real < 0).any():
            raise ValueError("scatter must be a sum of x xᴴ, but its diagonal holds a negative power")
        first_half = _NO_SCATTER if early is None else self._as_scatter(early)[0]
        return self._review(single, first_half, count, new_count, effective_count, unit)

    def restart(self) -> None:
        """Forget the sources, as after a gap, and keep the coupling."""
        status = self._memory.status[0]
        status["sources"] = status["windows_to_search"] = 0

    @property
    def pooled(self) -> PooledCoupling:
        """What has been learned of the coupling, to save or to start another tracker with."""
        return pooled_in(self._memory)

    def coupling_diagnostics(self) -> CouplingDiagnostics:
        return diagnostics.of_coupling(self._newest, self._setup, self._memory, self._history)

    def channel_diagnostics(self) -> ChannelDiagnostics:
        return diagnostics.of_channels(self._newest_window(), self._setup, self._memory)

    def spectrum(self) -> Spectrum:
        """Return the newest window's spatial spectrum over the sector."""
        return diagnostics.spectrum(self._newest_window(), self.options, self._setup, self._memory)

    def _newest_window(self) -> diagnostics.NewestWindow:
        if self._newest is None:
            raise ValueError("the tracker has not seen a window yet; call update first")
        return self._newest

    def _as_scatter(self, scatter: ArrayLike) -> tuple[Complex64, float]:
        matrix = np.asarray(scatter)
        if matrix.shape != (self.elements, self.elements):
            raise ValueError(f"scatter must have shape ({self.elements}, {self.elements}), got {matrix.shape}")
        if matrix.dtype != np.complex64:
            return in_single_precision(np.tril(matrix), "scatter")
        return (matrix if matrix.flags.carray else np.array(matrix, order="C")), 1.0

    def _follow(
        self, scatter: Complex64, count: int, new_count: int, effective_count: float, unit: float = 1.0
    ) -> Estimate | None:
        out, effective_count = np.empty(self._report_shape), max(float(effective_count), 1.0)
        effective_new = effective_count * new_count / count
        if _follow_kernel()(scatter, effective_count, effective_new, self._setup, self._memory, self._turns, out):
            return self._estimate(out, scatter, count, effective_count, unit)
        return None

    def _review(
        self, scatter: Complex64, early: Complex64, count: int, new_count: int, effective_count: float, unit: float
    ) -> Estimate:
        out, effective_count = np.empty(self._report_shape), max(float(effective_count), 1.0)
        effective_new = effective_count * new_count / count
        update.review(scatter, early, effective_count, effective_new, self._setup, self._memory, self._turns, out)
        self._doubt_bits = 0
        if doubt := doubt_of(out, scatter, early, effective_count, self._setup, self._memory):
            self._doubt_bits, status = 1 << report.FLAGS.index(doubt), self._memory.status[0]
            status["windows_to_search"] = min(status["windows_to_search"], update.DOUBTFUL_REVIEW_WINDOWS)
        estimate = self._estimate(out, scatter, count, effective_count, unit)
        self._history.append((float(self._memory.status["pooled_snapshots"][0]), estimate.coupling))
        return estimate

    def _estimate(
        self, out: report.Report, scatter: Complex64, count: int, effective_count: float, unit: float
    ) -> Estimate:
        sources, taps, noise_sum, misfit, flag_bits = out[report.SUMMARY, : report.SUMMARY_SIZE].tolist()
        sources, taps, flags = int(sources), int(taps), _flags(int(flag_bits) | self._doubt_bits)
        estimate = Estimate(
            out[report.ANGLE_DEG, :sources],
            out[report.ANGLE_STD_DEG, :sources],
            out[report.SNR_DB, :sources],
            out[report.RANGE, :sources],
            out[report.RANGE_STD, :sources],
            self._memory.coupling[:taps].copy(),
            out[report.TAP_STD, :taps],
            noise_sum * unit / count,
            misfit,
            flags,
            tuple(np.flatnonzero(self._memory.weights == 0).tolist()) if flags and Flag.DEAD_CHANNEL in flags else (),
        )
        self._newest = (scatter, unit / count, effective_count, estimate)
        return estimate


@functools.cache
def _follow_kernel() -> Callable[..., bool]:
    setup = setup_for(2, Options())
    shared = (1.0, 1.0, setup, fresh_memory(2, setup, None), fft_turns(2), np.empty((2, 2)))
    with compiling_short_loops("Compiling the estimator. This takes up to a minute, and only the first time."):
        without_type_checks(update.review, _NO_SCATTER, _NO_SCATTER, *shared)  # Compiled here, but called with checks.
        return without_type_checks(update.follow, _NO_SCATTER, *shared)


@functools.cache
def _flags(bits: int) -> tuple[Flag, ...]:
    return tuple(flag for index, flag in enumerate(report.FLAGS) if bits >> index & 1)


def _is_usable(scatter: Complex64) -> bool:
    """Return whether single precision held the powers without overflow or underflow."""
    return bool(1e-22 < scatter.diagonal().real.max() < 1e32)
