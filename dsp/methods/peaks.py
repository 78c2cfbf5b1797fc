"""Reading angles from a spectrum."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

from doastream.dsp.array import Real
from doastream.dsp.methods.problem import Problem


def highest_peaks(problem: Problem, spectrum: Real) -> NDArray[np.intp]:
    """Return the indices of the highest local maxima: one for each source, if there are that many."""
    padded = np.pad(spectrum, 1, "wrap" if problem.wraps else "constant")
    peaks = np.flatnonzero((spectrum > padded[:-2]) & (spectrum >= padded[2:]))
    return peaks[np.argsort(-spectrum[peaks])[: problem.sources]]


def peak_centres_deg(problem: Problem, grid_deg: Real, power: Real) -> Real:
    """Return the centre of each high peak of a sparse spectrum.

    A source between two points of a fixed grid is shared between them, so the highest point alone would be up to
    half a step off. The shares are linear in amplitude.
    """
    around = highest_peaks(problem, power)[:, None] + np.arange(3)
    amplitude = np.pad(np.sqrt(power), 1)[around]
    return np.asarray(np.average(np.pad(grid_deg, 1)[around], axis=1, weights=amplitude))


def summit_deg(problem: Problem, grid_deg: Real, peak: int, height: Callable[[Real], Real]) -> float:
    """Return the angle between a peak's two neighbours at which `height` is greatest."""
    edges_deg = np.r_[problem.field_deg[0], grid_deg, problem.field_deg[1]]
    return float(minimize_scalar(lambda angle: -height(np.array([angle]))[0], bounds=edges_deg[[peak, peak + 2]]).x)
