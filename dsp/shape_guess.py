"""Tells a wrong description of an array from a fault of its channels, by finding a common shape that fits the data.

A line's or a panel's response is a ramp of phase along each axis at any spacing, so one FFT tries a shape at all sizes.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from doastream.dsp.array import Complex, Complex64, Indices, Real
from doastream.dsp.description import ShortForm
from doastream.dsp.geometry import Geometry

LEAST_LEFT_BY_DESCRIPTION = 0.1  # Of the strongest signal's phases, as a share of power.
# What the description leaves, over what a better shape does, and over the unevenness of the amplitudes. Echoes and
# coupling disturb amplitudes as much as phases, whereas a wrong position turns only the phase.
LEAST_RATIO = 3.0
MOST_CHANCE = 0.1  # That channels with random phases would fit some shape as well.
EQUAL_WITHIN = 0.03  # Shapes whose shares differ by less are equals, and the simplest is named.
MOST_CIRCLE_ELEMENTS = 64
MOST_CIRCLE_SPACING = 0.75  # In wavelengths. A wider small circle has so many responses that one fits anything.
_OVERSAMPLING = 8
_STEP_WAVELENGTHS = 0.04
_POWER_STEPS = 8
_UNMIXING_STEPS = 40
_MOST_RIVALS, _RIVAL_SHARE, _RIVAL_OVER_NOISE = 6, 0.05, 4.0


def better_shape(scatter: Complex64, geometry: Geometry, responses: Complex, calibrated: bool) -> ShortForm | None:
    """Return a shape that the strongest signal fits far better than it does this geometry, if there is one.

    Args:
        scatter: Σ x xᴴ, of which only the lower triangle is read.
        responses: The geometry's own to waves from all round, shape (elements, directions).
        calibrated: The channels' phases are right, so that even a small array's good fit is no chance.
    """
    (signal, unevenness), size = _phases_of(_strongest_signal(scatter)), geometry.elements
    described = _left_by(responses, signal, geometry.polarisations)
    if not described > max(LEAST_LEFT_BY_DESCRIPTION, LEAST_RATIO * unevenness):
        return None
    fits = list(_fits(signal))
    least = min(left for _, left, _ in fits)
    form, left, unknowns = next(fit for fit in fits if fit[1] <= least + EQUAL_WITHIN)
    if _left_by(responses, signal, 2 * np.arange(size) // size) <= least + EQUAL_WITHIN:
        return None  # Two radios that are out of step look just like two rows, or two polarisations.
    # Random phases fill a torus, of which each response of a shape claims a small ball.
    freedom = size - 1 - unknowns
    chance = 2 * len(fits) * size * (2 * math.e * max(left, 0) / math.pi) ** (max(freedom, 0) / 2)
    is_sure = LEAST_RATIO * left < described and (chance < MOST_CHANCE or (calibrated and freedom > 1))
    return form if is_sure and not (form.name == "line" and geometry.spacing) else None


def circle_spacing(scatter: Complex64) -> float:
    """Return the spacing in wavelengths of the circle that the strongest signal fits, if that is on the horizon."""
    signal = _phases_of(_strongest_signal(scatter))[0]
    matches = _circle_matches(signal).max(axis=(1, 2))
    best = int(np.clip(matches.argmax(), 1, len(matches) - 2))
    below, at, above = matches[best - 1 : best + 2]
    shift = np.clip((above - below) / (2 * max(2 * at - below - above, 1e-12)), -1, 1)  # To a parabola's top.
    return round(float(2 * math.sin(math.pi / len(signal)) * _STEP_WAVELENGTHS * (1 + best + shift)), 3)


def _left_by(responses: Complex, signal: Complex, groups: Indices) -> float:
    """Return the share of the signal that the best response leaves, if each group of elements has its own amplitude."""
    members = [groups == group for group in np.unique(groups)]
    return float(1 - np.max(sum(np.abs((signal.conj() * each) @ responses) ** 2 / each.sum() for each in members)))


def _phases_of(signal: Complex) -> tuple[Complex, float]:
    """Return the signal with even amplitudes, and the share of its power that this changes.

    Each half keeps its own level, since it may be a polarisation.
    """
    halves = np.abs(signal).reshape(2 - len(signal) % 2, -1)
    levels = np.repeat(halves.mean(axis=1), halves.shape[1])
    even_power = float(levels @ levels)
    return levels * np.exp(1j * np.angle(signal)) / math.sqrt(even_power or 1), 1 - even_power


def _strongest_signal(scatter: Complex64) -> Complex:
    """Return one strong source's response, with a norm of 1.

    An eigenvector mixes sources of like power. One wave alone reaches every element equally, wherever they are, so
    the mix with the most even amplitudes parts them.
    """
    basis = _strong_eigenvectors(scatter)
    signal = basis[:, 0]
    for _ in range(_UNMIXING_STEPS if basis.shape[1] > 1 else 0):
        signal = basis @ (basis.conj().T @ _phases_of(signal)[0])
        signal /= np.linalg.norm(signal) or 1
    return signal


def _strong_eigenvectors(scatter: Complex64) -> Complex:
    """Return the principal eigenvector and its rivals as columns, so few that only a true wave among them is even."""
    lower = np.tril(scatter).astype(np.complex128)
    matrix = lower + np.tril(lower, -1).conj().T
    size, powers = len(matrix), matrix.diagonal().real
    basis = np.eye(size, dtype=np.complex128)[:, np.argsort(-powers)[: min(math.isqrt(size // 2), _MOST_RIVALS)]]
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(matrix @ basis)[0]
    values, vectors = np.linalg.eigh(basis.conj().T @ matrix @ basis)
    noise = (powers.sum() - values.sum()) / (size - len(values))
    strong = np.count_nonzero(values > max(_RIVAL_SHARE * values[-1], _RIVAL_OVER_NOISE * noise))
    return np.asarray(basis @ vectors[:, ::-1][:, : max(strong, 1)])


def _fits(signal: Complex) -> Iterator[tuple[ShortForm, float, int]]:
    """Yield each shape, simplest first, with the share of the signal that it leaves and the unknowns that it has."""
    size = len(signal)
    yield ShortForm("line"), _left_by_ramps(signal.reshape(1, 1, size)), 1
    if 3 <= size <= MOST_CIRCLE_ELEMENTS:
        yield ShortForm("circle"), float(1 - _circle_matches(signal).max() / size), 2
    for polarisations in (1, 2):
        for rows in range(3 - polarisations, size // (2 * polarisations) + 1):
            if size % (rows * polarisations) == 0:
                form = ShortForm("panel", rows, size // (rows * polarisations), polarisations)
                yield form, _left_by_ramps(signal.reshape(polarisations, rows, -1)), (rows > 1) + polarisations


def _left_by_ramps(ports: Complex) -> float:
    """`ports` has the shape (polarisations, rows, columns). Each polarisation has its own amplitude."""
    cells = [_OVERSAMPLING * count if count > 1 else 1 for count in ports.shape[1:]]
    return float(1 - (np.abs(np.fft.fft2(ports, cells)) ** 2).sum(axis=0).max() / ports[0].size)


def _circle_matches(signal: Complex) -> Real:
    """Return the signal's power along each response of a circle, with a first axis of radii."""
    return np.asarray(np.abs(np.fft.ifft(_circle_spectra(len(signal)) * np.fft.fft(signal))) ** 2)


@functools.lru_cache(maxsize=4)
def _circle_spectra(elements: int) -> Complex:
    """Return the conjugate FFTs of circles' responses between two neighbours. A cyclic shift gives all the others."""
    greatest_radius = MOST_CIRCLE_SPACING / (2 * math.sin(math.pi / elements))
    radii = np.arange(_STEP_WAVELENGTHS, greatest_radius, _STEP_WAVELENGTHS)
    offsets = np.linspace(0, 1, round(MOST_CIRCLE_SPACING / _STEP_WAVELENGTHS), endpoint=False)
    cosines = np.cos(2 * np.pi * (np.arange(elements) - offsets[:, None]) / elements)
    return np.asarray(np.fft.fft(np.exp(2j * np.pi * np.multiply.outer(radii, cosines))).conj())
