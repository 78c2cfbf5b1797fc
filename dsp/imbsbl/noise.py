"""Noise that is not white: unequal between channels, or stronger from some directions because it was coupled."""

from collections.abc import Iterator

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import kernel
from doastream.dsp.imbsbl import support, tuning
from doastream.dsp.imbsbl.hypothesis import Hypothesis
from doastream.dsp.imbsbl.records import Weighting, Window
from doastream.dsp.imbsbl.scan import beam_powers
from doastream.dsp.imbsbl.window import LOADING


@kernel
def channel_noises(window: Window, basis: Complex, explained: Complex) -> Real:
    return support.channel_noises(window, basis, explained)


def _can_measure_channels(best: Hypothesis) -> bool:
    """Return whether the residual has numbers enough to give each channel a noise level of its own."""
    live, columns = best.window.live, len(best.basis)
    return (live - columns) ** 2 >= 2 * (live + columns) and best.window.snapshots >= columns + tuning.FEW_SNAPSHOTS / 2


def equalise(best: Hypothesis) -> Iterator[Hypothesis]:
    """Weight the channels towards equal noise. It may differ on its own, or with the signal, by the channel's gain."""
    summary = best.summary
    if summary.uneven_sigmas < tuning.UNEVEN_SIGMAS or summary.noise < 20 * LOADING or not _can_measure_channels(best):
        return
    samples, live = best.data.weighting.samples, best.window.weights > 0
    logs = np.log(channel_noises(best.window, best.basis, best.explained))
    real_share = 1 - 1 / (1 + summary.uneven_sigmas * np.sqrt(2 / (best.window.live - len(best.basis))))
    samples = np.minimum(samples * np.exp(-real_share * (logs - logs[live].mean()) / 2), tuning.GREATEST_WEIGHT)
    rivals = (
        best.with_weighting(Weighting(samples, each), best.window.live / 2)
        for each in (samples, live.astype(np.float64))
    )
    yield min(rivals, key=lambda rival: rival.rank)


def is_noise(best: Hypothesis) -> bool:
    """Return whether noise that is not white accounts for the scan's peak."""
    summary, columns = best.summary, len(best.basis)
    if summary.peak_level > tuning.HIGHEST_COLOUR:
        return False
    floor = 1.0 if columns == 0 or _can_measure_channels(best) else tuning.UNEVEN_LEVEL
    if (colour := noise_colour(best)) is not None:
        expected = colour[summary.peak_cell]
        floor *= expected + (tuning.COLOUR_MARGIN + tuning.COLOUR_MARGIN_SLOPE * colour.std()) * max(expected, 1)
    count = best.window.snapshots - columns if best.has_innovation else best.window.snapshots
    nats = support.tail_nats(summary.peak_level / floor, count, best.window.live - columns - 1)
    return floor != 1 and nats < best.setup.needed_support - tuning.DOUBT_NATS


class _Residual:
    """The innovation over its mean noise, less what white noise would leave."""

    def __init__(self, best: Hypothesis) -> None:
        window, basis, explained = best.window, best.basis, best.explained
        self.dimensions, self.count = window.live - len(basis), window.snapshots - len(basis)
        self.projector = np.diag(window.weights > 0) - basis.T @ basis.conj()
        innovation = window.covariance - explained.T @ explained.conj()
        self.shape = innovation * (self.dimensions / max(innovation.trace().real, LOADING)) - self.projector

    def eigenvalue_variance(self) -> float:
        """Return the least that it surely is, beyond chance. This is John's test of sphericity."""
        variance = np.vdot(self.shape, self.shape).real / self.dimensions - self.dimensions / self.count
        error = 1.5 / self.count + 2 * np.sqrt(max(variance, 0) / (self.dimensions * self.count))
        return float(variance - tuning.CHANCE_SIGMAS * error)


def holds_a_signal(best: Hypothesis) -> bool:
    """Return whether what a model leaves is less even than any noise. One signal alone gives a variance of M - 1."""
    most = min(tuning.GREATEST_COLOUR_VARIANCE, (best.window.live - 1) / 2)
    return best.window.snapshots > tuning.FEW_SNAPSHOTS and _Residual(best).eigenvalue_variance() > most


def may_be_colour(best: Hypothesis) -> list[bool]:
    """Return which sources may be coupled noise, which a short array cannot rule out."""
    faint = [level < tuning.HIGHEST_COLOUR for level in best.sources["level"].tolist()]
    unsure = not (best.setup.is_long or best.setup.options.sources)
    if not (any(faint) and unsure and best.has_innovation):
        return [False] * len(faint)
    fading = (
        sum(faint) >= tuning.FAINT_CROWD and best.summary.least_level < tuning.FADING_STEP * best.summary.peak_level
    )
    coloured = fading or best.data.observation.any_colour or _Residual(best).eigenvalue_variance() > 0
    return [each and coloured for each in faint]


def noise_colour(best: Hypothesis) -> Real | None:
    """Return the noise in each cell of the scan over its mean, or None unless coupling explains its shape."""
    window, basis = best.window, best.basis
    smooth = best.data.observation.any_colour or best.setup.is_long
    # A coupling that was fitted to part of a cluster would take the rest of it for noise.
    known = best.belief.has_history or best.sources["level"].max(initial=0) > 2 * tuning.HIGHEST_COLOUR
    possible = smooth or (known and best.solution.coefficients.any())
    if window.live - len(basis) < tuning.COLOUR_REACH or not (best.has_innovation and possible):
        return None
    residual = _Residual(best)
    shape, projector, dimensions = residual.shape, residual.projector, residual.dimensions
    colour = _near_pairs(best, shape) if smooth else _through_coupling(best, shape, projector)
    by_chance = (2 * tuning.COLOUR_REACH if smooth else 1) / residual.count
    variance = (np.vdot(colour, shape).real - by_chance) / dimensions
    # One more source would explain more than a slight colour, and no coupling makes a very strong one.
    if not (best.summary.peak_level - 1) ** 2 / dimensions / 2 < variance < tuning.GREATEST_COLOUR_VARIANCE:
        return None
    if variance < tuning.COLOUR_SHARE * residual.eigenvalue_variance():
        return None
    coloured = window._replace(covariance=colour.astype(np.complex64))
    powers = beam_powers(coloured, best.setup.aperture, 1.0, basis[:0], 1.0)
    return np.maximum(1 + powers / (window.weights @ window.weights), 0)


def _near_pairs(best: Hypothesis, shape: Complex) -> Complex:
    """Return the part of a matrix that depends only on a pair's displacement, within the reach of coupling."""
    sites, near = best.setup.aperture.sites, best.setup.near_pairs
    lags = (sites[:, None] - sites)[near] + np.ptp(sites)
    sums = np.bincount(lags, shape.real[near]) + 1j * np.bincount(lags, shape.imag[near])
    colour = np.zeros_like(shape)
    colour[near] = sums[lags] / np.bincount(lags)[lags]
    return colour


def _through_coupling(best: Hypothesis, shape: Complex, projector: Complex) -> Complex:
    """Return the multiple of C Cᴴ, less its mean, that fits a matrix best."""
    coupling = best.window.weights[:, None] * best.belief.model.matrix(best.solution.coefficients)
    coupled = coupling @ coupling.conj().T
    coupled = coupled * (projector.trace().real / np.vdot(projector, coupled).real) - np.diag(best.window.weights > 0)
    seen = projector @ coupled @ projector
    share = np.vdot(seen, shape).real / (np.vdot(seen, seen).real + 1e-30)
    return np.asarray(np.clip(share, 0, 1) * coupled)
