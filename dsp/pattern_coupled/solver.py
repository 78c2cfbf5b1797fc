"""Pattern-coupled sparse Bayesian learning: Y = A X + N, where the rows of X that matter come in clusters."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg
import scipy.ndimage

from doastream.dsp.array import Complex, Real


@dataclass(frozen=True, eq=False)
class Solution:
    mean: Complex  # μ, shape (cells, columns).
    noise_power: float
    iterations: int
    converged: bool


def solve(
    dictionary: Complex,
    measurements: Complex,
    grid_shape: tuple[int, ...],
    noise_bounds: tuple[float, float],
    *,
    beta: float = 1.0,
    tolerance: float = 1e-5,
    min_iterations: int = 5,
    max_iterations: int = 200,
) -> Solution:
    """Return the posterior mean of X, with its prior learned by expectation-maximisation.

    Every column of X has the same prior. A cell's precision is α + β Σ α over the cells next to it, so a cell can
    be large only where its neighbours may be.

    Args:
        dictionary: A, shape (rows, cells), with the cells of the grid in C order.
        measurements: Y, shape (rows, columns), in white noise.
        grid_shape: The grid, with any number of dimensions.
        noise_bounds: The least and the most that the noise power may be. It starts between them.
        beta: β, from 0 to 1. At 0 this is ordinary sparse Bayesian learning.
        tolerance: Stop once |μ - previous μ|² is at most this share of |μ|².
    """
    if not 0 <= beta <= 1:
        raise ValueError(f"beta must be from 0 to 1, got {beta}")
    stencil = beta * scipy.ndimage.generate_binary_structure(len(grid_shape), 1).astype(np.float64)
    stencil[(1,) * len(grid_shape)] = 1

    def with_neighbours(values: Real) -> Real:
        return np.asarray(scipy.ndimage.convolve(values.reshape(grid_shape), stencil, mode="constant").ravel())

    rows, cells = dictionary.shape
    dictionary = np.asfortranarray(dictionary)
    variance = np.full(cells, rows * np.mean(np.abs(measurements) ** 2) / np.linalg.norm(dictionary) ** 2)
    noise_power = float(np.sqrt(noise_bounds[0] * noise_bounds[1]))
    mean = np.zeros((cells, measurements.shape[1]), np.complex128)
    for iteration in range(1, max_iterations + 1):
        previous = mean
        mean, determined = posterior(dictionary, measurements, variance, noise_power)
        energy = np.mean(np.abs(mean) ** 2, axis=1) + variance * (1 - determined)
        variance = 1 / with_neighbours(1 / with_neighbours(energy))
        residual_power = np.mean(np.abs(measurements - dictionary @ mean) ** 2)
        noise_power = float(np.clip(residual_power + noise_power * determined.sum() / rows, *noise_bounds))
        if iteration >= min_iterations and np.linalg.norm(mean - previous) ** 2 <= tolerance * np.vdot(mean, mean).real:
            return Solution(mean, noise_power, iteration, converged=True)
    return Solution(mean, noise_power, max_iterations, converged=False)


def posterior(dictionary: Complex, measurements: Complex, variance: Real, noise_power: float) -> tuple[Complex, Real]:
    """Return μ, and 1 - diag Σ / variance: how far the data fix each cell, from 0 to 1.

    There are far fewer rows than cells, so this factors S = σ² I + A diag(variance) Aᴴ and never forms Σ.
    """
    deviation = np.sqrt(variance)
    scaled = dictionary * deviation
    covariance = scipy.linalg.blas.zherk(1.0, scaled, lower=True) + noise_power * np.eye(len(scaled))
    factor = scipy.linalg.cholesky(covariance, lower=True, check_finite=False)
    whitener = scipy.linalg.lapack.ztrtri(factor, lower=True)[0]
    whitened = scipy.linalg.blas.ztrmm(1.0, whitener, scaled, lower=True, overwrite_b=True)
    mean = deviation[:, None] * ((whitener @ measurements).conj().T @ whitened).conj().T
    return mean, np.minimum(np.vecdot(whitened.T, whitened.T).real, 1)
