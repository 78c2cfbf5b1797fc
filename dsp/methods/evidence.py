"""The parts of the cost log det S + tr(S⁻¹ R) that every sparse Bayesian method needs."""

from dataclasses import dataclass

import numpy as np

from doastream.dsp.array import Complex, Real, coupling_matrix

MAX_ITERATIONS = 1000
TOLERANCE = 1e-4
LEAST_POWER = 1e-30  # Empty cells decay without end, and subnormal numbers are slow.


@dataclass(frozen=True, eq=False)
class Evidence:
    """With these two matrices, every posterior moment follows from the covariance, without the snapshots."""

    noise_power: float
    inverse: Complex  # S⁻¹
    whitened: Complex  # S⁻¹ R S⁻¹

    @classmethod
    def of(cls, covariance: Complex, signal_covariance: Complex, noise_power: float) -> "Evidence":
        inverse = np.asarray(np.linalg.inv(signal_covariance + noise_power * np.eye(len(covariance))), np.complex128)
        return cls(noise_power, inverse, inverse @ covariance @ inverse)

    @property
    def excess(self) -> Complex:
        """S⁻¹ (R - S) S⁻¹: what the data holds and the model does not."""
        return self.whitened - self.inverse

    def next_noise_power(self) -> float:
        """Return Eq. 29 with M for N: the mean of |y - D μ|² + tr(Σ Dᴴ D) per element."""
        return self.noise_power + self.noise_power**2 * float(self.excess.diagonal().real.mean())


def noise_outside(covariance: Complex, responses: Complex) -> float:
    """Return the mean power in the directions that the active responses do not span.

    This takes the place of Eq. 30. On a full grid, a little power in every cell looks exactly like noise, so the EM
    update drifts, and a moving grid then stops short of the sources.
    """
    basis = np.asarray(np.linalg.qr(responses)[0], np.complex128)
    return float((covariance.trace().real - along(covariance, basis).sum()) / (len(basis) - basis.shape[1]))


def settled(powers: Real, previous: Real) -> bool:
    """Return step 7 of Algorithm 1."""
    return bool(np.linalg.norm(powers - previous) < TOLERANCE * np.linalg.norm(previous))


def tap_patterns(taps: int, elements: int) -> Complex:
    """Return the matrices W of Eq. 7, shape (taps, M, M), for which C = Σ c[l] W[l]."""
    return np.array([coupling_matrix(only, elements) for only in np.eye(taps)])


def along(matrix: Complex, responses: Complex) -> Real:
    """Return aᴴ X a for each column a of `responses`, where X is Hermitian."""
    return np.asarray(np.vecdot(responses.T, responses.T @ matrix.T).real)
