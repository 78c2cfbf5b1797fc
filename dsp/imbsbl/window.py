"""The large matrices, which stay in single precision. All that is smaller is double."""

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import kernel, routine
from doastream.dsp.imbsbl.records import Weighting, Window

LOADING = 5e-7  # Of the mean power. It drowns the rounding in R, which noiseless input would leave bare.
ROUNDING = 1e-6  # Of the total power. Single precision leaves less than this in any beam.
_TILE = 16  # Mirroring a large triangle in tiles keeps it in the cache.


@kernel
def prepare(scatter: Complex64, weighting: Weighting, count: float) -> Window:
    """Return the window whose Σ x xᴴ has the lower triangle `scatter`."""
    weights, elements = weighting.samples, len(scatter)
    live, total, unweighting = 0, 0.0, 0.0
    for m in range(elements):
        if weights[m] > 0:
            live, unweighting = live + 1, unweighting + weights[m] ** -2
        total += weights[m] ** 2 * scatter[m, m].real
    unit = total / live
    scale = np.empty(elements, np.float32)
    for m in range(elements):
        scale[m] = weights[m] * np.sqrt((1 - LOADING) / unit)

    covariance = np.empty((elements, elements), np.complex64)
    for top in range(0, elements, _TILE):
        for left in range(0, top + 1, _TILE):
            for m in range(top, min(top + _TILE, elements)):
                for n in range(left, min(left + _TILE, m)):
                    factor = scale[m] * scale[n]
                    real, imag = factor * scatter[m, n].real, factor * scatter[m, n].imag
                    covariance[m, n] = complex(real, imag)
                    covariance[n, m] = complex(real, -imag)
    for m in range(elements):
        covariance[m, m] = np.float64(scale[m]) ** 2 * scatter[m, m].real + LOADING * (weights[m] > 0)
    return Window(covariance, weighting.responses, live, count, unit, unit * unweighting / live)


@routine
def first_column(row: int, elements: int, width: int) -> int:
    """Return where a row of a band matrix starts: centred on the diagonal, but never beyond the matrix."""
    return min(max(row - width // 2, 0), elements - width)


@routine
def multiply(matrix: Complex64, vectors: Complex) -> Complex:
    """Return the matrix times each row of `vectors`.

    The matrix has shape (elements, width), and holds each row from its `first_column` on. So a full matrix is stored as
    usual. Each complex product is written as two real ones, which vectorise without shuffles.
    """
    elements, width = matrix.shape
    parts = matrix.view(np.float32)
    planes = np.empty((2, 2 * elements), np.float32)  # For the real parts of the products, and for the imaginary.
    result = np.empty((len(vectors), elements), np.complex128)
    for k in range(len(vectors)):
        for n in range(elements):
            planes[0, 2 * n], planes[0, 2 * n + 1] = vectors[k, n].real, -vectors[k, n].imag
            planes[1, 2 * n], planes[1, 2 * n + 1] = vectors[k, n].imag, vectors[k, n].real
        for m in range(elements):
            real = imag = np.float32(0)
            start = np.uint64(
                2 * first_column(m, elements, width)
            )  # A signed index is checked, and does not vectorise.
            for n in range(2 * width):
                real += parts[m, n] * planes[0, start + np.uint64(n)]
                imag += parts[m, n] * planes[1, start + np.uint64(n)]
            result[k, m] = complex(real, imag)
    return result


@routine
def weigh(vectors: Complex, weights: Real) -> Complex:
    """Weight each element of the rows in place, and return them."""
    for k in range(len(vectors)):
        for m in range(len(weights)):
            vectors[k, m] = complex(weights[m] * vectors[k, m].real, weights[m] * vectors[k, m].imag)
    return vectors


@kernel
def coupling_of(matrices: Complex64, inverted: bool, coefficients: Complex) -> Complex64:
    """Return C, which is I + Σ z W or its inverse."""
    _, elements, width = matrices.shape
    coupling = np.zeros((elements, width), np.complex64)
    for b in range(len(coefficients)):
        coefficient = np.complex64(coefficients[b])
        for m in range(elements):
            for n in range(width):
                coupling[m, n] += coefficient * matrices[b, m, n]
    for m in range(elements):
        coupling[m, m - first_column(m, elements, width)] += 1
    return np.ascontiguousarray(np.linalg.inv(coupling)) if inverted else coupling
