"""Channels that are silent, dead or wrong. One is faulty if the best fit of the others predicts it grossly wrong."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Complex64
from doastream.dsp.compiled import kernel
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.columns import columns_of
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.imbsbl.records import Aperture, Model, Weighting
from doastream.dsp.imbsbl.window import multiply

Mask = NDArray[np.bool_]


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


@kernel
def _responses(aperture: Aperture, model: Model) -> Complex:
    return multiply(model.coupling, columns_of(aperture, model.sources, False).waves)


class _Prediction:
    """What the strongest sources, as the channels in use show them, should put on each channel, and what they do."""

    def __init__(self, best: Hypothesis, covariance: Complex, used: Mask, sources: int | None = None) -> None:
        strongest = np.argsort(-best.sources["level"])[:sources]
        model = Model(best.sources[strongest], False, best.solution.coefficients, best.solution.coupling)
        responses = _responses(best.setup.aperture, model).T
        unmixing = np.linalg.pinv(responses * used[:, None]) * used
        cross = covariance @ unmixing.conj().T
        waveforms = unmixing @ cross
        observed = cross @ np.linalg.pinv(waveforms, hermitian=True)
        expected_power, observed_power, error = (
            ((each @ waveforms) * each.conj()).sum(axis=1).real for each in (responses, observed, observed - responses)
        )
        noise = (covariance.diagonal().real - observed_power).clip(min=0)
        by_chance = tuning.CHANCE_SIGMAS**2 * len(waveforms) * noise / best.window.snapshots

        self.gross: Mask = error > tuning.FAULTY_ERROR * expected_power + by_chance
        self.starved: Mask = observed_power + by_chance < tuning.DEAD_SHARE * np.median(observed_power[used])
        self.dead: Mask = observed_power < tuning.DEAD_SHARE * expected_power
        # Standing waves and wrong phases starve channels too, but then the others do not fit well either.
        stands_out = error > tuning.FAULTY_CONTRAST * error[used].mean()
        lost_its_noise = tuning.FAULTY_CONTRAST * noise < np.median(noise[used])
        self.faulty: Mask = self.gross & (stands_out | (lost_its_noise & self.starved))


def without_faults(best: Hypothesis, search: Callable[[Mask], Hypothesis]) -> tuple[Hypothesis, Mask]:
    """Return the best fit of the sound channels, and which of the others have lost their signal.

    `search` finds a model afresh on the channels that it is given.
    """
    live = best.window.weights > 0
    # A faulty channel leaves its share of the power unexplained, unless ghosts with the source's waveform take that up.
    if not (len(best.sources) and (best.summary.misfit * best.window.live > tuning.FAULT_SIGN or best.correlated)):
        return best, ~live
    scatter = best.data.observation.scatter.astype(np.complex128)
    covariance = np.tril(scatter) + np.tril(scatter, -1).conj().T
    suspects = live & _suspects(best, covariance, live)
    for _ in range(tuning.FAULT_ROUNDS):
        sound = live & ~suspects
        if not suspects.any() or sound.sum() <= max(best.window.live / 2, 2, best.setup.options.sources or 0):
            break
        rival = search(sound)
        if not len(rival.sources):
            break
        prediction = _Prediction(rival, covariance, sound)
        faulty = live & prediction.faulty
        if (faulty == suspects).all():
            return rival, ~live | (faulty & prediction.dead)
        suspects = faulty
    return best, ~live


def _suspects(best: Hypothesis, covariance: Complex, live: Mask) -> Mask:
    """Return the channels on which the sources are grossly wrong. Weaker, correlated ones may be ghosts."""
    sources = 1 if best.correlated else None
    prediction = _Prediction(best, covariance, live, sources)
    if 0 < (gross := live & prediction.gross).sum() < live.sum() / 2:  # The suspects themselves bent that prediction.
        prediction = _Prediction(best, covariance, live & ~gross, sources)
    # The coupling can take up a dead channel at an end of the array.
    return prediction.starved | prediction.gross if prediction.gross.sum() < live.sum() / 2 else prediction.starved
