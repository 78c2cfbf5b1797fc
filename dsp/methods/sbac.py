"""Sparse Bayesian array calibration: one power per angle, with the coupling matrix as a parameter of the model."""

import numpy as np

from doastream.dsp.array import Complex, Real, coupling_matrix
from doastream.dsp.methods.evidence import LEAST_POWER, MAX_ITERATIONS, Evidence, along, settled, tap_patterns
from doastream.dsp.methods.peaks import highest_peaks, summit_deg
from doastream.dsp.methods.problem import Fit, Problem

# The noise is held high at first. Otherwise, at a high SNR, many cells explain the coupling before the taps can.
STARTING_NOISE_POWER = 0.3
NOISE_RELEASE = 0.97  # Per iteration.


def sbac(problem: Problem) -> Fit:
    """Learn the powers, the noise and the taps on a fixed grid, then search round each peak."""
    grid_deg = problem.grid_deg()
    plain = problem.responses(grid_deg)
    patterns = tap_patterns(problem.taps, problem.elements)
    coupling = np.eye(problem.taps, dtype=np.complex128)[0]
    powers = np.full(len(grid_deg), 1 / len(grid_deg))
    noise_power = problem.noise_power
    iterations, converged = 0, False
    while not converged and iterations < MAX_ITERATIONS:
        matrix = coupling_matrix(coupling, problem.elements)
        coupled = matrix @ plain
        cross = (coupled * powers) @ plain.conj().T  # C A Γ Aᴴ
        evidence = Evidence.of(problem.covariance, cross @ matrix.conj(), noise_power)
        # The uncoupled field is f = A x. The taps that minimise E|y - C f|² follow from E[f fᴴ] and E[y fᴴ].
        field = (plain * powers) @ plain.conj().T + cross.conj().T @ evidence.excess @ cross
        coupling = _least_squares_taps(patterns, field, problem.covariance @ evidence.inverse @ cross)
        held_noise_power = STARTING_NOISE_POWER * NOISE_RELEASE**iterations
        noise_power = max(evidence.next_noise_power(), held_noise_power)
        growth = np.sqrt(along(evidence.whitened, coupled) / along(evidence.inverse, coupled))
        previous, powers = powers, np.maximum(powers * growth * abs(coupling[0]) ** 2, LEAST_POWER)
        coupling = coupling / coupling[0]
        iterations, converged = iterations + 1, noise_power > held_noise_power and settled(powers, previous)

    matrix = coupling_matrix(coupling, problem.elements)
    angles_deg = [
        _best_angle_deg(problem, matrix, powers, noise_power, peak) for peak in highest_peaks(problem, powers)
    ]
    return Fit(np.array(angles_deg), grid_deg, powers, coupling, iterations=iterations, converged=converged)


def _least_squares_taps(patterns: Complex, field: Complex, received_by_field: Complex) -> Complex:
    flat = patterns.reshape(len(patterns), -1)
    normal = flat @ (patterns @ field).reshape(flat.shape).T
    return np.asarray(np.linalg.solve(normal, flat @ received_by_field.ravel()))


def _best_angle_deg(problem: Problem, matrix: Complex, powers: Real, noise_power: float, peak: int) -> float:
    """Return the one angle that best takes the place of a peak and its two neighbours."""
    grid_deg = problem.grid_deg()
    near = np.abs(np.arange(len(grid_deg)) - peak) <= 1
    others = matrix @ problem.responses(grid_deg[~near])
    evidence = Evidence.of(problem.covariance, (others * powers[~near]) @ others.conj().T, noise_power)

    def height(angles_deg: Real) -> Real:
        trials = matrix @ problem.responses(angles_deg)
        return along(evidence.whitened, trials) / along(evidence.inverse, trials)

    return summit_deg(problem, grid_deg, peak, height)
