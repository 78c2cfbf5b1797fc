"""A receiver's DC offset, which would otherwise show as a steady source."""

import math

import numpy as np

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.compiled import kernel

MEMORY_S = 1.0
SETTLING_S = 0.1  # Any sooner, a carrier some tens of Hz off centre would pass for an offset.
_WATCHED_CHANNELS = 128
_GROWTH = 1.3  # The watch looks again each time its count has grown by this, so short hops cost little.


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
        variance = max(power - _squared_length(mean), 0.0)
        if variance < self._variance / 2:
            # A loud signal has ended. What it left in the mean would outlive it as a faint source.
            self._weight *= (variance / self._variance) ** 2
        self._weight = self._weight * math.exp(-elapsed_s / MEMORY_S) + count
        share = count / self._weight
        _move_towards(self.mean, mean, share)
        self._variance += share * (variance - self._variance)
        self._seen_s += elapsed_s


class DcWatch:
    """Tells whether the snapshots so far hold a steady source, for as long as `DcOffset` cannot remove it."""

    def __init__(self, elements: int) -> None:
        self._stride = math.ceil(elements / _WATCHED_CHANNELS)
        size = math.ceil(elements / self._stride)
        self._scatter, self._total = np.zeros((size, size), np.complex128), np.zeros(size, np.complex128)
        self._count, self._effective_count, self._judged_count = 0, 0.0, 0
        self._found = False

    def add(self, scatter: Complex64, mean: Complex, count: int, effective_count: float) -> None:
        _add_watched(self._scatter, self._total, scatter, mean, count, self._stride)
        self._count += count
        self._effective_count += effective_count

    def found(self) -> bool:
        if self._count >= _GROWTH * self._judged_count:
            self._judged_count = self._count
            self._found = _is_steady(self._scatter / self._count, self._total / self._count, self._effective_count)
        return self._found


# These three run on every hop, where each call to NumPy would cost more than all their arithmetic.
@kernel
def _squared_length(vector: Complex) -> float:
    total = 0.0
    for value in vector:
        total += value.real**2 + value.imag**2
    return total


@kernel
def _move_towards(vector: Complex, goal: Complex, share: float) -> None:
    for m in range(len(vector)):
        vector[m] += share * (goal[m] - vector[m])


@kernel
def _add_watched(watched: Complex, total: Complex, scatter: Complex64, mean: Complex, count: int, stride: int) -> None:
    for m in range(len(total)):
        total[m] += count * mean[m * stride]
        for n in range(m + 1):
            watched[m, n] += scatter[m * stride, n * stride]


def _is_steady(covariance: Complex, mean: Complex, count: float) -> bool:
    """Point a beam along the mean, with nulls on other sources. Is its mean beyond chance, and most of its signal?"""
    size = len(mean)
    beyond_chance = size + 5 * math.sqrt(size) + 12  # By chance, count × power has the Gamma(size) distribution.
    if count <= beyond_chance or not mean.any():
        return False
    values, vectors = np.linalg.eigh(covariance)
    values = np.maximum(values, 1e-7 * values[-1] + np.finfo(np.float32).tiny)
    is_noise = values <= 2 * (1 + math.sqrt(size / count)) ** 2 * values[(size - 1) // 2]
    noise = values[is_noise].mean()
    values[is_noise] = noise
    parts = np.abs(mean.conj() @ vectors) ** 2 / values
    power, noise_power = (
        parts.sum(),
        noise * (parts / values).sum(),
    )  # Of the beam R⁻¹ mean, whose steady part is power².
    return bool(count * power > beyond_chance and 2 * power**2 > power - noise_power)
