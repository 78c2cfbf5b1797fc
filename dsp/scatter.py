"""From snapshots to Σ x xᴴ, in single precision."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg.blas import cherk

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.real_samples import check_covariance_not_real, check_not_real


def checked_snapshots(snapshots: ArrayLike, elements: int) -> NDArray[Any]:
    samples = np.asarray(snapshots)
    if samples.ndim != 2 or len(samples) != elements or not samples.size:
        raise ValueError(f"snapshots must have shape ({elements}, snapshots), with at least one, got {samples.shape}")
    if samples.dtype.kind != "c":
        raise ValueError(f"snapshots must be complex (I + jQ), got {samples.dtype}: real samples mirror every angle")
    return samples


def checked_finite(values: ArrayLike, name: str) -> Complex:
    matrix = np.asarray(values, np.complex128)
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise ValueError(f"{name} must be finite, but [{row}, {column}] is {matrix[row, column]}")
    return matrix


def as_snapshots(snapshots: ArrayLike, elements: int) -> Complex64:
    """Return the snapshots as a writable C-ordered array. What overflows single precision becomes infinite."""
    samples = checked_snapshots(snapshots, elements)
    if samples.dtype == np.complex64 and samples.flags.carray:
        return samples
    with np.errstate(over="ignore"):
        return np.array(samples, np.complex64, order="C")


def scatter_of(samples: Complex64) -> Complex64:
    """Return the lower triangle of Σ x xᴴ over the columns x of `samples`."""
    scatter: Complex64 = cherk(1.0, samples.T, 0.0, None, 2).T
    return scatter


def in_single_precision(values: ArrayLike, name: str) -> tuple[Complex64, float]:
    """Return the values over their largest magnitude, and that magnitude, so that any scale fits."""
    matrix = checked_finite(values, name)
    peak = float(np.abs(matrix).max()) or 1.0
    return np.array(matrix / peak, np.complex64, order="C"), peak


def first_half_of(samples: Complex64) -> Complex64 | None:
    return scatter_of(samples[:, : samples.shape[1] // 2]) if samples.shape[1] > 1 else None


def usable_scatter(snapshots: ArrayLike, samples: Complex64, scatter: Complex64) -> tuple[Complex64, Complex64, float]:
    """Return the samples and their scatter, scaled if single precision did not hold them, and the unit of it."""
    unit = 1.0
    if not _is_usable(scatter):
        samples, amplitude = in_single_precision(snapshots, "snapshots")
        scatter, unit = scatter_of(samples), amplitude**2
    check_not_real(samples)
    return samples, scatter, unit


def checked_scatter(given: ArrayLike, scatter: Complex64, unit: float) -> tuple[Complex64, float]:
    """Return a caller's scatter, scaled if single precision did not hold it, and what it was divided by."""
    if not _is_usable(scatter) or not np.isfinite(scatter).all():
        scatter, unit = in_single_precision(np.tril(given), "scatter")
    if (scatter.diagonal().real < 0).any():
        raise ValueError("scatter must be a sum of x xᴴ, but its diagonal holds a negative power")
    check_covariance_not_real(scatter)
    return scatter, unit


def _is_usable(scatter: Complex64) -> bool:
    """Return whether single precision held the powers without overflow or underflow."""
    return bool(1e-22 < scatter.diagonal().real.max() < 1e32)


def in_full(scatter: Complex64) -> Complex:
    """Return the Hermitian matrix with this lower triangle."""
    lower = np.tril(scatter).astype(np.complex128)
    return np.asarray(lower + np.tril(lower, -1).conj().T)
