"""Sources that bandwidth or motion smears over a span of directions, so that each counts once.

Such a source is its mean response plus a spread with waveforms of its own. The spread is treated as coloured noise
and whitened away, which leaves a point source for the rest of the fit.

From one covariance, a smeared source looks like a close pair. So a width is granted only as far as the stated
bandwidth, or a shift between the window's halves, accounts for it.
"""

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.compiled import borrower, routine
from doastream.dsp.imbsbl.likelihood import Split, noise_without_misfit, split_along
from doastream.dsp.imbsbl.linalg import add_scaled, dot
from doastream.dsp.imbsbl.responses import couple, slopes, wavefronts, wrapped
from doastream.dsp.imbsbl.state import SOURCE, Model, Setup, Window
from doastream.dsp.imbsbl.window import apply_covariance, prepare, whiten_smear

_MOST_NODES = 12
_GREATEST_GAIN = 6.0  # That coupling gives a direction, in power.
_LEAST_GAIN = 0.01
_FAINTEST_SPREAD = 0.01  # Of the noise, in any one dimension.
LEAST_COUNT_FOR_MOTION = 32  # With fewer snapshots, a close pair's centre wanders as a moving source does.
_MOST_MOVE_WIDTHS = 0.02
_UNSEEN_MOTION_BEAMS = 0.15  # Granted where the halves cannot be compared.


@borrower
def _nodes(width: float, level: float, window: Window) -> int:
    """Return how many directions stand for a smear: one more than the dimensions that it fills above the noise.

    Dimension n holds x²ⁿ / ((2n + 1)!!)² of the source's power, where x is the phase of the smear's edge at the ends.
    """
    dimensions, power = 0, _GREATEST_GAIN * level * window.live
    while dimensions < _MOST_NODES - 1:
        power *= (width * len(window.weights) / 4 / (2 * dimensions + 3)) ** 2
        if power < max(_FAINTEST_SPREAD, 0.3 / np.sqrt(window.snapshots)):
            break
        dimensions += 1
    return dimensions + 1 if dimensions else 0


@routine
def without_spread(window: Window, model: Model, spacing: float) -> Window:
    """Return the window with each wide source's spread whitened, or the same window if there is none."""
    elements, total = len(window.weights), 0
    for k in range(len(model.sources)):
        total += _nodes(model.sources[k].width, model.sources[k].level, window)
    if total == 0:
        return window
    spread, row = np.empty((total, elements), np.complex128), 0
    for k in range(len(model.sources)):
        source = model.sources[k]
        count = _nodes(source.width, source.level, window)
        nodes = np.empty(count + 1, SOURCE)
        nodes[count] = source
        for node in range(count):  # Chebyshev's nodes lean to the edges, which covers uneven spectra too.
            nodes[node] = source
            nodes[node].phase_step += source.width / 2 * np.cos(np.pi * (node + 0.5) / count)
            nodes[node].width = 0
        fronts = wavefronts(nodes, elements, spacing)
        for node in range(count):
            for m in range(elements):
                spread[row, m] = np.sqrt(source.level / count) * (fronts[node, m] - fronts[count, m])
            row += 1
    smear = np.empty(spread.shape, np.complex128)
    couple(spread, model.coupling, window.weights, smear)

    covariance, power, spread_power = window.covariance.copy(), 0.0, 0.0
    for i in range(total):
        spread_power += dot(smear, i, smear, i).real
    for i in range(total):  # One step of whitening for each row v, which adds v vᴴ to the noise.
        whiten_smear(smear[:i], smear[i : i + 1])
        norm = np.sqrt(1 + dot(smear, i, smear, i).real)
        for m in range(elements):
            smear[i, m] /= np.sqrt(norm * (norm + 1))
        image = apply_covariance(covariance, smear[i : i + 1])
        add_scaled(image, 0, smear, i, -dot(smear, i, image, 0) / 2)
        for m in range(elements):
            for n in range(elements):
                covariance[m, n] -= smear[i, m] * image[0, n].conjugate() + image[0, m] * smear[i, n].conjugate()
    for m in range(elements):
        power += covariance[m, m].real
    return Window(covariance, window.weights, smear, spread_power, window.live, power, window.snapshots, window.unit)


