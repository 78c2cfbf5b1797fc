"""The wave that every part of the project models, and the paper's line array: y = C a(θ) s + n."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Complex = NDArray[np.complex128]
Complex64 = NDArray[np.complex64]
Real = NDArray[np.float64]
Indices = NDArray[np.int64]

SPEED_OF_LIGHT_M_PER_S = 299_792_458.0
MIN_ELEMENTS = 2
MAX_ELEMENTS = 1024


def spherical_wave(along: Any, radius_squared: Any, curvature: Any) -> tuple[Any, Any, Any]:
    """Return an element's response to a wave, its lead over the array's centre in wavelengths, and its distance.

    The arguments are numbers, or arrays that broadcast. The distance is a share of the source's range.

    Args:
        along: p·d, for an element at p and a source towards the unit vector d, in wavelengths.
        radius_squared: |p|².
        curvature: 1 / the source's range in wavelengths. At 0 the response is exp(+j 2π p·d).
    """
    excess = 2 * along - curvature * radius_squared
    distance = np.sqrt(1 - curvature * excess)
    lead = excess / (1 + distance)  # This form of (1 - distance) / curvature holds at infinity.
    return (np.cos(2 * np.pi * lead) + 1j * np.sin(2 * np.pi * lead)) * (1 / distance), lead, distance


def positions_wavelengths(elements: int, spacing: float) -> Real:
    """Return each element's place along the line, measured from the array's centre."""
    return spacing * (np.arange(elements, dtype=np.float64) - (elements - 1) / 2)


def steering(
    elements: int, angles_deg: ArrayLike, spacing: float = 0.5, range_wavelengths: ArrayLike = np.inf
) -> Complex:
    """Return the uncoupled responses, shape (elements, sources), with zero phase at the array's centre.

    From one element to the next, a far source's phase falls by 2π spacing sin θ, so a positive angle
    reaches element 0 first. A finite range gives the exact spherical wave.
    """
    position = positions_wavelengths(elements, spacing)[:, None]
    sine = np.sin(np.radians(np.atleast_1d(angles_deg)))
    return np.asarray(spherical_wave(-position * sine, position**2, 1 / np.asarray(range_wavelengths, np.float64))[0])


def coupling_matrix(coupling: ArrayLike, elements: int) -> Complex:
    """Return C, the banded symmetric Toeplitz matrix whose first row starts with `coupling`."""
    taps = np.asarray(coupling)[:elements]
    first_row = np.zeros(elements, np.complex128)
    first_row[: len(taps)] = taps
    index = np.arange(elements)
    return np.asarray(first_row[np.abs(index[:, None] - index)])


def unambiguous_sector_deg(spacing: float) -> tuple[float, float]:
    """Return the widest sector round broadside in which no two angles share a response."""
    edge_deg = float(np.degrees(np.arcsin(min(1.0, 0.5 / spacing))))
    return -edge_deg, edge_deg
