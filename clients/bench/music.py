"""The estimator's rival: MUSIC, made as fast as SciPy allows and told how many sources there are."""

import numpy as np
from scipy.fft import fft
from scipy.linalg import eigh
from scipy.linalg.blas import cherk

from doastream.dsp.array import Complex64, Real

GRID_POINTS_PER_ELEMENT = 32
COUPLED_NEIGHBOURS = 4


def tuned_music(snapshots: Complex64, sources: int, spacing: float = 0.5) -> Real:
    """Return ascending angles in degrees, from snapshots of shape (elements, snapshots) in C order.

    Away from the array's ends a banded coupling only scales a steering vector, so leaving the outer elements out
    makes MUSIC immune to it. Only the signal subspace is solved for, and one FFT scans it.
    """
    elements = len(snapshots)
    trim = min(COUPLED_NEIGHBOURS, elements // 4)
    kept = elements - 2 * trim
    # BLAS reads the transpose without a copy. That gives the covariance's conjugate, which suits a forward FFT.
    conjugate_scatter = cherk(1.0, snapshots[trim : trim + kept].T, trans=2, lower=True)
    subspace = eigh(conjugate_scatter, subset_by_index=(kept - sources, kept - 1), check_finite=False)[1]
    points = GRID_POINTS_PER_ELEMENT * elements
    closeness = np.square(np.abs(fft(subspace.T, points))).sum(axis=0)

    rise = np.diff(closeness, prepend=closeness[-1], append=closeness[0])
    tops = np.flatnonzero((rise[:-1] > 0) & (rise[1:] <= 0))
    tops = tops[closeness[tops].argsort()[-sources:]]
    # The slope crosses zero between the middles of the two steps beside a top.
    between = rise[tops] / (rise[tops] - rise[tops + 1]) - 0.5
    grid_steps = np.where(2 * tops < points, tops, tops - points) + between
    return np.sort(np.degrees(np.arcsin(np.clip(grid_steps / (points * spacing), -1, 1))))
