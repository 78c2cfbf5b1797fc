"""Tells a wave at exactly 0 Hz from a receiver's DC offset, by whether the mean fits the array's response.

An offset is the same on all inputs, or unrelated from one to the next. Nothing here depends on the array's shape.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex

MOST_WAVES = 4
MOST_LEFT = 0.4  # Of the mean's power, by one wave. Several must leave its square.
LIKE_AN_OFFSET = 0.7  # A response whose squared correlation with equal offsets is higher counts as broadside.
POSSIBLE_CHANCE = 1e-2  # That unrelated offsets would fit as well.
CERTAIN_CHANCE = 1e-4


class SteadyWave(NamedTuple):
    common_offset: complex  # What all inputs hold beside it.
    chance: float

    @property
    def certain(self) -> bool:
        return self.chance < CERTAIN_CHANCE


FindWave = Callable[[Complex], SteadyWave | None]


class WaveFinder:
    """Takes the responses of some inputs, of shape (inputs, directions), on a grid far finer than the beam."""

    def __init__(self, inputs: NDArray[np.intp], responses: Complex) -> None:
        self._inputs = inputs
        unit = responses / np.linalg.norm(responses, axis=0)
        self._likeness = np.abs(unit.sum(axis=0)) ** 2 / len(inputs)
        self._beams = np.ascontiguousarray(unit.conj().T)

    def find(self, mean: Complex) -> SteadyWave | None:
        """Return the best account of every input's mean as a few waves, or None if it may well be an offset."""
        fits = self._fits(mean[self._inputs], beside_offset=False) + self._fits(mean[self._inputs], beside_offset=True)
        return min((fit for fit in fits if fit.chance < POSSIBLE_CHANCE), key=lambda fit: fit.chance, default=None)

    def _fits(self, mean: Complex, beside_offset: bool) -> list[SteadyWave]:
        """Add one wave at a time, and list the fits that leave little."""
        size, fits = len(mean), []
        unrelated = min(size, size / 2 + 2)  # The inputs of one radio may share their offset.
        columns = [np.ones(size, np.complex128)] if beside_offset else []
        rest = mean - mean.mean() if beside_offset else mean
        power = np.vdot(rest, rest).real
        lengths = np.maximum(1 - beside_offset * self._likeness, 1e-6)
        for waves in range(1, min(max(size // 4, 1), MOST_WAVES) + 1):
            freedom = unrelated - beside_offset - 1.5 * waves  # In complex numbers; an angle is half of one.
            best = np.argmax(np.abs(self._beams @ rest) ** 2 / lengths)
            if freedom <= 0 or not power or self._likeness[best] > LIKE_AN_OFFSET:
                break
            columns.append(self._beams[best].conj())
            model = np.column_stack(columns)
            amplitudes = np.linalg.lstsq(model, mean)[0]
            rest = mean - model @ amplitudes
            if (left := np.vdot(rest, rest).real / power) <= MOST_LEFT ** min(waves, 2):
                common_offset = complex(amplitudes[0]) if beside_offset else 0j
                fits.append(SteadyWave(common_offset, (2 * size) ** waves * left**freedom))
        return fits
