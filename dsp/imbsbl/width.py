"""How far bandwidth or motion smears each source, so that it counts once.

From one covariance, a smeared source looks like a close pair. So a smear is granted only as far as the stated
bandwidth, or a shift between the window's halves, accounts for it.
"""

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.likelihood import Split, noise_without_misfit, split_window
from doastream.dsp.imbsbl.state import Model, Setup, Window
from doastream.dsp.imbsbl.window import prepare

_MOST_MODES = 8
_FAINTEST_MODE = 0.01  # Of the noise.
_LEAST_COUNT_FOR_MOTION = 32  # With fewer snapshots, a close pair's centre wanders as a moving source does.
_UNSEEN_MOTION_BEAMS = 0.1  # Granted where the halves cannot be compared.


@routine
def _waveform_product(split: Split, first: int, second: int) -> complex:
    """Return the covariance of two least-squares waveforms."""
    total = 0j
    for i in range(len(split.basis)):
        for j in range(len(split.basis)):
            total += split.unmixing[first, i] * split.beams[i, j] * split.unmixing[second, j].conjugate()
    return complex(total)


@routine
def measure_widths(window: Window, early: Complex64, setup: Setup, model: Model) -> bool:
    """Set each source's width and modes, and return whether the modes changed. `early` is empty if unknown."""
    sources, elements = len(model.sources), len(window.weights)
    room = 3 * window.live // 4 - sources
    if room < sources:
        return False
    probe = Model(model.sources.copy(), model.coupling, model.correlated)
    for k in range(sources):
        probe.sources[k].modes = max(probe.sources[k].modes, 1)
    whole = first_half = split_window(window, probe, setup.spacing)
    early_power = 0.0
    for m in range(len(early)):
        early_power += window.weights[m] * early[m, m].real
    timed = early_power > 0 and window.count >= _LEAST_COUNT_FOR_MOTION
    if timed:
        first_half = split_window(prepare(early, window.weights, window.count / 2), probe, setup.spacing)
    noise, reach = noise_without_misfit(whole, window.count), (elements - 1) / 2

    changed, mode = False, sources
    for k in range(sources):
        source = model.sources[k]
        # An offset δ from the mean direction puts -j δ reach times the source's waveform into its first mode.
        power = _waveform_product(whole, k, k).real
        shared = _waveform_product(whole, mode, k) / power
        mode_power = _waveform_product(whole, mode, mode).real - abs(shared) ** 2 * power
        for j in range(len(whole.basis)):
            mode_power -= noise * abs(whole.unmixing[mode, j]) ** 2
        measured = np.sqrt(12 * max(mode_power, 0.0) / power) / reach
        band = setup.fractional_bandwidth * abs(source.phase_step)
        motion = _UNSEEN_MOTION_BEAMS * 2 * np.pi / elements
        if timed:
            shared_early = _waveform_product(first_half, mode, k) / _waveform_product(first_half, k, k).real
            motion = 4 * abs((shared_early - shared).imag) / reach
        granted = np.hypot(band, motion)
        source.width = min(measured, 1.2 * granted) if measured < 1.6 * granted else band
        mode += probe.sources[k].modes

        # Mode n of an even smear holds x²ⁿ / ((2n + 1)!!)² of the source's power, with x its phase at the ends.
        modes, level = 0, power / abs(whole.unmixing[k, k]) ** 2
        while modes < min(_MOST_MODES, room // sources):
            level *= (source.width * reach / 2 / (2 * modes + 3)) ** 2
            if level < noise * max(_FAINTEST_MODE, 1 / np.sqrt(window.count)):
                break
            modes += 1
        changed |= modes != source.modes
        source.modes = modes
        if modes == 0:
            source.width = 0.0
    return changed
