"""Sparse Bayesian learning on a full grid of blocks: the ImBSBL paper's Algorithm 1, and the two methods it joins.

Equation numbers are the paper's. Its matrix T is S here, and every μ μᴴ is a mean over the snapshots.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Real
from doastream.dsp.methods.evidence import LEAST_POWER, MAX_ITERATIONS, Evidence, noise_outside, settled, tap_patterns
from doastream.dsp.methods.peaks import highest_peaks, peak_centres_deg
from doastream.dsp.methods.problem import Fit, Problem

NEWTON_STEPS = 3
STARTING_TAP_POWER = 0.1  # The paper gives no start, only that the taps are smaller than c[0].


def imbsbl_grid(problem: Problem) -> Fit:
    """Algorithm 1: a block of taps per angle, the fast update of Eq. 37, and a grid that moves."""
    return _learn(problem, problem.taps, bound_update, move_grid=True)


def bsbl(problem: Problem) -> Fit:
    """Section 3.2 of the paper: a block of taps per angle, the EM update of Eq. 27, and a fixed grid."""
    return _learn(problem, problem.taps, em_update, move_grid=False)


def rosbl(problem: Problem) -> Fit:
    """Root SBL: no coupling, the EM update, and a grid that moves."""
    return _learn(problem, 1, em_update, move_grid=True)


@dataclass(frozen=True, eq=False)
class Posterior:
    """Eqs. 18 and 19, block by block. Arrays run over the N blocks first."""

    evidence: Evidence
    powers: Real  # γ
    prior: Complex  # γ B, shape (N, L, L).
    mean_outer: Complex  # μ μᴴ
    second_moment: Complex  # Σ + μ μᴴ
    seen: Real  # tr(B Qᴴ S⁻¹ R S⁻¹ Q), which is μᴴ B⁻¹ μ / γ². B tends to rank 1, so it is never inverted.
    expected: Real  # tr(B Qᴴ S⁻¹ Q)

    @classmethod
    def of(cls, covariance: Complex, blocks: Complex, powers: Real, shape: Complex, noise_power: float) -> "Posterior":
        """`blocks` holds each Q(θ) transposed, shape (N, L, M), and `shape` is B."""
        rows = blocks.reshape(-1, len(covariance))
        conjugates = rows.conj()
        prior = powers[:, None, None] * shape
        evidence = Evidence.of(covariance, (prior.mT @ blocks).reshape(rows.shape).T @ conjugates, noise_power)
        seen, expected = (
            (conjugates @ matrix).reshape(blocks.shape) @ blocks.mT for matrix in (evidence.whitened, evidence.inverse)
        )
        mean_outer = prior @ seen @ prior
        return cls(
            evidence,
            powers,
            prior,
            mean_outer,
            prior - prior @ expected @ prior + mean_outer,
            np.einsum("lk,nkl->n", shape, seen).real,
            np.einsum("lk,nkl->n", shape, expected).real,
        )

    @property
    def spectrum(self) -> Real:
        """|μ|² of each block."""
        return np.asarray(np.einsum("nll->n", self.mean_outer).real)


def bound_update(posterior: Posterior) -> Real:
    """Return γ by Eq. 37."""
    return np.asarray(posterior.powers * np.sqrt(posterior.seen / posterior.expected))


def em_update(posterior: Posterior) -> Real:
    """Return γ by Eq. 27."""
    taps = posterior.mean_outer.shape[1]
    return np.asarray(posterior.powers + posterior.powers**2 * (posterior.seen - posterior.expected) / taps)


def _learn(problem: Problem, taps: int, update: Callable[[Posterior], Real], *, move_grid: bool) -> Fit:
    grid_deg = problem.grid_deg()
    patterns = tap_patterns(taps, problem.elements)
    blocks = blocks_at(problem, patterns, grid_deg)
    powers = np.full(len(grid_deg), 1 / len(grid_deg))
    shape = np.diag(np.r_[1, np.full(taps - 1, STARTING_TAP_POWER)]).astype(np.complex128)
    noise_power = problem.noise_power
    iterations, converged = 0, False
    while not converged and iterations < MAX_ITERATIONS:
        posterior = Posterior.of(problem.covariance, blocks, powers, shape, noise_power)
        if move_grid:
            chosen = np.argsort(-posterior.spectrum)[: problem.elements]
            turns = roots_next_to_one(refinement_polynomials(posterior, patterns, blocks, chosen))
            grid_deg[chosen] = _kept_in_cell(grid_deg, chosen, problem.angles_deg_of(blocks[chosen, 0, 1] / turns))
            blocks[chosen] = blocks_at(problem, patterns, grid_deg[chosen])
        # Eq. 31, weighted by γ because nearly all blocks are empty. Only γ B matters, so B[0, 0] is held at 1.
        shape = posterior.second_moment.sum(axis=0)
        shape = (shape + shape.conj().T) / (2 * shape[0, 0].real)
        if move_grid:
            active = shape[:, 0] @ blocks[highest_peaks(problem, posterior.spectrum)]
            noise_power = noise_outside(problem.covariance, active.T)
        else:
            noise_power = posterior.evidence.next_noise_power()
        powers = np.maximum(update(posterior), LEAST_POWER)
        iterations, converged = iterations + 1, settled(powers, posterior.powers)

    spectrum = posterior.spectrum
    angles_deg = (
        grid_deg[highest_peaks(problem, spectrum)] if move_grid else peak_centres_deg(problem, grid_deg, spectrum)
    )
    return Fit(angles_deg, grid_deg, spectrum, shape[:, 0], iterations=iterations, converged=converged)


def blocks_at(problem: Problem, patterns: Complex, angles_deg: Real) -> Complex:
    """Return each Q(θ) of Eq. 8, transposed: shape (angles, L, M)."""
    rows = problem.responses(angles_deg).T @ patterns.reshape(-1, problem.elements).T
    return rows.reshape(len(angles_deg), -1, problem.elements)


def refinement_polynomials(
    posterior: Posterior, patterns: Complex, blocks: Complex, chosen: NDArray[np.intp]
) -> Complex:
    """Return Eq. 39 for each chosen block, as M coefficients in rising powers of z = (old step) / (new step).

    The equation is Σ m conj(a[m]) (model[m] + residual[m]) z^m = Σ m conj(a[m]) model[m], in which
    model = Σ_l W[l] Q E[x xᴴ][:, l] and residual = Σ_l W[l] E[(y - D x) xᴴ][:, l].
    """
    own, evidence = blocks[chosen], posterior.evidence
    elements = own.shape[2]
    model = posterior.second_moment[chosen].mT @ own
    residual = evidence.noise_power * (posterior.prior[chosen].mT @ own).reshape(-1, elements) @ evidence.excess.T
    weight = np.arange(elements) * own[:, 0].conj()
    model, residual = (
        weight * (part.reshape(len(own), -1) @ patterns.reshape(-1, elements)) for part in (model, residual)
    )
    coefficients: Complex = model + residual
    coefficients[:, 0] = -model.sum(axis=1)
    return coefficients


def roots_next_to_one(coefficients: Complex) -> Complex:
    """Return each polynomial's root next to z = 1, by Newton's method.

    Only a root inside its own grid cell may be used, so finding all M - 1 of them would be wasted work.
    """
    degrees = np.arange(coefficients.shape[1])
    roots = np.ones(len(coefficients), np.complex128)
    with np.errstate(all="ignore"):  # An empty block may diverge. Its NaN lies in no cell.
        for _ in range(NEWTON_STEPS):
            terms = coefficients * np.vander(roots, len(degrees), increasing=True)
            roots = roots * (1 - terms.sum(axis=1) / (terms @ degrees))
        return np.asarray(roots / np.abs(roots))


def _kept_in_cell(grid_deg: Real, chosen: NDArray[np.intp], proposed_deg: Real) -> Real:
    """Return each proposed angle if it is less than halfway to a neighbour, and the old angle if not."""
    padded = np.pad(grid_deg, 1, "edge")
    edges_deg = (padded[:-1] + padded[1:]) / 2
    inside = (edges_deg[chosen] <= proposed_deg) & (proposed_deg <= edges_deg[chosen + 1])
    return np.where(inside, proposed_deg, grid_deg[chosen])
