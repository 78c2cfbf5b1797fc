"""What the estimators return. Arrays have no single truth value, so none of these can be compared with ==."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Real
from doastream.dsp.flags import Flag


class Estimate(NamedTuple):  # One is made for every window, and a frozen dataclass takes three times as long.
    """The sources in one window, by ascending angle, and the coupling that they were fitted with."""

    angles_deg: Real  # (sources,): the azimuth, or on a line the cone angle.
    angle_std_deg: Real
    snr_db: Real  # Per element, before coupling.
    range_wavelengths: Real  # inf in the far field.
    range_std_wavelengths: Real  # inf in the far field.
    coupling: Complex  # (taps,): of the middle element to itself, which is 1, and to each further neighbour.
    coupling_std: Real  # Of each complex tap: the root of the summed variances of its two parts.
    noise_power: float  # Per element, in the input's units squared.
    misfit: float = 0.0  # The share of the sources' power that the model does not explain.
    flags: tuple[Flag, ...] = ()  # Those of every source, and those of the whole window.
    excluded_channels: tuple[int, ...] = ()
    width_deg: Real | None = None  # Each source's RMS spread in angle, or None from a method that cannot measure it.
    elevations_deg: Real = np.empty(0)  # NaN where the array does not measure it.
    elevation_std_deg: Real = np.empty(0)
    source_flags: tuple[tuple[Flag, ...], ...] = ()  # Each source's reasons for doubt.


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Power against angle, in dB over the noise. A lone source peaks at its SNR plus the array's gain."""

    angles_deg: Real
    power_db: Real  # The highest over all elevations.


@dataclass(frozen=True, eq=False)
class ChannelDiagnostics:
    """Each channel in the newest window. Levels are in dB of the input's units, and always finite."""

    power_db: Real  # (elements,)
    noise_db: Real
    excluded: NDArray[np.bool_]
    threshold_snr_db: float  # The SNR per element at which a new source is reported.


class CouplingKind(StrEnum):
    BANDED = "banded"
    IMPEDANCE = "impedance"


@dataclass(frozen=True, eq=False)
class PooledCoupling:
    """All that a tracker has learned about the coupling: enough to start another where it left off.

    The parameters are the real and imaginary parts of each of the model's coefficients in turn. Those of the banded
    model are taps 1, 2, and so on.
    """

    taps: int  # One more than the coefficients in use, so that it counts c[0].
    information: Real  # (parameters, parameters): the inverse covariance that the data has given.
    information_mean: Real  # (parameters,): `information` times the mean.
    snapshots: float  # How many went into it.
    model: CouplingKind = CouplingKind.BANDED


class CouplingState(StrEnum):
    LEARNING = "learning"
    SETTLED = "settled"
    DRIFTING = "drifting"
    CHANGED = "changed"


@dataclass(frozen=True, eq=False)
class CouplingDiagnostics:
    """The pooled coupling, and what it does to the array. Every number is finite."""

    state: CouplingState
    coupling: Complex  # (taps,)
    coupling_std: Real
    magnitude_db: Real
    magnitude_std_db: Real
    phase_deg: Real
    phase_std_deg: Real
    determined: float  # From 0 (only the prior) to 1: how well the sources so far fix the worst mix of taps.
    gain_angles_deg: Real  # (angles,)
    gain_db: Real  # The coupled gain at each of those angles.
    blind_angles_deg: Real  # The deepest point of each dip below -10 dB.
    condition_number: float  # Of the coupling matrix.
    misfit: float  # Of the newest window, as in `Estimate`.
    misfit_without_coupling: float
    history_snapshots: Real  # (entries,): how many snapshots had been pooled at each entry, oldest first.
    history: Complex  # (entries, taps)
    model: CouplingKind  # The one that the evidence has chosen.
