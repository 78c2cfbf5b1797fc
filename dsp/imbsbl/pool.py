"""The coupling's information filter: what each window says of it, summed, with the directions marginalised out."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex
from doastream.dsp.flags import Flag
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.imbsbl.review import flag_bit
from doastream.dsp.imbsbl.setup import Setup
from doastream.dsp.results import CouplingState, PooledCoupling

_HISTORY_ENTRIES = 256


class Lesson(NamedTuple):
    """How much data a fit stands for."""

    new_snapshots: float
    shared_snapshots: float  # Those that earlier windows held too.
    windows: float  # How many windows' worth are new.

    @property
    def new_share(self) -> float:
        return self.new_snapshots / (self.new_snapshots + self.shared_snapshots)


class Pool:
    def __init__(self, setup: Setup, saved: PooledCoupling | None) -> None:
        self.belief = setup.first_belief if saved is None else _restored(setup, saved)
        self.snapshots = saved.snapshots if saved else 0.0  # All that it has learned from.
        self.history: deque[tuple[float, Complex]] = deque(maxlen=_HISTORY_ENTRIES)
        self._steady_windows = 0.0  # The windows that have passed since the coupling last moved.
        self._held_snapshots = self.snapshots  # Those that it has not yet forgotten.
        self._visits: dict[tuple[int, int], float] = {}  # The lessons from each beam.
        self._news, self._news_windows = CouplingState.LEARNING, 0.0
        self._told_taps = self.belief.taps

    @property
    def saved(self) -> PooledCoupling:
        belief = self.belief
        information, information_mean = belief.information.copy(), belief.information_mean.copy()
        return PooledCoupling(belief.count + 1, information, information_mean, self.snapshots, belief.model.kind)

    @property
    def state(self) -> CouplingState:
        if self._news_windows > 0:
            return self._news
        settled = self.snapshots > 0 and self.belief.taps[1].max() < tuning.SETTLED_STD
        return CouplingState.SETTLED if settled else CouplingState.LEARNING

    @property
    def windows_to_lesson(self) -> float:
        """The first lessons change the coupling most, so they come soonest. A drifting one needs them often."""
        drifting = self._news == CouplingState.DRIFTING and self._news_windows > 0
        return min(2 * self._steady_windows, tuning.DRIFTING_MEMORY_WINDOWS / 2 if drifting else tuning.REVIEW_WINDOWS)

    def prior(self, lesson: Lesson) -> Belief:
        """Return the belief for a window, less what its shared snapshots taught, so that none counts twice."""
        if not lesson.shared_snapshots or not self.belief.has_history:
            return self.belief
        return self.belief.faded(max(1 - lesson.shared_snapshots / max(self._held_snapshots, 1), 1e-6))

    def absorb(self, best: Hypothesis, prior: Belief, lesson: Lesson) -> None:
        """Learn from a fit that started from `prior`."""
        belief, solution, share = best.belief, best.solution, lesson.new_share
        self._steady_windows += lesson.windows * bool(len(best.sources))
        if not (len(best.sources) and _is_sound(best)):
            return
        self._news_windows -= lesson.windows
        news = None
        if belief.model is not prior.model or belief.has_history != prior.has_history:
            news, self._held_snapshots, self._steady_windows = CouplingState.CHANGED, 0.0, 0.0
            self._visits.clear()
        elif belief.has_history:
            if belief.weight < prior.weight:
                news, self._steady_windows = CouplingState.DRIFTING, 0.0
                self._held_snapshots *= belief.weight / prior.weight
            belief = belief.faded(1 / prior.weight)  # With what `prior` held back.

        # Misfit does not average out while the sources stay where they are: n windows are worth 1 / (1/n + excess).
        excess, visits = best.summary.inflation - 1, self._visit(best, lesson)
        trust = share / ((1 + (visits + share) * excess) * (1 + visits * excess))
        # A window pushes out no more than it brings, so neither a poor nor a faint one erodes what is known.
        brought = trust * abs(solution.information.trace()) / (abs(belief.information.trace()) + 1e-30)
        drifting = self.state == CouplingState.DRIFTING
        memory = tuning.DRIFTING_MEMORY_WINDOWS if drifting else tuning.MEMORY_WINDOWS
        kept = math.exp(-min(lesson.windows / memory, 2 * brought))
        information = kept * belief.information + trust * solution.information
        information_mean = kept * belief.information_mean + trust * solution.information_mean
        self.belief = Belief(belief.model, belief.count, information, information_mean) if len(information) else belief
        self._held_snapshots = kept * self._held_snapshots + lesson.new_snapshots
        self.snapshots += lesson.new_snapshots
        self._tell(news or (CouplingState.DRIFTING if drifting else None))

    def _visit(self, best: Hypothesis, lesson: Lesson) -> float:
        """Count a lesson from each source's beam, and return how many had come from there before."""
        beamwidth, kept = best.setup.geometry.beamwidth, math.exp(-lesson.windows / tuning.MEMORY_WINDOWS)
        beams = [(round(u / beamwidth), round(v / beamwidth)) for u, v in best.sources[["u", "v"]].tolist()]
        levels = best.sources["level"].tolist()
        visits = sum(self._visits.get(beam, 0.0) * level for beam, level in zip(beams, levels, strict=True)) / sum(
            levels
        )
        self._visits = {beam: kept * count for beam, count in self._visits.items() if count > 0.01}
        for beam in set(beams):
            self._visits[beam] = self._visits.get(beam, 0.0) + lesson.new_share
        return float(visits)

    def _tell(self, news: CouplingState | None) -> None:
        """Report news only if the taps have moved. On a real array, a new direction can upset a still history."""
        (taps, std), (before, std_before) = self.belief.taps, self._told_taps
        size = min(len(taps), len(before))
        noticeable = tuning.SETTLED_STD / 2 + tuning.CHANCE_SIGMAS * std_before[:size]
        moved = news is not None and bool((np.abs(taps[:size] - before[:size]) > noticeable).any())
        if moved and not (news == CouplingState.DRIFTING and self.state == CouplingState.CHANGED):
            windows = tuning.CHANGED_WINDOWS if news == CouplingState.CHANGED else tuning.MEMORY_WINDOWS / 2
            self._news, self._news_windows = news or self._news, windows
        if moved or len(taps) != len(before) or std.max() < std_before.max() / 2:
            self._told_taps = taps, std


