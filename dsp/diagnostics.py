"""What a tracker can tell beyond its estimates. Nothing here is computed until somebody asks."""

import numpy as np
import scipy.optimize

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.geometry import Shape
from doastream.dsp.imbsbl import tuning
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.follower import Follower
from doastream.dsp.imbsbl.hypothesis import Hypothesis, Observation, fitted
from doastream.dsp.imbsbl.noise import channel_noises
from doastream.dsp.imbsbl.records import Model
from doastream.dsp.imbsbl.scan import beam_powers
from doastream.dsp.imbsbl.support import tail_nats
from doastream.dsp.results import ChannelDiagnostics, CouplingDiagnostics, Estimate, Spectrum

# Σ x xᴴ (lower triangle), the factor that makes it a mean in the input's units, the effective count, and the estimate.
NewestWindow = tuple[Complex64, float, float, Estimate]

_ANGLES = 361
_MOST_ANGLES = 4097
_CONDITION_ELEMENTS = 128


def of_coupling(newest: NewestWindow | None, follower: Follower) -> CouplingDiagnostics:
    pool, geometry = follower.pool, follower.setup.geometry
    belief = pool.belief
    coupling, std = belief.taps
    relative_std = std / np.sqrt(2) / np.maximum(np.abs(coupling), 1e-6)

    matrix = belief.model.matrix(belief.coefficients)
    angles_deg = np.linspace(-1, 1, _ANGLES) * (180 if geometry.is_level or geometry.shape == Shape.SOLID else 90)
    waves = geometry.steering(angles_deg).reshape(geometry.elements, _ANGLES, -1).sum(axis=2)
    middle = geometry.middle_neighbours[0]
    # A line's middle element stands for all but its ends. Elsewhere each has its own pattern, so they are averaged.
    ratios = matrix @ waves / waves / matrix[middle, middle]
    gain = np.abs(ratios[middle] if geometry.spacing else ratios.mean(axis=0)) ** 2
    beside = np.pad(gain, 1, constant_values=np.inf)
    blind = (gain < tuning.BLIND_GAIN) & (gain < beside[:-2]) & (gain <= beside[2:])

    misfit = misfit_without_coupling = 0.0
    if newest is not None and _was_fitted(newest, follower):
        uncoupled = follower.model._replace(coupling=np.ones((geometry.elements, 1), np.complex64))
        misfit, misfit_without_coupling = newest[3].misfit, _refitted(newest, follower, uncoupled).summary.misfit
    past = np.zeros((len(pool.history), len(coupling)), np.complex128)
    for row, (_, taps) in zip(past, pool.history, strict=True):
        row[: len(taps)] = taps[: len(row)]
    return CouplingDiagnostics(
        state=pool.state,
        coupling=coupling,
        coupling_std=std,
        magnitude_db=_decibels(np.abs(coupling) ** 2),
        magnitude_std_db=20 * np.log10(1 + relative_std),
        phase_deg=np.degrees(np.angle(coupling)),
        phase_std_deg=np.minimum(np.degrees(relative_std), 180),
        determined=_determined(belief, std),
        gain_angles_deg=angles_deg,
        gain_db=_decibels(gain),
        blind_angles_deg=angles_deg[blind],
        condition_number=_condition_number(matrix),
        misfit=misfit,
        misfit_without_coupling=misfit_without_coupling,
        history_snapshots=np.array([snapshots for snapshots, _ in pool.history]),
        history=past,
        model=belief.model.kind,
    )


