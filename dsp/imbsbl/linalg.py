"""Products and factors of matrices so small that a call into BLAS or LAPACK would cost more than the work."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex
from doastream.dsp.compiled import routine, scalar_routine


@routine
def squared(value: complex) -> float:
    return value.real**2 + value.imag**2


@scalar_routine
def dot(left: Complex, i: int, right: Complex, j: int) -> complex:
    """Return left[i]ᴴ right[j]."""
    total = 0j
    for m in range(left.shape[1]):
        total += left[i, m].conjugate() * right[j, m]
    return complex(total)


@scalar_routine
def add_scaled(target: Complex, i: int, vectors: Complex, j: int, factor: complex) -> None:
    """Add factor × vectors[j] to target[i]."""
    for m in range(target.shape[1]):
        target[i, m] += factor * vectors[j, m]


@routine
def inner(left: Complex, right: Complex) -> Complex:
    """Return Aᴴ B for the vectors in the rows of `left` and `right`."""
    products = np.empty((len(left), len(right)), np.complex128)
    for i in range(len(left)):
        for j in range(len(right)):
            products[i, j] = dot(left, i, right, j)
    return products


@routine
def combine(vectors: Complex, mixing: Complex) -> Complex:
    """Return V X, as rows, for the rows V of `vectors` and the matrix X."""
    mixed = np.zeros((mixing.shape[1], vectors.shape[1]), np.complex128)
    for j in range(mixing.shape[1]):
        for i in range(len(mixing)):
            if mixing[i, j] != 0:
                add_scaled(mixed, j, vectors, i, mixing[i, j])
    return mixed


@routine
def product(left: Complex, right: Complex) -> Complex:
    """Return left @ right, for square matrices."""
    result = np.empty(left.shape, np.complex128)
    for i in range(len(left)):
        for j in range(len(left)):
            total = 0j
            for k in range(len(left)):
                total += left[i, k] * right[k, j]
            result[i, j] = total
    return result


@routine
def adjoint(matrix: Complex) -> Complex:
    result = np.empty((matrix.shape[1], len(matrix)), np.complex128)
    for i in range(len(result)):
        for j in range(len(matrix)):
            result[i, j] = matrix[j, i].conjugate()
    return result


@routine
def orthonormalise(vectors: Complex) -> Complex:
    """Turn the rows H into an orthonormal Q in place, and return the upper triangular X with Q = H X."""
    mixing = np.zeros((len(vectors), len(vectors)), np.complex128)
    for j in range(len(vectors)):
        mixing[j, j] = 1
        before = dot(vectors, j, vectors, j).real
        for i in range(j):
            along = dot(vectors, i, vectors, j)
            add_scaled(vectors, j, vectors, i, -along)
            for k in range(i + 1):
                mixing[k, j] -= along * mixing[k, i]
        # A row that repeats the others shrinks to nothing, rather than turn into amplified rounding.
        scale = 1 / np.sqrt(max(dot(vectors, j, vectors, j).real, 1e-18 * before, 1e-100))
        for m in range(vectors.shape[1]):
            vectors[j, m] *= scale
        for k in range(j + 1):
            mixing[k, j] *= scale
    return mixing


@routine
def whitener(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return L⁻¹, where L Lᴴ is the positive definite `matrix`. Pivots that rounding has spoilt are held above 0."""
    size = len(matrix)
    result = np.zeros((size, size), matrix.dtype)
    row = np.empty(size, matrix.dtype)  # Of L.
    for i in range(size):
        pivot = matrix[i, i].real
        for j in range(i):
            row[j] = 0
            for k in range(j + 1):
                row[j] += matrix[i, k] * result[j, k].conjugate()
            pivot -= (row[j] * row[j].conjugate()).real
        scale = 1 / np.sqrt(max(abs(pivot), 1e-13 * abs(matrix[i, i].real), 1e-100))
        result[i, i] = scale
        for j in range(i):
            factor = scale * row[j]
            for k in range(j + 1):
                result[i, k] -= factor * result[j, k]
    return result


@scalar_routine
def whitened(factor: NDArray[np.float64], vector: NDArray[np.float64], i: int) -> float:
    """Return entry i of a real whitener times a vector."""
    white = 0.0
    for j in range(i + 1):
        white += factor[i, j] * vector[j]
    return white
