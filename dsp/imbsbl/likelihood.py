"""Eq. 20 on the active blocks: cost = T (log det S + tr(S⁻¹ R)), with S = σ² I + H Γ Hᴴ.

With an orthonormal basis Q of the responses H, the only work on the whole covariance is the product R Q.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.linalg import (
    add_scaled,
    adjoint,
    combine,
    dot,
    inner,
    orthonormalise,
    product,
    solve,
    squared,
    whitener,
)
from doastream.dsp.imbsbl.responses import couple, wavefronts
from doastream.dsp.imbsbl.state import Model, Window
from doastream.dsp.imbsbl.window import LOADING, apply_covariance, whiten_smear

_POWER_ROUNDS = 12
_LEAST_POWER = 0.01  # Of the noise in a source's beam, so that even a source that is not there has a direction.


class Split(NamedTuple):
    """R, split between the span of the responses and the rest, which Π projects onto."""

    fronts: Complex  # A, uncoupled.
    basis: Complex  # Q
    unmixing: Complex  # X, with Q = H X. The least-squares waveforms are X Qᴴ x.
    beams: Complex  # Z = Qᴴ R Q.
    beam_whitener: Complex  # L⁻¹, with L Lᴴ = Z.
    residual: Complex  # Π R Q: what shares a waveform with the beams, but not their direction.
    echoes: Complex  # Π R Q L⁻ᴴ: the same, for uncorrelated waveforms of unit power.
    spare: int  # The dimensions outside the span.
    plain_noise: float  # The power in each of them.
    innovation_noise: float  # The part of it that shares no waveform with the beams.


class Fit(NamedTuple):
    """A model's best powers and noise. The matrices are (sources, sources)."""

    split: Split
    powers: Real  # γ
    noise: float  # σ²
    waveforms: Complex  # P̂, the covariance of the least-squares waveforms.
    leakage: Complex  # (Hᴴ H)⁻¹: the noise in them, over σ².
    precision: Complex  # (Γ + σ² (Hᴴ H)⁻¹)⁻¹: the inverse of what the model expects P̂ to be.
    inside_cost: float  # The cost per snapshot within the span of H.
    outside_power: float  # All the power outside it.


@routine
def split_window(window: Window, model: Model, spacing: float) -> Split:
    return split_along(window, wavefronts(model.sources, len(window.weights), spacing), model.coupling)


@routine
def split_along(window: Window, fronts: Complex, coupling: Complex) -> Split:
    size = len(fronts)
    basis = np.empty(fronts.shape, np.complex128)
    couple(fronts, coupling, window.weights, basis)
    whiten_smear(window.smear, basis)
    unmixing = orthonormalise(basis)
    residual = apply_covariance(window.covariance, basis)
    beams = inner(basis, residual)
    outside = window.power
    for j in range(size):
        for i in range(size):
            add_scaled(residual, j, basis, i, -beams[i, j])
        outside -= beams[j, j].real
    for j in range(size):
        beams[j, j] = beams[j, j].real + 0.1 * LOADING * window.live  # Rounding must not leave Z indefinite.
        for i in range(j):
            beams[i, j] = 0.5 * (beams[i, j] + beams[j, i].conjugate())
            beams[j, i] = beams[i, j].conjugate()
    beam_whitener = whitener(beams)
    echoes = combine(residual, adjoint(beam_whitener))
    innovation = outside
    for j in range(size):
        innovation -= dot(echoes, j, echoes, j).real
    spare = max(window.live - size, 1)
    plain_noise, innovation_noise = max(outside / spare, LOADING), max(innovation / spare, LOADING)
    return Split(fronts, basis, unmixing, beams, beam_whitener, residual, echoes, spare, plain_noise, innovation_noise)


@routine
def explained_responses(split: Split) -> Complex:
    """Return F = R Q L⁻ᴴ, so that F Fᴴ is all of R that the beams' waveforms predict. The rest is the innovation."""
    explained = combine(split.basis, product(split.beams, adjoint(split.beam_whitener)))
    for j in range(len(explained)):
        add_scaled(explained, j, split.echoes, j, 1 + 0j)
    return explained


@routine
def noise_without_misfit(split: Split, count: float) -> float:
    """Return the noise outside the span, less any part that follows the sources' waveforms by more than chance."""
    size = len(split.basis)
    if count < size + 2:
        return split.plain_noise
    chance = (size + 5 * np.sqrt(size / split.spare) + 5 / split.spare) / (count - size)
    return float(min(split.plain_noise, split.innovation_noise * (1 + chance)))