def of_channels(newest: NewestWindow, follower: Follower) -> ChannelDiagnostics:
    scatter, to_mean, count, estimate = newest
    power = scatter.diagonal().real.astype(np.float64) * to_mean
    excluded = np.isin(np.arange(len(power)), estimate.excluded_channels)
    if excluded.all():
        return ChannelDiagnostics(_decibels(power), _decibels(power), excluded, 0.0)
    fit = _refitted(newest, follower, follower.model)
    window, columns = fit.window, len(fit.basis)
    weighted = channel_noises(window, fit.basis, fit.explained) if fit.has_innovation else fit.summary.noise
    noise = np.where(
        excluded, power, weighted * window.unit * to_mean / np.where(excluded, 1, follower.weighting.samples) ** 2
    )

    def shortfall(log_excess: float) -> float:
        nats = tail_nats(1 + np.exp(log_excess), max(count - columns, 1.0), max(window.live - columns - 1, 1))
        return nats - follower.setup.needed_support

    threshold = np.exp(scipy.optimize.brentq(shortfall, -10, 50, xtol=0.01)) / window.live
    return ChannelDiagnostics(_decibels(power), _decibels(noise), excluded, float(10 * np.log10(threshold)))


def spectrum(newest: NewestWindow, follower: Follower) -> Spectrum:
    """Return the paper's spectrum: each source's power at its angle, over the beam power of what is left."""
    estimate, setup = newest[3], follower.setup
    geometry, (low, high) = setup.geometry, setup.options.sector
    cells = int(np.clip(4 * np.radians(high - low) / geometry.beamwidth, _ANGLES, _MOST_ANGLES))
    angles_deg = np.union1d(
        np.linspace(low, high, cells), estimate.angles_deg + 360 * np.ceil((low - 1e-9 - estimate.angles_deg) / 360)
    )
    if not _was_fitted(newest, follower):
        return Spectrum(angles_deg, np.zeros_like(angles_deg))
    fit = _refitted(newest, follower, follower.model)
    window, basis = fit.window, fit.basis
    projector = np.diag(window.weights > 0) - basis.T @ basis.conj()
    # What the sources hide is filled with noise, so that a clean fit leaves a level floor.
    residual = projector @ window.covariance @ projector / fit.summary.noise + basis.T @ basis.conj()
    beams = beam_powers(window._replace(covariance=residual.astype(np.complex64)), setup.aperture, 1.0, basis[:0], 1.0)
    beams /= window.weights @ window.weights

    cell_angles_deg = (setup.cell_angles[0] - (low + high) / 2 + 180) % 360 + (low + high) / 2 - 180
    bins = np.rint(
        np.radians(cell_angles_deg) / min(geometry.beamwidth, 1) * (64 if geometry.shape == Shape.LINE else 2)
    )
    order = np.lexsort((-beams, bins))
    highest = order[np.unique(bins[order], return_index=True)[1]]
    power = np.interp(angles_deg, cell_angles_deg[highest], beams[highest])
    lines = np.abs((angles_deg - estimate.angles_deg[:, None] + 180) % 360 - 180).argmin(axis=1)
    np.add.at(power, lines, geometry.elements * 10 ** (estimate.snr_db / 10))
    return Spectrum(angles_deg, _decibels(power))


def _was_fitted(newest: NewestWindow, follower: Follower) -> bool:
    return len(newest[3].excluded_channels) < follower.setup.geometry.elements


def _refitted(newest: NewestWindow, follower: Follower, model: Model) -> Hypothesis:
    observation = Observation(follower.setup, newest[0], newest[2], lambda: None)
    return fitted(observation.weighted(follower.weighting), model, follower.pool.belief, free=False)


def _determined(belief: Belief, std: Real) -> float:
    """Return how far the data have narrowed the least certain tap."""
    if not belief.has_history:
        return 0.0
    before = belief.taps_at(belief.coefficients, np.diag(belief.own_precision[: 2 * belief.count]))[1]
    return float(np.clip(1 - (std[1:] / before[1:]).max(initial=0), 0, 1))


def _condition_number(matrix: Complex) -> float:
    """C's singular values fill the range of the coupled gain as the array grows, so some elements stand for more."""
    return float(min(np.linalg.cond(matrix[:_CONDITION_ELEMENTS, :_CONDITION_ELEMENTS]), 1e16))


def _decibels(power: Real) -> Real:
    return np.asarray(10 * np.log10(np.maximum(power, 1e-300)).clip(-30, 30))
