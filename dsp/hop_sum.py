"""Σ x xᴴ over a run of snapshots, at the speed of BLAS and to the precision of a double."""

from concurrent.futures import Executor
from typing import Any

import llvmlite.binding
import numpy as np
from numba import types
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

from doastream.dsp.array import MAX_ELEMENTS, Complex, Complex64
from doastream.dsp.compiled import kernel, routine

Parts = NDArray[Any]  # (snapshots, 2 elements), float32 or int16: I and Q of each element in turn.

# Short enough for the cache, and for single precision: a sum of 300,000 terms in one go would keep five digits.
CHUNK_SNAPSHOTS = 1024
FEW_ELEMENTS = 16  # BLAS spends most of its time packing so small a matrix, and takes two or three times as long.
PAIR_CHUNK_SNAPSHOTS = 256
ROUNDING = 1e-5  # Of an offset's power. A channel that leaves no more is stuck, and its rounding is no signal.
MIN_SHARE_PRODUCTS = 2**21  # A thread's share of snapshots × elements², below which waking it costs more than it saves.
_PART: dict[np.dtype[Any], type] = {np.dtype(np.complex64): np.float32, np.dtype(np.int16): np.int16}

# SciPy's Python wrapper holds the GIL. Bound by name, and not by address, the call can be cached on disk.
llvmlite.binding.add_symbol("doastream_cherk", get_cython_function_address("scipy.linalg.cython_blas", "cherk"))
_cherk = types.ExternalFunction("doastream_cherk", types.void(*[types.uintp] * 10))
# Constants have lasting addresses, whereas Numba may free a local array as soon as its address has been read.
_LETTERS, _FACTORS = np.array([ord("U"), ord("N")], np.uint8), np.array([1, 0], np.float32)
_SIZES = np.arange(max(CHUNK_SNAPSHOTS, MAX_ELEMENTS) + 1, dtype=np.int32)


def as_parts(samples: NDArray[Any]) -> Parts:
    """View complex64 (snapshots, elements) or int16 (snapshots, elements, 2) as parts."""
    # Numba would compile each kernel twice if some parts were writable.
    return np.ndarray((len(samples), 2 * samples.shape[1]), _PART[samples.dtype], samples.data.toreadonly())


def peak(parts: Parts) -> float:
    """Return the largest size of any I or Q, or NaN if there is one."""
    return _integer_peak(parts) if parts.itemsize == 2 else _float_peak(parts)


