"""The cost's gradient and information, in all the directions, curvatures and taps together.

The parameters are each source's u, then each near source's curvature, then the taps' real and imaginary parts.
One tap more than the model uses is measured but never moved, so that the evidence for it can build up.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.likelihood import Fit
from doastream.dsp.imbsbl.linalg import add_scaled, adjoint, combine, dot, inner, product
from doastream.dsp.imbsbl.responses import couple, slopes
from doastream.dsp.imbsbl.state import Model, Setup, Window
from doastream.dsp.imbsbl.window import whiten_smear


class System(NamedTuple):
    """The cost near a model, without any prior: gradientᵀ δ + ½ δᵀ information δ."""

    gradient: Real
    information: Real
    geometric: int  # How many parameters come before the taps.
    posterior: Complex  # W
    surplus: Real  # The residual that follows each source's waveform. Noise alone gives 1 per spare dimension.


@routine
def _pull(fit: Fit, count: float) -> tuple[Complex, Complex, Real]:
    """Return -σ² (S⁻¹ - S⁻¹ R S⁻¹) H Γ, which pulls on each response, and W, and the sources' surpluses."""
    sources, dual = len(fit.powers), adjoint(fit.split.unmixing)
    shrink = product(fit.precision, fit.leakage)  # Becomes B, where Bᴴ turns least-squares waveforms into μ.
    mismatch = product(fit.precision, fit.waveforms)
    for i in range(sources):
        for j in range(sources):
            shrink[i, j] = (i == j) - fit.noise * shrink[i, j]
            mismatch[i, j] = (i == j) - mismatch[i, j]
    posterior = product(product(adjoint(shrink), fit.waveforms), shrink)
    in_span = product(product(dual, mismatch), shrink)
    pull, surplus = combine(fit.split.residual, product(dual, shrink)), np.empty(sources)
    for k in range(sources):
        surplus[k] = count * dot(pull, k, pull, k).real / (fit.noise * posterior[k, k].real)
        for i in range(sources):
            add_scaled(pull, k, fit.split.basis, i, -fit.noise * in_span[i, k])
    return pull, posterior, surplus


@routine
def linearise(window: Window, setup: Setup, model: Model, fit: Fit) -> System:
    """Return the gradient 2T Re tr(Γ Hᴴ (S⁻¹ - S⁻¹ R S⁻¹) Hᵢ) and the information (2T/σ²) Re tr(Hᵢᴴ Π Hⱼ W).

    Hᵢ is H's derivative by parameter i. W is the covariance of the posterior mean waveforms (Eq. 19), so the
    information is right for coherent sources too.
    """
    split, sources, elements = fit.split, len(model.sources), len(window.weights)
    pull, posterior, surplus = _pull(fit, window.snapshots)

    # Each row is the derivative of one source's response by one parameter. A tap has a row for every source.
    uncoupled = slopes(model.sources, split.fronts, setup.spacing)
    geometric = len(uncoupled)
    lags = len(model.coupling) - 1 + (setup.taps == 0 and len(model.coupling) < setup.most_taps)
    rows = np.empty((geometric + lags * sources, elements), np.complex128)
    couple(uncoupled, model.coupling, window.weights, rows)
    source_of, parameter_of = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    row = sources
    for k in range(sources):
        source_of[k] = parameter_of[k] = k
        if model.sources[k].near:
            source_of[row], parameter_of[row] = k, row
            row += 1
    for lag in range(1, lags + 1):
        for k in range(sources):
            source_of[row], parameter_of[row] = k, geometric + 2 * (lag - 1)
            for m in range(elements):
                below = split.fronts[k, m - lag] if m >= lag else 0j
                above = split.fronts[k, m + lag] if m + lag < elements else 0j
                weight = window.weights[m]
                rows[row, m] = complex(weight * (below.real + above.real), weight * (below.imag + above.imag))
            row += 1

    whiten_smear(window.smear, rows)
    along = inner(rows, split.basis)
    scale, size = 2 * window.snapshots / fit.noise, geometric + 2 * lags
    gradient, half = np.zeros(size), np.zeros((size, size))
    for i in range(len(rows)):
        p = parameter_of[i]
        slope = -scale * dot(rows, i, pull, source_of[i])
        gradient[p] += slope.real
        if i >= geometric:
            gradient[p + 1] += slope.imag
        for j in range(i + 1):
            q = parameter_of[j]
            term = (dot(rows, i, rows, j) - dot(along, j, along, i)) * posterior[source_of[j], source_of[i]]
            term *= scale / 2 if i == j else scale
            half[p, q] += term.real
            if i >= geometric:  # A tap's imaginary part has the same row times j.
                half[p + 1, q] += term.imag
            if j >= geometric:
                half[p, q + 1] -= term.imag
                half[p + 1, q + 1] += term.real
    for p in range(size):
        for q in range(p + 1):
            half[p, q] = half[q, p] = half[p, q] + half[q, p]
    return System(gradient, half, geometric, posterior, surplus)
