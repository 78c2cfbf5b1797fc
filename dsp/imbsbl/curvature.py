"""Which sources are in the near field, and where to start looking for their range."""

import numpy as np

from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.descent import Solution, greatest_curvature, linearise, newton_step
from doastream.dsp.imbsbl.likelihood import split_window
from doastream.dsp.imbsbl.linalg import add_scaled, dot
from doastream.dsp.imbsbl.responses import sine_of, wrapped
from doastream.dsp.imbsbl.state import Model, Prior, Setup, Window

_SEGMENTS = 8
_LEAST_ELEMENTS = 8  # On fewer, a curvature would soak up the channels' errors.
_LEAST_SAG_RAD = 0.03  # Real arrays bend a plane wave by about this much at their ends.
_SIGMAS_TO_GAIN, _SIGMAS_TO_KEEP = 4.5, 2.5


@routine
def focus_newest(window: Window, setup: Setup, model: Model) -> None:
    """Place the newest source by triangulation, if a plane wave explains little of it and that explains more.

    A near source lights many far-field beams, and descent cannot find it from one of them. But each stretch of the
    array sees it at an angle of its own, and tan θ(x) = tan θ + x / (range cos θ) is a straight line.
    """
    elements, newest = len(window.weights), len(model.sources) - 1
    if elements < 2 * _SEGMENTS:
        return
    split = split_window(window, model, setup.spacing)
    seen = np.zeros((1, elements), np.complex128)  # The response that has the newest beam's own waveform.
    add_scaled(seen, 0, split.echoes, newest, 1 + 0j)
    stray = dot(seen, 0, seen, 0).real
    own = 1 / split.beam_whitener[newest, newest].real
    if stray < 0.25 * own**2:
        return
    add_scaled(seen, 0, split.basis, newest, own + 0j)

    turns, overall = np.zeros(_SEGMENTS, np.complex128), 0j
    for m in range(elements - 1):
        turns[m * _SEGMENTS // (elements - 1)] += seen[0, m] * seen[0, m + 1].conjugate()
        overall += seen[0, m] * seen[0, m + 1].conjugate()
    centre = setup.sector_centre + wrapped(np.arctan2(overall.imag, overall.real) - setup.sector_centre)
    total = sum_x = sum_y = sum_xx = sum_xy = 1e-30
    for segment in range(_SEGMENTS):
        phase_step = centre + wrapped(np.arctan2(turns[segment].imag, turns[segment].real) - centre)
        sine = 0.999 * sine_of(phase_step, setup.spacing)
        weight = abs(turns[segment]) * (1 - sine**2) ** 3
        x, y = setup.spacing * (elements - 1) * ((segment + 0.5) / _SEGMENTS - 0.5), sine / np.sqrt(1 - sine**2)
        total, sum_x, sum_y = total + weight, sum_x + weight * x, sum_y + weight * y
        sum_xx, sum_xy = sum_xx + weight * x * x, sum_xy + weight * x * y
    slope = (total * sum_xy - sum_x * sum_y) / (total * sum_xx - sum_x**2)
    if not slope > 0:
        return
    angle = np.arctan((sum_y - slope * sum_x) / total)

    source = model.sources[newest]
    far_phase_step = source.phase_step
    source.phase_step = 2 * np.pi * setup.spacing * np.sin(angle)
    source.curvature = min(slope * np.cos(angle), greatest_curvature(elements, setup.spacing))
    source.near = split_window(window, model, setup.spacing).plain_noise < split.plain_noise
    if not source.near:
        source.phase_step, source.curvature = far_phase_step, 0.0


@routine
def choose_near(window: Window, setup: Setup, solution: Solution, prior: Prior) -> bool:
    """Mark as near the sources whose wavefronts are surely curved, and the others as far. Return whether any changed."""
    model, elements = solution.model, len(window.weights)
    sources = len(model.sources)
    if elements < _LEAST_ELEMENTS or 2 * sources + len(model.coupling) > window.live:
        return False
    system = linearise(window, setup, model, solution.fit, np.bool_(True))
    step, variances, decrement = newton_step(system, model, prior, elements)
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
        sag_rad = np.pi * curvature * (elements * setup.spacing / 2) ** 2
        near = sag_rad > _LEAST_SAG_RAD and sigmas > (_SIGMAS_TO_KEEP if source.near else _SIGMAS_TO_GAIN)
        changed |= near != source.near
        source.near = near
        if not near:
            source.curvature = 0.0
    return changed
