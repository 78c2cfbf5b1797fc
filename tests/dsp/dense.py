"""The estimator's cost and its derivatives, written slowly from the formulas. It shares no code with the product.

cost = T (log det S + tr(S⁻¹ R)), with S = σ² I + H P Hᴴ and H = weights · C · A. Vectors are columns here.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.linalg
import scipy.special


def unit(azimuth_deg, elevation_deg=0.0):
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack([np.cos(elevation) * np.cos(azimuth), -np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], -1)


def wave(positions, direction, curvature=0.0):
    """From the distance between each element and the source."""
    if not curvature:
        return np.exp(2j * np.pi * positions @ direction)
    distances = np.linalg.norm(direction / curvature - positions, axis=1)
    return np.exp(-2j * np.pi * (distances - 1 / curvature)) / (distances * curvature)


def band_matrices(elements, count):
    lags = np.abs(np.arange(elements)[:, None] - np.arange(elements))
    return np.array([lags == lag for lag in range(1, count + 1)], complex)


def impedance_matrices(positions, polarisations, upright):
    """Each pair's exp(-j 2π r) (r₀ / r)^p shape(φ), where φ rises from y towards z. The array is no tilted one."""
    offsets = positions[:, None] - positions
    distances, phi = np.linalg.norm(offsets, axis=2), np.arctan2(offsets[..., 2], offsets[..., 1])
    apart = distances > 0
    even = [np.cos(n * phi) for n in ((0, 2, 4) if upright else (0,))]
    shapes, ports = even, []
    if polarisations.any():
        same, sign = polarisations[:, None] == polarisations, 1 - 2 * polarisations
        shapes = [pairs * shape for pairs in (same, ~same) for shape in even]
        shapes += [same * sign * shape for shape in ([np.sin(2 * phi), np.sin(4 * phi)] if upright else [1])]
        ports = [~apart & ~same]
    decay = np.divide(distances[apart].min(), distances, out=np.zeros_like(distances), where=apart)
    return np.array([*(np.exp(-2j * np.pi * distances) * decay**p * s for s in shapes for p in (1, 2, 3, 4)), *ports])


@dataclass(frozen=True)
class Source:
    direction: np.ndarray  # On the array's own axes.
    angles: int
    curvature: float = 0.0  # Free unless it is 0.
    orders: int = 1
    spread: tuple = (1.0, 0.0, 0.0)
    width: float = 0.0

    def moved(self, step, dimensions):
        """Lines and flat arrays measure direction cosines. A source on the horizon or a solid array turns instead."""
        u, v, w = self.direction
        if self.angles == dimensions:
            u, v = np.add((u, v), np.pad(step[: self.angles], (0, 2 - self.angles)))
            direction = np.array([u, v, np.sqrt(1 - u * u - v * v)])
        else:
            turn = np.arctan2(v, u) + step[0] / np.hypot(u, v)
            rise = np.arcsin(w) + (step[1] if self.angles == 2 else 0)
            direction = np.array([np.cos(rise) * np.cos(turn), np.cos(rise) * np.sin(turn), np.sin(rise)])
        return replace(self, direction=direction, curvature=self.curvature and self.curvature + step[self.angles])


@dataclass(frozen=True)
class Model:
    positions: np.ndarray  # On the array's own axes.
    polarisations: np.ndarray
    dimensions: int
    sources: tuple
    correlated: bool
    matrices: np.ndarray
    inverted: bool
    coefficients: np.ndarray
    weights: np.ndarray

    @property
    def geometric(self):
        return sum(source.angles + bool(source.curvature) for source in self.sources)

    @property
    def size(self):
        return self.geometric + 2 * len(self.coefficients)

    def moved(self, step):
        sources = []
        for source in self.sources:
            sources.append(source.moved(step, self.dimensions))
            step = step[source.angles + bool(source.curvature) :]
        return replace(self, sources=tuple(sources), coefficients=self.coefficients + step[::2] + 1j * step[1::2])

    def waves(self):
        columns = []
        for source in self.sources:
            along = self.positions @ source.spread
            shapes = [scipy.special.eval_legendre(n, along / abs(along).max()) for n in range(source.orders)]
            if source.orders == 2:
                shapes[0] = 1 / (1 + (2 * np.pi * source.width * along) ** 2 / 2)
            point = wave(self.positions, source.direction, source.curvature)
            columns += [point * s * (self.polarisations == p) for s in shapes for p in np.unique(self.polarisations)]
        return np.transpose(columns)

    def coupling(self):
        mixed = np.eye(len(self.positions)) + np.tensordot(self.coefficients, self.matrices, 1)
        return np.linalg.inv(mixed) if self.inverted else mixed

    @cached_property
    def responses(self):
        """H, on the live channels."""
        return (self.weights[:, None] * (self.coupling() @ self.waves()))[self.weights > 0]

    @cached_property
    def slopes(self):
        """H's derivative by each parameter."""
        steps = 1e-6 * np.eye(self.size)
        return np.array([self.moved(step).responses - self.moved(-step).responses for step in steps]) / 2e-6

    def free_powers(self):
        """Which entries of P may be other than 0. Odd orders are correlated only with their own source's."""
        owners, odd = np.transpose(
            [
                (index, order % 2)
                for index, source in enumerate(self.sources)
                for order in range(source.orders)
                for _ in np.unique(self.polarisations)
            ]
        )
        return (odd[:, None] == odd) & ((owners[:, None] == owners) | (self.correlated & (odd == 0)))

    def covariance(self, powers, noise):
        responses = self.responses
        return noise * np.eye(len(responses)) + responses @ powers @ responses.conj().T

    def covariance_slopes(self, powers):
        """S's derivatives by the model's parameters, and then by the real parameters of P."""
        responses, halves = self.responses, list(self.slopes @ powers @ self.responses.conj().T)
        for i, j in np.argwhere(np.tril(self.free_powers())):
            pair = np.outer(responses[:, i], responses[:, j].conj())
            halves += [pair] if i == j else [pair, 1j * pair]
        return np.array([half + half.conj().T for half in halves])

    def cost(self, sample, count, powers, noise):
        expected = self.covariance(powers, noise)
        return count * (np.linalg.slogdet(expected)[1] + np.trace(np.linalg.solve(expected, sample)).real)

    def gradient(self, sample, count, powers, noise):
        inverse = np.linalg.inv(self.covariance(powers, noise))
        return count * np.einsum("ab,iba->i", inverse - inverse @ sample @ inverse, self.covariance_slopes(powers)).real

    def information(self, count, powers, noise):
        """Slepian and Bangs's T tr(S⁻¹ Sᵢ S⁻¹ Sⱼ)."""
        white = np.linalg.inv(self.covariance(powers, noise)) @ self.covariance_slopes(powers)
        return count * np.tensordot(white, white, ((1, 2), (2, 1))).real

    def information_outside_span(self, count, powers, noise):
        """Stoica and Nehorai's (2T/σ²) Re tr(Hᵢᴴ Π Hⱼ P Hᴴ S⁻¹ H P)."""
        responses = self.responses
        outside = scipy.linalg.null_space(responses.conj().T).conj().T @ self.slopes
        posterior = powers @ responses.conj().T @ np.linalg.solve(self.covariance(powers, noise), responses) @ powers
        return 2 * count / noise * np.einsum("ima,jma->ij", outside.conj(), outside @ posterior).real


def marginal(information, kept):
    """Return the information on the parameters of the mask `kept`, whatever the others are."""
    across = information[kept][:, ~kept]
    return information[kept][:, kept] - across @ np.linalg.solve(information[~kept][:, ~kept], across.T)
