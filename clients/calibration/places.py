"""Where a reference stands, how an array should hear it, and where a wrongly connected array would see it."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes

from doastream.dsp.array import Complex, Real, spherical_wave
from doastream.dsp.geometry import Geometry, Shape, direction_of
from doastream.service.pipeline.array import Array

MOST_LISTED_CHANNELS = 64
SYMMETRY_TOLERANCE = 0.05  # Of the spacing.


class Place(NamedTuple):
    """In the array's own frame. On a line, the angle is the cone angle."""

    angle_deg: float
    elevation_deg: float = 0.0
    range_m: float = math.inf

    def __str__(self) -> str:
        return f"{self.angle_deg:+g}°" + f" and {self.elevation_deg:+g}° up" * bool(self.elevation_deg)

    def direction(self, geometry: Geometry) -> Real:
        if geometry.shape != Shape.LINE:
            return direction_of(self.angle_deg, self.elevation_deg)
        if self.elevation_deg or abs(self.angle_deg) > 90:
            raise ValueError(
                f"a line measures one angle from -90° to 90° and no elevation, but the source is at {self}; "
                "if the array is not a line, describe it with --array"
            )
        angle = math.radians(self.angle_deg)
        return np.asarray(math.sin(angle) * geometry.axes[0] + math.cos(angle) * geometry.axes[2])

    def look_alikes(self, geometry: Geometry) -> list["Place"]:
        """Return this place, and the others that give the same response."""
        if geometry.shape != Shape.LINE:
            others = geometry.ambiguities(self.angle_deg, self.elevation_deg).values()
            return [self, *(Place(*angles) for kind in others for angles in kind)]
        sines = [math.sin(math.radians(self.angle_deg)) + step for step, _ in geometry.lattice.visible_lobes()]
        return [self, *(Place(math.degrees(math.asin(sine))) for sine in sines if abs(sine) <= 1)]


class Mirror(NamedTuple):
    """A mistake that reflects or turns every direction."""

    matrix: Real  # Times a true direction, it gives the one that is seen.
    cure: str


def response(array: Array, place: Place | None, mirror: Mirror | None = None) -> Complex:
    """Return the uncoupled response to a source, or to an injected signal.

    A source's has a last axis of 2 on an array of two polarisations.
    """
    geometry, range_wavelengths = array.geometry, math.inf
    if place is None:
        return np.ones(geometry.elements, np.complex128)
    if math.isfinite(place.range_m):
        if array.wavelength_m is None:
            raise ValueError("--range needs the centre frequency; give --center-frequency")
        if place.range_m <= (half_m := (geometry.aperture + geometry.least_distance) * array.wavelength_m / 2):
            raise ValueError(f"--range counts from the array's centre, and must exceed half its length, {half_m:.3g} m")
        range_wavelengths = place.range_m / array.wavelength_m
    towards = place.direction(geometry) if mirror is None else mirror.matrix @ place.direction(geometry)
    radii_squared = (geometry.positions**2).sum(axis=1)
    wave: Complex = spherical_wave(geometry.positions @ towards, radii_squared, 1 / range_wavelengths)[0]
    return wave if geometry.polarisation_count == 1 else wave[:, None] * np.eye(2)[geometry.polarisations]


def separation(geometry: Geometry, one: Real, other: Real) -> float:
    """Return how far apart the array finds two directions, in direction cosines: 0 for look-alikes."""
    measured = np.arange(3) < geometry.shape
    offset = (geometry.axes @ (one - other)) * measured
    lobes = [(0.0, 0.0), *geometry.lattice.visible_lobes()]
    return min(math.dist(offset, (*lobe, 0.0)) for lobe in lobes)


def mirrors(array: Array) -> Iterator[Mirror]:
    """Yield the mistakes to which this array is open. Several may have the same effect."""
    geometry, settings = array.geometry, array.settings
    positions, tolerance = geometry.positions, SYMMETRY_TOLERANCE * geometry.least_distance
    reversal = orthogonal_procrustes(positions, positions[::-1])[0]
    if np.allclose(positions @ reversal, positions[::-1], rtol=0, atol=tolerance):
        yield Mirror(reversal, f"set reverse_channels = {str(not settings.reverse_channels).lower()}")
    yield Mirror(-np.eye(3), f"set invert_iq = {str(not settings.invert_iq).lower()} if the spectrum is mirrored too")
    if geometry.shape == Shape.LINE:
        return
    for axis, sides in [(1, "left and right"), (2, "up and down")][: 1 if geometry.is_level else 2]:
        flip = np.diag(np.where(np.arange(3) == axis, -1.0, 1.0))
        apart = np.linalg.norm((positions @ flip)[:, None] - positions, axis=-1)
        apart[geometry.polarisations[:, None] != geometry.polarisations] = np.inf
        if apart.min(axis=1).max() < tolerance and geometry.elements <= MOST_LISTED_CHANNELS:
            channels = [array.channels[element] for element in apart.argmin(axis=1)]
            yield Mirror(flip, f"swap {sides} with channels = {channels[:: -1 if settings.reverse_channels else 1]}")
        else:
            yield Mirror(flip, f"swap {sides} in the array's positions")


def cure_of(found: Iterable[Mirror]) -> str:
    cures = ", or ".join(mirror.cure for mirror in found)
    return f"{cures[0].upper()}{cures[1:]}."
