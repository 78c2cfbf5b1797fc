"""The fast result is ImBSBL's: the paper's equations, written out densely, hold at it."""

import numpy as np
import pytest

from doastream.dsp import Tracker
from tests.dsp.scenes import plane_waves, receive, toeplitz

COUNT = 100
PRIOR_STD = 0.5 * 0.75 ** np.arange(16)  # Of each tap after the first, as docs/method.md states it.


def block(elements, angle_deg, taps):
    """Q(θ) of Eq. 8."""
    wave = plane_waves(elements, [angle_deg])
    return np.hstack([toeplitz(only, elements) @ wave for only in np.eye(taps)])


def model_covariance(elements, angles_deg, coupling, powers, noise):
    """T of Eq. 15, with B = c cᴴ."""
    blocks = [block(elements, angle, len(coupling)) for angle in angles_deg]
    structure = np.outer(coupling, coupling.conj())
    return noise * np.eye(elements) + sum(g * q @ structure @ q.conj().T for g, q in zip(powers, blocks, strict=True))


@pytest.fixture(params=[(16, [0, 25], 0), (64, [-11.3, 3.7], 0), (64, [-11.3, -10.3, 30], 0), (64, [-11.3, 3.7], 40)])
def fitted(request):
    """A cold or a warm window's sample covariance and estimate, and the pool before it."""
    elements, angles_deg, earlier_windows = request.param
    rng, tracker = np.random.default_rng(4), Tracker(elements)
    for _ in range(earlier_windows + 1):
        pooled, snapshots = tracker.pooled, receive(rng, plane_waves(elements, angles_deg), 5, COUNT)
        result = tracker.update(snapshots)
    assert len(result.angles_deg) == len(angles_deg)
    return snapshots.astype(complex) @ snapshots.conj().T / COUNT, result, pooled


def test_eq_20_with_the_prior_is_stationary(fitted):
    covariance, result, pooled = fitted
    sources, size = len(result.angles_deg), 2 * (len(result.coupling) - 1)

    def cost(p):
        angles_deg, powers, noise, parts = p[:sources], p[sources : 2 * sources], p[2 * sources], p[2 * sources + 1 :]
        coupling = np.r_[1, parts[::2] + 1j * parts[1::2]]
        model = model_covariance(len(covariance), angles_deg, coupling, powers, noise)
        prior = np.sum(np.abs(coupling[1:] / PRIOR_STD[: size // 2]) ** 2)
        prior += parts @ (pooled.information[:size, :size] @ parts / 2 - pooled.information_mean[:size])
        return COUNT * (np.linalg.slogdet(model)[1] + np.trace(np.linalg.solve(model, covariance)).real) + prior

    powers = result.noise_power * 10 ** (result.snr_db / 10)
    found = np.r_[result.angles_deg, powers, result.noise_power, result.coupling[1:].view(float)]
    steps = 1e-4 * np.eye(len(found))

    def gradient(p):
        return np.array([cost(p + d) - cost(p - d) for d in steps]) / 2e-4

    hessian = np.array([gradient(found + d) - gradient(found) for d in steps]) / 1e-4
    decrement = gradient(found) @ np.linalg.solve(hessian, gradient(found))

    assert np.linalg.eigvalsh(hessian + hessian.T).min() > 0
    assert decrement < 0.01 * len(found)  # The minimum is within a tenth of a standard deviation, per parameter.


def test_eq_37_leaves_the_powers_unchanged(fitted):
    covariance, result, _ = fitted
    powers = result.noise_power * 10 ** (result.snr_db / 10)
    inverse = np.linalg.inv(
        model_covariance(len(covariance), result.angles_deg, result.coupling, powers, result.noise_power)
    )
    structure = np.outer(result.coupling, result.coupling.conj())

    for angle_deg, power in zip(result.angles_deg, powers, strict=True):
        q = block(len(covariance), angle_deg, len(result.coupling))
        to_mean = power * structure @ q.conj().T @ inverse  # Eq. 19: μ = Γ Dᴴ T⁻¹ y.
        energy = np.trace(np.linalg.pinv(structure) @ to_mean @ covariance @ to_mean.conj().T).real
        updated = np.sqrt(energy / np.trace(q.conj().T @ inverse @ q @ structure).real)
        assert updated == pytest.approx(power, rel=0.01)  # A tenth of the 10% that 100 snapshots can tell.
