"""A stream of windows at two speeds.

The directions move on every window, under a coupling that is held still. Meanwhile the windows are summed. When the
scene changes, or a review falls due, that sum teaches the coupling, and the newest window is searched in full.
"""

import functools
from collections.abc import Callable

import numpy as np

from doastream.dsp.array import Complex64
from doastream.dsp.compiled import for_types_of
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.hypothesis import NO_SOURCES, Observation, correlation_price
from doastream.dsp.imbsbl.pool import Lesson, Pool
from doastream.dsp.imbsbl.records import BEARING, SOURCE, Limits, Model, Summary, Table
from doastream.dsp.imbsbl.report import Standing, estimate_of, reported, silence
from doastream.dsp.imbsbl.review import Review, review
from doastream.dsp.imbsbl.setup import Setup, setup_for
from doastream.dsp.imbsbl.solve import follow
from doastream.dsp.options import Options
from doastream.dsp.results import Estimate, PooledCoupling


class _Sum:
    """Windows in which the sources have stayed where they were, starting with one whose scatter has this unit."""

    def __init__(self, scatter: Complex64, unit: float) -> None:
        self.scatter, self.unit = np.zeros_like(scatter), unit
        self.windows = self.snapshots = self.count = 0.0

    def add(self, scatter: Complex64, snapshots: int, new_snapshots: int, count: float, unit: float) -> None:
        self.scatter += scatter if unit == self.unit else scatter * (unit / self.unit)
        share = new_snapshots / snapshots
        self.windows += share
        self.snapshots += new_snapshots
        self.count += count * share


class Follower:
    """Each window comes as its scatter, how many snapshots that holds, how many of them are new, how many independent
    ones they are worth (`count`), and what the scatter was divided by (`unit`)."""

    def __init__(self, setup: Setup, saved: PooledCoupling | None) -> None:
        self.setup, self.pool, self.weighting = setup, Pool(setup, saved), setup.equal_weighting
        self.model = Model(NO_SOURCES, False, self.pool.belief.coefficients, self.pool.belief.coupling)
        self._kernel = _follow_kernel()
        self._limits: Limits | None = None
        self._standing = Standing(*self.pool.belief.taps)
        self._usual_misfit = self._windows_to_review = self._windows_since_rival = 0.0
        self._refused: Table | None = None  # The sources of a warm fit that called for a review.
        self._sum: _Sum | None = None

    def restart(self) -> None:
        self._teach()
        self.model, self._limits = self.model._replace(sources=NO_SOURCES, correlated=False), None

    def follow(
        self, scatter: Complex64, snapshots: int, new_snapshots: int, count: float, unit: float
    ) -> Estimate | None:
        """Refine the last window's sources on this one. Return None, having learned nothing, if it needs a review."""
        model, self._refused = self.model, None
        if self._limits is None:
            return None
        sources, bearings = np.empty(len(model.sources), SOURCE), np.empty(len(model.sources), BEARING)
        shown, noise_power, misfit, moved_sigmas = self._kernel(
            scatter, self.weighting, count, self.setup.aperture, model, self._limits, sources, bearings
        )
        if shown < 0 or self._windows_to_review <= 0:
            self._refused = sources if noise_power else None
            return None
        self._windows_to_review -= 1
        self.model = Model(sources, model.correlated, model.coefficients, model.coupling)
        if self._sum is None or moved_sigmas > tuning.STILL_SIGMAS:  # A longer sum would smear a moving source.
            sources["anchor_u"], sources["anchor_v"], self._sum = sources["u"], sources["v"], _Sum(scatter, unit)
        self._sum.add(scatter, snapshots, new_snapshots, count, unit)
        return estimate_of(bearings[:shown], noise_power * unit / snapshots, misfit, self._standing)

    def review(
        self,
        scatter: Complex64,
        snapshots: int,
        new_snapshots: int,
        count: float,
        unit: float,
        first_half: Callable[[], Complex64 | None],
    ) -> Estimate:
        """Search the window in full, starting from those of the last window's sources that still fit."""
        start = NO_SOURCES
        if self._refused is not None:
            worst = np.maximum(tuning.SURPRISE_FACTOR * self.model.sources["misfit"], tuning.POOR_FIT_SHARE)
            start = self._refused[self._refused["misfit"] < worst]
        self._teach()
        lesson = Lesson(new_snapshots, snapshots - new_snapshots, new_snapshots / snapshots)
        found = self._learn(Observation(self.setup, scatter, count, first_half), start, lesson)
        if found is None:
            self.restart()
            return silence(self.pool.belief)

        best, belief, needed = found.best, self.pool.belief, self.setup.needed_support
        estimate, standing = reported(found, unit / snapshots)
        sources, (taps, taps_std) = best.sources.copy(), belief.taps
        sources["established"] = 1
        self.model = Model(sources, best.correlated, belief.coefficients, belief.coupling)
        self.weighting, self._usual_misfit = best.data.weighting, best.summary.misfit
        self._limits = _limits_after(best.summary, needed)
        self._standing = standing._replace(coupling=taps, coupling_std=taps_std)
        self.pool.history.append((self.pool.snapshots, taps))
        self._windows_to_review = tuning.DOUBTFUL_REVIEW_WINDOWS if sources["doubts"].any() else tuning.REVIEW_WINDOWS
        if len(sources):
            self._windows_to_review = min(self._windows_to_review, self.pool.windows_to_lesson)
        return estimate

    def _teach(self) -> None:
        """Learn the coupling from the windows that have been summed since the last review."""
        total, self._sum = self._sum, None
        if total and total.windows and len(self.model.sources) and np.isfinite(total.scatter).all():
            observation = Observation(self.setup, total.scatter, max(total.count, 1.0), lambda: None)
            self._learn(observation, self.model.sources, Lesson(total.snapshots, 0, total.windows))

    def _learn(self, observation: Observation, start: Table, lesson: Lesson) -> Review | None:
        start = start.copy()
        start["orders"], start["doubts"], start["noise_colour"] = 1, 0, 1.0  # Each review grants these anew.
        prior = self.pool.prior(lesson)
        found = review(observation, self.weighting, prior, start, self.model.correlated)
        if found is not None:
            self._windows_since_rival += lesson.windows
            if prior.has_history and self._suspects_jump(found):
                self._windows_since_rival = 0
                found = _after_jump(found, review(observation, self.weighting, self.setup.first_belief))
            self.pool.absorb(found.best, prior, lesson)
        return found

    def _suspects_jump(self, found: Review) -> bool:
        """Return whether the history may be wrong. Misfit that is usual is asked about only now and then."""
        best = found.best
        if best.belief.price > 0:  # It has had to bend the history.
            return True
        if not (len(best.sources) and (best.leaves_misfit or best.correlated or found.wrong)):
            return False
        worse = best.summary.misfit > tuning.SURPRISE_FACTOR * self._usual_misfit
        due = self._windows_since_rival >= self.pool.windows_to_lesson
        return worse or due or best.correlated > self.model.correlated


