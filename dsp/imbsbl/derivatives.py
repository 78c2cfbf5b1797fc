"""The cost's gradient and Fisher information, in all the directions, curvatures and coupling coefficients together.

The parameters are each source's angles and curvature, and then the coefficients' real and imaginary parts.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Indices, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.columns import slopes_of
from doastream.dsp.imbsbl.likelihood import Fit
from doastream.dsp.imbsbl.linalg import add_scaled, adjoint, combine, dot, inner, product
from doastream.dsp.imbsbl.powers import scoring_step, scoring_whitener
from doastream.dsp.imbsbl.records import Aperture, Freedom, Model, Window
from doastream.dsp.imbsbl.window import multiply, weigh


class System(NamedTuple):
    """The cost near a model, without any prior: gradientᵀ δ + ½ δᵀ information δ."""

    gradient: Real
    information: Real
    first: Indices  # (sources + 1,): where each source's parameters start, and then the coupling's.
    rates: Real  # As in `Slopes`.
    strengths: Real  # (sources,): the power of each one's posterior mean waveform.
    surplus: Real  # (sources,): the residual that follows that waveform. Noise alone gives 1 in each noise dimension.


@routine
def linearise(window: Window, aperture: Aperture, freedom: Freedom, model: Model, fit: Fit) -> System:
    """Return the gradient 2T Re tr(P Hᴴ (S⁻¹ - S⁻¹ R S⁻¹) Hᵢ) and the information (2T/σ²) Re tr(Hᵢᴴ Π Hⱼ W).

    Hᵢ is H's derivative by parameter i. W is the covariance of the posterior mean waveforms (Eq. 19), so the
    information is right for coherent sources too.
    """
    columns, sources = len(fit.gains), len(model.sources)
    weighted_residual, posterior, stray = _weighted_residual(fit)
    slopes = slopes_of(aperture, model.sources, fit.columns)
    geometric_rows, geometric = len(slopes.rows), slopes.first[-1]

    # Each row is one column's derivative by one parameter. A coefficient's imaginary part has the same rows times j.
    rows = np.zeros((geometric_rows + len(freedom.matrices) * columns, len(window.weights)), np.complex128)
    column_of, parameter_of = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    coupled = multiply(model.coupling, slopes.rows)
    for i in range(geometric_rows):
        add_scaled(rows, i, coupled, i, 1 + 0j)
        column_of[i], parameter_of[i] = slopes.column[i], slopes.parameter[i]
    waves = multiply(model.coupling, fit.columns.waves) if freedom.inverted else fit.columns.waves
    for b in range(len(freedom.matrices)):
        moved = multiply(freedom.matrices[b], waves)
        moved = multiply(model.coupling, moved) if freedom.inverted else moved  # ∂(C a) = -C W C a
        for k in range(columns):
            i = geometric_rows + b * columns + k
            add_scaled(rows, i, moved, k, -1 + 0j if freedom.inverted else 1 + 0j)
            column_of[i], parameter_of[i] = k, geometric + 2 * b
    weigh(rows, window.weights)

    along = inner(rows, fit.split.basis)
    scale, size = 2 * window.snapshots / fit.noise, geometric + 2 * len(freedom.matrices)
    gradient, information = np.zeros(size), np.zeros((size, size))
    for i in range(len(rows)):
        p = parameter_of[i]
        slope = -scale * dot(rows, i, weighted_residual, column_of[i])
        gradient[p] += slope.real
        if p >= geometric:
            gradient[p + 1] += slope.imag
        for j in range(i + 1):
            q = parameter_of[j]
            term = (dot(rows, i, rows, j) - dot(along, j, along, i)) * posterior[column_of[j], column_of[i]]
            term *= scale / 2 if i == j else scale
            information[p, q] += term.real
            if p >= geometric:
                information[p + 1, q] += term.imag
            if q >= geometric:
                information[p, q + 1] -= term.imag
                information[p + 1, q + 1] += term.real
    for p in range(size):
        for q in range(p + 1):
            information[p, q] = information[q, p] = information[p, q] + information[q, p]
    if columns > sources * aperture.constants[0]["polarisations"]:
        _add_information_within_span(information, fit, along, column_of, parameter_of, geometric, window.snapshots)

    strengths, surplus = np.full(sources, 1e-300), np.zeros(sources)
    for k in range(sources):
        for column in range(fit.columns.first[k], fit.columns.first[k] + aperture.constants[0]["polarisations"]):
            strengths[k] += posterior[column, column].real
            surplus[k] += stray[column]
        surplus[k] *= window.snapshots / (fit.noise * strengths[k])
    return System(gradient, information, slopes.first, slopes.rates, strengths, surplus)


@routine
def _weighted_residual(fit: Fit) -> tuple[Complex, Complex, Real]:
    """Return -σ² (S⁻¹ - S⁻¹ R S⁻¹) H P, and W, and the power of each of the former's columns outside the span."""
    columns, dual = len(fit.gains), adjoint(fit.split.unmixing)
    shrinkage = product(fit.precision, fit.powers)  # Its adjoint turns least-squares waveforms into posterior means.
    mismatch = product(fit.precision, fit.waveforms)
    for i in range(columns):
        for j in range(columns):
            mismatch[i, j] = (i == j) - mismatch[i, j]
    posterior = product(product(adjoint(shrinkage), fit.waveforms), shrinkage)
    within = product(product(dual, mismatch), shrinkage)
    residual, stray = combine(fit.split.residual, product(dual, shrinkage)), np.empty(columns)
    for k in range(columns):
        stray[k] = dot(residual, k, residual, k).real
        for i in range(columns):
            add_scaled(residual, k, fit.split.basis, i, -fit.noise * within[i, k])
    return residual, posterior, stray


@routine
def _add_information_within_span(
    information: Real, fit: Fit, along: Complex, column_of: Indices, parameter_of: Indices, geometric: int, count: float
) -> None:
    """Add what the correlation between columns says of the parameters, whatever the powers are.

    A spread source's span holds its own derivative, so this is all that places it. For a point source it is less than
    the rest by the SNR in the beam, and is left out.
    """
    size, columns = len(information), len(fit.gains)
    changes = np.zeros((size, columns, columns), np.complex128)  # Of the covariance expected of the waveforms.
    for i in range(len(along)):
        p = parameter_of[i]
        for a in range(columns):
            amount = 0j
            for b in range(a, columns):
                amount += fit.split.unmixing[a, b] * along[i, b].conjugate()
            for b in range(columns):
                term = amount * fit.powers[column_of[i], b]
                for part in range(1 + (p >= geometric)):
                    changes[p + part, a, b] += term
                    changes[p + part, b, a] += term.conjugate()
                    term *= 1j
    factor = scoring_whitener(fit.precision, fit.columns.group)
    for p in range(size):
        absorbed = scoring_step(factor, product(product(fit.precision, changes[p]), fit.precision), fit.columns.group)
        for a in range(columns):
            add_scaled(changes[p], a, absorbed, a, -1 + 0j)
        white = product(product(fit.precision, changes[p]), fit.precision)
        for q in range(p + 1):
            for a in range(columns):
                information[p, q] += count * dot(white, a, changes[q], a).real
            information[q, p] = information[p, q]
