"""Each channel's gain and phase, from references whose true response is known but for the coupling.

A reference k is heard as v_k = α_k G C a_k, with G the diagonal of the channels' gains and α_k any complex number.
On two polarisations a_k has two columns and α_k is a pair, because the reference's polarisation is unknown.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.optimize import least_squares

from doastream.dsp.array import Complex, Real
from doastream.dsp.coupling import CouplingModel
from doastream.dsp.geometry import Geometry
from doastream.dsp.imbsbl import tuning
from doastream.dsp.options import most_taps
from doastream.dsp.results import CouplingKind
from doastream.dsp.slopes import coupling_slopes, model_of

MAX_ERROR = 0.2  # Of a reference's response, relative: about 8° of phase on each channel.
MAX_SECOND_SIGNAL = 0.1  # Its power over the reference's.
MAX_OWN_NOISE = 10.0  # A channel's unexplained power over the median's. Like receivers differ by a few dB.
DEAD_BELOW = 0.1  # A channel's amplitude over the median's.
_MODEL_ERROR = 0.003  # No array follows the model better, so no reference counts for more however strong it is.
_LEAST_JITTER = 0.02  # Of a channel's power: 8° RMS.
_LEAST_NOISE = 1e-9
_RANDOM_STARTS = 4
_SWEEPS = 8
_NUDGE = 1e-6
_BALANCE_STD = 1.0  # Of the log of one polarisation's gain over the other's, before the coupling shows it.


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
    coupling: Complex  # 1, then the model's coefficients. Those of the banded model are its further taps.
    coupling_std: Real
    residual: float  # The share of the references' power that the fit leaves out.
    expected_residual: float  # What noise alone would leave.
    channel_residuals: Real  # (elements,): each channel's misfit, over the mean channel's power.
    model: CouplingKind = CouplingKind.BANDED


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


def fit_channels(
    references: Sequence[Reference], uncoupled: Complex, taps: int | None = None, *, geometry: Geometry | None = None
) -> ChannelFit:
    """Fit the gains and the coupling together.

    Args:
        uncoupled: a_k for each reference, as `Geometry.steering` gives them. Ones for an injected signal.
        taps: The banded coupling's length, so 1 means none. By default, the Bayesian information criterion chooses
            the model and its size.
        geometry: Without it, the array is a uniform line and its coupling is banded.
    """
    problem = _Problem(references, uncoupled)
    best = problem.uncoupled_fit()
    if len(references) > 1 and (geometry is None or geometry.spacing is not None):
        best = _best_banded(problem, model_of(geometry or Geometry.line(len(uncoupled)), "banded"), best, taps)
    if geometry and taps is None:
        best = _best_impedance(problem, model_of(geometry, "impedance"), best)

    gains = (
        best.gains / np.median(np.abs(best.gains[problem.live])) / np.exp(1j * np.angle(best.gains[problem.live][0]))
    )
    variances = np.diag(np.linalg.pinv(best.information))[: 2 * len(best.coefficients)]
    variances = variances * (best.cost / max(problem.freedom, 1))
    power = float(np.sum(np.abs(problem.heard) ** 2))
    return ChannelFit(
        gains=np.where(problem.live, gains, 1),
        dead=~problem.live,
        coupling=np.r_[1, best.coefficients],
        coupling_std=np.r_[0, np.sqrt(variances[::2] + variances[1::2])],
        residual=best.cost / power,
        expected_residual=problem.freedom / 2 / power,
        channel_residuals=np.sum(np.abs(best.misfit) ** 2, axis=1) * len(gains) / power,
        model=best.kind,
    )


def coupling_of(geometry: Geometry, model: CouplingKind | str, coupling: Complex) -> Complex:
    """Return C for a `ChannelFit`'s model and coupling."""
    return model_of(geometry, model).matrix(np.asarray(coupling[1:], np.complex128))


def _best_banded(problem: "_Problem", model: CouplingModel, best: "_Descent", taps: int | None) -> "_Descent":
    rng, shorter, most = np.random.default_rng(0), best, most_taps(model.geometry.elements)
    for length in range(2, min(taps or most, most) + 1):
        random = rng.normal(0, 0.2, (_RANDOM_STARTS, 2 * length - 2)).view(np.complex128)
        starts = [np.r_[shorter.coefficients, 0], *random]
        shorter = min((problem.descend(model, start) for start in starts), key=lambda fit: fit.cost)
        if taps or problem.criterion(shorter) < problem.criterion(best):
            best = shorter
        elif length > max(tuning.USUAL_TAPS, len(best.coefficients) + 2):
            break
    return best


def _best_impedance(problem: "_Problem", model: CouplingModel, best: "_Descent") -> "_Descent":
    """Coefficients that explain little have taken up errors of another kind, and would turn bearings."""
    start = np.zeros(len(model.prior_std), np.complex128)
    if problem.freedom < 4 * len(start):  # Two measurements for each real unknown.
        return best
    # The sign of the balance is free, so one of these two starts is within 45° of it.
    balances = [0j, 0.5j * np.pi][: model.geometry.polarisation_count]
    rival = min((problem.descend(model, start, balance) for balance in balances), key=lambda fit: fit.cost)
    explains = tuning.EXPLAINED_FACTOR * rival.cost < problem.uncoupled_fit().cost
    return rival if explains and problem.criterion(rival) < problem.criterion(best) else best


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
    kind: CouplingKind
    coefficients: Complex
    gains: Complex
    misfit: Complex  # (elements, references), over the noise.
    information: Real  # Of the real and imaginary parts of each coefficient in turn, and then of any balance.

    @property
    def cost(self) -> float:
        return float(np.sum(np.abs(self.misfit) ** 2))


