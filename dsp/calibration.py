"""Each channel's gain and phase, from references whose true response is known but for the coupling.

A reference k is heard as v_k = α_k G C a_k, with G the diagonal of the channels' gains and α_k any complex number.
Away from the array's ends, C only scales a_k, so the gains rest on all the elements and the coupling on the outer ones.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.optimize import least_squares

from doastream.dsp.array import Complex, Real
from doastream.dsp.options import most_taps

MAX_ERROR = 0.2  # Of a reference's response, relative: about 8° of phase on each channel.
MAX_SECOND_SIGNAL = 0.1  # Its power over the reference's.
MAX_OWN_NOISE = 10.0  # A channel's unexplained power over the median's. Like receivers differ by a few dB.
DEAD_BELOW = 0.1  # A channel's amplitude over the median's.
_MODEL_ERROR = 0.003  # No array follows the model better, so no reference counts for more however strong it is.
_LEAST_JITTER = 0.02  # Of a channel's power: 8° RMS.
_LEAST_NOISE = 1e-9
_USUAL_TAPS = 5
_RANDOM_STARTS = 4
_SWEEPS = 8


@dataclass(frozen=True, eq=False)
class Reference:
    """How the channels heard one signal."""

    response: Complex  # (elements,), with a mean square of 1.
    error: float  # The noise in each entry, as a standard deviation.
    jittering: tuple[int, ...] = ()  # The elements that follow the signal far more loosely than noise explains.


@dataclass(frozen=True, eq=False)
class ChannelFit:
    gains: Complex  # (elements,), with a median size of 1. Exactly 1 on a dead channel.
    dead: NDArray[np.bool_]
    coupling: Complex  # (taps,)
    coupling_std: Real
    residual: float  # The share of the references' power that the fit leaves out.
    expected_residual: float  # What noise alone would leave.
    channel_residuals: Real  # (elements,): each channel's misfit, over the mean channel's power.


def hear(scatter: NDArray[np.complexfloating], count: float) -> Reference:
    """Return the one signal in Σ x xᴴ (lower triangle) of `count` independent snapshots, or raise ValueError."""
    size = len(scatter)
    matrix = (np.tril(scatter) + np.tril(scatter, -1).conj().T).astype(np.complex128)
    powers = matrix.diagonal().real.copy()
    if not powers.any():
        raise ValueError("every sample is zero; check that the radio was running")
    # At equal powers, a channel with a high gain cannot pass for a signal.
    scale = np.sqrt(np.maximum(powers, 1e-12 * powers.max()))
    matrix /= np.outer(scale, scale)
    values, vectors = eigh(matrix)
    noise = max(float(values[:-1].mean()), _LEAST_NOISE)
    power = values[-1] - noise
    by_chance = (1 + math.sqrt(size / count)) ** 2 - 1  # How far noise alone lifts an eigenvalue, over its power.
    if power <= 2 * by_chance * noise or _error(power / (size * noise), size, count) > MAX_ERROR:
        raise ValueError(
            "the reference is too weak; make it stronger, record for longer, or choose its sub-band. "
            "A tone at exactly 0 Hz is removed as a DC offset"
        )
    # The noise lies on the diagonal and may differ between channels, so the other entries decide what belongs there.
    response = vectors[:, -1] * math.sqrt(power)
    for _ in range(4 * _SWEEPS):
        np.fill_diagonal(matrix, np.abs(response) ** 2)
        pushed = matrix @ response
        response = pushed / math.sqrt(np.vdot(response, pushed).real)
    second = eigh(matrix - np.outer(response, response.conj()), eigvals_only=True)[-1]
    if second - by_chance * noise > MAX_SECOND_SIGNAL * power:
        raise ValueError(
            f"a second signal is only about {10 * math.log10(power / second):.0f} dB below the reference; "
            "silence it, or choose a sub-band that holds the reference alone"
        )
    share = float(np.median(np.abs(response) ** 2))
    error = _error(max(share, _LEAST_NOISE) / max(1 - share, _LEAST_NOISE), size, count)
    loose = np.maximum(1 - np.abs(response) ** 2, _LEAST_NOISE)
    response = response * scale
    # A weak channel has a large share of noise, and a strong one a large power of it. Only jitter gives both.
    jittering = (loose > max(MAX_OWN_NOISE * np.median(loose), _LEAST_JITTER)) & (
        loose * powers > MAX_OWN_NOISE * np.median(loose * powers)
    )
    response *= math.sqrt(size) / np.linalg.norm(response)
    return Reference(response, error, tuple(np.flatnonzero(jittering).tolist()))


def _error(snr: float, elements: int, count: float) -> float:
    return math.sqrt((1 + 1 / (elements * snr)) / (snr * count))


def fit_channels(references: Sequence[Reference], uncoupled: Complex, taps: int | None = None) -> ChannelFit:
    """Fit the gains and the coupling together.

    Args:
        uncoupled: a_k for each reference, shape (elements, references). Ones for an injected signal.
        taps: The coupling's length, so 1 means none. By default, chosen by the Bayesian information criterion.
    """
    problem = _Problem(references, uncoupled)
    most = most_taps(len(uncoupled)) if len(references) > 1 else 1
    rng = np.random.default_rng(0)
    best = shorter = problem.descend(np.zeros(0))
    for length in range(2, min(taps or most, most) + 1):
        starts = [np.r_[shorter.parameters, 0, 0], *rng.normal(0, 0.2, (_RANDOM_STARTS, 2 * length - 2))]
        shorter = min(map(problem.descend, starts), key=lambda fit: fit.cost)
        if taps or problem.criterion(shorter) < problem.criterion(best):
            best = shorter
        elif length > max(_USUAL_TAPS, len(best.parameters) // 2 + 2):
            break

    gains, misfit = problem.gains_and_misfit(best.parameters)
    gains /= np.median(np.abs(gains[problem.live])) * np.exp(1j * np.angle(gains[problem.live][0]))
    variances = np.diag(np.linalg.pinv(best.information)) * best.cost / max(problem.freedom, 1)
    power = float(np.sum(np.abs(problem.heard) ** 2))
    return ChannelFit(
        gains=np.where(problem.live, gains, 1),
        dead=~problem.live,
        coupling=np.r_[1, best.parameters.view(np.complex128)],
        coupling_std=np.r_[0, np.sqrt(variances[::2] + variances[1::2])],
        residual=best.cost / power,
        expected_residual=problem.freedom / 2 / power,
        channel_residuals=np.sum(np.abs(misfit) ** 2, axis=1) * len(gains) / power,
    )


def weights_of(references: Sequence[Reference]) -> Real:
    """Return each reference's share in the gains that are fitted to them all."""
    weights = np.hypot([reference.error for reference in references], _MODEL_ERROR) ** -2
    return np.asarray(weights / weights.sum())


