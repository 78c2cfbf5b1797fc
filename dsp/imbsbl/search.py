"""The full search for a window's model: grow it while the scan shows more, then prune what does not belong."""

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import routine
from doastream.dsp.imbsbl.channels import admit_channels, reweigh
from doastream.dsp.imbsbl.colour import LONG_ARRAY, fit_floor, sources_look_like_noise
from doastream.dsp.imbsbl.curvature import choose_near, focus_newest, sidestepped
from doastream.dsp.imbsbl.descent import Solution, prior_cost, refine
from doastream.dsp.imbsbl.detection import EVERYWHERE, Peak, find_peaks, margins
from doastream.dsp.imbsbl.edits import uncoupled, with_source, with_taps, without_source
from doastream.dsp.imbsbl.likelihood import Split, cost_rise, misfit_share, needs_full_covariance
from doastream.dsp.imbsbl.pool import choose_taps
from doastream.dsp.imbsbl.responses import wrapped
from doastream.dsp.imbsbl.scan import Scan, scan_residual
from doastream.dsp.imbsbl.state import Model, Prior, Setup, Window
from doastream.dsp.imbsbl.width import has_left_its_spread, measure_widths, without_spread
from doastream.dsp.imbsbl.window import prepare

_BENEFIT_OF_DOUBT = 8.5  # Nats. Echoes mask each other, so one that is this short of the threshold is still tried.
_MOST_DOUBTFUL = 4
_HOPELESS_MISFIT, _MOST_HOPELESS = 0.25, 8  # Additions that leave this much misfit. Few rooms have so many echoes.
_OBVIOUS_LEVEL = 1.6  # Noise that differs by a few dB between channels makes no peak this high.
_SIDESTEPS_ELEMENTS = np.array([-2.6, -1.3, 1.3, 2.6])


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
    """Return the best model that can be reached from `model`. The weights of `plain`, and `floor`, change in place.

    Each round refines the model and then makes one change: the first that the evidence asks for. Budgets keep any
    kind of change from going back and forth.
    """
    growing, retry_taps, retry_place, doubtful, hopeless = True, False, False, 0, 0
    reshapings, widenings, reweighings, retappings, additions = 3, 6, 6, setup.most_taps, setup.most_sources + 4
    any_curve = len(plain.weights) >= LONG_ARRAY
    while True:
        window = without_spread(plain, model, setup.spacing)
        solution = refine(window, setup, model, prior)
        if len(model.coupling) > 1:  # Free taps make local minima.
            if retry_taps:
                solution = _cheaper(window, setup, prior, solution, uncoupled(model.sources, len(model.coupling)))
            for shift in _SIDESTEPS_ELEMENTS[: len(_SIDESTEPS_ELEMENTS) * retry_place]:
                solution = _cheaper(window, setup, prior, solution, sidestepped(model, setup, shift))
        stale_spread = len(window.smear) > 0 and _taps_differ(model, solution.model)
        left_spread = has_left_its_spread(model, solution.model)
        model, fit, retry_taps, retry_place = solution.model, solution.fit, False, False
        sources = len(model.sources)
        scan = scan_residual(window, fit.split, turns)
        fit_floor(window, fit.split, scan, model.coupling, prior.weight > 0, any_curve, turns, floor)
        peak, echo = find_peaks(window, setup, fit.split, scan, floor, EVERYWHERE)
        obvious = growing and peak.margin > 0 and peak.level > _OBVIOUS_LEVEL

        # First let the sources held, and the noise, explain what they can.
        if sources and reshapings and choose_near(window, setup, solution, prior, not obvious):
            reshapings, retry_taps = reshapings - 1, solution.inflation > 10
            continue
        if growing and widenings and _may_be_wide(setup, model, peak, len(window.weights)):
            widenings -= 1
            resized = measure_widths(plain, early, setup, model, fit.noise)
            if resized or left_spread or (stale_spread and peak.margin > 0):
                continue
        if growing and reweighings and not obvious and reweigh(scatter, window, model, fit, setup.spacing):
            plain, reweighings = prepare(scatter, window.weights, window.snapshots), reweighings - 1
            continue

        # Then add a source, for as long as there is a candidate.
        candidate, asked_for = peak if peak.margin > 0 else echo, False
        if setup.sources:
            candidate, asked_for = _candidate_for_count(window, setup, model, fit.split, scan, floor)
        room = additions > 0 and hopeless < _MOST_HOPELESS and sources < setup.most_sources and fit.split.spare > 1
        promising = candidate.margin > (-_BENEFIT_OF_DOUBT if doubtful < _MOST_DOUBTFUL else 0.0)
        growing = growing and (asked_for or (room and promising))
        if growing:
            model = with_source(model, candidate.phase_step, asked_for)
            if admit_channels(scatter, window.weights) > window.live:  # The new source may explain a starved one.
                plain, reweighings = prepare(scatter, window.weights, window.snapshots), max(reweighings, 2)
            focus_newest(without_spread(plain, model, setup.spacing), setup, model, turns)
            retry_taps, retry_place = sources > 0, model.sources[-1].near
            reshapings, widenings, additions, doubtful = 3, 6, additions - 1, doubtful + (candidate.margin <= 0)
            if asked_for and candidate.margin <= 0:  # A source that is only noise would bend the widths and weights.
                widenings = reweighings = 0
            hopeless += misfit_share(fit.split, window.snapshots) > _HOPELESS_MISFIT
            continue

        # Last, drop what does not belong, and settle the finer choices.
        weakest, taps = _weakest(window, solution, floor), choose_taps(solution, prior, setup)
        if weakest >= 0:
            model, reshapings = without_source(model, weakest), 2
        elif not (any_curve or setup.sources) and sources_look_like_noise(window, fit.split):
            model, any_curve, growing = uncoupled(model.sources[:0], len(model.coupling)), True, True
            doubtful, hopeless, additions = 0, 0, setup.most_sources + 4
        elif not model.correlated and needs_full_covariance(fit, window.snapshots):
            model = Model(model.sources, model.coupling, True)
        elif retappings and taps != len(model.coupling):
            model, retappings = with_taps(model, taps), retappings - 1 if taps > len(model.coupling) else 0
        elif reshapings and not 0.5 < solution.inflation / prior.inflation < 2:
            prior, reshapings = Prior(prior.information, prior.information_mean, prior.weight, solution.inflation), 0
        else:
            return window, solution


