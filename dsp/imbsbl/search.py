"""The full search for a window's model: grow it while the scan shows more, then prune what does not belong."""

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.curvature import choose_near, focus_newest, sidestepped
from doastream.dsp.imbsbl.descent import Solution, prior_cost, refine
from doastream.dsp.imbsbl.detection import Peak, find_peaks, margins
from doastream.dsp.imbsbl.likelihood import cost_rise, split_window, strongest_correlation
from doastream.dsp.imbsbl.noise import admit_channels, channel_powers, equalise, fit_floor, suspect_channels
from doastream.dsp.imbsbl.pool import choose_taps
from doastream.dsp.imbsbl.responses import wrapped
from doastream.dsp.imbsbl.scan import scan_residual
from doastream.dsp.imbsbl.state import SOURCE, Model, Prior, Setup, Window
from doastream.dsp.imbsbl.width import measure_widths, without_spread
from doastream.dsp.imbsbl.window import prepare

EVERYWHERE = 2 * np.pi
_BENEFIT_OF_DOUBT = 8.5  # Nats. Echoes mask each other, so one that is this short of the threshold is still tried.
_MOST_DOUBTFUL = 4
_SIDESTEPS_ELEMENTS = np.array([-2.6, -1.3, 1.3, 2.6])
_OBVIOUS_LEVEL = 1.6  # Noise that differs by a few dB between channels makes no peak this high.


@routine
def _with_source(model: Model, phase_step: float, asked_for: bool) -> Model:
    sources = np.zeros(len(model.sources) + 1, SOURCE)
    for k in range(len(model.sources)):
        sources[k] = model.sources[k]
    sources[-1].phase_step, sources[-1].asked_for = phase_step, asked_for
    return Model(sources, model.coupling, np.bool_(False))


@routine
def _without_source(model: Model, unwanted: int) -> Model:
    sources = np.zeros(len(model.sources) - 1, SOURCE)
    for k in range(len(sources)):
        sources[k] = model.sources[k + (k >= unwanted)]
    return Model(sources, model.coupling, np.bool_(False))


@routine
def with_taps(model: Model, taps: int, kept: int) -> Model:
    """Return the model with `taps` taps, of which the first `kept` keep their values and the others are 0."""
    coupling = np.zeros(taps, np.complex128)
    for lag in range(min(taps, kept, len(model.coupling))):
        coupling[lag] = model.coupling[lag]
    return Model(model.sources, coupling, model.correlated)


@routine
def crowded_source(model: Model, elements: int) -> int:
    """Return the latest source within half a beam of an earlier one, or -1. It may stand for the other's motion."""
    for later in range(len(model.sources) - 1, 0, -1):
        for earlier in range(later):
            if abs(wrapped(model.sources[later].phase_step - model.sources[earlier].phase_step)) < np.pi / elements:
                return later
    return -1


@routine
def worth_keeping(model: Model, setup: Setup, window: Window) -> Model:
    """Return the part of the last window's model that a search should start from. The rest must be found again."""
    kept = 0 if setup.sources or len(model.sources) > 2 * window.live // 3 else len(model.sources)
    model = Model(model.sources[:kept], model.coupling, np.bool_(False))
    crowded = crowded_source(model, len(window.weights))
    while crowded >= 0:
        model = _without_source(model, crowded)
        crowded = crowded_source(model, len(window.weights))
    return model


@routine
def _cheaper(window: Window, first: Solution, second: Solution, prior: Prior) -> Solution:
    rise = cost_rise(first.fit, second.fit, window.count)
    return second if rise + prior_cost(second.model, prior) < prior_cost(first.model, prior) else first


@routine
def _weakest(window: Window, solution: Solution, floor: Real) -> int:
    """Return the source that least belongs, or -1 if all do."""
    margin, weakest = margins(window, solution.model, solution.fit, floor), -1
    for k in range(len(margin)):
        if margin[k] < 0 and not solution.model.sources[k].asked_for and (weakest < 0 or margin[k] < margin[weakest]):
            weakest = k
    return weakest


@routine
def _reweigh(scatter: Complex64, window: Window, setup: Setup, solution: Solution) -> bool:
    """Leave out dead channels, or else equalise the noise, in the window's weights. Return whether they changed."""
    fit, weights = solution.fit, window.weights
    noises, expected, observed, _ = channel_powers(window, fit.split, fit.noise)
    suspect = suspect_channels(window, expected, observed, fit.noise)
    trial_weights, left = weights.copy(), window.live
    for m in range(len(weights)):
        if suspect[m]:
            trial_weights[m] = 0
            left -= 1
    if window.live > left >= max(len(weights) / 2, len(fit.split.basis) + 2):
        # Standing waves and wrong phases starve channels too, but then the others do not fit well either.
        trial = without_spread(prepare(scatter, trial_weights, window.count), solution.model, setup.spacing)
        split = split_window(trial, solution.model, setup.spacing)
        error, typical, dead = channel_powers(trial, split, split.plain_noise)[3], 0.0, False
        for m in range(len(weights)):
            typical += error[m] * trial.unit / window.unit / left
        for m in range(len(weights)):
            if suspect[m] and expected[m] > 10 * typical:
                weights[m], dead = 0, True
        if dead:
            return True
    return equalise(window, fit.split, noises)


