"""A receiver's DC offset, which would otherwise show as a steady source."""

import math

import numpy as np

from doastream.dsp.array import Complex, Complex64

MEMORY_S = 1.0
SETTLING_S = 0.1  # Any sooner, a carrier some tens of Hz off centre would pass for an offset.


class DcOffset:
    """The running mean of a stream's snapshots."""

    def __init__(self, elements: int) -> None:
        self.mean: Complex = np.zeros(elements, np.complex128)
        self._weight = self._variance = self._seen_s = 0.0

    @property
    def settled(self) -> bool:
        return self._seen_s >= SETTLING_S * (1 - 1e-9)

    def update(self, mean: Complex, power: float, count: int, elapsed_s: float) -> None:
        """Take in `count` snapshots, given the means of x and of ‖x‖²."""
        variance = max(power - float(np.vdot(mean, mean).real), 0.0)
        if variance < self._variance / 2:
            # A loud signal has ended. What it left in the mean would outlive it as a faint source.
            self._weight *= (variance / self._variance) ** 2
        self._weight = self._weight * math.exp(-elapsed_s / MEMORY_S) + count
        share = count / self._weight
        self.mean += share * (mean - self.mean)
        self._variance += share * (variance - self._variance)
        self._seen_s += elapsed_s


def holds_steady_source(scatter: Complex64, mean: Complex, count: int, effective_count: float) -> bool:
    """Tell whether the mean is more than chance, and makes up most of the signal that comes from its direction."""
    steady = float(np.vdot(mean, mean).real)
    if not steady:
        return False
    powers = scatter.diagonal().real.astype(np.float64)
    both_triangles = 2 * np.vdot(mean, scatter @ mean).real - powers @ np.abs(mean) ** 2
    beam = both_triangles / (steady * count)
    beyond_chance = effective_count * steady > (2 * len(mean) + 30) * beam  # By chance, the ratio is about len(mean).
    return bool(beyond_chance and 2 * steady > beam - powers.mean() / count)