@routine
def _cheaper(window: Window, setup: Setup, prior: Prior, best: Solution, start: Model) -> Solution:
    """Refine another start, and return the better of that and the best so far."""
    other = refine(window, setup, start, prior)
    rise = cost_rise(best.fit, other.fit, window.snapshots)
    return other if rise + prior_cost(other.model, prior) < prior_cost(best.model, prior) else best


@routine
def _taps_differ(first: Model, second: Model) -> bool:
    distance = 0.0
    for lag in range(len(first.coupling)):
        distance += abs(first.coupling[lag] - second.coupling[lag])
    return distance > 0.01


@routine
def _may_be_wide(setup: Setup, model: Model, peak: Peak, elements: int) -> bool:
    """Return whether any source may have a width: by its bandwidth, its past, or a peak beside it."""
    for k in range(len(model.sources)):
        beside = abs(wrapped(peak.phase_step - model.sources[k].phase_step)) < 2.5 * 2 * np.pi / elements
        if setup.fractional_bandwidth > 0 or model.sources[k].width or (beside and peak.margin > 0):
            return True
    return False


@routine
def _candidate_for_count(
    window: Window, setup: Setup, model: Model, split: Split, scan: Scan, floor: Real
) -> tuple[Peak, bool]:
    """Return the next source when the caller gave their count, and whether it is one of those.

    A source outside the sector is fitted as well, to keep it out of the way.
    """
    half_beam, asked_for = np.pi / len(window.weights), 0
    for k in range(len(model.sources)):
        asked_for += model.sources[k].asked_for
    peak, echo = find_peaks(window, setup, split, scan, floor, half_beam)
    outside = find_peaks(window, setup, split, scan, floor, -half_beam)[0]
    room = len(model.sources) - asked_for + setup.sources < setup.most_sources and split.spare > 1
    if room and outside.margin > 0 and (outside.level > peak.level or asked_for == setup.sources):
        return outside, False
    if asked_for < setup.sources:
        return peak if peak.margin > 0 else echo, True
    return Peak(0.0, 0.0, -np.inf), False


@routine
def _weakest(window: Window, solution: Solution, floor: Real) -> int:
    """Return the source that least belongs, or -1 if all do."""
    margin, weakest = margins(window, solution.model, solution.fit, floor), -1
    for k in range(len(margin)):
        if margin[k] < 0 and not solution.model.sources[k].asked_for and (weakest < 0 or margin[k] < margin[weakest]):
            weakest = k
    return weakest
