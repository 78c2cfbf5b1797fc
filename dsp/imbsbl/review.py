"""One window searched in full, with the doubts that only such a search can raise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from doastream.dsp.flags import Flag
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.bearings import FLAGS
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.channels import Mask, admitted, without_faults
from doastream.dsp.imbsbl.hypothesis import NO_SOURCES, Hypothesis, Observation
from doastream.dsp.imbsbl.noise import is_noise, may_be_colour, noise_colour
from doastream.dsp.imbsbl.records import Table, Weighting
from doastream.dsp.imbsbl.search import search
from doastream.dsp.imbsbl.spread import pieces


class Review(NamedTuple):
    best: Hypothesis
    dead: bool  # Whether a channel that was left out has lost its signal.
    wrong: bool  # Whether one that was left out still has a signal.


def review(
    observation: Observation,
    weighting: Weighting,
    belief: Belief,
    sources: Table = NO_SOURCES,
    correlated: bool = False,
) -> Review | None:
    """Search for the window's model from these sources. Return None if too few channels are live to fit anything."""
    setup, weighting = observation.setup, admitted(observation.scatter, weighting)
    if np.count_nonzero(weighting.samples) <= (setup.options.sources or 1) * setup.geometry.polarisation_count:
        return None
    best = search(observation, weighting, belief, sources, correlated)
    if _fades_into_noise(best):
        observation = replace(observation, any_colour=True)
        best = search(observation, weighting, belief, NO_SOURCES, False)

    def search_among(sound: Mask) -> Hypothesis:
        return search(observation, Weighting(*np.multiply(weighting, sound)), belief, NO_SOURCES, False)

    best, dead = without_faults(best, belief, search_among)
    if best.window.live == setup.geometry.elements:
        return Review(_with_doubts(best), False, False)
    return Review(_with_doubts(best), bool(dead.any()), bool(((best.window.weights == 0) & ~dead).any()))


def _fades_into_noise(best: Hypothesis) -> bool:
    """Return whether faint sources fade into the rest without a step, as coloured noise would."""
    if best.setup.options.sources or best.window.live <= tuning.COLOUR_REACH:
        return False
    if 2 * len(best.sources) >= best.window.live:
        return int((best.sources["level"] < tuning.HIGHEST_COLOUR).sum()) >= tuning.FAINT_CROWD
    return len(best.sources) > 1 and all(may_be_colour(best))


def _with_doubts(best: Hypothesis) -> Hypothesis:
    """Return the hypothesis with what only a review can know of each source: its noise's colour, and further flags."""
    setup, summary, sources = best.setup, best.summary, best.sources
    doubts, colours = [flag_bit(Flag.WEAK_SOURCE) * faint for faint in may_be_colour(best)], [1.0] * len(sources)
    plain_peak = summary.peak_support > setup.needed_support and len(sources) > 0
    if plain_peak and is_noise(best):
        if (colour := noise_colour(best)) is not None:
            cells = setup.aperture.cells[:3].T @ np.array([sources["u"], sources["v"], sources["w"]])
            colours = np.maximum(colour[cells.argmax(axis=0)], 1).tolist()
    elif plain_peak or not best.has_innovation:  # A signal has been left out, or so few snapshots cannot tell.
        full = setup.options.sources or len(sources) >= setup.most_sources
        flag = Flag.FEW_SNAPSHOTS if not plain_peak else Flag.SOURCE_LIMIT if full else Flag.POOR_FIT
        for index in np.flatnonzero(best.peak_power - 1 > tuning.RIVAL_SHARE * (sources["level"] - 1)).tolist():
            doubts[index] |= flag_bit(flag)
    if len(sources) >= max(setup.most_sources, 2) and not setup.options.sources:
        doubts = [doubt | flag_bit(Flag.SOURCE_LIMIT) for doubt in doubts]
    for index in pieces(best):
        doubts[index] |= flag_bit(Flag.SMEARED)
    if doubts == sources["doubts"].tolist() and colours == sources["noise_colour"].tolist():
        return best
    sources = sources.copy()
    sources["doubts"], sources["noise_colour"] = doubts, colours
    return best.with_sources(sources)


def flag_bit(flag: Flag) -> int:
    return 1 << FLAGS.index(flag)
