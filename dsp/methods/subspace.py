"""The beam scan, MUSIC, root-MUSIC and ESPRIT. None of them models coupling."""

from collections.abc import Callable

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.methods.evidence import along
from doastream.dsp.methods.peaks import highest_peaks, summit_deg
from doastream.dsp.methods.problem import Fit, Problem

SCAN_FINER = 5


def music(problem: Problem) -> Fit:
    """Scan 1 / |noise subspaceᴴ a|², then climb each peak to its top, so that the grid adds no error."""
    projector = _noise_projector(problem)

    def height(angles_deg: Real) -> Real:
        return 1 / np.maximum(along(projector, problem.responses(angles_deg)), 1e-12)

    return _summits(problem, height)


def beam_scan(problem: Problem) -> Fit:
    """Scan the conventional beam's power, aᴴ R a, and climb each peak likewise."""
    return _summits(problem, lambda angles_deg: along(problem.covariance, problem.responses(angles_deg)))


def _summits(problem: Problem, height: Callable[[Real], Real]) -> Fit:
    grid_deg = problem.grid_deg(SCAN_FINER)
    spectrum = height(grid_deg)
    angles_deg = [summit_deg(problem, grid_deg, peak, height) for peak in highest_peaks(problem, spectrum)]
    return Fit(np.array(angles_deg), grid_deg, spectrum)


def root_music(problem: Problem) -> Fit:
    """Take the roots of MUSIC's denominator that lie nearest the unit circle."""
    projector = _noise_projector(problem)
    roots = np.roots([projector.trace(lag) for lag in range(problem.elements - 1, -problem.elements, -1)])
    # Roots come in pairs, z and 1 / conj(z). Without noise a pair meets on the circle, and rounding can put both
    # on one side of it, so each root that is taken removes its partner by distance.
    taken = []
    for _ in range(problem.sources):
        nearest = np.argmin(np.abs(np.abs(roots) - 1))
        taken.append(roots[nearest])
        roots = np.delete(roots, nearest)
        roots = roots[np.argsort(np.abs(roots * taken[-1].conj() - 1))[1:]]
    return Fit(problem.angles_deg_of(np.array(taken)))


def esprit(problem: Problem) -> Fit:
    """Total-least-squares ESPRIT on the two subarrays that are one element apart."""
    signal = signal_subspace(problem)
    pair = np.hstack([signal[:-1], signal[1:]])
    least = np.linalg.eigh(pair.conj().T @ pair)[1][:, : problem.sources]
    rotation = -least[: problem.sources] @ np.linalg.pinv(least[problem.sources :])
    return Fit(problem.angles_deg_of(np.asarray(np.linalg.eigvals(rotation), np.complex128)))


def signal_subspace(problem: Problem) -> Complex:
    return np.asarray(np.linalg.eigh(problem.covariance)[1][:, -problem.sources :])


def _noise_projector(problem: Problem) -> Complex:
    signal = signal_subspace(problem)
    return np.eye(problem.elements) - signal @ signal.conj().T