def refit_phases(reference: Reference, expected: Complex) -> tuple[Real, float]:
    """Return how far each channel has turned from the expected response, in radians, and the residual left by that."""
    sizes = np.abs(expected) / np.linalg.norm(expected)
    agreement = sizes @ np.abs(reference.response) / np.linalg.norm(reference.response)
    return np.angle(reference.response * expected.conj()), max(1 - float(agreement) ** 2, 0.0)


@dataclass(frozen=True, eq=False)
class _Descent:
    parameters: Real  # The real and imaginary parts of taps 1, 2, ... in turn.
    cost: float
    information: Real


class _Problem:
    """Least squares in the taps alone: for any taps, the best gains and α follow from a few linear sweeps."""

    def __init__(self, references: Sequence[Reference], uncoupled: Complex) -> None:
        responses = np.column_stack([reference.response for reference in references])
        sizes = np.linalg.norm(responses, axis=1)
        self.live = sizes > DEAD_BELOW * np.median(sizes)
        errors = np.hypot([reference.error for reference in references], _MODEL_ERROR)
        self.heard = responses / errors * self.live[:, None]
        self.freedom = 2 * (int(self.live.sum()) - 1) * (len(references) - 1)
        self._uncoupled, self._clearest = uncoupled, int(errors.argmin())

    def gains_and_misfit(self, parameters: Real) -> tuple[Complex, Complex]:
        coupled = self._uncoupled.copy()
        for lag, tap in enumerate(parameters[::2] + 1j * parameters[1::2], start=1):
            coupled[lag:] += tap * self._uncoupled[:-lag]
            coupled[:-lag] += tap * self._uncoupled[lag:]
        matched, powers = self.heard * coupled.conj(), np.abs(coupled) ** 2
        gains = matched[:, self._clearest]
        for _ in range(_SWEEPS):
            amplitudes = gains.conj() @ matched / (np.abs(gains) ** 2 @ powers)
            gains = matched @ amplitudes.conj() / (powers @ np.abs(amplitudes) ** 2)
        return gains, self.heard - gains[:, None] * coupled * amplitudes

    def descend(self, start: Real) -> _Descent:
        def misfit(parameters: Real) -> Real:
            return self.gains_and_misfit(parameters)[1].ravel().view(np.float64)

        if not len(start):
            return _Descent(start, float(np.sum(misfit(start) ** 2)), np.zeros((0, 0)))
        found = least_squares(misfit, start, method="lm", x_scale=1.0, ftol=1e-6, max_nfev=30 * len(start))
        return _Descent(found.x, 2 * found.cost, found.jac.T @ found.jac)

    def criterion(self, fit: _Descent) -> float:
        """The misfit's level is not trusted to be the noise's, but is never taken to be much less."""
        return self.freedom * math.log(max(fit.cost, 1e-3 * self.freedom)) + len(fit.parameters) * math.log(
            self.freedom
        )
