"""Two models of mutual coupling behind one interface: coefficients z in, and the coupling matrix C out.

Both mix fixed matrices W. The paper's is C = I + Σ z W. The impedance model is C = (I + Σ z W)⁻¹.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real, coupling_matrix
from doastream.dsp.geometry import Geometry, Shape
from doastream.dsp.imbsbl import tuning
from doastream.dsp.options import most_taps
from doastream.dsp.results import CouplingKind

_DECAY_POWERS = np.arange(1, 5)


class CouplingModel(ABC):
    """A family of coupling matrices for one array. Its first `count` coefficients make a smaller family."""

    kind: ClassVar[CouplingKind]
    inverted: ClassVar[bool]

    def __init__(self, geometry: Geometry) -> None:
        self.geometry = geometry

    @property
    @abstractmethod
    def prior_std(self) -> Real:
        """How large each complex coefficient is expected to be, before any data."""

    @abstractmethod
    def matrices(self, count: int) -> Complex64:
        """Return the first `count` matrices W, shape (count, elements, width), in the storage of `window.multiply`."""

    @abstractmethod
    def matrix(self, coefficients: Complex) -> Complex:
        """Return C in full."""

    @abstractmethod
    def neighbour_taps(self, coefficients: Complex) -> tuple[Complex, Complex]:
        """Return the middle element's coupling to itself, 1, and to each further neighbour, and their derivatives.

        The derivatives have shape (taps, coefficients).
        """


class Banded(CouplingModel):
    """The paper's model of a uniform line: C is symmetric and Toeplitz, and its coefficients are its taps."""

    kind, inverted = CouplingKind.BANDED, False

    @functools.cached_property
    def prior_std(self) -> Real:
        return tuning.FIRST_TAP_STD * tuning.TAP_DECAY ** np.arange(most_taps(self.geometry.elements) - 1)

    def matrices(self, count: int) -> Complex64:
        return self._matrices(self.geometry.elements, count)

    @staticmethod
    @functools.lru_cache(maxsize=32)
    def _matrices(elements: int, count: int) -> Complex64:
        width = 2 * count + 1
        rows = np.arange(elements)[:, None]
        lags = np.abs((rows - count).clip(0, elements - width) + np.arange(width) - rows)
        return np.asarray(lags == np.arange(1, count + 1)[:, None, None], np.complex64)

    def matrix(self, coefficients: Complex) -> Complex:
        return coupling_matrix(np.concatenate([[1], coefficients]), self.geometry.elements)

    def neighbour_taps(self, coefficients: Complex) -> tuple[Complex, Complex]:
        count = len(coefficients)
        return np.concatenate(([1], coefficients)), np.eye(count + 1, count, -1, np.complex128)


class Impedance(CouplingModel):
    """Any array: the mutual impedance of a pair is an outgoing wave, exp(-j 2π r) (r₀ / r)^p shape(φ).

    r is the pair's distance in wavelengths, r₀ the least such distance, p runs from 1 to 4, and φ is the pair's
    direction within the array. The impedances are over the sum of an element's own and its load's.
    """

    kind, inverted = CouplingKind.IMPEDANCE, True

    @functools.cached_property
    def prior_std(self) -> Real:
        # The first term falls as 1 / r, so elements that are further apart couple less.
        falloff = min(tuning.IMPEDANCE_AT_WAVELENGTHS / self.geometry.least_distance, 1.0)
        count = len(_DECAY_POWERS) * len(self._shapes(np.zeros((1, 1)), np.zeros((1, 1)), np.zeros((1, 1))))
        return np.full(count + self._has_ports, tuning.IMPEDANCE_STD * falloff)

    def matrices(self, count: int) -> Complex64:
        return self._matrices[:count] if count else np.empty((0, self.geometry.elements, 1), np.complex64)

    def matrix(self, coefficients: Complex) -> Complex:
        impedance = np.tensordot(coefficients, self.matrices(len(coefficients)), 1) if len(coefficients) else 0
        return np.asarray(np.linalg.inv(np.eye(self.geometry.elements, dtype=np.complex128) + impedance))

    def neighbour_taps(self, coefficients: Complex) -> tuple[Complex, Complex]:
        if not len(coefficients):
            return np.ones(1, np.complex128), np.zeros((1, 0), np.complex128)
        neighbours = self.geometry.middle_neighbours[: tuning.USUAL_TAPS]
        columns = self.matrix(coefficients)[:, neighbours]
        row = columns[neighbours[0]]
        slopes = -(self._matrices @ columns[:, 0].astype(np.complex64)) @ columns  # C is symmetric, and ∂C = -C W C.
        taps = row / row[0]
        taps[0] = 1
        return taps, (slopes.T - np.outer(taps, slopes[:, 0])) / row[0]

    @functools.cached_property
    def _matrices(self) -> Complex64:
        geometry = self.geometry
        apart = geometry.distances > self.geometry.least_distance / 2
        distances = np.where(apart, geometry.distances, 1.0)
        height = geometry.positions @ self._up
        sine = (height[:, None] - height) / distances
        across = geometry.positions @ np.cross(self._up, geometry.axes[2])
        sign = 1 - 2.0 * geometry.polarisations
        shapes = self._shapes(sine, (across[:, None] - across) / distances, (sign[:, None] + sign) / 2)
        matrices = np.empty((len(self.prior_std), *distances.shape), np.complex64)
        wave = apart * np.exp(-2j * np.pi * distances)
        for index, (shape, power) in enumerate(itertools.product(shapes, _DECAY_POWERS)):
            matrices[index] = shape * wave * (self.geometry.least_distance / distances) ** power
        if self._has_ports:
            matrices[-1] = ~apart & (sign[:, None] != sign)
        return matrices

    def _shapes(self, sine: Real, cosine: Real, polarisation: Real) -> list[Real]:
        """Return how a pair's impedance may vary with φ. `polarisation` is ±1 within each, and 0 between the two."""
        cos2, sin2 = 1 - 2 * sine**2, 2 * sine * cosine
        # Where every pair lies level or along one line, all see each other from the same side.
        varies = self.geometry.shape != Shape.LINE and not self.geometry.is_level
        even = [np.ones_like(sine), cos2, 2 * cos2**2 - 1] if varies else [np.ones_like(sine)]
        if self.geometry.polarisation_count == 1:
            return even
        odd = [sin2, 2 * sin2 * cos2] if varies else [np.ones_like(sine)]
        within = np.abs(polarisation)
        return [share * shape for share in (within, 1 - within) for shape in even] + [
            polarisation * shape for shape in odd
        ]

    @functools.cached_property
    def _up(self) -> Real:
        """The direction within the array from which φ is measured."""
        axes = self.geometry.axes
        return np.asarray(np.eye(3)[2] if self.geometry.shape == Shape.SOLID else axes[np.abs(axes[:2, 2]).argmax()])

    @functools.cached_property
    def _has_ports(self) -> bool:
        """Whether two polarisations share a place."""
        return int(np.sum(self.geometry.distances < self.geometry.least_distance / 2)) > self.geometry.elements