@borrower
def has_left_its_spread(before: Model, after: Model) -> bool:
    """Return whether a wide source has moved so far that what was whitened round its old place no longer covers it."""
    for k in range(len(before.sources)):
        moved = abs(wrapped(after.sources[k].phase_step - before.sources[k].phase_step))
        if moved > _MOST_MOVE_WIDTHS * before.sources[k].width > 0:
            return True
    return False


@routine
def _waveform_product(split: Split, first: int, second: int) -> complex:
    """Return the covariance of two least-squares waveforms."""
    total = 0j
    for i in range(len(split.basis)):
        for j in range(len(split.basis)):
            total += split.unmixing[first, i] * split.beams[i, j] * split.unmixing[second, j].conjugate()
    return complex(total)


@routine
def measure_widths(window: Window, early: Complex64, setup: Setup, model: Model, noise: float) -> bool:
    """Set each source's width and level from a window with its spread, and return whether that changes much.

    `early` is the scatter of the window's first half, or empty. `noise` is the best estimate so far.
    """
    sources, elements = len(model.sources), len(window.weights)
    if 2 * sources + 2 > window.live:
        return False
    fronts = wavefronts(model.sources, elements, setup.spacing)
    turned = slopes(model.sources, fronts, setup.spacing)
    probes = np.zeros((2 * sources, elements), np.complex128)
    for k in range(sources):  # An offset δ from the mean direction puts δ times the source's waveform on ∂a/∂u.
        add_scaled(probes, k, fronts, k, 1 + 0j)
        add_scaled(probes, sources + k, turned, k, 1 + 0j)
    whole = first_half = split_along(window, probes, model.coupling)
    early_power = 0.0
    for m in range(len(early)):
        early_power += window.weights[m] * early[m, m].real
    timed = early_power > 0 and window.snapshots >= LEAST_COUNT_FOR_MOTION
    if timed:
        first_half = split_along(prepare(early, window.weights, window.snapshots / 2), probes, model.coupling)
    noise = min(noise, noise_without_misfit(whole, window.snapshots))

    changed = False
    for k in range(sources):
        source, slope = model.sources[k], sources + k
        power = max(_waveform_product(whole, k, k).real, 1e-30)
        offset = _waveform_product(whole, slope, k) * (1 / power)
        slope_noise = noise * dot(whole.unmixing, slope, whole.unmixing, slope).real / power
        variance = max(_waveform_product(whole, slope, slope).real / power - abs(offset) ** 2 - slope_noise, 0.0)
        doubt = 4 * slope_noise / np.sqrt(window.snapshots)
        measured = np.sqrt(12 * variance) if variance > doubt else 0.0

        band, motion = setup.fractional_bandwidth * abs(source.phase_step), 0.0
        plausible_motion = _UNSEEN_MOTION_BEAMS * 2 * np.pi / elements
        if timed:  # The first half's mean direction is a quarter of the way from the centre.
            early_offset = _waveform_product(first_half, slope, k).real / _waveform_product(first_half, k, k).real
            shift = abs(early_offset - offset.real)
            motion = 4 * shift if shift**2 > 4 * slope_noise / window.snapshots else 0.0
            plausible_motion = motion * min(np.sqrt(window.snapshots) / 3.5, 3.0)
        width = min(1.1 * np.sqrt(12 * (variance + doubt)), np.hypot(band, motion))
        if measured < np.hypot(1.6 * band, plausible_motion):
            width = max(width, measured)
        level = power / noise
        # Of a close pair, each has the other's direction among its probes, and their powers mean nothing.
        if _nodes(width, level, window) == 0 or power * _LEAST_GAIN * window.live > window.power:
            width = 0.0
        before, after = source.level * source.width**2, level * width**2
        changed |= after > 1.3 * before or before > 2 * after
        source.width, source.level = width, level
    return changed
