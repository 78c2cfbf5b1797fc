"""The records that the fit passes around, and the memory that it keeps between windows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Complex64, Real

Records = NDArray[Any]

SOURCE = np.dtype(
    [
        ("phase_step", np.float64),  # u, in radians per element.
        ("curvature", np.float64),  # 1 / range, per wavelength.
        ("width", np.float64),  # The span of u that bandwidth or motion smears it over.
        ("level", np.float64),  # Its power over the noise, when the width was measured.
        ("near", np.bool_),  # Whether its curvature is fitted.
        ("asked_for", np.bool_),  # Whether it is one of a count that the caller gave.
        ("established", np.bool_),  # Whether an earlier window held it.
    ],
    align=True,
)

STATUS = np.dtype(
    [
        ("sources", np.int64),
        ("taps", np.int64),
        ("correlated", np.bool_),
        ("inflation", np.float64),  # Of the last window's variances, by its misfit.
        ("dismissed_innovation", np.float64),  # Scan peaks that the last search saw and turned down.
        ("dismissed_plain", np.float64),
        ("windows_to_search", np.int64),
        ("pooled_snapshots", np.float64),  # All that ever went into the pool.
        ("held_snapshots", np.float64),  # What forgetting has left of them.
        ("drifting_windows", np.float64),  # Countdowns, for which the coupling is reported as such.
        ("changed_windows", np.float64),
    ],
    align=True,
)


class Setup(NamedTuple):
    """What stays fixed for a tracker."""

    spacing: float
    sector_centre: float  # As a phase step. Of a direction's aliases, the one nearest to this is meant.
    sector_half_width: float
    sector_stated: bool
    sources: int  # 0: found from the data.
    most_sources: int
    taps: int  # 0: found from the data.
    most_taps: int
    fractional_bandwidth: float


class Window(NamedTuple):
    """One window's sample covariance R, whitened so that the noise is the same in every dimension."""

    covariance: Complex64  # (elements, elements)
    weights: Real  # (elements,); 0 leaves a channel out.
    smear: Complex  # Rows r. After the weights, each takes x to x - r rᴴ x; together they whiten wide sources' spread.
    spread: float  # The power of that spread, over the noise in one dimension.
    live: int  # Channels in use.
    power: float  # tr R.
    snapshots: float  # T, counting only those that are independent.
    unit: float  # The mean power in the input's units, which was scaled to 1.


class Model(NamedTuple):
    sources: Records  # Of SOURCE.
    coupling: Complex  # The taps in use.
    correlated: bool  # A full source covariance in place of diag γ.


class Prior(NamedTuple):
    """The pooled coupling as this window sees it, over the taps' real and imaginary parts."""

    information: Real
    information_mean: Real
    weight: float  # Below 1 where the pool already holds some of this window's samples.
    inflation: float  # The window counts for this many times less than its noise alone would say.


class Memory(NamedTuple):
    """Everything that one window leaves to the next. The kernels change it in place."""

    status: Records  # One STATUS.
    sources: Records  # Room for the most sources.
    coupling: Complex  # Room for the most taps.
    weights: Real  # (elements,)
    floor: Real  # The noise in each cell of the scan, over its mean.
    information: Real  # (2, parameters, parameters): the whole pool, then its recent part.
    information_mean: Real  # (2, parameters)