@routine
def evaluate(window: Window, model: Model, spacing: float) -> Fit:
    """Solve for the powers and the noise. Their fixed point is that of Eq. 37; scoring reaches it in a round or two."""
    split, sources = split_window(window, model, spacing), len(model.sources)
    unmixing, dual = split.unmixing, adjoint(split.unmixing)
    waveforms, leakage = product(product(unmixing, split.beams), dual), product(unmixing, dual)
    noise = outside_noise = noise_without_misfit(split, window.snapshots)
    powers, excess = np.empty(sources), np.empty(sources)
    for k in range(sources):
        powers[k] = max(waveforms[k, k].real - noise * leakage[k, k].real, _LEAST_POWER * noise * leakage[k, k].real)

    expected, overlap = np.empty((sources, sources), np.complex128), np.empty((sources, sources))
    for turn in range(_POWER_ROUNDS):
        for i in range(sources):
            for j in range(sources):
                expected[i, j] = waveforms[i, j] if model.correlated else noise * leakage[i, j] + powers[i] * (i == j)
        factor = whitener(expected)
        precision = product(adjoint(factor), factor)
        observed = product(product(precision, waveforms), precision)
        imbalance, unexplained, share = 0.0, 0.0, 0.0
        for i in range(sources):
            excess[i] = (observed[i, i] - precision[i, i]).real
            if excess[i] > 0 or powers[i] > 1.5 * _LEAST_POWER * noise * leakage[i, i].real:
                imbalance = max(imbalance, abs(excess[i]) / precision[i, i].real)
            for j in range(sources):
                overlap[i, j] = squared(precision[i, j])
                unexplained += (observed[i, j] * leakage[j, i]).real
                share += (precision[i, j] * leakage[j, i]).real
        if model.correlated or imbalance**2 * window.snapshots < 1e-3 or turn == _POWER_ROUNDS - 1:
            break
        change = solve(overlap, excess)[0]
        noise = (split.spare * outside_noise + noise**2 * unexplained) / (split.spare + noise * share)
        for k in range(sources):
            powers[k] = max(powers[k] + change[k], 0.1 * powers[k], _LEAST_POWER * noise * leakage[k, k].real)

    inside_cost, outside_power = 0.0, window.power
    for i in range(sources):
        inside_cost -= 2 * np.log(factor[i, i].real * unmixing[i, i].real)
        outside_power -= split.beams[i, i].real
        for j in range(sources):
            inside_cost += (precision[i, j] * waveforms[j, i]).real
    return Fit(split, powers, noise, waveforms, leakage, precision, inside_cost, outside_power)


@routine
def cost_rise(before: Fit, after: Fit, count: float) -> float:
    """Return how much more `after` costs than `before`, which has as many sources."""
    return count * (
        after.inside_cost - before.inside_cost + (after.outside_power - before.outside_power) / before.noise
    )


@routine
def strongest_correlation(fit: Fit, count: float) -> float:
    """Return the largest squared correlation between two sources' waveforms that is too large for chance, or 0."""
    strongest = 0.0
    for i in range(len(fit.powers)):
        for j in range(i):
            shared = squared(fit.waveforms[i, j] - fit.noise * fit.leakage[i, j])
            measured = min(shared / (fit.waveforms[i, i].real * fit.waveforms[j, j].real), 1 - 1e-3)
            if -(count - 1) * np.log(1 - measured) > 16:
                strongest = max(strongest, shared / (fit.powers[i] * fit.powers[j]))
    return strongest


@routine
def needs_full_covariance(fit: Fit, count: float) -> bool:
    """Return whether the sources are correlated, and the snapshots are enough to measure every pair."""
    return count >= 4 * len(fit.powers) and strongest_correlation(fit, count) > 0


@routine
def misfit_share(split: Split, count: float) -> float:
    """Return the share of the sources' power that arrives with their waveforms but not from the model's directions."""
    size = len(split.basis)
    chance = 1 + 4 / np.sqrt(split.spare * max(size, 1))
    stray, held = -chance * size * split.spare * noise_without_misfit(split, count) / count, 0.0
    for j in range(size):
        stray += dot(split.echoes, j, split.echoes, j).real
        held += split.beams[j, j].real
    return float(stray / (stray + held)) if stray > 0 else 0.0