def _after_jump(found: Review, fresh: Review | None) -> Review:
    """Return the search that knows nothing of the past, if its evidence is the better by the odds against a jump."""
    if fresh is None or not len(fresh.best.sources) or fresh.best.summary.misfit > tuning.POOR_FIT_SHARE:
        return found
    if fresh.best.window.live != found.best.window.live:
        return fresh if fresh.best.window.live > found.best.window.live else found
    # On an array that the model does not fit exactly, a free coupling always fits one window better.
    price = tuning.JUMP_PRICE * fresh.best.summary.inflation**0.5
    hysteresis = tuning.HYSTERESIS * found.best.sources["established"].sum()
    return fresh if fresh.best.rank[1] + price < found.best.rank[1] + hysteresis else found


def _limits_after(usual: Summary, needed_support: float) -> Limits:
    correlated, boundary = usual.correlation_support > correlation_price(2), correlation_price(2)
    # A peak that the review turned down must not call for another on every window.
    dismissed_level = tuning.DISMISSED_MARGIN * usual.peak_level * (usual.peak_support > needed_support)
    return Limits(
        peak_support=needed_support - tuning.DOUBT_NATS,
        peak_level=dismissed_level,
        peak_share=dismissed_level / usual.least_level or np.inf,
        least_support=needed_support - tuning.HYSTERESIS,
        misfit=min(tuning.SURPRISE_FACTOR * usual.misfit, usual.misfit + tuning.POOR_FIT_SHARE / 2),
        least_correlation=boundary if correlated else 0.0,
        most_correlation=np.inf if correlated else boundary,
    )


@functools.cache
def _follow_kernel() -> Callable[..., tuple[int, float, float, float]]:
    setup = setup_for(2, Options())
    model = Model(NO_SOURCES, False, setup.first_belief.coefficients, setup.first_belief.coupling)
    scatter, limits = np.eye(2, dtype=np.complex64), Limits._make([0.0] * len(Limits._fields))
    outputs = NO_SOURCES, np.empty(0, BEARING)
    return for_types_of(follow, scatter, setup.equal_weighting, 1.0, setup.aperture, model, limits, *outputs)
