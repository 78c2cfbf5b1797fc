"""The search for a window's model. It has one rule: make a change, refit, and keep it if the evidence rises.

Each proposal looks at the best hypothesis so far, and yields refitted rivals. Most yield nothing on a clean fit.
"""

from collections.abc import Callable, Iterator, Sequence

from doastream.dsp.imbsbl import coupling_proposals, noise, ranging, source_proposals, spread, tuning
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.hypothesis import Hypothesis, Observation, fitted
from doastream.dsp.imbsbl.records import Model, Table, Weighting
from doastream.dsp.imbsbl.source_proposals import pruned

Proposal = Callable[[Hypothesis], Iterator[Hypothesis]]

# The sources are placed before the coupling may move, or it would absorb one of them.
PLACING: Sequence[Proposal] = (
    source_proposals.drop_weakest,
    ranging.focus,
    spread.widen,
    source_proposals.add_strong,
    source_proposals.add_strong_echo,
)
REFINING: Sequence[Proposal] = (
    source_proposals.drop_weakest,
    ranging.focus,
    spread.widen,
    source_proposals.add_obvious,
    noise.equalise,
    source_proposals.add_any,
    ranging.refocus,
    coupling_proposals.try_impedance,
    spread.split,
    spread.join,
    spread.fill_band,
    source_proposals.toggle_correlation,
    source_proposals.merge_rays,
    ranging.bring_near,
    source_proposals.add_echo,
    source_proposals.lift_from_horizon,
    coupling_proposals.start_again,
    coupling_proposals.fade_history,
    coupling_proposals.recount_taps,
    source_proposals.lower_to_horizon,
    spread.narrow,
    ranging.send_far,
)


def search(
    observation: Observation, weighting: Weighting, belief: Belief, sources: Table, correlated: bool
) -> Hypothesis:
    """Return the best hypothesis that can be reached from these sources."""
    model = Model(sources, correlated and len(sources) > 1, belief.coefficients, belief.coupling)
    placed = improved(fitted(observation.weighted(weighting), model, belief, free=False), PLACING)
    return improved(placed.with_belief(belief), REFINING)


def improved(best: Hypothesis, proposals: Sequence[Proposal]) -> Hypothesis:
    """Take the first rival that beats the best, and start again, until none does."""
    best = pruned(best)
    for _ in range(tuning.MOST_CHANGES):
        missing, cost = best.rank
        to_beat = (missing, cost - tuning.LEAST_GAIN_NATS)
        rivals = (pruned(rival) for propose in proposals for rival in propose(best) if rival.rank < to_beat)
        better = next((rival for rival in rivals if rival.rank < to_beat), None)
        if better is None:
            break
        best = better
    return best
