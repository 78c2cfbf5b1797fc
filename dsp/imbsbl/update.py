"""One window in, one report out. `follow` is the warm path; when the scene has changed, `review` searches anew."""

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.compiled import borrower, kernel, routine
from doastream.dsp.imbsbl.channels import SILENT_CHANNEL, admit_channels
from doastream.dsp.imbsbl.descent import Solution, refine
from doastream.dsp.imbsbl.detection import EVERYWHERE, find_peaks, margins
from doastream.dsp.imbsbl.edits import crowded_source, uncoupled, worth_keeping
from doastream.dsp.imbsbl.likelihood import misfit_share, needs_full_covariance
from doastream.dsp.imbsbl.pool import (
    JUMP_SIGMAS,
    RECENT_WINDOWS,
    USUAL_TAPS,
    Evidence,
    absorb,
    disagreement,
    forget,
    part_in_use,
    window_evidence,
)
from doastream.dsp.imbsbl.report import POOR_FIT_SHARE, Report, report, report_silence
from doastream.dsp.imbsbl.scan import scan_residual
from doastream.dsp.imbsbl.search import search
from doastream.dsp.imbsbl.state import Memory, Model, Prior, Setup
from doastream.dsp.imbsbl.width import has_left_its_spread, without_spread
from doastream.dsp.imbsbl.window import prepare

REVIEW_WINDOWS = 64  # Noise, widths, curvatures and the count of taps change slowly, and are looked at this often.
DOUBTFUL_REVIEW_WINDOWS = 4
_ECHO_WORTH_A_LOOK = -4.0  # Its margin. Taps that were fitted without an echo hide part of it.


@kernel
def follow(
    scatter: Complex64, count: float, new_count: float, setup: Setup, memory: Memory, turns: Complex, out: Report
) -> bool:
    """Refine the last window's model on this one, and scan for new sources.

    Return True with `out` filled in. Return False, with nothing changed, if the window needs a review.
    """
    status = memory.status[0]
    if status.windows_to_search <= 0:
        return False
    window = prepare(scatter, memory.weights, count)
    if not 1e-25 < window.unit < 1e35:
        return False
    for m in range(len(scatter)):
        if memory.weights[m] > 0 and not scatter[m, m].real > SILENT_CHANNEL * window.unit:
            return False
    model, prior = recall(memory, count, new_count)
    plain = window
    for _ in range(2):
        window = without_spread(plain, model, setup.spacing)
        solution = refine(window, setup, model, prior)
        if not has_left_its_spread(model, solution.model):
            break
        model = solution.model  # Or the bearing would lag behind a moving source.
    if not solution.converged or solution.inflation > 2.5 * status.inflation:
        return False

    split = solution.fit.split
    peak, echo = find_peaks(window, setup, split, scan_residual(window, split, turns), memory.floor, EVERYWHERE)
    margin = margins(window, solution.model, solution.fit, memory.floor)
    evidence = window_evidence(solution.system, solution.linearised_at)
    changed = (
        (peak.margin > 0 and peak.level > status.dismissed_innovation)
        or (echo.margin > _ECHO_WORTH_A_LOOK and echo.level > status.dismissed_plain)
        or needs_full_covariance(solution.fit, count) != model.correlated
        or disagreement(evidence, solution.model, status.inflation) > JUMP_SIGMAS
    )
    for k in range(len(margin)):
        changed |= margin[k] < 0
    if changed:
        return False
    status.windows_to_search -= 1
    report(window, setup, solution, memory.floor, margin, peak, out)
    _remember(memory, solution, evidence, count, new_count)
    return True


@kernel
def review(
    scatter: Complex64,
    early: Complex64,
    count: float,
    new_count: float,
    setup: Setup,
    memory: Memory,
    turns: Complex,
    out: Report,
) -> None:
    """Search for this window's model, starting from the last one's, and fill in `out`."""
    status, weights = memory.status[0], memory.weights
    if admit_channels(scatter, weights) <= max(setup.sources, 1):
        weights.fill(0)
        status.sources = status.windows_to_search = 0
        report_silence(status.taps, out)
        return
    window = prepare(scatter, weights, count)
    model, prior = recall(memory, count, new_count)
    start = worth_keeping(model, setup, window)
    window, solution = search(scatter, early, window, setup, start, prior, turns, memory.floor)
    evidence = window_evidence(solution.system, solution.linearised_at)
    crowded = crowded_source(solution.model, len(weights)) >= 0
    status.windows_to_search = DOUBTFUL_REVIEW_WINDOWS if crowded else REVIEW_WINDOWS

    if prior.weight > 0 and disagreement(evidence, solution.model, status.inflation) > JUMP_SIGMAS:
        # The coupling has jumped if a fit that knows nothing of the past is sound, and still disagrees with it.
        # That fit works on copies, so that nothing of it stays if it is turned down.
        start = uncoupled(model.sources[:0], setup.taps or min(USUAL_TAPS, setup.most_taps))
        no_prior = Prior(prior.information, prior.information_mean, 0.0, 1.0)
        free_window = prepare(scatter, weights.copy(), count)
        free_window, free = search(scatter, early, free_window, setup, start, no_prior, turns, memory.floor.copy())
        free_evidence = window_evidence(free.system, free.linearised_at)
        sound = misfit_share(free.fit.split, count) < POOR_FIT_SHARE
        if sound and disagreement(free_evidence, model, free.inflation) > JUMP_SIGMAS:
            window, solution, evidence = free_window, free, free_evidence
            forget(memory, 0)
            status.held_snapshots = status.drifting_windows = 0.0
            status.changed_windows, status.windows_to_search = RECENT_WINDOWS, 0

    split = solution.fit.split
    peak, echo = find_peaks(window, setup, split, scan_residual(window, split, turns), memory.floor, EVERYWHERE)
    # A peak that was turned down must not call for a review on every window. In few snapshots, it was just noise.
    status.dismissed_innovation = 1.5 * peak.level if peak.margin > 0 else 0.0
    status.dismissed_plain = 1.5 * echo.level if echo.margin > _ECHO_WORTH_A_LOOK and count > 16 else 0.0
    margin = margins(window, solution.model, solution.fit, memory.floor)
    report(window, setup, solution, memory.floor, margin, peak, out)
    _remember(memory, solution, evidence, count, new_count)


@routine
def recall(memory: Memory, count: float, new_count: float) -> tuple[Model, Prior]:
    status = memory.status[0]
    model = Model(memory.sources[: status.sources].copy(), memory.coupling[: status.taps].copy(), status.correlated)
    unshared = max(1 - (count - new_count) / status.held_snapshots, 0.0) if status.held_snapshots else 0.0
    part = part_in_use(memory)
    return model, Prior(memory.information[part], memory.information_mean[part], unshared, status.inflation)


@borrower
def _remember(memory: Memory, solution: Solution, evidence: Evidence, count: float, new_count: float) -> None:
    status, model = memory.status[0], solution.model
    if len(model.coupling) < status.taps:
        forget(memory, 2 * len(model.coupling))
    status.sources, status.taps, status.correlated = len(model.sources), len(model.coupling), model.correlated
    for k in range(len(model.sources)):
        memory.sources[k] = model.sources[k]
        memory.sources[k].established = True
    for lag in range(len(model.coupling)):
        memory.coupling[lag] = model.coupling[lag]
    if len(model.sources):
        status.inflation = solution.inflation
        absorb(memory, solution, evidence, count, new_count)
