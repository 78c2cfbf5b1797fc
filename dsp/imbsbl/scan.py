"""The power left in every direction once the sources held are taken out, by FFTs of sums along R's diagonals.

The scan uses uncoupled responses: away from the array's ends, coupling only scales a far source's response.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.likelihood import Split
from doastream.dsp.imbsbl.linalg import adjoint, combine, product
from doastream.dsp.imbsbl.state import Window
from doastream.dsp.imbsbl.window import ROUNDING

OVERSAMPLING = 4


class Scan(NamedTuple):
    """Cell i of n looks towards u = 2π i / n. Noise alone gives the split's noise of the same name."""

    plain: Real  # From Π R Π.
    innovation: Real  # From R - R Q Z⁻¹ Qᴴ R, which also lacks all that shares a held source's waveform.
    visible: Real  # The share of each direction that lies outside the span of the sources held.


def scan_turns(elements: int) -> Complex:
    """Return exp(j u) for each cell of the scan."""
    cells = OVERSAMPLING << (elements - 1).bit_length()
    return np.exp(2j * np.pi * np.arange(cells) / cells)


@routine
def _transform(real: NDArray[np.float32], imag: NDArray[np.float32], turns: Complex) -> None:
    """Run a radix-2 FFT down every column at once, in place, from rows in bit-reversed order."""
    half = 1
    while half < len(real):
        for offset in range(half):
            turn = turns[offset * len(turns) // (2 * half)]
            cosine, sine = np.float32(turn.real), np.float32(turn.imag)
            for top in range(offset, len(real), 2 * half):
                bottom = top + half
                for column in range(real.shape[1]):
                    turned_real = cosine * real[bottom, column] - sine * imag[bottom, column]
                    turned_imag = cosine * imag[bottom, column] + sine * real[bottom, column]
                    real[bottom, column] = real[top, column] - turned_real
                    imag[bottom, column] = imag[top, column] - turned_imag
                    real[top, column] += turned_real
                    imag[top, column] += turned_imag
        half *= 2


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
    # With F = R Q L⁻ᴴ, the innovation is R - F Fᴴ. The echoes are the part of F outside the span.
    explained = combine(split.basis, product(split.beams, adjoint(split.beam_whitener, size)))
    sums = _lag_sums(window)

    # Zero padding is done as one short transform for each offset between its bins.
    length, vectors = cells // OVERSAMPLING, 1 + 3 * size
    columns = -(-OVERSAMPLING * vectors // 16) * 16
    real, imag = np.zeros((length, columns), np.float32), np.zeros((length, columns), np.float32)
    values = np.empty(vectors, np.complex128)
    row, norm = 0, 0.0
    for m in range(elements):
        weight = window.weights[m]
        norm += weight**2
        values[0] = sums[m]
        for j in range(size):
            values[1 + 3 * j] = weight * split.basis[j, m]
            values[2 + 3 * j] = weight * split.echoes[j, m]
            values[3 + 3 * j] = weight * (split.echoes[j, m] + explained[j, m])
        for vector in range(vectors):
            for offset in range(OVERSAMPLING):
                value = values[vector] * turns[offset * m]
                real[row, OVERSAMPLING * vector + offset] = value.real
                imag[row, OVERSAMPLING * vector + offset] = value.imag
        bit = length // 2
        while row & bit:
            row, bit = row ^ bit, bit // 2
        row |= bit
    _transform(real, imag, turns)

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
        outside = max(norm - hidden, 0.1 * norm)  # What hides under a source shows beside it as well.
        plain[cell], innovation[cell], visible[cell] = (left + echoed) / outside, left / outside, 1 - hidden / norm
    return Scan(plain, innovation, visible)