class _Problem:
    """Least squares in the coupling alone: for any coupling, the best gains and α follow from a few linear sweeps."""

    def __init__(self, references: Sequence[Reference], uncoupled: Complex) -> None:
        responses = np.column_stack([reference.response for reference in references])
        sizes = np.linalg.norm(responses, axis=1)
        self.live = sizes > DEAD_BELOW * np.median(sizes)
        errors = np.hypot([reference.error for reference in references], _MODEL_ERROR)
        self.heard = responses / errors * self.live[:, None]
        self._uncoupled, self._clearest = (
            np.asarray(uncoupled, np.complex128).reshape(*responses.shape, -1),
            int(errors.argmin()),
        )
        self._ports: int = self._uncoupled.shape[2]
        self.freedom: int = 2 * (int(self.live.sum()) - self._ports) * (len(references) - 1)
        if self._ports == 2:
            levels = np.array([np.linalg.norm(responses[own], axis=0) for own in self._uncoupled[:, 0].T != 0])
            self._clearest = int((levels.min(axis=0) / errors).argmax())
            if levels[:, self._clearest].min() < DEAD_BELOW * levels[:, self._clearest].max():
                raise ValueError("no reference reaches both polarisations; turn the source's antenna by 45°")

    def uncoupled_fit(self) -> _Descent:
        none = np.zeros(0, np.complex128)
        return _Descent(CouplingKind.BANDED, none, *self._gains_and_misfit(self._uncoupled, 0), np.zeros((0, 0)))

    def descend(self, model: CouplingModel, start: Complex, balance: complex = 0) -> _Descent:
        """Fit the coefficients and, on two polarisations, the log of the second's gain over the first's.

        Only the coupling between the two shows that balance, and too faintly for the sweeps to find it.
        """
        count, first = len(start), np.r_[start, [balance] * (self._ports - 1)].astype(np.complex128)
        # The impedance model's coefficients are nearly dependent, so they need their prior.
        precisions = 1 / np.r_[model.prior_std[:count], _BALANCE_STD][: len(first)] * model.inverted
        weights = np.repeat(precisions, 2)

        def fitted(parameters: Real) -> tuple[Complex, Complex, complex]:
            values = np.array(parameters).view(np.complex128)
            matrix = model.matrix(values[:count])
            return matrix, np.tensordot(matrix, self._uncoupled, 1), values[count:].sum()

        def misfit(coupled: Complex, balance: complex) -> Real:
            return self._gains_and_misfit(coupled, balance)[1].ravel().view(np.float64)

        def residuals(parameters: Real) -> Real:
            return np.concatenate([misfit(*fitted(parameters)[1:]), weights * (parameters - first.view(np.float64))])

        def jacobian(parameters: Real) -> Real:
            matrix, coupled, balance = fitted(parameters)  # One inverse serves every parameter.
            steps = [(slope, 0) for slope in coupling_slopes(model, count, matrix, self._uncoupled)]
            moved = [
                misfit(coupled + nudge * slope, balance + nudge * shift)
                for slope, shift in [*steps, (0 * coupled, 1)][: len(first)]
                for nudge in (_NUDGE, 1j * _NUDGE)
            ]
            return np.vstack([(moved - misfit(coupled, balance)).T / _NUDGE, np.diag(weights)])

        found = least_squares(
            residuals, first.view(np.float64), jacobian, method="lm", x_scale=1.0, ftol=1e-6, max_nfev=50
        )
        gains, left = self._gains_and_misfit(*fitted(found.x)[1:])
        return _Descent(model.kind, np.array(found.x).view(np.complex128)[:count], gains, left, found.jac.T @ found.jac)

    def criterion(self, fit: _Descent) -> float:
        """The misfit's level is not trusted to be the noise's, but is never taken to be much less."""
        return self.freedom * math.log(max(fit.cost, 1e-3 * self.freedom)) + len(fit.information) * math.log(
            self.freedom
        )

    def _gains_and_misfit(self, coupled: Complex, balance: complex) -> tuple[Complex, Complex]:
        # The sweeps start as if the clearest reference reached both polarisations alike, but for the balance.
        modelled = coupled[:, self._clearest] @ np.array([1, np.exp(-balance)])[: self._ports]
        gains = self.heard[:, self._clearest] * modelled.conj()
        matched = (self.heard[:, :, None] * coupled.conj()).reshape(len(coupled), -1)
        products = (coupled.conj()[:, :, :, None] * coupled[:, :, None]).reshape(len(coupled), -1)
        for _ in range(_SWEEPS):
            grams = (np.abs(gains) ** 2 @ products).reshape(-1, self._ports, self._ports)
            amplitudes = np.linalg.solve(grams, (gains.conj() @ matched).reshape(-1, self._ports, 1))
            powers = products @ (amplitudes.conj() * amplitudes.mT).ravel()
            gains = matched @ amplitudes.conj().ravel() / powers.real
        return gains, self.heard - gains[:, None] * np.sum(coupled * amplitudes[:, :, 0], axis=2)
