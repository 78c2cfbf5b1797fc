"""The power left in every direction once the sources held are taken out, by FFTs of sums along R's diagonals.

The scan uses uncoupled responses: away from the array's ends, coupling only scales a far source's response.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.fft import OVERSAMPLING, transform
from doastream.dsp.imbsbl.likelihood import Split, explained_responses
from doastream.dsp.imbsbl.state import Window
from doastream.dsp.imbsbl.window import ROUNDING

LEAST_VISIBLE = 0.5  # More hidden cells are played down: what is under a source shows beside it as well.


class Scan(NamedTuple):
    """Cell i of n looks towards u = 2π i / n. Noise alone gives the split's noise of the same name."""

    plain: Real  # From Π R Π.
    innovation: Real  # From R - R Q Z⁻¹ Qᴴ R, which also lacks all that shares a held source's waveform.
    visible: Real  # The share of each direction that lies outside the span of the sources held.


@routine
def _lag_sums(window: Window) -> Complex:
    """Return the weighted sums along R's diagonals, halved at lag 0, so that aᴴ R a is twice their transform."""
    elements = len(window.weights)
    parts, totals = window.covariance.view(np.float32), np.zeros(2 * elements)
    paired = np.empty(2 * elements)
    for n in range(2 * elements):
        paired[n] = window.weights[n // 2]
    for m in range(elements):
        row, weights, weight = parts[m, 2 * m :], paired[2 * m :], window.weights[m]
        for n in range(len(row)):
            totals[n] += weight * weights[n] * row[n]
    sums = np.empty(elements, np.complex128)
    for lag in range(elements):
        sums[lag] = complex(totals[2 * lag], -totals[2 * lag + 1])
    sums[0] /= 2
    return sums


@routine
def scan_residual(window: Window, split: Split, turns: Complex) -> Scan:
    elements, size, cells = len(window.weights), len(split.basis), len(turns)
    explained = explained_responses(split)
    sums = _lag_sums(window)

    vectors, norm = np.empty((1 + 3 * size, elements), np.complex128), 0.0
    for m in range(elements):
        vectors[0, m] = sums[m]
        norm += window.weights[m] ** 2
    for j in range(size):
        for m in range(elements):
            vectors[1 + 3 * j, m] = window.weights[m] * split.basis[j, m]
            vectors[2 + 3 * j, m] = window.weights[m] * split.echoes[j, m]
            vectors[3 + 3 * j, m] = window.weights[m] * explained[j, m]
    real, imag = transform(vectors, turns)

    plain, innovation, visible = np.empty(cells), np.empty(cells), np.empty(cells)
    for cell in range(cells):
        row, column = cell // OVERSAMPLING, cell % OVERSAMPLING
        left, hidden, echoed = 2.0 * real[row, column] - ROUNDING * window.live * norm, 0.0, 0.0
        for _ in range(size):
            column += OVERSAMPLING
            hidden += real[row, column] ** 2 + imag[row, column] ** 2
            column += OVERSAMPLING
            echoed += real[row, column] ** 2 + imag[row, column] ** 2
            column += OVERSAMPLING
            left -= real[row, column] ** 2 + imag[row, column] ** 2
        outside = max(norm - hidden, LEAST_VISIBLE * norm)
        plain[cell], innovation[cell], visible[cell] = (left + echoed) / outside, left / outside, 1 - hidden / norm
    return Scan(plain, innovation, visible)