class HopSum:
    """Sums snapshots and their outer products, on several threads if it is given a pool."""

    def __init__(self, elements: int, pool: Executor | None = None, threads: int = 1) -> None:
        self._pool, self._min_share = pool, max(MIN_SHARE_PRODUCTS // elements**2, 64)
        self._scatters = np.zeros((threads, elements, elements), np.complex128)
        self._totals = np.zeros((threads, elements), np.complex128)
        self._first = (self._scatters[0], self._totals[0])
        self.count = 0

    def add(self, parts: Parts) -> None:
        self.count += len(parts)
        shares = min(len(self._totals), len(parts) // self._min_share)
        if self._pool is None or shares < 2:
            _accumulate(parts, *self._first)
            return
        own, *others = np.array_split(parts, shares)
        work = zip(others, self._scatters[1:], self._totals[1:], strict=False)
        pending = [self._pool.submit(_accumulate, *arguments) for arguments in work]
        _accumulate(own, *self._first)
        for share in pending:
            share.result()

    def moments(self) -> tuple[Complex, float]:
        """Return the means of x and of ‖x‖²."""
        mean = np.empty(self._totals.shape[1], np.complex128)
        return mean, _moments(self._scatters, self._totals, self.count, mean)

    def covariance(self, stride: int) -> Complex:
        """Return the lower triangle of the covariance about the mean, for one channel in every `stride`."""
        return _covariance(self._scatters, self._totals, self.count, stride)

    def take(self, offset: Complex) -> Complex64:
        """Return the lower triangle of Σ (x - offset)(x - offset)ᴴ, and start again."""
        scatter: Complex64 = _drain(self._scatters, self._totals, self.count, offset)
        self.count = 0
        return scatter


@kernel
def _integer_peak(parts: NDArray[np.int16]) -> float:
    values = parts.reshape(-1)
    low = high = np.int16(0)
    for index in range(len(values)):
        low, high = min(low, values[index]), max(high, values[index])
    return float(max(-np.int64(low), np.int64(high)))


@kernel
def _float_peak(parts: NDArray[np.float32]) -> float:
    """Without their sign, floats sort as their bits do, NaN last; and a loop over integers vectorises."""
    bits, largest = parts.reshape(-1).view(np.uint32), np.uint32(0)
    for index in range(len(bits)):
        largest = max(largest, np.uint32(bits[index] & np.uint32(0x7FFFFFFF)))
    return float(np.uint32(largest).view(np.float32))


@kernel
def _accumulate(parts: Parts, scatter: Complex, total: Complex) -> None:
    if len(total) <= FEW_ELEMENTS:
        _accumulate_by_pairs(parts, scatter, total)
    else:
        _accumulate_by_blas(parts, scatter, total)


@routine
def _accumulate_by_pairs(parts: Parts, scatter: Complex, total: Complex) -> None:
    """Give each I and each Q a row, so that the vector registers run along time."""
    rows = np.empty((parts.shape[1], PAIR_CHUNK_SNAPSHOTS + 16), np.float32)  # Padded against cache conflicts.
    for start in range(0, len(parts), PAIR_CHUNK_SNAPSHOTS):
        chunk = parts[start : start + PAIR_CHUNK_SNAPSHOTS]
        for m in range(len(total)):
            i, q = rows[2 * m], rows[2 * m + 1]
            for t in range(len(chunk)):
                i[t], q[t] = chunk[t, 2 * m], chunk[t, 2 * m + 1]
            real = imag = np.float32(0)
            for t in range(len(chunk)):
                real, imag = real + i[t], imag + q[t]
            total[m] += complex(real, imag)
            for n in range(m + 1):
                other_i, other_q = rows[2 * n], rows[2 * n + 1]
                real = imag = np.float32(0)
                for t in range(len(chunk)):
                    real += i[t] * other_i[t] + q[t] * other_q[t]
                    imag += q[t] * other_i[t] - i[t] * other_q[t]
                scatter[m, n] += complex(real, imag)


@routine
def _accumulate_by_blas(parts: Parts, scatter: Complex, total: Complex) -> None:
    elements, integers = len(total), parts.itemsize == 2
    converted = np.empty((min(len(parts), CHUNK_SNAPSHOTS) if integers else 0, 2 * elements), np.float32)
    products = np.empty((elements, elements), np.complex64)
    for start in range(0, len(parts), CHUNK_SNAPSHOTS):
        chunk = parts[start : start + CHUNK_SNAPSHOTS]
        if integers:
            source, target = chunk.reshape(-1), converted.reshape(-1)
            for index in range(len(source)):
                target[index] = source[index]
            _add_columns(converted[: len(chunk)], total)
            _conjugate_products(converted.ctypes.data, len(chunk), products)
        else:
            _add_columns(chunk, total)
            _conjugate_products(chunk.ctypes.data, len(chunk), products)
        for m in range(elements):
            for n in range(m + 1):
                scatter[m, n] += products[m, n].conjugate()


@routine
def _conjugate_products(address: int, count: int, products: Complex64) -> None:
    """Fill the lower triangle with Σ conj(x_m) x_n. BLAS sees the transposes, and takes every argument by address."""
    size = _SIZES[len(products) :].ctypes.data
    upper, plain, depth = _LETTERS.ctypes.data, _LETTERS[1:].ctypes.data, _SIZES[count:].ctypes.data
    one, zero = _FACTORS.ctypes.data, _FACTORS[1:].ctypes.data
    _cherk(upper, plain, size, depth, one, address, size, zero, products.ctypes.data, size)


@routine
def _add_columns(parts: Parts, total: Complex) -> None:
    # Several snapshots make one row, so that even a small array fills the vector registers.
    values, width = parts.reshape(-1), parts.shape[1]
    row = width * max(256 // width, 1)
    sums, recent = np.zeros(row), np.zeros(row, np.float32)
    for start in range(0, len(values), 16 * row):
        for first in range(start, min(start + 16 * row, len(values)), row):
            line = values[first : first + row]
            for index in range(len(line)):
                recent[index] += line[index]
        for index in range(row):
            sums[index] += recent[index]
            recent[index] = 0
    for index in range(row // 2):
        total[index % len(total)] += complex(sums[2 * index], sums[2 * index + 1])


@kernel
def _moments(scatters: Complex, totals: Complex, count: int, mean: Complex) -> float:
    power = 0.0
    for m in range(len(mean)):
        mean[m] = 0
        for thread in range(len(totals)):
            mean[m] += totals[thread, m] / count
            power += scatters[thread, m, m].real / count
    return power


@kernel
def _covariance(scatters: Complex, totals: Complex, count: int, stride: int) -> Complex:
    size = (totals.shape[1] + stride - 1) // stride
    mean, covariance = np.zeros(size, np.complex128), np.zeros((size, size), np.complex128)
    for m in range(size):
        for thread in range(len(totals)):
            mean[m] += totals[thread, m * stride] * (1 / count)
            for n in range(m + 1):
                covariance[m, n] += scatters[thread, m * stride, n * stride] * (1 / count)
        for n in range(m + 1):
            covariance[m, n] -= mean[m] * mean[n].conjugate()
    return covariance


@kernel
def _drain(scatters: Complex, totals: Complex, count: int, offset: Complex) -> Complex64:
    scatter, total = scatters[0], totals[0]
    for thread in range(1, len(totals)):
        for m in range(len(total)):
            total[m] += totals[thread, m]
            for n in range(m + 1):
                scatter[m, n] += scatters[thread, m, n]
    result = np.zeros(scatter.shape, np.complex64)
    for m in range(len(total)):
        left_over = total[m] - count * offset[m]
        for n in range(m + 1):
            result[m, n] = scatter[m, n] - left_over * offset[n].conjugate() - offset[m] * total[n].conjugate()
    for m in range(len(total)):
        result[m, m] = result[m, m].real
        if result[m, m].real < ROUNDING * count * abs(offset[m]) ** 2:
            for n in range(len(total)):
                result[m, n] = result[n, m] = 0
    scatters.fill(0)
    totals.fill(0)
    return result
