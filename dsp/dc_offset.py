"""A receiver's DC offset, which would otherwise show as a steady source."""

import math

import numpy as np

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.compiled import kernel, routine
from doastream.dsp.steady_wave import FindWave

MEMORY_S = 1.0
SETTLING_S = 0.1  # Any sooner, a carrier some tens of Hz off centre would pass for an offset.
_WATCHED_CHANNELS = 128
_BEAM_CHANNELS = 16  # Enough to null the strong sources, and few enough to do so on every hop.
_RECENT_SNAPSHOTS = 128  # The mean of fewer is too large a share of the signal to give up.
_OVER_ERROR = 10.0  # A power this many times the running mean's error is not that error.
_NOTABLE_SHARE = 0.1  # Of a signal's power. A hop's mean that holds less is not missed.
_GROWTH = 1.3  # The watch looks again each time its count has grown by this, so short hops cost little.


class DcOffset:
    """The running mean of a stream's snapshots."""

    def __init__(self, elements: int) -> None:
        self.mean: Complex = np.zeros(elements, np.complex128)
        self.stride = math.ceil(elements / _BEAM_CHANNELS)
        self._error = np.zeros((math.ceil(elements / self.stride),) * 2, np.complex128)  # Its covariance, by chance.
        self._weight = self._variance = self._seen_s = 0.0
        self._recent, self._short_count = self.mean, 0
        self._short_hops: list[tuple[Complex, Complex, int, float]] = []

    @property
    def settled(self) -> bool:
        return self._seen_s >= SETTLING_S * (1 - 1e-9)

    @property
    def beyond_chance(self) -> bool:
        return _squared_length(self.mean[:: self.stride].copy()) > _OVER_ERROR * float(self._error.trace().real)

    def to_subtract(self, mean: Complex, covariance: Complex, count: int, effective_count: float) -> Complex:
        """Return the offset to take from a hop, given its mean and its covariance at `stride`.

        Chance leaves a little of each source in the running mean, and subtracting that would outlive the source. So
        the newest snapshots' own mean is used, unless that would take away a signal near 0 Hz.
        """
        if self._short_hops or count < _RECENT_SNAPSHOTS:
            self._short_hops.append((mean, covariance, count, effective_count))
            self._short_count += count
            if self._short_count < _RECENT_SNAPSHOTS:
                return self._recent
            mean, covariance, effective_count = self._join_short_hops()
        holds_signal = _differs_by_a_signal(mean, self.mean, self.stride, covariance, self._error, effective_count)
        self._recent = self.mean if holds_signal else mean
        return self._recent

    def _join_short_hops(self) -> tuple[Complex, Complex, float]:
        means, covariances, counts, effective_counts = map(np.array, zip(*self._short_hops, strict=True))
        shares, self._short_hops, self._short_count = counts / self._short_count, [], 0
        mean = shares @ means
        apart = (means - mean)[:, :: self.stride]
        return mean, np.tensordot(shares, covariances, 1) + (shares * apart.T) @ apart.conj(), effective_counts.sum()

    def has_lost(self, mean: Complex, common_offset: complex) -> bool:
        """Tell whether most of what the running mean holds beside a common offset is missing from a hop's."""
        return 4 * _squared_length(mean - common_offset) < _squared_length(self.mean - common_offset)

    def forget(self) -> None:
        self._weight, self._recent = 0.0, self.mean

    def update(self, mean: Complex, power: float, count: int, elapsed_s: float) -> None:
        """Take in `count` snapshots, given the means of x and of ‖x‖²."""
        variance = max(power - _squared_length(mean), 0.0)
        if variance < self._variance / 2:
            # A loud signal has ended. What it left in the mean would outlive it as a faint source.
            self._weight *= (variance / self._variance) ** 2
        self._weight = self._weight * math.exp(-elapsed_s / MEMORY_S) + count
        share = count / self._weight
        _move_towards(self.mean, mean, share, self._error, self.stride)
        self._variance += share * (variance - self._variance)
        self._seen_s += elapsed_s


class DcWatch:
    """Tells whether the snapshots so far hold an offset, for as long as `DcOffset` cannot remove it."""

    def __init__(self, elements: int) -> None:
        self._stride = math.ceil(elements / _WATCHED_CHANNELS)
        size = math.ceil(elements / self._stride)
        self._scatter, self._total = np.zeros((size, size), np.complex128), np.zeros(elements, np.complex128)
        self._count, self._effective_count, self._judged_count = 0, 0.0, 0
        self._found = False

    def add(self, scatter: Complex64, mean: Complex, count: int, effective_count: float) -> None:
        _add_watched(self._scatter, self._total, scatter, mean, count, self._stride)
        self._count += count
        self._effective_count += effective_count

    def found(self, find_wave: FindWave) -> bool:
        if self._count >= _GROWTH * self._judged_count:
            self._judged_count = self._count
            covariance, mean = self._scatter / self._count, self._total / self._count
            self._found = _is_steady(covariance, watched := mean[:: self._stride], self._effective_count)
            # A strong source's mean by chance fits the array too, and may hide an offset.
            by_chance = (covariance.trace().real - np.vdot(watched, watched).real) / self._effective_count
            if self._found and np.vdot(watched, watched).real > _OVER_ERROR * by_chance and (wave := find_wave(mean)):
                self._found = not wave.certain or abs(wave.common_offset) ** 2 * len(watched) > _OVER_ERROR * by_chance
        return self._found


