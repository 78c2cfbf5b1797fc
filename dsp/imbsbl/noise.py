"""Real noise and real channels: unequal from one to the next, dead, or coloured by the coupling."""

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.detection import LONGEST_COUNT, enough_channels
from doastream.dsp.imbsbl.likelihood import Split, explained_responses
from doastream.dsp.imbsbl.linalg import add_scaled, adjoint, combine, dot, solve, squared
from doastream.dsp.imbsbl.scan import Scan
from doastream.dsp.imbsbl.state import Window
from doastream.dsp.imbsbl.window import LOADING

SILENT_CHANNEL = 1e-6  # Of the mean power.
WEAK_CHANNEL = 0.15  # Of the signal power that the model expects on it.
_COLOUR_LAGS = 8  # C Cᴴ of five taps has this many.
_LONG_ARRAY = 48
_GREATEST_COLOUR_VARIANCE = 2.5  # Over the mean noise squared.
_HIGHEST_COLOUR = 9.0  # Over the mean noise.
_GREATEST_WEIGHT = 4.0  # Of the typical. A channel that a poor model happens to fit would otherwise take over.


@routine
def admit_channels(scatter: Complex64, weights: Real) -> int:
    """Give each channel that was left out another chance, unless it is silent. Return how many are in."""
    total, usual, used = 0.0, 0.0, 0
    for m in range(len(weights)):
        total += scatter[m, m].real
        usual, used = usual + weights[m], used + (weights[m] > 0)
    live = 0
    for m in range(len(weights)):
        if not scatter[m, m].real > SILENT_CHANNEL * total / len(weights):
            weights[m] = 0
        elif weights[m] == 0:
            weights[m] = usual / used if used else 1.0
        live += weights[m] > 0
    return live


@routine
def channel_powers(window: Window, split: Split, noise: float) -> tuple[Real, Real, Real, Real]:
    """Return each channel's noise, and the sources' power on it: expected, observed, and the error between them."""
    size, elements = len(split.basis), len(window.weights)
    explained = explained_responses(split)
    noise_in_beams = combine(split.basis, adjoint(split.beam_whitener))
    noises, expected = np.zeros(elements), np.zeros(elements)
    observed, error = np.zeros(elements), np.zeros(elements)
    for m in range(elements):
        innovation, visible = float(window.covariance[m, m].real), 1.0
        for j in range(size):
            innovation -= squared(explained[j, m])
            visible -= squared(split.basis[j, m])
            signal = explained[j, m] - noise * noise_in_beams[j, m]
            expected[m] += squared(signal - split.echoes[j, m])
            observed[m] += squared(signal)
            error[m] += squared(split.echoes[j, m])
        noises[m] = max(innovation / max(visible, 0.05), LOADING) * window.count / max(window.count - size, 1.0)
    return noises, expected, observed, error


@routine
def can_measure_channels(window: Window, split: Split) -> bool:
    return enough_channels(window, len(split.basis)) and window.count >= len(split.basis) + 8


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
    changed = False
    for m in range(len(weights)):
        weight = min(
            weights[m] * np.exp(-0.5 * (1 - by_chance / spread) * (np.log(noises[m]) - mean)), _GREATEST_WEIGHT
        )
        changed |= abs(weight - weights[m]) > 0.5 * np.sqrt(by_chance) * weight
        weights[m] = weight
    return changed


@routine
def suspect_channels(window: Window, expected: Real, observed: Real, noise: float) -> NDArray[np.bool_]:
    """Return the channels that lack a signal which would have stood well above the noise."""
    suspect = np.empty(len(expected), np.bool_)
    for m in range(len(expected)):
        suspect[m] = observed[m] < WEAK_CHANNEL * expected[m] and expected[m] * window.count > 25 * noise
    return suspect


@routine
def _lumpiness(window: Window, split: Split) -> tuple[float, float]:
    """Return the variance of the innovation's eigenvalues over their mean squared, less chance, and its error."""
    elements, size = len(window.weights), len(split.basis)
    explained, total = explained_responses(split), 0.0
    row = np.empty((1, elements), np.complex128)
    for m in range(elements):
        for n in range(elements):
            row[0, n] = window.covariance[m, n].conjugate()
        for j in range(size):
            add_scaled(row, 0, explained, j, -explained[j, m].conjugate())
        total += dot(row, 0, row, 0).real
    count = max(window.count - size, 1.0)
    lumpiness = total / (split.spare * split.innovation_noise**2) - 1 - split.spare / count
    return lumpiness, 1.5 / count + 2 * np.sqrt(max(lumpiness, 0.0) / (split.spare * count))


