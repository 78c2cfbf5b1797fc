"""The sample covariance, made ready for the fit. It stays in single precision; all that is smaller is double."""

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import borrower, routine
from doastream.dsp.imbsbl.linalg import add_scaled, dot
from doastream.dsp.imbsbl.state import Window

LOADING = 5e-7  # Of the mean power. It drowns the rounding in R, which noiseless input would leave bare.
ROUNDING = 1e-6  # Of the total power. Single precision leaves less than this in any beam.
_TILE = 16  # Mirroring a large triangle in tiles keeps it in the cache.


@routine
def prepare(scatter: Complex64, weights: Real, count: float) -> Window:
    """Return the window whose Σ x xᴴ has the lower triangle `scatter`. Its `unit` is for the sum, not the mean."""
    elements = len(weights)
    live, total = 0, 0.0
    for m in range(elements):
        live += weights[m] > 0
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
    return Window(covariance, weights, np.empty((0, elements), np.complex128), 0.0, live, float(live), count, unit)


@routine
def apply_covariance(covariance: Complex64, vectors: Complex) -> Complex:
    """Return R V. Each complex product is written as two real ones, which vectorise without shuffles."""
    elements = vectors.shape[1]
    parts = covariance.view(np.float32)
    for_real, for_imag = np.empty(2 * elements, np.float32), np.empty(2 * elements, np.float32)
    result = np.empty((len(vectors), elements), np.complex128)
    for k in range(len(vectors)):
        for n in range(elements):
            for_real[2 * n], for_real[2 * n + 1] = vectors[k, n].real, -vectors[k, n].imag
            for_imag[2 * n], for_imag[2 * n + 1] = vectors[k, n].imag, vectors[k, n].real
        for m in range(elements):
            real = imag = np.float32(0)
            for n in range(2 * elements):
                real += parts[m, n] * for_real[n]
                imag += parts[m, n] * for_imag[n]
            result[k, m] = complex(real, imag)
    return result


@borrower
def whiten_smear(smear: Complex, vectors: Complex) -> None:
    """Apply a window's `smear` to the rows of `vectors`."""
    for i in range(len(smear)):
        for k in range(len(vectors)):
            add_scaled(vectors, k, smear, i, -dot(smear, i, vectors, k))