def _is_sound(best: Hypothesis) -> bool:
    """Return whether a fit can teach: it must be good, and rounding must not have spoilt its information."""
    smeared = any(doubts & flag_bit(Flag.SMEARED) for doubts in best.sources["doubts"].tolist())
    if smeared or not best.summary.converged or best.summary.misfit > tuning.POOR_FIT_SHARE:
        return False
    information = best.solution.information + np.diag(0.01 * best.belief.own_precision)
    if not (np.isfinite(information).all() and np.isfinite(best.solution.information_mean).all()):
        return False
    return bool(np.linalg.eigvalsh(information).min(initial=1) > 0)


def _restored(setup: Setup, saved: PooledCoupling) -> Belief:
    size = len(saved.information_mean)
    sound = (
        saved.taps >= 1
        and 0 <= saved.snapshots < math.inf
        and saved.information.shape == (size, size)
        and np.isfinite(saved.information).all()
        and np.isfinite(saved.information_mean).all()
    )
    if not sound:
        raise ValueError("the pooled coupling is damaged: its sizes disagree, or it holds numbers that are not finite")
    model, taps = setup.models.get(saved.model), setup.options.taps
    if model is None or (model.inverted and saved.taps - 1 not in (0, len(model.prior_std))):
        raise ValueError(f"the pooled coupling, of the {saved.model} model, was learned on another kind of array")
    if taps and model.inverted:
        return setup.first_belief
    fresh = Belief.fresh(model, min((taps or saved.taps) - 1, len(model.prior_std)))
    information, information_mean, size = (
        fresh.information.copy(),
        fresh.information_mean.copy(),
        min(size, len(fresh.information)),
    )
    information[:size, :size], information_mean[:size] = saved.information[:size, :size], saved.information_mean[:size]
    return Belief(model, fresh.count, information, information_mean) if information.any() else fresh