@routine
def _coupled_noise(coupling: Complex, turns: Complex, cell: int, elements: int) -> float:
    """Return ‖Cᴴ a‖² / M: what a beam towards this cell takes in of unit noise that passed through the coupling."""
    total, reach = 0.0, len(coupling) - 1
    for m in range(elements):
        gain = 0j
        for lag in range(max(-reach, -m), min(reach, elements - 1 - m) + 1):
            gain += coupling[abs(lag)] * turns[cell * lag % len(turns)]
        total += squared(gain)
    return total / elements


@routine
def _dominant(split: Split) -> bool:
    """Return whether some source held stands far above all that is left."""
    strongest = 0.0
    for j in range(len(split.basis)):
        strongest = max(strongest, split.beams[j, j].real)
    return strongest > 2 * _HIGHEST_COLOUR * split.plain_noise


@routine
def _fit_curve(shapes: Real, scan: Scan, noise: float) -> tuple[Real, float]:
    """Return the mix of the rows of `shapes` that best fits the scan over its mean, and the variance it explains."""
    size, cells = shapes.shape
    gram, overlap, seen = np.zeros((size, size)), np.zeros(size), 1e-9
    for cell in range(0, cells, 2):
        if scan.visible[cell] > 0.5:
            seen += 1
            for i in range(size):
                overlap[i] += shapes[i, cell] * (scan.innovation[cell] / noise - 1)
                for j in range(i + 1):
                    gram[i, j] += shapes[i, cell] * shapes[j, cell]
    for i in range(size):
        gram[i, i] += 0.003 * seen
    amounts, curve, explained = solve(gram, overlap)[0], np.ones(cells), 0.0
    for i in range(size):
        explained += amounts[i] * overlap[i] / seen
        for cell in range(cells):
            curve[cell] += amounts[i] * shapes[i, cell]
    # A mix of white and coupled noise has no less than none of either.
    physical = size > 2 or (amounts[0] > -1.2 and amounts[1] > 0)
    return curve, explained if physical else 0.0


@routine
def fit_floor(
    window: Window, split: Split, scan: Scan, coupling: Complex, pooled: bool, turns: Complex, floor: Real
) -> None:
    """Set the noise expected in each cell of the scan.

    Noise that passed through the coupling has the spectrum |c(u)|². That curve is taken as the floor if it explains
    most of the structure that is left. On a long array, where no few sources are as smooth, so is any curve that
    some coupling could give, so that the coupling need not be known yet.
    """
    cells, elements, noise = len(floor), len(window.weights), split.innovation_noise
    peak = 1.0
    for cell in range(cells):
        floor[cell] = 1
        peak = max(peak, scan.innovation[cell] / noise)
    if peak > _HIGHEST_COLOUR or (peak - 1) ** 2 * min(window.count, LONGEST_COUNT) < 12 or split.spare < _COLOUR_LAGS:
        return

    long_array = elements >= _LONG_ARRAY
    if not long_array and not (pooled or _dominant(split)):
        return  # Taps that were fitted to part of a cluster would take the rest of it for noise.
    shapes = np.ones((_COLOUR_LAGS + 1 if long_array else 2, cells))
    for cell in range(cells):
        if long_array:
            for lag in range(len(shapes)):
                shapes[lag, cell] = turns[cell * lag % cells].real
        else:
            shapes[1, cell] = _coupled_noise(coupling, turns, cell, elements)
    curve, explained = _fit_curve(shapes, scan, noise)
    if not 0.45 * (peak - 1) ** 2 / elements < explained < _GREATEST_COLOUR_VARIANCE:
        return  # One more source would explain more, or no coupling is this strong.
    lumpiness, error = _lumpiness(window, split)
    if explained < 0.55 * (lumpiness - 2 * error):
        return
    for cell in range(cells):
        floor[cell] = max(curve[cell], 0.0) + 0.35 * np.sqrt(explained) * max(curve[cell], 1.0)
