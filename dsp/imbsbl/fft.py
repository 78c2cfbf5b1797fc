"""A zero-padded FFT of many short vectors at once. NumPy's cannot be called from compiled code."""

import functools

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex
from doastream.dsp.compiled import routine

OVERSAMPLING = 4
_LANES = 16  # Rows that fill whole vector registers leave no slow tail.
Plane = NDArray[np.float32]


@functools.lru_cache(maxsize=16)
def fft_turns(elements: int) -> Complex:
    """Return exp(j u) for each cell of the transform."""
    cells = OVERSAMPLING << (elements - 1).bit_length()
    return np.exp(2j * np.pi * np.arange(cells) / cells)


@routine
def transform(vectors: Complex, turns: Complex) -> tuple[Plane, Plane]:
    """Return the real and imaginary parts of Σ v[m] exp(j u m), for every row v and every cell u.

    Cell i of vector k is at [i // OVERSAMPLING, OVERSAMPLING * k + i % OVERSAMPLING], because the padding is done
    as one short transform for each offset between its bins.
    """
    length, columns = len(turns) // OVERSAMPLING, -(-OVERSAMPLING * len(vectors) // _LANES) * _LANES
    real, imag = np.zeros((length, columns), np.float32), np.zeros((length, columns), np.float32)
    row = 0
    for m in range(vectors.shape[1]):
        for offset in range(OVERSAMPLING):
            turn = turns[offset * m]
            for k in range(len(vectors)):
                value = vectors[k, m] * turn
                real[row, OVERSAMPLING * k + offset], imag[row, OVERSAMPLING * k + offset] = value.real, value.imag
        bit = length // 2  # The rows go in bit-reversed order.
        while row & bit:
            row, bit = row ^ bit, bit // 2
        row |= bit

    half = 1
    while half < length:
        for offset in range(half):
            turn = turns[offset * len(turns) // (2 * half)]
            cosine, sine = np.float32(turn.real), np.float32(turn.imag)
            for top in range(offset, length, 2 * half):
                bottom = top + half
                for column in range(columns):
                    turned_real = cosine * real[bottom, column] - sine * imag[bottom, column]
                    turned_imag = cosine * imag[bottom, column] + sine * real[bottom, column]
                    real[bottom, column] = real[top, column] - turned_real
                    imag[bottom, column] = imag[top, column] - turned_imag
                    real[top, column] += turned_real
                    imag[top, column] += turned_imag
        half *= 2
    return real, imag
