"""Algorithm 1's steps against the paper's equations, written out densely on the snapshots."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

from doastream.dsp.methods import block_sbl
from doastream.dsp.methods.evidence import tap_patterns

ELEMENTS, TAPS, BLOCKS, SNAPSHOTS, NOISE_POWER = 8, 3, 12, 20, 0.4


def q_matrix(step):
    """Eq. 8, for the response whose phase step is `step`."""
    index = np.arange(ELEMENTS)
    return np.column_stack([(abs(index[:, None] - index) == lag) @ step**index for lag in range(TAPS)])


@pytest.fixture(scope="module")
def paper():
    rng = np.random.default_rng(3)
    y, root = (rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in ((ELEMENTS, SNAPSHOTS), (TAPS, TAPS)))
    steps = np.exp(-1j * np.linspace(-2.9, 2.8, BLOCKS))
    y += 5 * np.outer(q_matrix(steps[4] * np.exp(0.03j)) @ root[:, 0], rng.normal(size=SNAPSHOTS))
    gamma, b = rng.uniform(0.01, 0.1, BLOCKS), root @ root.conj().T
    gamma[4] = 10
    d = np.hstack([q_matrix(step) for step in steps])
    prior = scipy.linalg.block_diag(*(power * b for power in gamma))
    sigma = np.linalg.inv(np.linalg.inv(prior) + d.conj().T @ d / NOISE_POWER)  # Eq. 16
    mu = sigma @ d.conj().T @ y / NOISE_POWER  # Eq. 17
    blocks = d.T.reshape(BLOCKS, TAPS, ELEMENTS)
    posterior = block_sbl.Posterior.of(y @ y.conj().T / SNAPSHOTS, blocks, gamma, b, NOISE_POWER)
    t = NOISE_POWER * np.eye(ELEMENTS) + d @ prior @ d.conj().T  # Eq. 15
    return SimpleNamespace(y=y, d=d, b=b, t=t, sigma=sigma, mu=mu, steps=steps, blocks=blocks, posterior=posterior)


@pytest.mark.parametrize("block", [0, 4, 11])
def test_the_moments_and_both_power_updates(paper, block):
    own = slice(block * TAPS, (block + 1) * TAPS)
    outer = paper.mu[own] @ paper.mu[own].conj().T / SNAPSHOTS
    q, inverse_b = paper.d[:, own], np.linalg.inv(paper.b)

    eq_27 = np.trace(inverse_b @ (paper.sigma[own, own] + outer)).real / TAPS
    eq_37 = np.sqrt(np.trace(inverse_b @ outer) / np.trace(q.conj().T @ np.linalg.inv(paper.t) @ q @ paper.b)).real

    np.testing.assert_allclose(paper.posterior.second_moment[block], paper.sigma[own, own] + outer, rtol=1e-7)
    assert block_sbl.em_update(paper.posterior)[block] == pytest.approx(eq_27)
    assert block_sbl.bound_update(paper.posterior)[block] == pytest.approx(eq_37)


def expected_residual(paper, d):
    """Eq. 38, without its factor."""
    return np.linalg.norm(paper.y - d @ paper.mu) ** 2 / SNAPSHOTS + np.trace(d @ paper.sigma @ d.conj().T).real


def test_the_noise_update(paper):
    assert paper.posterior.evidence.next_noise_power() == pytest.approx(expected_residual(paper, paper.d) / ELEMENTS)


def test_the_refinement_is_the_root_nearest_the_circle_and_lowers_eq_38(paper):
    def residual_at(turn):
        d = paper.d.copy()
        d[:, 4 * TAPS : 5 * TAPS] = q_matrix(paper.steps[4] / turn)
        return expected_residual(paper, d)

    patterns = tap_patterns(TAPS, ELEMENTS)
    coefficients = block_sbl.refinement_polynomials(paper.posterior, patterns, paper.blocks, np.array([4]))
    roots = np.roots(coefficients[0, ::-1])
    turn = block_sbl.roots_next_to_one(coefficients)[0]

    slope = (residual_at(np.exp(1e-6j)) - residual_at(np.exp(-1e-6j))) / 2e-6
    assert 2 * coefficients.sum().imag == pytest.approx(slope, rel=1e-4)
    assert len(roots) == ELEMENTS - 1
    assert np.angle(turn) == pytest.approx(np.angle(roots[np.argmin(abs(abs(roots) - 1))]), rel=1e-6)
    assert residual_at(turn) < residual_at(1)
