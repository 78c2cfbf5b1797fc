"""What the search and the kernels hand each other. Nothing here is changed once it has been made.

A direction is a vector (u, v, w) on the array's own axes. Stacks of vectors over the elements are stored as rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Complex64, Indices, Real

Table = NDArray[Any]  # Of one of the record types below.

SOURCE = np.dtype(
    [
        # The model.
        ("u", "f8"),
        ("v", "f8"),
        ("w", "f8"),
        ("curvature", "f8"),  # 1 / range in wavelengths.
        ("angles", "i8"),  # How many are free: 1 on a line or along the horizon, and otherwise 2.
        ("near", "i8"),  # 1 if the curvature is free.
        ("orders", "i8"),  # Columns for each polarisation: 1 for a point, and more for a spread.
        ("spread_u", "f8"),  # The unit vector along which it is spread.
        ("spread_v", "f8"),
        ("spread_w", "f8"),
        # What the search knows of it.
        ("wanted", "i8"),  # 1 if it is one of the count that the caller gave.
        ("established", "i8"),  # 1 if an earlier window held it.
        ("doubts", "i8"),  # Flags that stand until the next review, as bits.
        ("noise_colour", "f8"),  # The noise from its direction, over the mean.
        ("array_variances", "f8", 3),  # What the coupling's uncertainty adds to `variances`.
        ("anchor_u", "f8"),  # Where it was when the windows began to be summed.
        ("anchor_v", "f8"),
        # What the last fit measured.
        ("support", "f8"),  # -log of the chance that noise or misfit would look like it, in nats.
        ("tested_level", "f8"),  # Its waveform's power over the noise in it, when `support` was last worked out.
        ("level", "f8"),  # The power that only it explains, over the noise in one beam.
        ("misfit", "f8"),  # The share of its power that its response leaves unexplained.
        ("width", "f8"),  # Its RMS spread, as a direction cosine.
        ("variances", "f8", 3),  # Of its first angle, its second, and its curvature.
        ("covariance", "f8"),  # Of its two angles.
        ("direction_std", "f8"),  # As a direction cosine, on the less certain axis.
        ("curvature_std", "f8"),
    ]
)

BEARING = np.dtype(
    [
        ("angle_deg", "f8"),
        ("angle_std_deg", "f8"),
        ("elevation_deg", "f8"),
        ("elevation_std_deg", "f8"),
        ("snr_db", "f8"),
        ("range_wavelengths", "f8"),
        ("range_std_wavelengths", "f8"),
        ("width_deg", "f8"),
        ("flags", "i8"),  # Bit i stands for the i-th of `bearings.FLAGS`.
    ]
)


class Weighting(NamedTuple):
    """What each channel is multiplied by. Both are 0 on one that is left out."""

    samples: Real  # What makes its noise equal to the others'.
    responses: Real  # The same, less any part that undoes the channel's own gain.


class Window(NamedTuple):
    """A sample covariance with each channel weighted, and scaled to a mean power of 1."""

    covariance: Complex64  # R, (elements, elements)
    weights: Real  # Of the responses.
    live: int  # How many channels are in.
    snapshots: float  # T: how many independent snapshots it is worth.
    unit: float  # What the weighted scatter was divided by.
    noise_unit: float  # What turns σ² into the channels' mean noise in the scatter.


class Aperture(NamedTuple):
    """An array's geometry and the caller's sector, as the kernels need them."""

    elements: Real  # (5, elements): u, v and w in wavelengths, the squared radius, and the polarisation.
    lobes: Real  # (lobes, 2): offsets in u and v that leave the response unchanged.
    sites: Indices  # (elements,): each one's place in the box of lags.
    cells: Real  # (5, cells): the u, v and w that a scan looks towards, and their row and column in its FFT.
    twiddles: Complex64  # exp(-j 2π i / n), for the longer side n of the FFT.
    constants: Table  # One record of `APERTURE_CONSTANTS`. An array crosses into a kernel faster than many numbers.


APERTURE_CONSTANTS = np.dtype(
    [
        ("dimensions", "i8"),
        ("polarisations", "i8"),
        ("axes", "f8", (3, 3)),  # u, v and w as rows, in x, y and z.
        ("beamwidth", "f8"),
        ("greatest_curvature", "f8"),
        ("log_looks", "f8"),  # The log of how many independent directions a scan tries.
        ("period_u", "f8"),
        ("period_v", "f8"),
        ("extent_u", "i8"),  # Of the lattice, in sites.
        ("extent_v", "i8"),
        ("extent_w", "i8"),
        ("in_order", "i8"),  # 1 if each element's site is one before the last one's, as on a uniform line.
        ("layer_step", "f8"),  # In wavelengths.
        ("cells_u", "i8"),
        ("cells_v", "i8"),
        ("centre_u", "f8"),  # Of the sector.
        ("centre_v", "f8"),
        ("azimuth_centre", "f8"),  # These four are in radians.
        ("azimuth_reach", "f8"),
        ("elevation_centre", "f8"),
        ("elevation_reach", "f8"),
        ("least_lobe_gain", "f8"),  # Of a grating lobe that is flagged, over the reported direction's, as a ratio of w.
        ("counted", "i8"),  # 1 if the caller gave the count of sources.
    ]
)


class Model(NamedTuple):
    sources: Table
    correlated: bool  # Whether the sources' waveforms may be correlated, as those of multipath are.
    coefficients: Complex  # z
    coupling: Complex64  # C, in the storage of `window.multiply`.


class Freedom(NamedTuple):
    """How the coupling may move in a fit. With no matrices, it is held still.

    The parameters are the real and imaginary parts of each coefficient in turn. Matrices beyond the model's
    coefficients are measured but never moved, so that the evidence for them can build up.
    """

    matrices: Complex64  # W, (count, elements, width)
    inverted: bool  # C is the inverse of I + Σ z W, and not that sum itself.
    precision: Real  # Of the Gaussian prior on the parameters that move.
    mean: Real


class Solution(NamedTuple):
    """A model at its nearest minimum, and all that the search asks of it."""

    sources: Table
    coefficients: Complex
    coupling: Complex64
    bearings: Table  # Of the sources that are reported, by ascending angle.
    information: Real  # What this window alone says of the coupling's parameters, whatever the directions are.
    information_mean: Real  # `information` times their mean.
    basis: Complex  # Q: orthonormal rows that span the responses.
    explained: Complex  # F: the response that follows each column's waveform, less those of the columns before it.
    summary: Table  # One record of `SUMMARY`.


class Summary(NamedTuple):
    """A solution's numbers."""

    cost: float  # -log evidence in nats, tempered by the misfit, before the price of the model's parts.
    noise: float  # σ², in the window's units.
    noise_power: float  # The channels' mean, in the scatter's units.
    inflation: float  # How many times more than noise alone the residual is that follows the waveforms.
    excess_sigmas: float  # How surely there is such a residual.
    free_dimensions: float  # Of that residual, over all the sources: those that the parameters cannot fit.
    misfit: float  # Its share of the sources' power.
    correlation_support: float  # In nats, for the most surely correlated pair of sources.
    least_support: float  # Of any source.
    least_level: float
    uneven_sigmas: float  # How surely the channels' noises differ.
    moved_sigmas: float  # How far the source that has moved most is from its anchor.
    peak_cell: int  # The scan's best candidate with a waveform of its own.
    peak_level: float
    peak_support: float
    echo_cell: int  # Its best candidate with the waveform of a source held.
    echo_support: float
    converged: int


SUMMARY = np.dtype(list(Summary.__annotations__.items()))


class Limits(NamedTuple):
    """The summaries within which a warm window needs no review."""

    peak_support: float  # A peak calls for one if it is over this, and over either of the next two.
    peak_level: float
    peak_share: float  # Of the weakest source's level.
    least_support: float
    misfit: float
    least_correlation: float
    most_correlation: float
