"""Eq. 20 on the active blocks: cost = T (log det S + tr(S⁻¹ R)), with S = σ² I + H P Hᴴ and H = C A.

With an orthonormal basis Q of the responses H, the only work on the whole covariance is the product R Q.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine, scalar_routine
from doastream.dsp.imbsbl.columns import Columns, columns_of
from doastream.dsp.imbsbl.linalg import add_scaled, adjoint, combine, dot, inner, orthonormalise, product, whitener
from doastream.dsp.imbsbl.powers import best_powers
from doastream.dsp.imbsbl.records import Aperture, Model, Window
from doastream.dsp.imbsbl.tuning import CHANCE_SIGMAS
from doastream.dsp.imbsbl.window import LOADING, multiply, weigh


class Split(NamedTuple):
    """R, split between the span of the responses and the rest, which Π projects onto.

    Part of that rest follows the waveforms within the span: it is misfit, multipath, or chance. The other part is the
    innovation: noise, and any source that the model lacks.
    """

    basis: Complex  # Q
    unmixing: Complex  # X, with Q = H X. The least-squares waveforms are X Qᴴ x.
    beams: Complex  # Z = Qᴴ R Q
    beam_whitener: Complex  # L⁻¹, with L Lᴴ = Z.
    residual: Complex  # Π R Q
    strays: Complex  # Π R Q L⁻ᴴ: the same, for uncorrelated waveforms of unit power.
    stray_powers: Real
    noise_dimensions: int  # Outside the span.
    innovation_power: float  # Summed over them.
    outside_power: float  # The innovation and the strays together.


class Fit(NamedTuple):
    """A model's best powers and noise. The matrices are (columns, columns)."""

    columns: Columns
    gains: Real  # (columns,): the power of each response, |h|².
    alignments: Real  # (columns,): |aᴴ h|, which is small where the coupling blinds a direction.
    split: Split
    noise: float  # σ²
    powers: Complex  # P
    waveforms: Complex  # The covariance of the least-squares waveforms.
    leakage: Complex  # (Hᴴ H)⁻¹: the noise in them, over σ².
    precision: Complex  # (P + σ² (Hᴴ H)⁻¹)⁻¹: the inverse of the covariance that the model expects of them.
    inside_cost: float  # The cost per snapshot within the span.


@routine
def split_along(window: Window, responses: Complex) -> Split:
    size, basis = len(responses), responses.copy()
    unmixing = orthonormalise(basis)
    residual = multiply(window.covariance, basis)
    beams = inner(basis, residual)
    innovation = float(window.live)
    for j in range(size):
        for i in range(size):
            add_scaled(residual, j, basis, i, -beams[i, j])
        innovation -= beams[j, j].real
    for j in range(size):
        beams[j, j] = beams[j, j].real + 0.1 * LOADING * window.live  # Rounding must not leave Z indefinite.
        for i in range(j):
            beams[i, j] = 0.5 * (beams[i, j] + beams[j, i].conjugate())
            beams[j, i] = beams[i, j].conjugate()
    beam_whitener = whitener(beams)
    strays, stray_powers = combine(residual, adjoint(beam_whitener)), np.empty(size)
    outside = innovation
    for j in range(size):
        stray_powers[j] = dot(strays, j, strays, j).real
        innovation -= stray_powers[j]
    dimensions = max(window.live - size, 1)
    return Split(basis, unmixing, beams, beam_whitener, residual, strays, stray_powers, dimensions, innovation, outside)


@routine
def explained_responses(split: Split) -> Complex:
    """Return F = R Q L⁻ᴴ, so that F Fᴴ is all of R that the waveforms predict, and R - F Fᴴ is the innovation."""
    explained = combine(split.basis, product(split.beams, adjoint(split.beam_whitener)))
    for j in range(len(explained)):
        add_scaled(explained, j, split.strays, j, 1 + 0j)
    return explained


@scalar_routine
def has_innovation(split: Split, count: float) -> bool:
    """Return whether there are snapshots enough to tell noise from what follows the waveforms."""
    return count >= len(split.basis) + 2


@scalar_routine
def noise_of(split: Split, count: float) -> float:
    """Return the noise outside the span, less any part that follows the waveforms by more than chance."""
    size, dimensions = len(split.basis), split.noise_dimensions
    total, most = split.innovation_power, np.inf
    if has_innovation(split, count):
        most = max(total, 0.0) / (count - size) * (1 + CHANCE_SIGMAS / np.sqrt(dimensions))
    for j in range(size):
        total += min(split.stray_powers[j], most)
    return float(max(total / dimensions, LOADING))


@routine
def evaluate(window: Window, aperture: Aperture, model: Model) -> Fit:
    coupling, columns = model.coupling, columns_of(aperture, model.sources, model.correlated)
    responses = weigh(multiply(coupling, columns.waves), window.weights)
    split = split_along(window, responses)
    unmixing, dual = split.unmixing, adjoint(split.unmixing)
    waveforms, leakage = product(product(unmixing, split.beams), dual), product(unmixing, dual)
    noise = noise_of(split, window.snapshots)
    powers, precision, inside_cost = best_powers(waveforms, leakage, noise, columns.group, window.snapshots)
    gains, alignments = np.empty(len(responses)), np.empty(len(responses))
    for j in range(len(responses)):
        gains[j], alignments[j] = dot(responses, j, responses, j).real, abs(dot(columns.waves, j, responses, j))
        inside_cost -= 2 * np.log(unmixing[j, j].real)
    return Fit(columns, gains, alignments, split, noise, powers, waveforms, leakage, precision, inside_cost)


@scalar_routine
def cost_rise(before: Fit, after: Fit, count: float) -> float:
    """Return how much more `after` costs than `before`, which has the same columns."""
    outside = (after.split.outside_power - before.split.outside_power) / before.noise
    return count * (after.inside_cost - before.inside_cost + outside)


@scalar_routine
def tempered_cost(window: Window, fit: Fit, free_dimensions: float, angles: int) -> float:
    """Return the cost when each response may be off by a fixed random error, whose size is fitted.

    Such an error follows its source's waveform, so it counts as one snapshot of noise, however long the window is. Its
    marginal likelihood replaces the term T s / σ² of a stray power s by T s / (κ σ²) + n log κ. This is what lets
    models with different sources be compared on an array that none of them fits exactly.

    Args:
        free_dimensions: How many dimensions of each stray the parameters could not fit.
        angles: How many fix a direction. They and the source's amplitude use up part of n.
    """
    split, count = fit.split, window.snapshots
    outside = max(split.innovation_power, 0.0) + LOADING * (split.innovation_power <= 0)
    cost = count * (fit.inside_cost + split.noise_dimensions * np.log(fit.noise) + outside / fit.noise)
    for j in range(len(split.basis)):
        surplus = count * split.stray_powers[j] / fit.noise
        inflation = max(surplus / free_dimensions, 1.0) if has_innovation(split, count) else 1.0
        cost += surplus / inflation + (window.live - 1 - angles / 2) * np.log(inflation)
    return float(cost)
