"""A solution in the user's terms: degrees, decibels, error bars and reasons for distrust."""

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.compiled import borrower, routine
from doastream.dsp.flags import Flag
from doastream.dsp.imbsbl.descent import TAP_PRECISIONS, Solution
from doastream.dsp.imbsbl.detection import Peak, floor_at, in_sector
from doastream.dsp.imbsbl.likelihood import misfit_share, strongest_correlation
from doastream.dsp.imbsbl.linalg import squared
from doastream.dsp.imbsbl.responses import coupled_gain, sine_of, wrapped
from doastream.dsp.imbsbl.state import Setup, Window

POOR_FIT_SHARE = 0.02  # A calibration good to 3° and 0.3 dB leaves 0.004.
_MOST_CLAIMED_POWER = 10.0  # Of that received. Beyond it, the sources mostly cancel each other.
_STRONGEST_TAP = 1.5
BLIND_GAIN = 0.1  # In power.
_COHERENT = 0.5  # Squared correlation.
_PLAINLY_THERE = 10.0  # Nats beyond the threshold.
_FEW_SNAPSHOTS = 16

# A report is one table, because each array that crosses into Python costs as much as a tenth of a small fit.
Report = Real
ANGLE_DEG, ANGLE_STD_DEG, SNR_DB, RANGE, RANGE_STD, TAP_STD, SUMMARY, ROWS = range(8)
SOURCES, TAPS, NOISE_SUM, MISFIT, FLAG_BITS, SUMMARY_SIZE = range(6)
FLAGS = (
    Flag.POOR_FIT,
    Flag.DEAD_CHANNEL,
    Flag.COHERENT_PATHS,
    Flag.GRATING_LOBE,
    Flag.BLIND_ANGLE,
    Flag.NOT_CONVERGED,
    Flag.SOURCE_LIMIT,
    Flag.WEAK_SOURCE,
    Flag.FEW_SNAPSHOTS,
    Flag.SMEARED,  # Only a second look raises it.
)
_DEAD_CHANNEL_BIT = 1 << FLAGS.index(Flag.DEAD_CHANNEL)


@routine
def _has_alias(setup: Setup, phase_step: float, std: float) -> bool:
    """Return whether the same response could come from another angle that the caller has not ruled out."""
    centre, half_width = 0.0, 2 * np.pi * setup.spacing
    if setup.sector_stated:
        centre, half_width = setup.sector_centre, setup.sector_half_width
    return 2 * np.pi - abs(phase_step - centre) < half_width + 3 * std


