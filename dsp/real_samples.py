"""Refuses real samples that are stored as complex ones. They cannot tell an angle from its mirror image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_SNAPSHOTS = 64
_LEVELS = 8  # Fewer distinct values may be a converter's last bit flickering, or a test pattern.
_FLATNESS = 1e-9  # The share of their power that rounding puts beside a line.
_MIRRORED = "so each source would show at both +θ and -θ"


def check_not_real(snapshots: NDArray[Any]) -> None:
    """Raise ValueError if all samples vary along one line of the IQ plane, as when Q is 0 or a copy of I.

    Takes complex snapshots of shape (elements, count), or pairs of I and Q of shape (elements, count, 2).
    """
    if not snapshots.size or _plainly_complex(snapshots):
        return
    chosen = snapshots[:, :: max(snapshots.shape[1] // _SNAPSHOTS, 1)]
    values = chosen @ np.array([1, 1j]) if chosen.ndim == 3 else chosen.astype(np.complex128)
    if values.shape[1] > _LEVELS:
        values = values - values[:, :1]  # The unused part may sit at an offset, as in unsigned samples.
    if not 0 < (largest := np.abs(values).max()) < np.inf:
        return
    values = values / largest
    squares = np.sum(values * values)
    if abs(squares) < (1 - _FLATNESS) * np.vdot(values, values).real:
        return
    # Equal channels are a source at broadside without noise, which is its own mirror image.
    if len(np.unique(values.round(6))) >= min(_LEVELS, max(values.size, 4)) and (values != values[0]).any():
        symptom = {1: "Q carries nothing", -1: "I carries nothing"}.get(squares / abs(squares), "Q is a copy of I")
        raise ValueError(
            f"the samples are real ({symptom}), {_MIRRORED}; "
            "give complex baseband, or convert them first, as `scipy.signal.hilbert` does"
        )


def check_covariance_not_real(covariance: NDArray[Any]) -> None:
    """Raise ValueError if the lower triangle was summed from real samples. Noise makes any other sum complex."""
    if covariance.item(-1, 0).imag or np.tril(covariance.imag, -1).any():
        return
    lower = np.tril(covariance.real)
    is_model = np.allclose(lower[1:, 1:], lower[:-1, :-1], rtol=0, atol=1e-6 * np.abs(lower).max())
    if np.tril(lower, -1).any() and not is_model:
        raise ValueError(f"the covariance has no imaginary part, {_MIRRORED}; form it from complex (I + jQ) samples")


def _plainly_complex(snapshots: NDArray[Any]) -> bool:
    """Settle nearly every call from the four corners alone."""
    at = snapshots.item
    if snapshots.ndim == 2:
        one, other = at(0, -1) - at(0, 0), at(-1, -1) - at(-1, 0)
    else:
        one, other = (complex(at(m, -1, 0) - at(m, 0, 0), at(m, -1, 1) - at(m, 0, 1)) for m in (0, -1))
    product = one * other.conjugate()
    return bool(abs(product.imag) > 1e-3 * abs(product.real))
