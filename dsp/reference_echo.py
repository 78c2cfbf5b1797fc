"""An echo of a reference, found while the channels' phases are still unknown.

An echo of relative amplitude ε makes a standing wave: the level ripples along the line as ε cos(k m + φ) nepers.
"""

import numpy as np

from doastream.dsp.array import Real

LEAST_ELEMENTS = 12  # On fewer, a sinusoid also fits what the coupling does to the ends.
_FALSE_ALARM = 1e-3
_LEAST_CYCLES = 1.5  # Along the array. A slower change is a taper, or the slope of a near source.
_STEPS_PER_CYCLE = 8


def echo_amplitude(ratios: Real) -> float:
    """Return an echo's amplitude over the direct path's, or 0 if the levels show no ripple beyond chance.

    Args:
        ratios: Each element's amplitude over what was expected of it, to any common scale. NaN leaves one out.
    """
    places = np.flatnonzero(np.isfinite(ratios) & (ratios > 0))
    if len(places) < LEAST_ELEMENTS:
        return 0.0
    levels = np.log(ratios[places])
    levels -= levels.mean()
    size = len(ratios)
    # At the very top, the ripple cannot be told from the two channels of each board having gains of their own.
    cycles = np.arange(_LEAST_CYCLES, size / 2 - 0.5, 1 / _STEPS_PER_CYCLE)
    phases = 2 * np.pi / size * np.outer(cycles, places)
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=-1)
    waves -= waves.mean(axis=1, keepdims=True)
    matched = levels @ waves
    weights = np.linalg.solve(waves.swapaxes(1, 2) @ waves, matched[..., None])[..., 0]
    explained = (weights * matched).sum(axis=1)
    best = int(explained.argmax())
    left = max(1 - explained[best] / max(levels @ levels, 1e-30), 0)
    # Fisher's test for a hidden period, with twice the usual number of tries for the finer grid.
    by_chance = size * left ** ((len(places) - 4) / 2)
    return float(np.hypot(*weights[best])) if by_chance < _FALSE_ALARM else 0.0
