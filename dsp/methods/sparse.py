"""The two sparse solvers that are not Bayesian: MFOCUSS and orthogonal matching pursuit. Neither models coupling."""

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex
from doastream.dsp.methods.evidence import LEAST_POWER, MAX_ITERATIONS, Evidence, along, settled
from doastream.dsp.methods.peaks import peak_centres_deg
from doastream.dsp.methods.problem import Fit, Problem

DIVERSITY_EXPONENT = 0.8  # p of the penalty Σ |row|^p.
PURSUIT_FINER = 20  # A pursuit cannot share a source between grid points, and a fine grid costs it little.


def mfocuss(problem: Problem) -> Fit:
    """Regularised M-FOCUSS: least squares, reweighted by each row's power."""
    grid_deg = problem.grid_deg()
    responses = problem.responses(grid_deg)
    powers = np.full(len(grid_deg), 1 / len(grid_deg))
    # M times the weight of a cell that holds only noise, which is about the least that empties such cells.
    regulariser = problem.elements * (problem.noise_power / problem.elements) ** (1 - DIVERSITY_EXPONENT / 2)
    iterations, converged = 0, False
    while not converged and iterations < MAX_ITERATIONS:
        weights = powers ** (1 - DIVERSITY_EXPONENT / 2)
        evidence = Evidence.of(problem.covariance, (responses * weights) @ responses.conj().T, regulariser)
        previous, powers = powers, np.maximum(weights**2 * along(evidence.whitened, responses), LEAST_POWER)
        iterations, converged = iterations + 1, settled(powers, previous)
    angles_deg = peak_centres_deg(problem, grid_deg, powers)
    return Fit(angles_deg, grid_deg, powers, iterations=iterations, converged=converged)


def omp(problem: Problem) -> Fit:
    """Simultaneous OMP, for as many steps as there are sources."""
    grid_deg = problem.grid_deg(PURSUIT_FINER)
    support, weights = pursue(problem.responses(grid_deg), problem.equivalent_snapshots(), problem.sources)
    spectrum = np.zeros(len(grid_deg))
    spectrum[support] = np.mean(np.abs(weights) ** 2, axis=1)
    return Fit(grid_deg[support], grid_deg, spectrum, iterations=len(support))


def simultaneous_omp(dictionary: Complex, measurements: Complex, noise_power: float) -> Complex:
    """Return a row-sparse X with `measurements` ≈ `dictionary` X, adding rows until only noise is left."""
    support, weights = pursue(dictionary, measurements, len(dictionary) // 2, noise_power)
    solution = np.zeros((dictionary.shape[1], measurements.shape[1]), np.complex128)
    solution[support] = weights
    return solution


def pursue(
    dictionary: Complex, measurements: Complex, most: int, residual_power: float = 0.0
) -> tuple[NDArray[np.intp], Complex]:
    """Return the columns that simultaneous OMP picks, and their least-squares weights.

    It stops at `most` columns, or sooner once the residual's mean power is down to `residual_power`.
    """
    matched = (dictionary / np.linalg.norm(dictionary, axis=0)).conj().T
    basis = np.empty((len(dictionary), 0), np.complex128)
    residual = measurements
    support: list[int] = []
    while len(support) < most and np.mean(np.abs(residual) ** 2) > residual_power:
        support.append(int(np.argmax(np.linalg.norm(matched @ residual, axis=1))))
        fresh = dictionary[:, support[-1]] - basis @ (basis.conj().T @ dictionary[:, support[-1]])
        basis = np.column_stack([basis, fresh / np.linalg.norm(fresh)])
        residual = measurements - basis @ (basis.conj().T @ measurements)
    weights = np.linalg.lstsq(dictionary[:, support], measurements)[0]
    return np.array(support, np.intp), np.asarray(weights)
