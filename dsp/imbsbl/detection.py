"""Whether a source is real.

No array follows the model exactly, and what it adds to a strong source shares that source's waveform. So a source
is real if its *innovation*, the part of its waveform that the others do not predict, stands above the noise.
An echo has none. It is real if its direction holds an improbable share of all that has its waveform, and it is
strong enough not to be a wave that runs along the array.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.compiled import borrower, routine
from doastream.dsp.imbsbl.likelihood import Fit, Split
from doastream.dsp.imbsbl.linalg import combine, dot, squared
from doastream.dsp.imbsbl.responses import coupled_gain, wrapped
from doastream.dsp.imbsbl.scan import Scan
from doastream.dsp.imbsbl.state import Model, Setup, Window
from doastream.dsp.imbsbl.window import LOADING, ROUNDING

EVERYWHERE = 2 * np.pi  # As a reach beyond the sector.
FALSE_ALARMS = 1e-5  # Per window.
LONGEST_COUNT = 5000.0  # No real noise is flat enough for longer windows to lower the threshold, now 9% over it.
ECHO_ALLOWANCE = np.log(10.0)  # The echo test may err ten times as often, as few dimensions feed it.
_HYSTERESIS = 6.0  # An established source needs this much less surprise to stay.
_SPREAD_LEAK = 5e-4
_WEAKEST_ECHO = 10**-2.3  # Of the total power.
_WEAKEST_ECHO_APART = 10**-3.3  # The same for the part of it that no other source could stand for.


class Peak(NamedTuple):
    phase_step: float
    level: float  # Over the noise expected there.
    margin: float  # Its surprise beyond the threshold, in nats.


@routine
def surprise(level: float, count: float, dimensions: float) -> float:
    """Return -log P(a beam of noise is `level` times the mean of `dimensions` others), over `count` snapshots.

    This is the saddle-point form of the F distribution's tail.
    """
    if level <= 1 or count < 1 or dimensions < 1:
        return 0.0
    count = min(count, LONGEST_COUNT)
    share = (level + dimensions) / (1 + dimensions)
    deviance = count * ((1 + dimensions) * np.log(share) - np.log(level))
    return float(max(deviance + np.log(np.sqrt(2 * np.pi * count) * (level - 1) / share), 0.0))


@routine
def needed_surprise(elements: int) -> float:
    """A scan of an array's continuum of directions has about 3.5 independent chances per element."""
    return float(np.log(3.5 * elements / FALSE_ALARMS))


@routine
def enough_channels(window: Window, sources: int) -> bool:
    """Return whether the residual has numbers enough to give each channel a noise level of its own."""
    return (window.live - sources) ** 2 >= 2 * (window.live + sources)


@routine
def _noise_doubt(window: Window, other_sources: int) -> float:
    """Return how many times higher than measured the noise in a beam may be.

    Noise may be unequal by ±2 dB where there are too few channels to tell, which makes peaks only beside a source.
    And the array's errors let a little of each wide source's spread past the whitening.
    """
    unequal = 1.0 if other_sources == 0 or enough_channels(window, other_sources) else 1.6
    return unequal + _SPREAD_LEAK * window.spread


@routine
def floor_at(floor: Real, phase_step: float) -> float:
    return float(floor[round(phase_step / (2 * np.pi) * len(floor)) % len(floor)])


@routine
def threshold_snr(window: Window, split: Split) -> float:
    """Return the SNR per element at which one more source would just be reported."""
    count, needed, excess = max(window.snapshots - len(split.basis), 1.0), needed_surprise(len(window.weights)), 0.01
    while surprise(1 + excess, count, max(split.spare - 1, 1)) < needed:
        excess *= 1.02
    return excess / window.live


@routine
def in_sector(setup: Setup, phase_step: float, slack: float) -> bool:
    return abs(wrapped(phase_step - setup.sector_centre)) <= setup.sector_half_width + slack


@borrower
def _highest(powers: Real, floor: Real, setup: Setup, reach: float) -> tuple[float, float]:
    """Return the u and height of the highest cell within `reach` of the sector. A negative reach looks outside it."""
    cells, best, height = len(powers), -1, 0.0
    for cell in range(cells):
        if powers[cell] > height * floor[cell]:
            phase_step = wrapped(2 * np.pi * cell / cells)
            physical = abs(phase_step) <= 2 * np.pi * (setup.spacing + 1 / cells)
            if physical and in_sector(setup, phase_step, abs(reach)) == (reach > 0):
                best, height = cell, powers[cell] / floor[cell]
    if best < 0:
        return setup.sector_centre, 0.0
    left, top, right = powers[best - 1], powers[best], powers[(best + 1) % cells]
    offset = 0.5 * (left - right) / (left - 2 * top + right) if top > max(left, right) else 0.0
    return setup.sector_centre + wrapped(2 * np.pi * (best + offset) / cells - setup.sector_centre), height


