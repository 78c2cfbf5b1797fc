"""Channels that are silent, dead or wrong. One is faulty if the best fit of the others predicts it grossly wrong."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.compiled import kernel
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.imbsbl.records import Weighting
from doastream.dsp.scatter import in_full

Mask = NDArray[np.bool_]
_VOTE_BEAMS, _VOTE_CELLS, _VOTE_REFERENCES = 1.5, 31, 8  # Each cell turns the ends by 18°, well within a fault.
_VOTE_ITERATIONS = 4


@kernel
def admitted(scatter: Complex64, weighting: Weighting) -> Weighting:
    """Give each channel that was left out another chance, and leave out those that are silent."""
    samples, responses, total = weighting.samples.copy(), weighting.responses.copy(), 0.0
    for m in range(len(scatter)):
        total += scatter[m, m].real
    for m in range(len(scatter)):
        if not scatter[m, m].real > tuning.SILENT_CHANNEL * total / len(scatter):
            samples[m] = responses[m] = 0
        elif samples[m] == 0:
            samples[m] = responses[m] = 1
    return Weighting(samples, responses)


class _Prediction:
    """What the sources, as the channels in use show them, should put on each channel, and what they do."""

    def __init__(self, best: Hypothesis, covariance: Complex, used: Mask) -> None:
        responses = best.responses(best.sources, best.solution.coupling).T
        unmixing = np.linalg.pinv(responses * used[:, None]) * used
        cross = covariance @ unmixing.conj().T
        waveforms = unmixing @ cross
        observed = cross @ np.linalg.pinv(waveforms, hermitian=True)
        expected_power, observed_power, error = (
            ((each @ waveforms) * each.conj()).sum(axis=1).real for each in (responses, observed, observed - responses)
        )
        rest = (covariance.diagonal().real - observed_power).clip(min=0)
        noise = np.median(rest[used])
        by_chance = tuning.CHANCE_SIGMAS**2 * len(waveforms) * rest / best.window.snapshots

        gross = error > tuning.FAULTY_ERROR * expected_power + by_chance
        starved: Mask = observed_power + by_chance < tuning.DEAD_SHARE * np.median(observed_power[used])
        # Standing waves and wrong phases starve channels too, but then the others do not fit well either.
        stands_out = error > tuning.FAULTY_CONTRAST * error[used].mean()
        self.faulty: Mask = gross & (stands_out | (starved & (tuning.FAULTY_CONTRAST * rest < noise)))
        self.suspects: Mask = starved | (gross & stands_out)
        # A late channel does not follow the waveforms either, but it keeps their power.
        self.dead: Mask = (observed_power < tuning.DEAD_SHARE * expected_power) & (rest - noise < expected_power / 2)
        self.misfit = float(error[used].sum() / expected_power[used].sum())


def chance_of_fit_nats(misfit: float, channels: int, best: Hypothesis) -> float:
    """Return -log of the chance that random phases on these channels would fit as well as a model like this."""
    # The common phase, the direction and newly fitted impedances use up some of the phases. Each beam is a chance.
    new_impedances = best.belief.model.inverted and best.belief.count > 0 and not best.belief.has_history
    fitted = 1 + min(best.setup.geometry.shape, 2) + new_impedances
    return -(channels - fitted) / 2 * math.log(max(misfit, 1e-12)) - math.log(channels - 1)


def without_faults(best: Hypothesis, prior: Belief, search: Callable[[Mask], Hypothesis]) -> tuple[Hypothesis, Mask]:
    """Return the best fit of the sound channels, and which of the others have lost their signal.

    `search` finds a model afresh on the channels that it is given.
    """
    live, summary = best.window.weights > 0, best.summary
    # A faulty channel leaves its share of the power unexplained, unless ghosts with the source's waveform take that up.
    if summary.misfit * best.window.live <= (0 if best.correlated else tuning.FAULT_SIGN):
        return best, ~live
    covariance = in_full(best.data.observation.scatter)
    covariance /= covariance.trace().real
    proposals = [live & _Prediction(best, covariance, live).suspects]
    if summary.misfit * best.window.live > tuning.FAULTY_ERROR or best.correlated:
        proposals.insert(0, live & ~_consensus(best, prior, covariance))
    for suspects in proposals:
        if found := _confirmed(suspects, best, covariance, search):
            return found
    return best, ~live


def _confirmed(
    suspects: Mask, best: Hypothesis, covariance: Complex, search: Callable[[Mask], Hypothesis]
) -> tuple[Hypothesis, Mask] | None:
    live = best.window.weights > 0
    for _ in range(tuning.FAULT_ROUNDS):
        sound = live & ~suspects
        if not suspects.any() or sound.sum() < max(live.sum() / 2, 3):
            break
        rival = search(sound)
        if not len(rival.sources) or rival.rank[0]:
            break
        prediction = _Prediction(rival, covariance, sound)
        faulty = live & prediction.faulty
        if (faulty == suspects).all():
            # Among the many ways to leave out a few random phases, one may fit by chance.
            ways = math.log(math.comb(int(live.sum()), wrong := int((faulty & ~prediction.dead).sum())))
            sure = chance_of_fit_nats(prediction.misfit, int(sound.sum()), rival) > ways + tuning.PART_PRICE
            # Half of a standing wave looks like a plane one, but it fits worse than its two rays did.
            better = rival.summary.misfit <= max(best.summary.misfit, tuning.SOUND_MISFIT)
            simpler = not rival.correlated or len(rival.sources) <= len(best.sources)
            return (rival, ~live | (faulty & prediction.dead)) if (sure or not wrong) and better and simpler else None
        suspects = faulty
    return None


def _consensus(best: Hypothesis, prior: Belief, covariance: Complex) -> Mask:
    """Return the largest set of channels on which the strongest signal is one wave.

    A block of turned channels bends any least-squares fit, so directions round the fit's are put to a vote.
    """
    setup, live = best.setup, best.window.weights > 0
    beams = best.responses(best.points(), prior.coupling) * live
    images = beams @ covariance.T
    column = int(((beams.conj() * images).sum(axis=1).real / (np.abs(beams) ** 2).sum(axis=1)).argmax())
    seen = images[column]
    for _ in range(_VOTE_ITERATIONS):  # The beam also holds the waveform of any late channels, which this lets fade.
        seen = covariance @ (seen * live)
    places, ratios = setup.aperture.elements, seen / np.abs(seen).max() / np.where(beams[column] == 0, 1, beams[column])
    voters = live & (places[4] == column % setup.geometry.polarisation_count)

    axes = places[: min(setup.geometry.shape, 2), voters]
    offsets = np.linspace(-1, 1, _VOTE_CELLS) * _VOTE_BEAMS / math.sqrt(12)
    turns = np.array(list(itertools.product(offsets, repeat=len(axes)))) @ (axes / axes.std(axis=1, keepdims=True))
    turned = (ratios[voters] * np.exp(-2j * np.pi * turns)).astype(np.complex64)
    references = turned[:, :: -(-turned.shape[1] // _VOTE_REFERENCES), None]
    errors = np.abs(turned[:, None] - references) ** 2 / (np.abs(references) ** 2 + 1e-30)
    errors = errors.reshape(-1, turned.shape[1])
    agreeing = live.copy()
    agreeing[voters] = errors[np.minimum(errors, tuning.FAULTY_ERROR / 4).sum(axis=1).argmin()] < tuning.FAULTY_ERROR
    return agreeing
