"""What every method is given, and what it hands back."""

from dataclasses import dataclass, field

import numpy as np

from doastream.dsp.array import Complex, Real, steering


@dataclass(frozen=True, eq=False)
class Problem:
    covariance: Complex  # R, shape (M, M), positive definite and scaled to a mean diagonal of 1.
    snapshots: int
    noise_power: float  # From the small eigenvalues of R.
    sources: int  # How many to look for.
    taps: int  # For the methods that learn the coupling. Counts c[0].
    spacing: float  # This and all that follows describe a uniform line. A scan of any other array uses none of it.
    field_deg: tuple[float, float]  # The angles to search. No two inside it share a response.
    grid_step_deg: float

    @property
    def elements(self) -> int:
        return len(self.covariance)

    @property
    def wraps(self) -> bool:
        """Whether the two ends of the field have the same response, as ±90° do at half a wavelength."""
        low, high = np.sin(np.radians(self.field_deg))
        return bool(np.isclose(self.spacing * (high - low), 1))

    def grid_deg(self, finer: int = 1) -> Real:
        """Return evenly spaced angles across the field, at most `grid_step_deg / finer` apart."""
        low, high = self.field_deg
        steps = max(int(np.ceil((high - low) * finer / self.grid_step_deg)), 2 * self.sources)
        grid_deg = np.linspace(low, high, steps + 1, dtype=np.float64)
        return grid_deg[:-1] if self.wraps else grid_deg

    def responses(self, angles_deg: Real) -> Complex:
        """Return A of Eq. 2, shape (M, angles), with zero phase at element 0."""
        centred = steering(self.elements, angles_deg, self.spacing)
        return np.asarray(centred * centred[0].conj())

    def angles_deg_of(self, roots: Complex) -> Real:
        """Return the angle at which each root is the phase step exp(-j 2π spacing sin θ), as in Eq. 40.

        Below half a wavelength some steps belong to no angle, and give the nearer end of the field.
        """
        middle = np.sin(np.radians(self.field_deg)).mean()
        turn = 2 * np.pi * self.spacing
        sine = middle - np.angle(roots * np.exp(1j * turn * middle)) / turn
        return np.asarray(np.degrees(np.arcsin(np.clip(sine, -1, 1))))

    def equivalent_snapshots(self) -> Complex:
        """Return M columns whose sample covariance is R, for the methods that are written for snapshots."""
        return np.asarray(np.linalg.cholesky(self.covariance * self.elements))


@dataclass(frozen=True, eq=False)
class Spread:
    width_deg: Real  # RMS, one for each source.
    powers: Real


@dataclass(frozen=True, eq=False)
class Fit:
    angles_deg: Real  # In any order. Fewer than `Problem.sources` if the method found no more.
    grid_deg: Real = field(default_factory=lambda: np.empty(0))  # Empty for the methods that do not scan.
    spectrum: Real = field(default_factory=lambda: np.empty(0))  # Linear, on the method's own scale.
    coupling: Complex = field(default_factory=lambda: np.ones(1, np.complex128))
    spread: Spread | None = None
    iterations: int = 0
    converged: bool = True
    elevations_deg: Real | None = None
