"""The cost's gradient and Fisher information, in all the directions, curvatures and coupling coefficients together.

The parameters are each source's angles and curvature, and then the coefficients' real and imaginary parts.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Complex64, Indices, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.columns import slopes_of
from doastream.dsp.imbsbl.likelihood import Fit
from doastream.dsp.imbsbl.linalg import add_scaled, adjoint, combine, dot, inner, product, squared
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
    waveforms: float  # How many independent ones the sources carry. On two polarisations, each may have two.
    surplus: Real  # (sources,): the residual that follows that waveform. Noise alone gives 1 in each noise dimension.


@routine
def linearise(window: Window, aperture: Aperture, freedom: Freedom, model: Model, fit: Fit) -> System:
    """Return the gradient 2T Re tr(P Hᴴ (S⁻¹ - S⁻¹ R S⁻¹) Hᵢ) and the information (2T/σ²) Re tr(Hᵢᴴ Π Hⱼ W).

    Hᵢ is H's derivative by parameter i. W is the covariance of the posterior mean waveforms (Eq. 19), so the
    information is right for coherent sources too.
    """
    # Numba counts references to all of a record's arrays while it is in use, so those needed are taken out first.
    weights, snapshots, coupling, noise = window.weights, window.snapshots, model.coupling, fit.noise
    basis, unmixing, powers, precision = fit.split.basis, fit.split.unmixing, fit.powers, fit.precision
    waves, group, first_column = fit.columns.waves, fit.columns.group, fit.columns.first
    polarisations, columns, sources = aperture.constants[0]["polarisations"], len(waves), len(model.sources)
    slopes = slopes_of(aperture, model.sources, fit.columns)
    weighted_residual, posterior, stray = _weighted_residual(fit)
    geometric_rows, geometric = len(slopes.rows), slopes.first[-1]

    # Each row is one column's derivative by one parameter. A coefficient's imaginary part has the same rows times j.
    rows, column_of, parameter_of = multiply(coupling, slopes.rows), slopes.column, slopes.parameter
    if len(freedom.matrices):
        rows = np.concatenate((rows, _coupling_rows(freedom, coupling, waves)))
        column_of, parameter_of = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
        for i in range(len(rows)):
            b, k = divmod(i - geometric_rows, columns)
            column_of[i], parameter_of[i] = (slopes.column[i], slopes.parameter[i]) if b < 0 else (k, geometric + 2 * b)
    weigh(rows, weights)

    along = inner(rows, basis)
    scale, size = 2 * snapshots / noise, geometric + 2 * len(freedom.matrices)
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
    if columns > sources * polarisations:
        changes = _covariance_changes(along, unmixing, powers, column_of, parameter_of, geometric, size)
        _add_information_within_span(information, changes, precision, group, snapshots)

    strengths, surplus = np.full(sources, 1e-300), np.zeros(sources)
    waveforms = 0.0
    for k in range(sources):
        squares = 1e-300
        for column in range(first_column[k], first_column[k] + polarisations):
            for other in range(first_column[k], first_column[k] + polarisations):
                squares += squared(posterior[column, other])
            strengths[k] += posterior[column, column].real
            surplus[k] += stray[column]
        surplus[k] *= snapshots / (noise * strengths[k])
        waveforms += strengths[k] ** 2 / squares
    return System(gradient, information, slopes.first, slopes.rates, strengths, waveforms, surplus)


@routine
def _coupling_rows(freedom: Freedom, coupling: Complex64, waves: Complex) -> Complex:
    """Return each column's derivative by each coefficient: W a, or where C is an inverse, -C W C a."""
    rows = np.zeros((len(freedom.matrices) * len(waves), waves.shape[1]), np.complex128)
    waves = multiply(coupling, waves) if freedom.inverted else waves
    for b in range(len(freedom.matrices)):
        moved = multiply(freedom.matrices[b], waves)
        for k in range(len(waves)):
            add_scaled(rows, b * len(waves) + k, moved, k, -1 + 0j if freedom.inverted else 1 + 0j)
    return multiply(coupling, rows) if freedom.inverted else rows


@routine
def _weighted_residual(fit: Fit) -> tuple[Complex, Complex, Real]:
    """Return -σ² (S⁻¹ - S⁻¹ R S⁻¹) H P, and W, and the power of each of the former's columns outside the span."""
    basis, outside, waveforms, noise = fit.split.basis, fit.split.residual, fit.waveforms, fit.noise
    columns, dual = len(basis), adjoint(fit.split.unmixing)
    shrinkage = product(fit.precision, fit.powers)  # Its adjoint turns least-squares waveforms into posterior means.
    mismatch = product(fit.precision, fit.waveforms)
    for i in range(columns):
        for j in range(columns):
            mismatch[i, j] = (i == j) - mismatch[i, j]
    posterior = product(product(adjoint(shrinkage), waveforms), shrinkage)
    within = product(product(dual, mismatch), shrinkage)
    residual, stray = combine(outside, product(dual, shrinkage)), np.empty(columns)
    for k in range(columns):
        stray[k] = dot(residual, k, residual, k).real
        for i in range(columns):
            add_scaled(residual, k, basis, i, -noise * within[i, k])
    return residual, posterior, stray


@routine
def _covariance_changes(
    along: Complex,
    unmixing: Complex,
    powers: Complex,
    column_of: Indices,
    parameter_of: Indices,
    geometric: int,
    size: int,
) -> Complex:
    """Return, for each parameter, the derivative of the covariance that the model expects of the waveforms."""
    columns = len(powers)
    changes = np.zeros((size, columns, columns), np.complex128)
    for i in range(len(along)):
        p = parameter_of[i]
        for a in range(columns):
            amount = 0j
            for b in range(a, columns):
                amount += unmixing[a, b] * along[i, b].conjugate()
            for b in range(columns):
                term = amount * powers[column_of[i], b]
                for part in range(1 + (p >= geometric)):
                    changes[p + part, a, b] += term
                    changes[p + part, b, a] += term.conjugate()
                    term *= 1j
    return changes


@routine
def _add_information_within_span(
    information: Real, changes: Complex, precision: Complex, group: Indices, snapshots: float
) -> None:
    """Add what the correlation between columns says of the parameters, whatever the powers are.

    A spread source's span holds its own derivative, so this is all that places it. For a point source it is less than
    the rest by the SNR in the beam, and is left out.
    """
    factor = scoring_whitener(precision, group)
    for p in range(len(information)):
        absorbed = scoring_step(factor, product(product(precision, changes[p]), precision), group)
        for a in range(len(group)):
            add_scaled(changes[p], a, absorbed, a, -1 + 0j)
        white = product(product(precision, changes[p]), precision)
        for q in range(p + 1):
            for a in range(len(group)):
                information[p, q] += snapshots * dot(white, a, changes[q], a).real
            information[q, p] = information[p, q]
