"""The power that a model leaves in every direction, by an FFT of the covariance's sums over each lag.

The scan uses uncoupled responses on the array's lattice. It only proposes a direction, which is then tested exactly.
"""

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import kernel, routine
from doastream.dsp.imbsbl.records import Aperture, Window


@kernel
def beam_powers(window: Window, aperture: Aperture, covariance_share: float, vectors: Complex, sign: float) -> Real:
    """Return aᴴ (share R + sign Σ f fᴴ) a over the rows f of `vectors`, for the weighted response a of each cell.

    The polarisations' powers are added.
    """
    constants, cells, twiddles = aperture.constants[0], aperture.cells, aperture.twiddles
    layers = constants["extent_w"]
    sums = _lag_sums(window, aperture, covariance_share, vectors, sign)
    box = sums.reshape(2 * layers - 1, 2 * constants["extent_u"] - 1, 2 * constants["extent_v"] - 1)
    powers = np.zeros(cells.shape[1])
    for layer in range(len(box)):
        along_u = _transform(box[layer], constants["cells_u"], twiddles)
        image = _transform(np.ascontiguousarray(along_u.T), constants["cells_v"], twiddles)
        turn = -2 * np.pi * constants["layer_step"] * (layer - layers + 1)
        for cell in range(len(powers)):
            value = image[int(cells[4, cell]), int(cells[3, cell])]
            phase = turn * cells[2, cell]
            powers[cell] += 2 * (value.real * np.cos(phase) - value.imag * np.sin(phase) if turn else value.real)
    return powers


@routine
def _lag_sums(window: Window, aperture: Aperture, covariance_share: float, vectors: Complex, sign: float) -> Complex64:
    """Return the weighted sums of the matrix's lower triangle over each displacement, with the diagonal halved."""
    constants, elements, sites = aperture.constants[0], len(window.weights), aperture.sites
    polarisations = aperture.elements[4]
    size = (2 * constants["extent_u"] - 1) * (2 * constants["extent_v"] - 1) * (2 * constants["extent_w"] - 1)
    sums, parts = np.zeros(size, np.complex64), window.covariance.view(np.float32)

    # As in `multiply`, a complex product is two real ones. A pair of unlike polarisations gets no weight.
    weights = np.zeros((2, 2 * elements), np.float32)
    planes = np.empty((2 * len(vectors), 2 * elements), np.float32)
    for n in range(elements):
        polarisation = int(polarisations[n])
        weights[polarisation, 2 * n] = weights[polarisation, 2 * n + 1] = window.weights[n]
        for k in range(len(vectors)):
            planes[2 * k, 2 * n], planes[2 * k, 2 * n + 1] = vectors[k, n].real, -vectors[k, n].imag
            planes[2 * k + 1, 2 * n], planes[2 * k + 1, 2 * n + 1] = vectors[k, n].imag, vectors[k, n].real
    row = np.empty(elements, np.complex64)
    row_parts, sum_parts = row.view(np.float32), sums.view(np.float32)
    for m in range(elements):
        length = min((2 * m + 33) // 32 * 32, 2 * elements)  # Whole vector registers leave no slow tail.
        for n in range(length):
            row_parts[n] = np.float32(covariance_share) * parts[m, n]
        for k in range(len(vectors)):
            real, imag = np.float32(sign * vectors[k, m].real), np.float32(sign * vectors[k, m].imag)
            for n in range(length):
                row_parts[n] += real * planes[2 * k, n] + imag * planes[2 * k + 1, n]
        polarisation, weight = int(polarisations[m]), np.float32(window.weights[m])
        for n in range(length):
            row_parts[n] *= weight * weights[polarisation, n]
        row[m] /= 2
        centre = size // 2 + sites[m]
        if constants["in_order"]:  # The same sum, but it vectorises.
            start = np.uint64(2 * (centre - sites[0]))
            for n in range(2 * m + 2):
                sum_parts[start + np.uint64(n)] += row_parts[n]
        else:
            for n in range(m + 1):
                sums[np.uint64(centre - sites[n])] += row[n]
    return sums


@routine
def _transform(lags: Complex64, length: int, twiddles: Complex64) -> Complex64:
    """Return the FFT down each column of `lags`, whose middle row is lag 0. NumPy's cannot be called from a kernel."""
    columns = lags.shape[1]
    result, row = np.zeros((length, columns), np.complex64), 0
    for index in range(length):
        source = (index + len(lags) // 2) & (length - 1)
        for column in range(columns if source < len(lags) else 0):
            result[row, column] = lags[source, column]
        bit = length // 2  # The rows go in bit-reversed order.
        while row & bit:
            row, bit = row ^ bit, bit // 2
        row |= bit

    half, flat = 1, result.reshape(length * columns)
    while half < length:
        stride, apart = len(twiddles) // (2 * half), np.uint64(half * columns)
        for offset in range(half):
            twiddle = twiddles[offset * stride]
            for column in range(columns):
                top = np.uint64(offset * columns + column)
                while top < len(flat):
                    turned = twiddle * flat[top + apart]
                    flat[top + apart] = flat[top] - turned
                    flat[top] += turned
                    top += apart + apart
        half *= 2
    return result
