"""Whether every channel heard a reference in the same way throughout.

A sum over the whole reference cannot tell: a channel that turns part of the way through leaves an average phase, and
the rest passes for its noise. So the sum is kept in stretches, and each run of them is compared with the others.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from doastream.dsp.array import Complex, Real

MOST_STRETCHES = 16
MAX_CHANGE = 0.15  # Of a channel's response: 9° or 1.3 dB. The average is then within 5° of either state.
_DEVIATIONS = 5.0  # Noise passes this once in e^25 tries, and the largest array makes about e^12.
_LEAST_LEVEL = 0.25  # Of the mean. Below it the reference has paused, and what is left is something else.
_LEAST_COUNT = 16  # Fewer snapshots say too little about their own noise.


class Stretches:
    """Σ x xᴴ in consecutive stretches, which double in length whenever there would be too many."""

    def __init__(self) -> None:
        self.scatters: list[Complex] = []
        self.counts: list[float] = []
        self._hops = 0
        self._hops_per_stretch = 1

    def add(self, scatter: np.ndarray, count: float) -> None:
        if self._hops == MOST_STRETCHES * self._hops_per_stretch:
            self.scatters = [early + late for early, late in zip(self.scatters[::2], self.scatters[1::2], strict=True)]
            self.counts = [early + late for early, late in zip(self.counts[::2], self.counts[1::2], strict=True)]
            self._hops_per_stretch *= 2
        if self._hops % self._hops_per_stretch:
            self.scatters[-1] += scatter
            self.counts[-1] += count
        else:
            self.scatters.append(scatter.astype(np.complex128))
            self.counts.append(count)
        self._hops += 1


class Change(NamedTuple):
    element: int  # The one that changed most.
    turn_deg: float
    gain_db: float


def largest_change(scatters: list[Complex], counts: list[float]) -> Change | None:
    """Return the change of a channel against the others that most exceeds both noise and MAX_CHANGE, if any does.

    Args:
        scatters: Σ x xᴴ of each stretch, of which only the lower triangle is read.
        counts: How many independent snapshots each is worth.
    """
    whole = _hermitian(sum(scatters[1:], scatters[0]))
    powers, size = whole.diagonal().real, len(whole)
    if not powers.any():
        return None
    scale = np.sqrt(np.maximum(powers, 1e-12 * powers.max()))
    scales = np.outer(scale, scale)
    beam = eigh(whole / scales, subset_by_index=(size - 1, size - 1))[1][:, 0]
    each = [_against_beam(_hermitian(part) / scales, beam, count) for part, count in zip(scatters, counts, strict=True)]
    products, variances = (np.array(column) for column in zip(*each, strict=True))
    snapshots = np.array(counts)
    least_level = _LEAST_LEVEL * np.linalg.norm(products.sum(axis=0)) / snapshots.sum()

    worst, worst_excess = None, MAX_CHANGE
    for start, stop in itertools.combinations(range(len(counts)), 2):
        inside = np.isin(np.arange(len(counts)), range(start, stop))
        responses, variance = [], np.zeros(size)
        for side in (inside, ~inside):
            product, count = products[side].sum(axis=0), snapshots[side].sum()
            if count >= _LEAST_COUNT and (level := np.linalg.norm(product)) > least_level * count:
                responses.append(product / level)
                variance += variances[side].sum(axis=0) / level**2
        if len(responses) == 2:
            excess = (np.abs(responses[0] - responses[1]) - _DEVIATIONS * np.sqrt(variance)) * np.sqrt(size)
            if excess.max() > worst_excess:
                worst, worst_excess = _change(responses[0], responses[1], int(excess.argmax())), excess.max()
    return worst


def _against_beam(scatter: Complex, beam: Complex, count: float) -> tuple[Complex, Real]:
    """Return Σ x_m conj(y_m) and its variance, where y_m is the beam without channel m, so free of its noise."""
    powers, steered = scatter.diagonal().real, scatter @ beam
    product = steered - powers * beam
    beam_powers = np.vdot(beam, steered).real - 2 * (beam.conj() * steered).real + powers * np.abs(beam) ** 2
    return product, np.maximum(powers * beam_powers - np.abs(product) ** 2, 0) / count


def _change(during: Complex, otherwise: Complex, element: int) -> Change:
    tiny = 1e-6  # Keeps the ratio finite for a channel that falls silent.
    turn = during[element] * otherwise[element].conj()
    ratio = (abs(during[element]) + tiny) / (abs(otherwise[element]) + tiny)
    return Change(element, float(np.degrees(np.angle(turn))), float(20 * np.log10(ratio)))


def _hermitian(lower: Complex) -> Complex:
    return np.asarray(np.tril(lower) + np.tril(lower, -1).conj().T)
