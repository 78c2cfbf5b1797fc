"""The powers, deviations and flags that go with a method's angles, worked out in one way for all methods."""

import numpy as np

from doastream.dsp.array import Complex, Real, coupling_matrix, positions_wavelengths
from doastream.dsp.flags import Flag
from doastream.dsp.methods.evidence import along, tap_patterns
from doastream.dsp.methods.problem import Fit, Problem
from doastream.dsp.options import Options
from doastream.dsp.results import Estimate

POOR_FIT_MISFIT = 0.1
LEAST_SNR = 1e-6


def appraise(problem: Problem, fit: Fit, options: Options, scale: float, signals: int) -> Estimate:
    """Return the fit's sources that lie in the sector.

    `scale` is the mean power that the problem has divided out, and `signals` the count that the eigenvalues show.
    """
    plain = problem.responses(fit.angles_deg)
    responses = coupling_matrix(fit.coupling, problem.elements) @ plain
    separate = np.asarray(np.linalg.pinv(responses), np.complex128)
    outside = np.eye(problem.elements, dtype=np.complex128) - responses @ separate
    signal = problem.covariance - problem.noise_power * np.eye(problem.elements)
    powers = fit.spread.powers if fit.spread else along(signal, separate.conj().T)
    powers = np.maximum(powers, LEAST_SNR * problem.noise_power)
    snr_db = 10 * np.log10(powers / problem.noise_power)

    unexplained = np.vdot(outside, signal).real / max(signal.trace().real, LEAST_SNR)
    misfit = float(np.clip(unexplained, 0, 1)) if signals and not fit.spread else 0.0
    residual = outside @ problem.covariance @ separate.conj().T / np.sqrt(powers)
    std_deg, tap_std = _deviations(problem, fit, outside, plain * np.sqrt(powers), residual, misfit)
    if fit.spread:
        std_deg = np.hypot(std_deg, fit.spread.width_deg / np.sqrt(problem.snapshots))

    low, high = options.sector
    kept = np.flatnonzero((low <= fit.angles_deg) & (fit.angles_deg <= high))
    kept = kept[np.argsort(-powers[kept])[: options.sources]]
    kept = kept[np.argsort(fit.angles_deg[kept])]
    raised = {
        Flag.POOR_FIT: misfit > POOR_FIT_MISFIT,
        Flag.GRATING_LOBE: options.spacing * np.ptp(np.sin(np.radians(options.sector))) > 1 + 1e-9,
        Flag.NOT_CONVERGED: not fit.converged,
        Flag.WEAK_SOURCE: len(kept) > signals,
        Flag.FEW_SNAPSHOTS: problem.snapshots <= 2 * max(problem.sources, 1),
    }
    return Estimate(
        angles_deg=fit.angles_deg[kept],
        angle_std_deg=std_deg[kept],
        snr_db=snr_db[kept],
        range_wavelengths=np.full(len(kept), np.inf),
        range_std_wavelengths=np.full(len(kept), np.inf),
        coupling=np.r_[1, fit.coupling[1:]],  # A complex number over itself can round to just under 1.
        coupling_std=tap_std,
        noise_power=problem.noise_power * scale,
        misfit=misfit,
        flags=tuple(flag for flag, holds in raised.items() if holds),
        width_deg=fit.spread.width_deg[kept] if fit.spread else None,
    )


def _deviations(
    problem: Problem, fit: Fit, outside: Complex, waves: Complex, residual: Complex, misfit: float
) -> tuple[Real, Real]:
    """Return the deviation of each angle, in degrees, and of each tap, from least squares linearised at the fit.

    These methods do not reach the bound, and some ignore coupling. So two errors join that of the noise: the step
    that is left to the best fit, and what the misfit would cause if it were spread at random over the elements.
    """
    sources = len(fit.angles_deg)
    position = positions_wavelengths(problem.elements, problem.spacing)
    turn = -2j * np.pi * np.outer(position, np.cos(np.radians(fit.angles_deg)))
    by_angle = coupling_matrix(fit.coupling, problem.elements) @ (turn * waves) * np.eye(sources)[:, None]
    by_tap = tap_patterns(len(fit.coupling), problem.elements)[1:] @ waves
    slopes = outside @ np.concatenate([by_angle, by_tap, 1j * by_tap])
    slopes = slopes.reshape(len(slopes), waves.size)

    disturbance = (problem.noise_power / problem.snapshots + misfit / max(sources, 1)) / 2
    # A prior of one radian, or of a tap as large as c[0], keeps endfire and unseen taps finite.
    covariance = np.linalg.inv((slopes.conj() @ slopes.T).real / disturbance + np.eye(len(slopes)))
    step = covariance @ (slopes.conj() @ residual.ravel()).real / disturbance
    variance = np.abs(covariance.diagonal()) + step**2
    return np.degrees(np.sqrt(variance[:sources])), np.sqrt(np.r_[0, variance[sources:].reshape(2, -1).sum(axis=0)])