@routine
def _smeared(setup: Setup, model: Model, peak: Peak, elements: int) -> bool:
    """Return whether any source may have a width: by its bandwidth, its past, or a peak beside it."""
    for k in range(len(model.sources)):
        beside = abs(wrapped(peak.phase_step - model.sources[k].phase_step)) < 2.5 * 2 * np.pi / elements
        if setup.fractional_bandwidth > 0 or model.sources[k].width or (beside and peak.margin > 0):
            return True
    return False


@routine
def search(
    scatter: Complex64,
    early: Complex64,
    plain: Window,
    setup: Setup,
    model: Model,
    prior: Prior,
    turns: Complex,
    floor: Real,
) -> tuple[Window, Solution]:
    """Return the best model that can be reached from `model`. The weights of `plain` and `floor` change in place.

    Each round refines the model and then makes one change: the first that the evidence asks for, from the surest
    and coarsest to the finest. Budgets keep any kind of change from going back and forth.
    """
    elements = len(plain.weights)
    half_beam = np.pi / elements
    growing, retry, sidesteps, doubtful = True, False, 0, 0
    reshapings, widenings, reweighings, retappings, additions = 3, 3, 6, setup.most_taps, setup.most_sources + 4
    while True:
        window = without_spread(plain, model, setup.spacing)
        solution = refine(window, setup, model, prior)
        if retry:  # Taps that were fitted to too few sources can be a trap.
            uncoupled = with_taps(model, len(model.coupling), np.int64(1))
            solution = _cheaper(window, solution, refine(window, setup, uncoupled, prior), prior)
        for shift in _SIDESTEPS_ELEMENTS[:sidesteps]:
            solution = _cheaper(window, solution, refine(window, setup, sidestepped(model, setup, shift), prior), prior)
        sidesteps = 0
        model, split, retry = solution.model, solution.fit.split, False
        sources, asked_for = len(model.sources), 0
        for k in range(sources):
            asked_for += model.sources[k].asked_for

        scan = scan_residual(window, split, turns)
        fit_floor(window, split, scan, model.coupling, prior.weight > 0, turns, floor)
        peak, echo = find_peaks(window, setup, split, scan, floor, EVERYWHERE)
        obvious = growing and peak.margin > 0 and peak.level > _OBVIOUS_LEVEL
        if sources and reshapings and choose_near(window, setup, solution, prior, not obvious):
            reshapings, retry = reshapings - 1, solution.inflation > 10 and len(model.coupling) > 1
            continue

        if growing:
            if widenings and _smeared(setup, model, peak, elements):
                widenings -= 1
                if measure_widths(plain, early, setup, model, solution.fit.noise):
                    continue
            if reweighings and not obvious and _reweigh(scatter, window, setup, solution):
                plain, reweighings = prepare(scatter, window.weights, window.count), reweighings - 1
                continue

            wanted = False
            if (
                setup.sources
            ):  # Beyond the count, only what lies outside the sector is fitted, to keep it out of the way.
                outside = find_peaks(window, setup, split, scan, floor, -half_beam)[0]
                peak, echo = find_peaks(window, setup, split, scan, floor, half_beam)
                room = sources - asked_for + setup.sources < setup.most_sources
                wanted = asked_for < setup.sources and not (room and outside.margin > 0 and outside.level > peak.level)
                if not wanted:
                    peak, echo = outside, Peak(0.0, 0.0, -np.inf)
                    additions *= room
            likely = peak.margin > 0 or (echo.margin > -_BENEFIT_OF_DOUBT and doubtful < _MOST_DOUBTFUL)
            if wanted or (likely and additions and sources < setup.most_sources and split.spare > 1):
                doubtful += peak.margin <= 0 and echo.margin <= 0
                model = _with_source(model, peak.phase_step if peak.margin > 0 else echo.phase_step, wanted)
                if admit_channels(scatter, window.weights) > window.live:  # The new source may explain a starved one.
                    plain, reweighings = prepare(scatter, window.weights, window.count), max(reweighings, 2)
                focus_newest(without_spread(plain, model, setup.spacing), setup, model, turns)
                sidesteps = len(_SIDESTEPS_ELEMENTS) if model.sources[-1].near and len(model.coupling) > 1 else 0
                retry = sources > 0 and len(model.coupling) > 1
                reshapings, widenings, additions = 3, 3, max(additions - 1, 0)
                continue
            growing = False

        weakest = _weakest(window, solution, floor)
        if weakest >= 0:
            model, reshapings = _without_source(model, weakest), 2
            continue
        if not model.correlated and window.count >= 4 * sources and strongest_correlation(solution.fit, window.count):
            model = Model(model.sources, model.coupling, np.bool_(True))
            continue
        taps = (
            choose_taps(solution, prior)
            if sources and retappings and solution.converged and not setup.taps
            else len(model.coupling)
        )
        if taps != len(model.coupling):
            retappings = retappings - 1 if taps > len(model.coupling) else 0
            model = with_taps(model, taps, taps)
            continue
        if not 0.5 < solution.inflation / prior.inflation < 2 and reshapings:
            prior, reshapings = Prior(prior.information, prior.information_mean, prior.weight, solution.inflation), 0
            continue
        return window, solution
