"""The powers, deviations and flags that go with a method's directions, worked out in one way for all methods.

The flags mean what the real-time estimator's do, and use its thresholds.
"""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doastream.dsp.array import Complex, Real, coupling_matrix
from doastream.dsp.flags import Flag
from doastream.dsp.geometry import Geometry, Shape, direction_of
from doastream.dsp.imbsbl import tuning
from doastream.dsp.methods.problem import Fit, Problem
from doastream.dsp.methods.scanning import lobes_deg
from doastream.dsp.options import Options
from doastream.dsp.results import Estimate
from doastream.dsp.slopes import angle_slopes, blocks_of, coupling_slopes, model_of

LEAST_SNR = 1e-6


class Separation(NamedTuple):
    """The covariance, split by least squares between the fitted sources and what they leave."""

    geometry: Geometry
    elevations_deg: Real  # 0 on a line.
    matrix: Complex  # C
    waves: Complex  # (elements, sources): uncoupled, at each source's own polarisation, with a mean power of 1.
    amplitudes: Complex  # (sources, polarisations)
    separate: Complex  # (sources, elements): a beam on each source with nulls on the others.
    outside: Complex  # Projects out every source, of any polarisation.
    heard: Complex  # (sources, sources): the beams' covariance, noise included.
    powers: Real
    residual: Complex  # (elements, sources): what is left over and carries a source's waveform.


def appraise(problem: Problem, fit: Fit, options: Options, scale: float, signals: int) -> Estimate:
    """Return the fit's sources that lie in the sector.

    `scale` is the mean power that the problem has divided out, and `signals` the count that the eigenvalues show.
    """
    split = _separate(problem, fit, options.geometry or Geometry.line(problem.elements, problem.spacing))
    signal = problem.covariance - problem.noise_power * np.eye(problem.elements)
    unexplained = np.vdot(split.outside, signal).real / max(signal.trace().real, LEAST_SNR)
    misfit = float(np.clip(unexplained, 0, 1)) if signals and not fit.spread else 0.0
    std_deg, elevation_std_deg, tap_std = _deviations(problem, fit, split, misfit)
    if fit.spread:
        std_deg = np.hypot(std_deg, fit.spread.width_deg / np.sqrt(problem.snapshots))

    inside = np.flatnonzero(list(map(options.holds, fit.angles_deg, split.elevations_deg)))
    kept = inside[np.argsort(-split.powers[inside])[: options.sources]]
    kept = kept[np.argsort(fit.angles_deg[kept])]
    # A level array barely tells a low source from one on the horizon.
    unmeasured = split.geometry.is_level & (np.abs(split.elevations_deg) < tuning.CHANCE_SIGMAS * elevation_std_deg)
    measured = np.where(unmeasured | (split.geometry.shape == Shape.LINE), np.nan, 1.0)
    raised = _doubts(problem, fit, split, options, std_deg, signals)
    source_flags = tuple(tuple(flag for flag in Flag if flag in raised and raised[flag][k]) for k in kept)
    return Estimate(
        angles_deg=fit.angles_deg[kept],
        angle_std_deg=std_deg[kept],
        snr_db=10 * np.log10(split.powers[kept] / problem.noise_power),
        range_wavelengths=np.full(len(kept), np.inf),
        range_std_wavelengths=np.full(len(kept), np.inf),
        coupling=np.r_[1, fit.coupling[1:]],  # A complex number over itself can round to just under 1.
        coupling_std=tap_std,
        noise_power=problem.noise_power * scale,
        misfit=misfit,
        flags=tuple(flag for flag in Flag if flag in itertools.chain(*source_flags)),
        width_deg=fit.spread.width_deg[kept] if fit.spread else None,
        elevations_deg=(measured * split.elevations_deg)[kept],
        elevation_std_deg=(measured * elevation_std_deg)[kept],
        source_flags=source_flags,
    )


def _separate(problem: Problem, fit: Fit, geometry: Geometry) -> Separation:
    elevations_deg = np.zeros(len(fit.angles_deg)) if fit.elevations_deg is None else fit.elevations_deg
    blocks, matrix = (
        blocks_of(geometry, fit.angles_deg, elevations_deg),
        coupling_matrix(fit.coupling, problem.elements),
    )
    elements, sources, ports = blocks.shape
    responses = matrix @ blocks.reshape(elements, -1)
    by_port = np.asarray(np.linalg.pinv(responses), np.complex128)
    outside = np.eye(elements) - responses @ by_port
    by_port = by_port.reshape(sources, ports, elements)
    amplitudes = np.linalg.eigh(by_port @ problem.covariance @ by_port.conj().mT)[1][:, :, -1] * np.sqrt(ports)
    separate = np.einsum("kp,kpm->km", amplitudes.conj() / ports, by_port)
    heard = separate @ problem.covariance @ separate.conj().T
    powers = heard.diagonal().real - problem.noise_power * np.linalg.norm(separate, axis=1) ** 2
    powers = np.maximum(fit.spread.powers if fit.spread else powers, LEAST_SNR * problem.noise_power)
    residual = outside @ problem.covariance @ separate.conj().T
    waves = np.sum(blocks * amplitudes, axis=2)
    return Separation(geometry, elevations_deg, matrix, waves, amplitudes, separate, outside, heard, powers, residual)


