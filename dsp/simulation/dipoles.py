"""The coupling of thin, centre-fed dipoles with sinusoidal currents, by the induced-EMF method of Carter and King.

Lengths are in wavelengths. Such a dipole's field is that of three spherical waves, from its two ends and its centre.
Nothing here is shared with the estimator's models, so that a simulation can test them.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import sici

from doastream.dsp.array import Complex, Real
from doastream.dsp.geometry import Geometry, Shape

LENGTH = 0.48  # Just about resonant.
RADIUS = 1e-3
REFLECTOR_DEPTH = 0.25
_CLEARANCE = 0.96  # Dipoles that would meet are cut to this share of the length at which they would.
_FIELD_OHMS = 29.9792458  # The impedance of free space over 4π.
_NODES = 24  # On each arm of a crossed dipole.
_K = 2 * np.pi


@functools.lru_cache(maxsize=4)  # A study asks for the same array in every trial.
def dipole_coupling(geometry: Geometry, load_ohms: float = 50.0) -> Complex:
    """Return C = (Z_self + Z_load) (Z + Z_load I)⁻¹, which is I for dipoles that are far apart.

    The dipoles stand upright, or at ±45° on an array of two polarisations. An upright panel has a reflector behind it.
    """
    backed = geometry.shape == Shape.FLAT and abs(geometry.axes[2, 2]) < RADIUS
    loaded = impedance_ohms(geometry, backed) + load_ohms * np.eye(geometry.elements)
    matrix = np.asarray(loaded[0, 0] * np.linalg.inv(loaded), np.complex128)
    matrix.flags.writeable = False
    return matrix


def impedance_ohms(geometry: Geometry, backed: bool = False) -> Complex:
    """Return Z, of shape (elements, elements). `backed` puts an endless reflector behind the array."""
    slants = _slants(geometry)
    own, other = slants[geometry.polarisations], slants[1 - geometry.polarisations]
    crossed = geometry.polarisations != geometry.polarisations[:, None]
    offsets = geometry.positions - geometry.positions[:, None]
    # Each pair as its first dipole sees it: along itself, along the other polarisation, and out of their plane.
    axes = np.stack([own, other, np.cross(own, other)])
    along, across, out = placed = np.einsum("mnx,amx->amn", offsets, axes)
    meeting = np.where(crossed, 2 * np.maximum(np.abs(along), np.abs(across)), np.abs(along))
    in_the_way = (np.where(crossed, np.abs(out), np.hypot(across, out)) < 2 * RADIUS) & (meeting > 2 * RADIUS)
    length = min(LENGTH, _CLEARANCE * meeting[in_the_way].min(initial=np.inf))
    direct = _pair_ohms(placed, crossed, length)
    if not backed:
        return direct
    # The reflector acts as an image of each dipole, with the opposite current.
    return direct - _pair_ohms(placed - 2 * REFLECTOR_DEPTH * (axes @ geometry.axes[2])[:, :, None], crossed, length)


def _pair_ohms(placed: Real, crossed: NDArray[np.bool_], length: float) -> Complex:
    along, across, out = placed
    ohms = np.empty(crossed.shape, np.complex128)
    # A regular array has few different pairs.
    pairs, which = np.unique((np.hypot(across, out) + 1j * np.abs(along))[~crossed].round(9), return_inverse=True)
    ohms[~crossed] = parallel_ohms(pairs.real, pairs.imag, length)[which]
    ohms[crossed] = crossed_ohms(along[crossed], across[crossed], out[crossed], length)
    return ohms


def parallel_ohms(beside: ArrayLike, along: ArrayLike, length: float) -> Complex:
    """Return the mutual impedance of two parallel dipoles, or at no offset a dipole's own, in closed form.

    With t along the axis and R the distance, u = R ± t turns each integral into one of exp(-j k u) / u.
    """
    beside, along, half = np.maximum(beside, RADIUS), np.asarray(along, np.float64), length / 2

    def primitive(t: Real) -> Complex:
        """∫ exp(-j k (R + t)) / R dt."""
        far = np.hypot(beside, t) + np.abs(t)
        sine, cosine = sici(_K * np.where(t > 0, far, beside**2 / far))  # R - |t| would cancel.
        return np.asarray(cosine - 1j * sine)

    total = np.zeros(np.broadcast(beside, along).shape, np.complex128)
    for origin, weight in _wave_origins(half):
        for centre in (along - origin, origin - along):  # The lower arm is the upper one, mirrored.
            tip = centre + half
            total += weight * np.exp(1j * _K * tip) * (primitive(tip) - primitive(centre))
            total += weight * np.exp(-1j * _K * tip) * (primitive(-tip) - primitive(-centre))
    return np.asarray(_FIELD_OHMS / 2 * total / np.sin(_K * half) ** 2)


def crossed_ohms(along: Real, across: Real, out: Real, length: float) -> Complex:
    """Return the mutual impedance of two dipoles at right angles: the first's exact field, summed along the second.

    The second lies `along` the first's axis, `across` it in its own direction, and `out` of the plane of the two.
    """
    half, total = length / 2, np.zeros(len(along), np.complex128)
    nodes, shares = np.polynomial.legendre.leggauss(_NODES)
    for node, share in zip(half * (nodes + 1) / 2, half * shares / 2, strict=True):
        for reach in (across - node, across + node):
            radius_squared = np.maximum(reach**2 + out**2, RADIUS**2)
            current = share * np.sin(_K * (half - node)) * reach / radius_squared
            for origin, weight in _wave_origins(half):
                distance = np.sqrt(radius_squared + (along - origin) ** 2)
                total += weight * current * (along - origin) / distance * np.exp(-1j * _K * distance)
    return np.asarray(-1j * _FIELD_OHMS * total / np.sin(_K * half) ** 2)


def _wave_origins(half: float) -> list[tuple[float, float]]:
    return [(half, 1.0), (-half, 1.0), (0.0, -2 * np.cos(_K * half))]


def _slants(geometry: Geometry) -> Real:
    """Return each polarisation's direction. Seen from behind the array, the first leans to the left."""
    up = np.eye(3)[2]
    left = np.cross(up, geometry.axes[2])
    left = left / np.linalg.norm(left) if left.any() else np.eye(3)[1]
    return np.array([up, left]) if geometry.polarisation_count == 1 else np.array([up + left, up - left]) / np.sqrt(2)
