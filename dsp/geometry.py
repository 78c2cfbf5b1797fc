"""Where an array's elements are, and what follows from that alone.

x is broadside, y is left and z is up. Azimuth turns clockwise from x, and elevation rises from the x-y plane.
"""

import functools
import math
from enum import IntEnum
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS, Complex, Indices, Real, spherical_wave
from doastream.dsp.lattice import Lattice, lattice_of, site_count

_SAME_PLACE_WAVELENGTHS = 1e-6
# An array thinner than these, across it and through it, is a line or is flat. It must also be thin beside its width.
_THIN_WAVELENGTHS, _THIN_SHARE = (0.0, 0.05, 0.5), 0.05
_LATTICE_NEIGHBOURS = 8
_ALIGNED_COSINE = math.cos(math.radians(1))


class Shape(IntEnum):
    """How many dimensions an array's elements span."""

    LINE = 1
    FLAT = 2
    SOLID = 3


def direction_of(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> Real:
    """Return unit vectors towards these angles, with a last axis of x, y and z."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), -level * np.sin(azimuth), np.sin(elevation)], axis=-1)


class Geometry:
    """An array's elements. It cannot be changed, and two with the same elements are equal.

    Args:
        positions: Shape (elements, 3): x, y and z in wavelengths, from any origin. Ranges and phases are measured
            from their mean.
        polarisations: 0 or 1 for each element, on an array of two polarisations.
    """

    def __init__(self, positions: ArrayLike, polarisations: ArrayLike | None = None) -> None:
        places = _checked_positions(positions)
        self.positions: Real = places - places.mean(axis=0)
        self.polarisations: Indices = _checked_polarisations(polarisations, len(places))
        self.positions.flags.writeable = self.polarisations.flags.writeable = False
        self._key = (self.positions.tobytes(), self.polarisations.tobytes())
        _check_apart(self.positions, self.polarisations)

    @classmethod
    @functools.lru_cache(maxsize=8)  # `estimate` asks for the same line on every call.
    def line(cls, elements: int, spacing: float = 0.5) -> Self:
        """Return a uniform linear array along y, with element 0 on the right. The spacing is in wavelengths."""
        return cls.panel(1, elements, spacing)

    @classmethod
    def panel(cls, rows: int, columns: int, spacing: float | tuple[float, float] = 0.5, polarisations: int = 1) -> Self:
        """Return an upright panel that faces x: row after row from the bottom right, then the second polarisation.

        `spacing` is in wavelengths, and may be a pair: across, and up.
        """
        _check_counts(rows, columns)
        if polarisations not in (1, 2):
            raise ValueError(f"a panel has 1 or 2 polarisations, got {polarisations}")
        if np.shape(spacing) not in ((), (2,)):
            raise ValueError(f"spacing must be one number, or two: across and up; got {spacing}")
        across, up = (_checked_length(each, "spacing") for each in np.broadcast_to(spacing, 2).tolist())
        row, column = np.divmod(np.arange(rows * columns), columns)
        places = np.column_stack([0 * row, across * column, up * row])
        return cls(np.tile(places, (polarisations, 1)), np.repeat(np.arange(polarisations), len(places)))

    @classmethod
    def circle(cls, elements: int, radius: float) -> Self:
        """Return a level uniform circular array: element 0 in front, then clockwise. The radius is in wavelengths."""
        _check_counts(elements)
        return cls(_checked_length(radius, "radius") * direction_of(360 * np.arange(elements) / elements))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Geometry) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return f"<Geometry: {self.shape.name.lower()} of {self.elements} elements, {self.aperture:.3g} λ wide>"

    @property
    def elements(self) -> int:
        return len(self.positions)

    @functools.cached_property
    def polarisation_count(self) -> int:
        return int(self.polarisations.max()) + 1

    @functools.cached_property
    def distances(self) -> Real:
        """Between each pair of elements, in wavelengths."""
        return _distances(self.positions)

    @functools.cached_property
    def aperture(self) -> float:
        """The greatest distance between two elements, in wavelengths."""
        return float(self.distances.max())

    @functools.cached_property
    def least_distance(self) -> float:
        """Between two elements of one polarisation, in wavelengths."""
        same = self.polarisations[:, None] == self.polarisations
        return float(self.distances[same & (self.distances > 0)].min(initial=self.aperture))

    @functools.cached_property
    def beamwidth(self) -> float:
        """From a beam's peak to its first null, as a difference of direction cosines, where the beam is narrowest."""
        return float(1 / (math.sqrt(12) * np.linalg.norm(self.positions, 2) / math.sqrt(self.elements)))

    @functools.cached_property
    def shape(self) -> Shape:
        extents = np.ptp(self.positions @ self._principal_axes.T, axis=0)
        spans = extents > np.minimum(_THIN_WAVELENGTHS, _THIN_SHARE * extents.max())
        return Shape(int(spans.cumprod().sum()))

    @functools.cached_property
    def axes(self) -> Real:
        """The array's own axes u, v and w, as rows. A line lies along u. A line or a flat array faces w."""
        if self.shape == Shape.SOLID:
            return np.asarray(np.eye(3)[np.argsort(-np.ptp(self.positions, axis=0), kind="stable")])
        if self.shape == Shape.LINE:
            along = _aligned(
                self._principal_axes[0], towards=[(0, -1, 0), (0, 0, 1), (1, 0, 0)]
            )  # Angles grow rightwards.
            facing = _unit_across(np.eye(3)[0 if abs(along[0]) < _ALIGNED_COSINE else 1], along)
        else:
            normal = self._principal_axes[2]
            facing = _aligned(normal, towards=np.eye(3)[[2, 0, 1] if abs(normal[2]) > math.sqrt(0.5) else [0, 1, 2]])
            # A lattice runs along x, y or z, or from an element to one of its nearest neighbours.
            offsets = self.positions[np.argsort(self.distances[0])[:_LATTICE_NEIGHBOURS]] - self.positions[0]
            ways = [
                way
                for way in (*np.eye(3), *offsets)
                if np.linalg.norm(np.cross(way, facing)) > 1e-3 * np.linalg.norm(way)
            ]
            candidates = [_unit_across(way, facing) for way in ways]
            along = min(candidates, key=lambda u: site_count(self.positions @ np.array([u, np.cross(facing, u)]).T))
        return np.array([along, np.cross(facing, along), facing])

    @functools.cached_property
    def is_level(self) -> bool:
        """Whether it is flat and faces up, so that it sees all round the horizon."""
        return self.shape == Shape.FLAT and bool(self.axes[2, 2] == 1)

    @functools.cached_property
    def spacing(self) -> float | None:
        """The spacing of a uniform line of one polarisation whose elements are in order. None for any other array."""
        steps = np.diff(self.positions, axis=0)
        uniform = self.polarisation_count == 1 and np.allclose(
            steps, steps[0], rtol=0, atol=1e-3 * self.aperture / len(steps)
        )
        return self.aperture / len(steps) if uniform else None

    @functools.cached_property
    def lattice(self) -> Lattice:
        return lattice_of(self.positions @ self.axes.T, self.polarisations, int(self.shape))

    @functools.cached_property
    def middle_neighbours(self) -> Indices:
        """The middle element, then one of its own polarisation at each further distance from it."""
        middle = int(np.linalg.norm(self.positions, axis=1).round(6).argmin())
        alike = np.flatnonzero(self.polarisations == self.polarisations[middle])
        return np.asarray(alike[np.unique(self.distances[middle, alike].round(3), return_index=True)[1]], np.int64)

    def steering(
        self, angles_deg: ArrayLike, elevations_deg: ArrayLike = 0.0, range_wavelengths: ArrayLike = np.inf
    ) -> Complex:
        """Return the uncoupled responses, shape (elements, directions), with a last axis of 2 if dual-polarised.

        On a line, an angle is the cone angle at an elevation of 0.
        """
        waves = self.waves(angles_deg, elevations_deg, range_wavelengths)[0]
        return waves if self.polarisation_count == 1 else waves[:, :, None] * np.eye(2)[self.polarisations, None]

    def waves(
        self, angles_deg: ArrayLike, elevations_deg: ArrayLike = 0.0, range_wavelengths: ArrayLike = np.inf
    ) -> tuple[Complex, Real]:
        """Return the wave at each element, whatever its polarisation, and its lead over the centre in wavelengths."""
        directions = direction_of(np.atleast_1d(angles_deg), elevations_deg) @ self._angle_frame
        radii_squared = (self.positions**2).sum(axis=1, keepdims=True)
        curvatures = 1 / np.asarray(range_wavelengths, np.float64)
        return spherical_wave(self.positions @ directions.T, radii_squared, curvatures)[:2]

    def ambiguities(self, angle_deg: float, elevation_deg: float = 0.0) -> dict[str, list[tuple[float, float]]]:
        """Return the other directions that give the same response, as azimuth and elevation in degrees.

        The keys are "grating_lobe" and "far_side". A line cannot tell any direction on a cone from the others, so
        only those in its own plane are listed.
        """
        u, v, w = self.axes @ (direction_of(angle_deg, elevation_deg) @ self._angle_frame)
        lobes = [(u + du, v + dv) for du, dv in self.lattice.visible_lobes() if (u + du) ** 2 + (v + dv) ** 2 <= 1]
        found = {
            "grating_lobe": [(u, v, math.copysign(math.sqrt(1 - u * u - v * v), w)) for u, v in lobes],
            "far_side": [(u, v, -w)] if self.shape != Shape.SOLID and abs(w) > 1e-9 else [],
        }
        return {
            name: [angles_deg_of(self._angle_frame @ (each @ self.axes)) for each in others]
            for name, others in found.items()
        }

    @functools.cached_property
    def _angle_frame(self) -> Real:
        """The x, y and z that angles are measured on, as rows. A line's are its own: it faces x, and lies along y."""
        u, v, w = self.axes
        return np.array([w, -u, -v]) if self.shape == Shape.LINE else np.eye(3)

    @functools.cached_property
    def _principal_axes(self) -> Real:
        return np.asarray(np.linalg.eigh(self.positions.T @ self.positions)[1].T[::-1])


def angles_deg_of(direction: Real) -> tuple[float, float]:
    """Return the azimuth and elevation of a vector."""
    x, y, z = direction.tolist()
    return math.degrees(math.atan2(-y, x)), math.degrees(math.atan2(z, math.hypot(x, y)))


def _aligned(axis: Real, towards: ArrayLike) -> Real:
    """Return the axis, or x, y or z if it is that to a survey's error, pointing along the first row that it can."""
    nearest = int(np.abs(axis).argmax())
    axis = np.eye(3)[nearest] if abs(axis[nearest]) > _ALIGNED_COSINE else axis
    parts = np.asarray(towards) @ axis
    return np.asarray(axis * np.sign(parts[np.abs(parts) > math.sqrt(1 - _ALIGNED_COSINE**2)][0]) + 0.0)


def _unit_across(vector: Real, axis: Real) -> Real:
    across = vector - (vector @ axis) * axis
    return np.asarray(across / np.linalg.norm(across))


def _distances(positions: Real) -> Real:
    return np.asarray(np.sqrt(sum((along[:, None] - along) ** 2 for along in positions.T)))


def _check_counts(*counts: int) -> None:
    whole = all(isinstance(count, Integral) and count > 0 for count in counts)
    if not whole or not MIN_ELEMENTS <= math.prod(counts) <= MAX_ELEMENTS:
        raise ValueError(
            f"an array has {MIN_ELEMENTS} to {MAX_ELEMENTS} elements, got {math.prod(counts) if whole else counts}; "
            "snapshots have the shape (elements, snapshots)"
        )


def _checked_length(wavelengths: float, name: str) -> float:
    if not 0 < wavelengths < math.inf:
        raise ValueError(f"{name} must be a positive number of wavelengths, got {wavelengths}")
    return wavelengths


def _checked_positions(positions: ArrayLike) -> Real:
    try:
        places = np.asarray(positions).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError("positions must be three real numbers for each element: x, y and z") from error
    if places.ndim != 2 or places.shape[1] != 3:
        raise ValueError(f"positions must have shape (elements, 3), for x, y and z; got {places.shape}")
    _check_counts(len(places))
    for element in np.flatnonzero(~np.isfinite(places).all(axis=1))[:1]:
        raise ValueError(f"positions must be finite, but element {element} is at {places[element].tolist()}")
    return places


def _checked_polarisations(polarisations: ArrayLike | None, elements: int) -> Indices:
    given = np.zeros(elements) if polarisations is None else np.asarray(polarisations)
    if given.shape != (elements,) or not np.isin(given, (0, 1)).all():
        raise ValueError(f"polarisations must be 0 or 1 for each of the {elements} elements, got {given.tolist()}")
    return np.asarray(given - given.min(), np.int64)


def _check_apart(positions: Real, polarisations: Indices) -> None:
    together = _distances(positions) < _SAME_PLACE_WAVELENGTHS
    for later, earlier in np.argwhere(np.tril(together & (polarisations[:, None] == polarisations), -1))[:1]:
        raise ValueError(
            f"elements {earlier} and {later} are in the same place; "
            "if they are two ports of one antenna, give their polarisations"
        )
    if together.all():
        raise ValueError("all the elements are in the same place, so they cannot tell directions apart")
