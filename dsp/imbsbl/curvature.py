"""Which sources are in the near field, and where to start looking for their range."""

import numpy as np

from doastream.dsp.array import Complex
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.derivatives import linearise
from doastream.dsp.imbsbl.descent import Solution, greatest_curvature, newton_step
from doastream.dsp.imbsbl.fft import OVERSAMPLING, transform
from doastream.dsp.imbsbl.likelihood import explained_responses, split_window
from doastream.dsp.imbsbl.linalg import dot
from doastream.dsp.imbsbl.responses import sine_of, wavefronts, wrapped
from doastream.dsp.imbsbl.state import SOURCE, Model, Prior, Setup, Window

_FOCUS_PASSES = 4
_OTHER_SINES = np.array([-0.8, -0.55, -0.2, 0.2, 0.55, 0.8])
_SAG_STEP_RAD = 1.5
_LEAST_ELEMENTS = 8  # On fewer, a curvature would soak up the channels' errors.
_LEAST_SAG_RAD = 0.03  # Real arrays bend a plane wave by about this much at their ends.
_SIGMAS_TO_GAIN, _SIGMAS_TO_KEEP = 4.5, 2.5


@routine
def _sag_rad(curvature: float, elements: int, spacing: float) -> float:
    """Return the phase that a curvature puts on the array's ends, at broadside."""
    return np.pi * curvature * (elements * spacing / 2) ** 2


@routine
def _best_match(
    seen: Complex, phase_step: float, most_curvature: float, steps: int, spacing: float, turns: Complex
) -> tuple[float, float, float]:
    """Return the power, u and curvature of the wave that matches `seen` best. Its shape is exact near `phase_step`."""
    trials = np.zeros(steps + 1, SOURCE)
    for step in range(steps + 1):
        trials[step].phase_step, trials[step].curvature = phase_step, most_curvature * step / steps
    matched = wavefronts(trials, len(seen), spacing)
    for step in range(steps + 1):
        scale = 1 / np.sqrt(dot(matched, step, matched, step).real)
        for m in range(len(seen)):
            matched[step, m] = scale * matched[step, m].conjugate() * seen[m]
    real, imag = transform(matched, turns)
    best, best_cell, best_step = 0.0, 0, 0
    for row in range(len(real)):
        for column in range(OVERSAMPLING * (steps + 1)):
            power = real[row, column] ** 2 + imag[row, column] ** 2
            if power > best:
                best, best_cell, best_step = power, OVERSAMPLING * row + column % OVERSAMPLING, column // OVERSAMPLING
    return best, phase_step + 2 * np.pi * best_cell / len(turns), most_curvature * best_step / steps


@routine
def focus_newest(window: Window, setup: Setup, model: Model, turns: Complex) -> None:
    """Scan range against angle for the newest source, if a plane wave explains little of it.

    A near source lights many far-field beams, and descent cannot find it from one of them. Each pass takes the
    response that has the present beam's waveform, and moves the beam to the spherical wave that matches it best.
    """
    elements, newest = len(window.weights), len(model.sources) - 1
    most = greatest_curvature(elements, setup.spacing)
    steps = int(_sag_rad(most, elements, setup.spacing) / _SAG_STEP_RAD)
    if steps < 3 or elements < 2 * _LEAST_ELEMENTS:
        return
    source = model.sources[newest]
    far_phase_step, far_amplitude = source.phase_step, 0.0
    for turn in range(_FOCUS_PASSES + 1):
        split = split_window(window, model, setup.spacing)
        amplitude = 1 / split.beam_whitener[newest, newest].real
        far_amplitude = far_amplitude or amplitude
        stray = dot(split.echoes, newest, split.echoes, newest).real / amplitude**2
        if turn == _FOCUS_PASSES or stray < 0.25:
            break
        seen = explained_responses(split)[newest]
        best = _best_match(seen, source.phase_step, most, steps, setup.spacing, turns)
        if turn == 0 and stray > 1.5:  # A very near source's brightest beam is far from its direction.
            for sine in _OTHER_SINES:
                other = _best_match(seen, 2 * np.pi * setup.spacing * sine, most, steps, setup.spacing, turns)
                best = other if other[0] > best[0] else best
        source.phase_step, source.curvature = setup.sector_centre + wrapped(best[1] - setup.sector_centre), best[2]
        if source.curvature == 0:
            break
    source.near = source.curvature > 0 and amplitude > 1.15 * far_amplitude
    if not source.near:
        source.phase_step, source.curvature = far_phase_step, 0.0


@routine
def sidestepped(model: Model, setup: Setup, elements_along: float) -> Model:
    """Return the model with its newest source moved along the array.

    Coupling can pass a near source's wave a few elements along, so each such place is a local minimum of its own.
    """
    sources = model.sources.copy()
    cosine_squared = 1 - sine_of(sources[-1].phase_step, setup.spacing) ** 2
    sources[-1].phase_step += 2 * np.pi * setup.spacing**2 * elements_along * sources[-1].curvature * cosine_squared
    return Model(sources, model.coupling, model.correlated)


@routine
def choose_near(window: Window, setup: Setup, solution: Solution, prior: Prior, complete: bool) -> bool:
    """Mark as near the sources whose wavefronts are surely curved, and the others as far. Return whether any changed.

    Until the model is `complete`, a curvature could stand in for a missing neighbour. So it must then explain at
    least half of what the source leaves.
    """
    model, elements = solution.model, len(window.weights)
    sources = len(model.sources)
    if elements < _LEAST_ELEMENTS or 2 * sources + len(model.coupling) > window.live:
        return False
    curved = Model(model.sources.copy(), model.coupling, model.correlated)
    for k in range(sources):
        curved.sources[k].near = True
    system = linearise(window, setup, curved, solution.fit)
    step, variances, decrement = newton_step(system, curved, prior, 0.0, np.pi / elements)
    surplus = 1e-30
    for k in range(sources):
        surplus += system.surplus[k]
    changed = False
    for k in range(sources):
        source = model.sources[k]
        curvature = source.curvature + step[sources + k]
        # The misfit that widens the error bars is what a curvature would leave, not what its lack makes.
        inflation = max(solution.inflations[k] * (1 - decrement / (2 * surplus)), 1.0)
        sigmas = curvature / np.sqrt(variances[sources + k] * inflation)
        near = _sag_rad(curvature, elements, setup.spacing) > _LEAST_SAG_RAD
        if source.near:
            near &= sigmas > _SIGMAS_TO_KEEP
        else:
            dominant = solution.inflations[k] > 4 and curvature**2 / variances[sources + k] > system.surplus[k]
            near &= sigmas > _SIGMAS_TO_GAIN and (dominant or complete)
        changed |= near != source.near
        source.near = near
        if not near:
            source.curvature = 0.0
    return changed
