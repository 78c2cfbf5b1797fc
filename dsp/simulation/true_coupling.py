"""The coupling that a simulated array really has, as time passes."""

import numpy as np
from numpy.typing import ArrayLike

from doastream.dsp.array import Complex, coupling_matrix
from doastream.dsp.geometry import Geometry
from doastream.dsp.simulation.scene import Scene

LEAST_GAIN = 0.5  # 6 dB down.
MOST_DRAWS = 1000
REPORTED_TAPS = 5  # As many as an estimate gives.


def paper_coupling(
    rng: np.random.Generator, level_db: float = -5.0, *, clear_deg: ArrayLike = (), spacing: float = 0.5
) -> Complex:
    """Draw five taps by Eq. 41: c[0] = 1 and c[n] = (1 + ξ) exp(jφ) 10^(level_db (1 + n/2) / 20).

    ξ is even on ±0.05 and φ on the circle. The draw is repeated until no angle of `clear_deg` is 6 dB into a null.
    """
    lags = np.arange(1, 5)
    cosines = np.cos(np.outer(2 * np.pi * spacing * np.sin(np.radians(clear_deg)), lags))
    for _ in range(MOST_DRAWS):
        sizes = rng.uniform(0.95, 1.05, len(lags)) * 10 ** (level_db * (1 + lags / 2) / 20)
        taps = sizes * np.exp(2j * np.pi * rng.random(len(lags)))
        if np.all(np.abs(1 + 2 * cosines @ taps) > LEAST_GAIN):
            return np.concatenate([[1], taps])
    raise ValueError("no coupling keeps every source out of its nulls; lower level_db or set avoid_nulls to false")


class FixedCoupling:
    def __init__(self, geometry: Geometry, matrix: Complex) -> None:
        self._matrix = matrix
        row = matrix[geometry.middle_neighbours[0], geometry.middle_neighbours[:REPORTED_TAPS]]
        self._taps = np.trim_zeros(np.r_[1, row[1:] / row[0]], "b")

    def at(self, time_s: float) -> Complex:
        return np.array(self._taps)

    def matrix_at(self, time_s: float) -> Complex:
        return self._matrix


class BandedCoupling:
    def __init__(self, scene: Scene, rng: np.random.Generator) -> None:
        self._described = described = scene.coupling
        self._elements = scene.elements
        clear_deg = [path.angle_deg for path in scene.paths] if described.avoid_nulls else []

        def draw() -> Complex:
            return paper_coupling(rng, described.level_db, clear_deg=clear_deg, spacing=scene.geometry.least_distance)

        self._first = (draw() if described.taps is None else np.array(described.taps, complex))[: scene.elements]
        self._after_jump = self._first if described.jump_at_s is None else draw()[: scene.elements]

    def at(self, time_s: float) -> Complex:
        """Return the taps. Neighbours drift opposite ways, so that the drift is more than one common phase."""
        described = self._described
        taps = self._after_jump if time_s >= (described.jump_at_s or 0) else self._first
        swing_rad = np.radians(described.drift_deg) * np.sin(2 * np.pi * time_s / described.drift_period_s)
        lags = np.arange(len(taps))
        return np.asarray(taps * np.exp(1j * swing_rad * np.sign(lags) * (-1.0) ** lags))

    def matrix_at(self, time_s: float) -> Complex:
        return coupling_matrix(self.at(time_s), self._elements)


def true_coupling(scene: Scene, rng: np.random.Generator) -> BandedCoupling | FixedCoupling:
    if scene.coupling_model == "banded":
        return BandedCoupling(scene, rng)
    if scene.coupling_model == "none":
        return FixedCoupling(scene.geometry, np.eye(scene.elements, dtype=np.complex128))
    from doastream.dsp.simulation.dipoles import dipole_coupling  # Late, because SciPy is slow to load.

    return FixedCoupling(scene.geometry, dipole_coupling(scene.geometry, scene.coupling.load_ohms))