@routine
def _over_the_rest(height: float, noise: float, spare: int) -> float:
    """Return a beam's height over the mean of the other spare dimensions, given the mean of them all."""
    return height * (spare - 1) / max(spare * noise - height, 1e-3 * noise)


@borrower
def find_peaks(window: Window, setup: Setup, split: Split, scan: Scan, floor: Real, reach: float) -> tuple[Peak, Peak]:
    """Return the best candidate with a waveform of its own, and the best candidate for an echo."""
    needed, size = needed_surprise(len(window.weights)), len(split.basis)
    phase_step, height = _highest(scan.innovation, floor, setup, reach)
    doubt = _noise_doubt(window, size)
    level = _over_the_rest(height, split.innovation_noise, split.spare) / doubt
    independent = Peak(phase_step, level, surprise(level, window.snapshots - size, split.spare - 1) - needed)

    phase_step, height = _highest(scan.plain, floor, setup, reach)
    level = _over_the_rest(height, split.plain_noise, split.spare) / doubt
    evidence = surprise(level, window.snapshots, split.spare - 1)
    if size and window.snapshots >= size + 2:
        # The misfit is like a single snapshot of noise, however long the window is.
        noise = split.innovation_noise
        echo_level = _over_the_rest(height - noise, split.plain_noise - noise + LOADING, split.spare)
        evidence = surprise(echo_level, 1.0, split.spare - 1) if evidence > needed - ECHO_ALLOWANCE else 0.0
    elif not size and window.snapshots > 16 and evidence < needed:
        evidence = 0.0
    if height < 0.3 * _WEAKEST_ECHO_APART * window.live:
        evidence = 0.0
    return independent, Peak(phase_step, level, evidence - needed + ECHO_ALLOWANCE)


@routine
def margins(window: Window, model: Model, fit: Fit, floor: Real) -> Real:
    """Return each source's surprise beyond the threshold, given all the others. Below 0, it does not belong."""
    split, sources = fit.split, len(model.sources)
    needed = needed_surprise(len(window.weights))
    result = np.empty(sources)
    own = np.empty((sources, 1), np.complex128)
    for k in range(sources):
        source = model.sources[k]
        for i in range(sources):  # A row of the unmixing is blind to the other responses: it is what only k has.
            own[i, 0] = split.unmixing[k, i].conjugate() * fit.leakage[k, k].real ** -0.5
        power, inverse_innovation = fit.waveforms[k, k].real / fit.leakage[k, k].real, 0.0
        for i in range(sources):
            white = 0j
            for j in range(i + 1):
                white += split.beam_whitener[i, j] * own[j, 0]
            inverse_innovation += squared(white)

        colour = floor_at(floor, source.phase_step) * _noise_doubt(window, sources - 1)
        count = window.snapshots - sources + 1
        innovation = (1 / inverse_innovation - 2 * ROUNDING * window.live) * (count - 1) / count
        evidence = surprise(innovation / (colour * split.innovation_noise), count - 1, split.spare)

        gain = squared(coupled_gain(model.coupling, source.phase_step))
        # The taps fit noise at the array's ends, and all the more freely where they blind the direction.
        overfit = (len(model.coupling) - 1) * (2.0 if gain < 0.25 else 1 / sources)
        whole = fit.waveforms[k, k].real * gain
        strong = whole > _WEAKEST_ECHO and power > _WEAKEST_ECHO_APART * window.live
        if strong and evidence < needed + overfit:
            stray = combine(split.residual, own)
            misfit = dot(stray, 0, stray, 0).real / (power * split.spare) + LOADING
            above_noise = surprise(power / (colour * split.plain_noise), window.snapshots, split.spare)
            evidence = max(evidence, min(above_noise, surprise(power / misfit, 1.0, split.spare)) + ECHO_ALLOWANCE)
        result[k] = evidence - needed - overfit + _HYSTERESIS * source.established
    return result