@borrower
def report(
    window: Window, setup: Setup, solution: Solution, floor: Real, margin: Real, leftover: Peak, out: Report
) -> None:
    """Fill in `out`. `margin` is each source's, and `leftover` is the highest peak that the model leaves."""
    model, fit, elements = solution.model, solution.fit, len(window.weights)
    sources, shown, curvature_index = len(model.sources), 0, len(model.sources)
    aliased = blind = weak = False
    mean_noise = claimed_power = strongest_tap = 0.0
    for m in range(elements):
        if window.weights[m] > 0:
            mean_noise += fit.noise / window.weights[m] ** 2 / window.live

    for k in range(sources):
        source = model.sources[k]
        # Errors of phase move a bearing and errors of gain do not, so the misfit is taken to be all phase.
        inflation = (2 * solution.inflations[k] - 1) * max(floor_at(floor, source.phase_step), 1.0)
        gain = squared(coupled_gain(model.coupling, source.phase_step))
        # The power was solved for the taps before the last step.
        gain_before = squared(coupled_gain(solution.linearised_at.coupling, source.phase_step))
        power = fit.powers[k] * (gain_before + 0.01) / (gain + 0.01)
        claimed_power += gain * power
        std = np.sqrt(solution.variances[k] * inflation) if solution.variances[k] > 0 else np.pi
        distance = distance_std = np.inf
        if source.near:
            if source.curvature > 0:
                distance = 1 / source.curvature
                distance_std = np.sqrt(solution.variances[curvature_index] * inflation) * distance**2
            curvature_index += 1
        offset = wrapped(source.phase_step - setup.sector_centre)
        beyond_endfire = abs(sine_of(source.phase_step, setup.spacing)) == 1
        inside = in_sector(setup, source.phase_step, np.pi / elements if beyond_endfire else 3 * std)
        if not (source.asked_for if setup.sources else inside):
            continue
        phase_step = setup.sector_centre + min(max(offset, -setup.sector_half_width), setup.sector_half_width)
        aliased |= _has_alias(setup, phase_step, std)
        blind |= gain < BLIND_GAIN
        weak |= margin[k] < 0 or not inside

        # Near endfire a slope would give no finite deviation, so the error bar's inner end is mapped instead.
        sine, sine_std = sine_of(phase_step, setup.spacing), max(std / (2 * np.pi * setup.spacing), 1e-12)
        inner_end = np.arcsin(max(abs(sine) - sine_std, -1.0))
        outer_end = np.arcsin(min(abs(sine) + sine_std, 1.0))
        angle = np.arcsin(sine)
        place = shown
        while place and out[ANGLE_DEG, place - 1] > np.degrees(angle):
            for row in range(TAP_STD):
                out[row, place] = out[row, place - 1]
            place -= 1
        out[ANGLE_DEG, place] = np.degrees(angle)
        out[ANGLE_STD_DEG, place] = np.degrees(max(abs(angle) - inner_end, outer_end - abs(angle)))
        out[SNR_DB, place] = 10 * np.log10(power / mean_noise)
        out[RANGE, place], out[RANGE_STD, place] = distance, distance_std
        shown += 1

    out[TAP_STD, 0] = 0
    for lag in range(1, len(model.coupling)):
        strongest_tap = max(strongest_tap, abs(model.coupling[lag]))
        first = solution.system.geometric + 2 * (lag - 1)
        out[TAP_STD, lag] = np.sqrt(
            (solution.variances[first] + solution.variances[first + 1]) * solution.tap_inflation
        )
    misfit = misfit_share(fit.split, window.snapshots)
    unphysical = claimed_power > _MOST_CLAIMED_POWER or strongest_tap > _STRONGEST_TAP
    left_out = leftover.margin > _PLAINLY_THERE and leftover.level * fit.noise > POOR_FIT_SHARE * window.power
    at_limit = sources >= max(min(setup.most_sources, 2 * window.live // 3), 2)
    if setup.sources:
        at_limit = leftover.margin > 0
    raised = (  # In the order of FLAGS.
        misfit > POOR_FIT_SHARE or unphysical or (left_out and not at_limit),
        window.live < elements,
        strongest_correlation(fit, window.snapshots) > _COHERENT,
        aliased,
        blind,
        not solution.converged,
        at_limit,
        weak,
        window.snapshots <= max(_FEW_SNAPSHOTS, 2 * sources),
    )
    bits = 0
    for index in range(len(raised)):
        bits |= raised[index] << index
    out[SUMMARY, SOURCES], out[SUMMARY, TAPS], out[SUMMARY, FLAG_BITS] = shown, len(model.coupling), bits
    out[SUMMARY, NOISE_SUM], out[SUMMARY, MISFIT] = mean_noise * window.unit, misfit


@routine
def report_silence(taps: int, out: Report) -> None:
    """Report a window with too few live channels to fit anything."""
    for lag in range(taps):
        out[TAP_STD, lag] = np.sqrt(2 / TAP_PRECISIONS[2 * lag - 1]) if lag else 0.0
    for entry in range(SUMMARY_SIZE):
        out[SUMMARY, entry] = 0
    out[SUMMARY, TAPS], out[SUMMARY, FLAG_BITS] = taps, _DEAD_CHANNEL_BIT
