"""Proposals that change the coupling's model, or how much of its history counts."""

import math
from collections.abc import Iterator

from doastream.dsp.array import Real
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.results import CouplingKind


def _may_choose(best: Hypothesis) -> bool:
    return best.setup.options.taps is None and len(best.sources) > 0


def start_again(best: Hypothesis) -> Iterator[Hypothesis]:
    """Place the sources again with the coupling held, in case it absorbed one that was added late."""
    if best.summary.inflation > tuning.ASTRAY_INFLATION and len(best.sources) > 1 and best.belief.count:
        yield best.with_belief(best.belief, free=False).with_belief(best.belief)


def try_impedance(best: Hypothesis) -> Iterator[Hypothesis]:
    """Switch between the first model and the impedance one. With a history, the tracker does that by a whole search."""
    setup = best.setup
    if _may_choose(best) and best.leaves_misfit and not best.belief.has_history:
        if best.belief is setup.impedance_belief:
            yield best.with_belief(setup.first_belief)
            return
        rival = best.with_belief(setup.impedance_belief)
        if best.belief.count or _explains_the_misfit(rival, best):
            yield rival


def _explains_the_misfit(rival: Hypothesis, uncoupled: Hypothesis) -> bool:
    """Errors of the channels are not coupling, yet coefficients fit some of them, and on a small array nearly all."""
    factor = uncoupled.summary.inflation / rival.summary.inflation
    unlikely = rival.summary.free_dimensions * math.log(factor) > tuning.VOUCHING_NATS
    # With only one free dimension, noise alone can leave this much.
    near_noise = rival.summary.inflation < tuning.CHANCE_SIGMAS**2
    return rival.summary.inflation < 1.0 + 1e-9 or ((unlikely or near_noise) and factor > tuning.EXPLAINED_FACTOR)


def _window_information(best: Hypothesis) -> tuple[Real, Real]:
    inflation = best.summary.inflation
    return best.solution.information / inflation, best.solution.information_mean / inflation


def recount_taps(best: Hypothesis) -> Iterator[Hypothesis]:
    belief = best.belief
    if _may_choose(best) and belief.model.kind == CouplingKind.BANDED:
        count = int((belief.evidences(*_window_information(best)) - belief.count_prices).argmax())
        if count != belief.count:
            yield best.with_related_belief(belief.with_count(count))


def fade_history(best: Hypothesis) -> Iterator[Hypothesis]:
    """Trust the past less, if the coupling has drifted from it."""
    belief = best.belief
    if not (belief.has_history and len(best.sources)):
        return
    window, price = _window_information(best), tuning.DRIFT_PRICE * best.summary.inflation**0.5
    gains = {
        weight: (belief.evidences(*window, weight) - belief.past_evidences(weight))[belief.count]
        for weight in (1.0, *tuning.FADED_WEIGHTS)
    }
    weight = max(gains, key=gains.__getitem__)
    if gains[weight] > gains[1.0] + price:
        yield best.with_related_belief(belief.faded(weight, price))
