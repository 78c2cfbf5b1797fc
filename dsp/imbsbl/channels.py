"""Each channel's weight in the fit: 0 if it is dead, and otherwise what makes its noise equal to the others'."""

import numpy as np

from doastream.dsp.array import Complex64, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.detection import LONGEST_COUNT, enough_channels
from doastream.dsp.imbsbl.likelihood import Fit, Split, explained_responses, split_window
from doastream.dsp.imbsbl.linalg import adjoint, combine, squared
from doastream.dsp.imbsbl.state import Model, Window
from doastream.dsp.imbsbl.width import without_spread
from doastream.dsp.imbsbl.window import LOADING, prepare

SILENT_CHANNEL = 1e-6  # Of the mean power.
_WEAK_CHANNEL = 0.15  # Of the signal power that the model expects on it.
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
        noises[m] = max(innovation / max(visible, 0.05), LOADING) * window.snapshots / max(window.snapshots - size, 1.0)
    return noises, expected, observed, error


@routine
def can_measure_channels(window: Window, split: Split) -> bool:
    return enough_channels(window, len(split.basis)) and window.snapshots >= len(split.basis) + 8


@routine
def _equalise(window: Window, split: Split, noises: Real) -> bool:
    """Change the window's weights towards equal noise, if it differs by more than chance. Return whether it did."""
    if not can_measure_channels(window, split) or split.innovation_noise < 20 * LOADING:
        return False
    weights, mean, spread = window.weights, 0.0, 0.0
    for m in range(len(weights)):
        if weights[m] > 0:
            mean += np.log(noises[m]) / window.live
            spread += np.log(noises[m]) ** 2 / window.live
    spread -= mean**2
    by_chance = 1 / (min(window.snapshots, 4 * LONGEST_COUNT) - len(split.basis))
    if spread < by_chance * (1.15 + 6 * np.sqrt(2 / split.spare)):
        return False
    changed, equal = False, np.empty(len(weights))
    for m in range(len(weights)):
        correction = np.exp(-0.5 * (1 - by_chance / spread) * (np.log(noises[m]) - mean))
        equal[m] = min(weights[m] * correction, _GREATEST_WEIGHT)
        changed |= abs(equal[m] - weights[m]) > 0.5 * np.sqrt(by_chance) * equal[m]
    if changed:  # Otherwise the window would keep its covariance, but not the weights that made it.
        for m in range(len(weights)):
            weights[m] = equal[m]
    return changed


@routine
def reweigh(scatter: Complex64, window: Window, model: Model, fit: Fit, spacing: float) -> bool:
    """Leave out dead channels, or else equalise the noise, in the window's weights. Return whether they changed."""
    noises, expected, observed, _ = channel_powers(window, fit.split, fit.noise)
    weights, trial_weights, left = window.weights, window.weights.copy(), window.live
    for m in range(len(weights)):
        if observed[m] < _WEAK_CHANNEL * expected[m] and expected[m] * window.snapshots > 25 * fit.noise:
            trial_weights[m], left = 0, left - 1
    if window.live > left >= max(len(weights) / 2, len(model.sources) + 2):
        # Standing waves and wrong phases starve channels too, but then the others do not fit well either.
        trial = without_spread(prepare(scatter, trial_weights, window.snapshots), model, spacing)
        split = split_window(trial, model, spacing)
        error, typical, dead = channel_powers(trial, split, split.plain_noise)[3], 0.0, False
        for m in range(len(weights)):
            typical += error[m] * trial.unit / window.unit / left
        for m in range(len(weights)):
            if trial_weights[m] < weights[m] and expected[m] > 10 * typical:
                weights[m], dead = 0, True
        if dead:
            return True
    return _equalise(window, fit.split, noises)
