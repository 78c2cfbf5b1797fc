"""Real noise and real channels: unequal from one to the next, dead, or coloured by the coupling."""

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.detection import LONGEST_COUNT
from doastream.dsp.imbsbl.likelihood import Split
from doastream.dsp.imbsbl.linalg import adjoint, combine, product, solve, squared
from doastream.dsp.imbsbl.responses import coupled_gain
from doastream.dsp.imbsbl.scan import Scan
from doastream.dsp.imbsbl.state import Window
from doastream.dsp.imbsbl.window import LOADING

WEAK_CHANNEL = 0.15  # Of the signal power that the model expects on it.
_COLOUR_LAGS = 8  # C Cᴴ of five taps has this many.
_LEAST_ELEMENTS_FOR_LAGS = 32  # On fewer, a cluster of sources is as smooth as coloured noise.
_HIGHEST_COLOUR = 8.0  # Over the mean noise.
_UNKNOWN_NOISE_MARGIN = 1.6  # Covers ±2 dB between channels where there are too few to measure it.


@routine
def channel_powers(window: Window, split: Split, noise: float) -> tuple[Real, Real, Real, Real]:
    """Return each channel's noise, and the sources' power on it: expected, observed, and the error between them."""
    size, elements = len(split.basis), len(window.weights)
    spread = adjoint(split.beam_whitener, size)
    beams = combine(split.basis, product(split.beams, spread))
    noise_in_beams = combine(split.basis, spread)
    noises, expected = np.zeros(elements), np.zeros(elements)
    observed, error = np.zeros(elements), np.zeros(elements)
    for m in range(elements):
        innovation, visible = float(window.covariance[m, m].real), 1.0
        for j in range(size):
            innovation -= squared(beams[j, m] + split.echoes[j, m])
            visible -= squared(split.basis[j, m])
            signal = beams[j, m] - noise * noise_in_beams[j, m]
            expected[m] += squared(signal)
            observed[m] += squared(signal + split.echoes[j, m])
            error[m] += squared(split.echoes[j, m])
        noises[m] = max(innovation / max(visible, 0.05), LOADING) * window.count / max(window.count - size, 1.0)
    return noises, expected, observed, error


@routine
def can_measure_channels(window: Window, split: Split) -> bool:
    size = len(split.basis)
    return split.spare**2 >= 2 * (window.live + size) and window.count >= size + 8


@routine
def equalise(window: Window, split: Split, noises: Real) -> bool:
    """Change the window's weights towards equal noise, if it differs by more than chance. Return whether it did."""
    if not can_measure_channels(window, split) or split.innovation_noise < 20 * LOADING:
        return False
    weights, mean, spread = window.weights, 0.0, 0.0
    for m in range(len(weights)):
        if weights[m] > 0:
            mean += np.log(noises[m]) / window.live
            spread += np.log(noises[m]) ** 2 / window.live
    spread -= mean**2
    by_chance = 1 / (min(window.count, 4 * LONGEST_COUNT) - len(split.basis))
    if spread < by_chance * (1.15 + 6 * np.sqrt(2 / split.spare)):
        return False
    for m in range(len(weights)):
        weights[m] *= np.exp(-0.5 * (1 - by_chance / spread) * (np.log(noises[m]) - mean))
    return True


@routine
def suspect_channels(window: Window, expected: Real, observed: Real, noise: float) -> NDArray[np.bool_]:
    """Return the channels that lack a signal which would have stood well above the noise."""
    suspect = np.empty(len(expected), np.bool_)
    for m in range(len(expected)):
        suspect[m] = observed[m] < WEAK_CHANNEL * expected[m] and expected[m] * window.count > 25 * noise
    return suspect


@routine
def fit_floor(window: Window, split: Split, scan: Scan, coupling: Complex, turns: Complex, floor: Real) -> None:
    """Set the noise expected in each cell of the scan.

    Noise that passed through the coupling has the smooth, even spectrum |c(u)|². That, or on a long array any such
    curve, is taken as the floor if it explains more of the scan than one more source would.
    """
    cells, elements, noise = len(floor), len(window.weights), split.innovation_noise
    flat = (
        1.0
        if len(split.basis) == 0 or split.spare**2 >= 2 * (window.live + len(split.basis))
        else _UNKNOWN_NOISE_MARGIN
    )
    peak = 0.0
    for cell in range(cells):
        floor[cell] = flat
        peak = max(peak, scan.innovation[cell] / noise)
    if peak > _HIGHEST_COLOUR or (peak - 1) ** 2 * min(window.count, LONGEST_COUNT) < 16:
        return
    lags = _COLOUR_LAGS if elements >= _LEAST_ELEMENTS_FOR_LAGS else 1
    if lags == 1 and len(split.basis) == 0:
        return
    shapes = np.empty((cells, lags + 1))
    gram, overlap = np.zeros((lags + 1, lags + 1)), np.zeros(lags + 1)
    for cell in range(cells):
        for lag in range(lags + 1):
            shapes[cell, lag] = turns[cell * lag % cells].real
        if lags == 1:
            shapes[cell, 1] = squared(coupled_gain(coupling, 2 * np.pi * cell / cells))
        if scan.visible[cell] > 0.5:
            for i in range(lags + 1):
                overlap[i] += shapes[cell, i] * (scan.innovation[cell] / noise - 1)
                for j in range(lags + 1):
                    gram[i, j] += shapes[cell, i] * shapes[cell, j]
    for i in range(lags + 1):
        gram[i, i] += 1e-3
    amounts = solve(gram, overlap)[0]
    explained = 0.0
    for i in range(lags + 1):
        explained += amounts[i] * overlap[i] / cells
    if explained * elements < 0.67 * (peak - 1) ** 2 or (lags == 1 and amounts[1] < 0):
        return  # A source's peak has 0.67 of its height squared, per beam.
    for cell in range(cells):
        level = 1.0
        for i in range(lags + 1):
            level += amounts[i] * shapes[cell, i]
        floor[cell] = flat * (max(level, 0.0) + 0.3 * np.sqrt(explained) * max(level, 1.0))