# These run on every hop, where each call to NumPy would cost more than all their arithmetic.
@kernel
def _squared_length(vector: Complex) -> float:
    total = 0.0
    for value in vector:
        total += value.real**2 + value.imag**2
    return total


@kernel
def _move_towards(vector: Complex, goal: Complex, share: float, error: Complex, stride: int) -> None:
    for m in range(len(error)):
        for n in range(m + 1):
            step = (goal[m * stride] - vector[m * stride]) * (goal[n * stride] - vector[n * stride]).conjugate()
            error[m, n] = (1 - share) * ((1 - share) * error[m, n] + share**2 * step)
    for m in range(len(vector)):
        vector[m] += share * (goal[m] - vector[m])


@kernel
def _differs_by_a_signal(
    mean: Complex, running: Complex, stride: int, covariance: Complex, error: Complex, count: float
) -> bool:
    """Point a beam along the difference, with nulls on other sources. Is it beyond chance and the running error?"""
    size = len(error)
    step = np.empty(size, np.complex128)
    step_power = mean_power = power = 0.0
    for m in range(size):
        step[m] = mean[m * stride] - running[m * stride]
        step_power += step[m].real ** 2 + step[m].imag ** 2
        mean_power += mean[m * stride].real ** 2 + mean[m * stride].imag ** 2
        power += covariance[m, m].real
    if 4 * mean_power <= step_power:  # What the running mean holds has gone.
        return False
    for m in range(size):
        for n in range(m + 1):
            covariance[m, n] += step[m] * step[n].conjugate()
    beam = step.copy()
    noise = _solve(covariance, beam, 1e-6 * (power + step_power + mean_power) / size + 1e-300)
    along = noise_power = beam_error = 0.0  # The beam's power is `along`, and that of its mean is along².
    for m in range(size):
        along += (beam[m].conjugate() * step[m]).real
        noise_power += noise * (beam[m].real ** 2 + beam[m].imag ** 2)
        for n in range(m + 1):
            beam_error += (1 if m == n else 2) * (beam[m].conjugate() * error[m, n] * beam[n]).real
    return (
        count * along > min(_beyond_chance(size), count / 2)
        and (along - min(size / count, along / 2)) ** 2 > _OVER_ERROR * beam_error
        and along**2 > _NOTABLE_SHARE * (along - noise_power)
    )


@routine
def _solve(matrix: Complex, vector: Complex, loading: float) -> float:
    """Solve in place by Cholesky's method, from the lower triangle. Return the least pivot, which is the noise."""
    size, least = len(vector), np.inf
    for m in range(size):
        pivot = matrix[m, m].real + loading
        for n in range(m):
            entry = matrix[m, n]
            for k in range(n):
                entry -= matrix[m, k] * matrix[n, k].conjugate()
            matrix[m, n] = entry = entry * matrix[n, n].real
            pivot -= entry.real**2 + entry.imag**2
            vector[m] -= entry * vector[n]
        if pivot > 2 * loading:  # A dead channel says nothing of the others' noise.
            least = min(least, pivot)
        matrix[m, m] = inverse = 1 / math.sqrt(max(pivot, loading))
        vector[m] *= inverse
    for m in range(size - 1, -1, -1):
        for n in range(m + 1, size):
            vector[m] -= matrix[n, m].conjugate() * vector[n]
        vector[m] *= matrix[m, m].real
    return least if least < np.inf else loading


@kernel
def _beyond_chance(size: int) -> float:
    """By chance, the count times a whitened mean's power has the Gamma(size) distribution."""
    return size + 5 * math.sqrt(size) + 12


@kernel
def _add_watched(watched: Complex, total: Complex, scatter: Complex64, mean: Complex, count: int, stride: int) -> None:
    for m in range(len(total)):
        total[m] += count * mean[m]
    for m in range(len(watched)):
        for n in range(m + 1):
            watched[m, n] += scatter[m * stride, n * stride]


def _is_steady(covariance: Complex, mean: Complex, count: float) -> bool:
    """Point a beam along the mean, with nulls on other sources. Is its mean beyond chance, and most of its signal?"""
    size = len(mean)
    beyond_chance = _beyond_chance(size)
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