def _deviations(problem: Problem, fit: Fit, split: Separation, misfit: float) -> tuple[Real, Real, Real]:
    """Return the deviations of the azimuths and elevations, in degrees, and of the taps, from linearised least squares.

    These methods do not reach the bound, and some ignore coupling. So two errors join that of the noise: the step
    that is left to the best fit, and what the misfit would cause if it were spread at random over the elements.
    """
    sources, geometry, sizes = len(fit.angles_deg), split.geometry, np.sqrt(split.powers)
    by_angle = split.matrix @ np.sum(angle_slopes(geometry, fit.angles_deg, split.elevations_deg) * split.amplitudes, 3)
    by_tap = coupling_slopes(model_of(geometry, "banded"), len(fit.coupling) - 1, split.matrix, split.waves)
    slopes = split.outside @ np.concatenate([by_angle, by_tap, 1j * by_tap]) * sizes
    slopes = slopes.reshape(len(slopes), split.waves.size)

    disturbance = (problem.noise_power / problem.snapshots + misfit / max(sources, 1)) / 2
    # A prior of one radian, or of a tap as large as c[0], keeps endfire and unseen taps finite.
    covariance = np.linalg.inv((slopes.conj() @ slopes.T).real / disturbance + np.eye(len(slopes)))
    step = covariance @ (slopes.conj() @ (split.residual / sizes).ravel()).real / disturbance
    of_angles, of_taps = np.split(np.abs(covariance.diagonal()) + step**2, [len(by_angle)])
    std_deg = np.degrees(np.sqrt(np.r_[of_angles, np.zeros(sources)]))
    return std_deg[:sources], std_deg[sources : 2 * sources], np.sqrt(np.r_[0, of_taps.reshape(2, -1).sum(axis=0)])


def _doubts(
    problem: Problem, fit: Fit, split: Separation, options: Options, std_deg: Real, signals: int
) -> dict[Flag, NDArray[np.bool_]]:
    """Return, for each flag, the sources that it concerns."""
    sources, count, geometry = len(fit.angles_deg), problem.snapshots, split.geometry
    coupled, heard = split.matrix @ split.waves, split.heard.diagonal().real
    claimed = split.powers * np.linalg.norm(coupled, axis=0) ** 2
    left = split.outside @ problem.covariance @ split.outside
    # By chance, a share of 1 / T of whatever is left over follows any waveform.
    astray = np.linalg.norm(split.residual, axis=0) ** 2 / heard - tuning.CHANCE_SIGMAS * left.trace().real / max(
        count, 2 * tuning.CHANCE_SIGMAS
    )
    of_noise = problem.noise_power * split.separate @ split.separate.conj().T
    levels = np.maximum(heard / of_noise.diagonal().real, 1)
    support = count * (levels - 1 - np.log(levels))
    shared = np.abs(split.heard - of_noise) ** 2 * (1 - np.eye(sources))
    coherent = (shared > tuning.COHERENT_SQUARE * np.outer(split.powers, split.powers)) & (
        count * shared > tuning.CORRELATION_NATS * np.outer(heard, heard)
    )
    lobed = [
        _has_grating_lobe(geometry, options, *each)
        for each in zip(fit.angles_deg, split.elevations_deg, std_deg, strict=True)
    ]
    few = count <= max(tuning.FEW_SNAPSHOTS, 2 * sources)
    widths = np.radians(fit.spread.width_deg) * np.cos(np.radians(fit.angles_deg)) if fit.spread else np.zeros(sources)
    channels = problem.elements // geometry.polarisation_count
    rival = np.linalg.eigvalsh(left)[-1] if signals > sources else 0.0
    return {
        Flag.POOR_FIT: (astray > tuning.POOR_FIT_SHARE * (claimed + astray)) & (not fit.spread)
        | (claimed > tuning.MOST_CLAIMED_POWER * problem.elements),
        Flag.COHERENT_PATHS: coherent.any(axis=1),
        Flag.GRATING_LOBE: np.array(lobed, bool),
        Flag.BLIND_ANGLE: np.abs(np.vecdot(split.waves.T, coupled.T)) ** 2 < tuning.BLIND_GAIN * problem.elements**2,
        Flag.NOT_CONVERGED: np.full(sources, not fit.converged),
        Flag.SOURCE_LIMIT: (rival > tuning.RIVAL_SHARE * claimed) & (not fit.spread),
        Flag.WEAK_SOURCE: support < np.log(tuning.LOOKS_PER_BEAM * problem.elements) + tuning.ASKED_FOR_NATS,
        Flag.FEW_SNAPSHOTS: few & (levels < tuning.SIDELOBE_SHARE * levels.max(initial=0)),
        Flag.SMEARED: widths > tuning.WIDEST_BEAMS * geometry.beamwidth,
        Flag.UNCALIBRATED: np.full(sources, channels < tuning.LEAST_ELEMENTS_TO_VOUCH and not options.calibrated),
    }


def _has_grating_lobe(
    geometry: Geometry, options: Options, angle_deg: float, elevation_deg: float, std_deg: float
) -> bool:
    """Return whether the same response could come from another direction that the caller has not ruled out."""
    # Towards endfire a wide error in angle is a small one in the direction cosines, which decide the lobes.
    reach_deg = min(tuning.CHANCE_SIGMAS * std_deg, 90) * np.array([-1, 0, 1])
    slack = np.ptp(direction_of(angle_deg + reach_deg, elevation_deg) @ geometry.axes[:2].T, axis=0).max()
    if geometry.shape == Shape.LINE:
        slack = np.ptp(np.sin(np.radians(angle_deg + reach_deg)))
    lobes = lobes_deg(geometry, angle_deg, elevation_deg, min(slack, geometry.beamwidth) + 1e-9)
    if geometry.shape == Shape.FLAT and not (geometry.is_level or options.sector_deg or options.elevation_sector_deg):
        least = tuning.LEAST_LOBE_GAIN * direction_of(angle_deg, elevation_deg) @ geometry.axes[2]
        lobes = [lobe for lobe in lobes if direction_of(*lobe) @ geometry.axes[2] >= least]
    return any(options.holds(*lobe) for lobe in lobes)
