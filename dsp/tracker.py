"""The warm-started estimator for a stream of windows."""

import math
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp import diagnostics
from doastream.dsp.array import Complex, Complex64
from doastream.dsp.geometry import Geometry
from doastream.dsp.imbsbl.follower import Follower
from doastream.dsp.imbsbl.setup import setup_for
from doastream.dsp.options import Options, as_pair
from doastream.dsp.results import ChannelDiagnostics, CouplingDiagnostics, Estimate, PooledCoupling, Spectrum
from doastream.dsp.sampling import effective_share
from doastream.dsp.scatter import (
    as_snapshots,
    checked_scatter,
    first_half_of,
    in_single_precision,
    scatter_of,
    usable_scatter,
)


class Tracker:
    """Estimates one window after another, starting each from the last and pooling the coupling over all of them.

    Args:
        elements: The array's `Geometry`, or how many elements a uniform line has, from 2 to 1024.
        spacing: Between the elements of that line, in wavelengths.
        sources: How many to report. By default, as many as the data shows.
        sector_deg: Report only these azimuths. By default, all, each at the grating lobe nearest broadside.
        elevation_sector_deg: Report only these elevations.
        taps: The length of a uniform line's banded coupling. 1 switches coupling off, on any array. By default, the
            evidence chooses the model and its size.
        fractional_bandwidth: The band's width over its centre frequency, so that a wide source counts once.
        calibrated: Whether the channels' phases are known to be right. An array of 2 or 3 cannot check them.
        pooled: What another tracker of the same array has learned of the coupling.
    """

    def __init__(
        self,
        elements: int | Geometry,
        spacing: float = 0.5,
        *,
        sources: int | None = None,
        sector_deg: tuple[float, float] | None = None,
        elevation_sector_deg: tuple[float, float] | None = None,
        taps: int | None = None,
        fractional_bandwidth: float = 0.0,
        calibrated: bool = False,
        pooled: PooledCoupling | None = None,
    ) -> None:
        if not isinstance(elements, Geometry | Integral):
            raise ValueError(
                f"elements must be a count or a Geometry, such as Geometry(positions); got {type(elements).__name__}"
            )
        given, self.elements = (elements, elements.elements) if isinstance(elements, Geometry) else (None, elements)
        self.options = Options(
            spacing,
            sources,
            as_pair(sector_deg),
            taps,
            fractional_bandwidth,
            as_pair(elevation_sector_deg),
            calibrated,
            given,
        )
        self._follower = Follower(setup_for(self.elements, self.options), pooled)
        self.geometry = self._follower.setup.geometry
        self._effective_share = 1.0
        self._newest: diagnostics.NewestWindow | None = None

    @classmethod
    def with_options(cls, elements: int, options: Options, pooled: PooledCoupling | None = None) -> Self:
        keywords = dict(vars(options))
        return cls(keywords.pop("geometry") or elements, **keywords, pooled=pooled)

    def update(self, snapshots: ArrayLike) -> Estimate:
        """Estimate the next window, of shape (elements, snapshots), which shares no samples with the last."""
        samples = as_snapshots(snapshots, self.elements)
        scatter, count, unit = scatter_of(samples), samples.shape[1], 1.0
        effective_count = max(count * self._effective_share, 1.0)
        estimate = self._follower.follow(scatter, count, count, effective_count, unit)
        if estimate is None:
            samples, scatter, unit = usable_scatter(snapshots, samples, scatter)
            self._effective_share = effective_share(samples)
            effective_count = max(count * self._effective_share, 1.0)
            estimate = self._follower.review(
                scatter, count, count, effective_count, unit, lambda: first_half_of(samples)
            )
        self._newest = (scatter, unit / count, effective_count, estimate)
        return estimate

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
        effective_count = max(float(effective_count), 1.0)
        single, unit = self._as_scatter(scatter)
        estimate = self._follower.follow(single, count, new_count, effective_count, unit)
        if estimate is None:
            single, unit = checked_scatter(scatter, single, unit)
            estimate = self._follower.review(
                single, count, new_count, effective_count, unit, lambda: self._as_half(early, unit)
            )
        self._newest = (single, unit / count, effective_count, estimate)
        return estimate

    def restart(self) -> None:
        """Forget the sources, as after a gap, and keep the coupling."""
        self._follower.restart()

    @property
    def pooled(self) -> PooledCoupling:
        """What has been learned of the coupling, to save or to start another tracker with."""
        return self._follower.pool.saved

    def coupling_matrix(self) -> Complex:
        """Return the learned C, of shape (elements, elements). Its common scale and phase mean nothing."""
        belief = self._follower.pool.belief
        return belief.model.matrix(belief.coefficients)

    def response(self, angles_deg: ArrayLike, elevations_deg: ArrayLike = 0.0) -> Complex:
        """Return the learned steering vectors: (elements, directions), with a last axis of 2 if dual-polarised."""
        return np.tensordot(self.coupling_matrix(), self.geometry.steering(angles_deg, elevations_deg), 1)

    def coupling_diagnostics(self) -> CouplingDiagnostics:
        return diagnostics.of_coupling(self._newest, self._follower)

    def channel_diagnostics(self) -> ChannelDiagnostics:
        return diagnostics.of_channels(self._newest_window(), self._follower)

    def spectrum(self) -> Spectrum:
        """Return the newest window's spatial spectrum over the sector."""
        return diagnostics.spectrum(self._newest_window(), self._follower)

    def _newest_window(self) -> diagnostics.NewestWindow:
        if self._newest is None:
            raise ValueError("the tracker has not seen a window yet; call update first")
        return self._newest

    def _as_half(self, early: ArrayLike | None, unit: float) -> Complex64 | None:
        if early is None:
            return None
        half, own_unit = self._as_scatter(early)
        return half * (own_unit / unit)

    def _as_scatter(self, scatter: ArrayLike) -> tuple[Complex64, float]:
        matrix = np.asarray(scatter)
        if matrix.shape != (self.elements, self.elements):
            raise ValueError(f"scatter must have shape ({self.elements}, {self.elements}), got {matrix.shape}")
        if matrix.dtype != np.complex64:
            return in_single_precision(np.tril(matrix), "scatter")
        return (matrix if matrix.flags.carray else np.array(matrix, order="C")), 1.0
