"""Damped Gauss-Newton steps to the nearest minimum of the cost and the prior, in place of Eq. 31 and Eq. 40."""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Real
from doastream.dsp.compiled import borrower, routine
from doastream.dsp.imbsbl.derivatives import System, linearise
from doastream.dsp.imbsbl.likelihood import Fit, cost_rise, evaluate
from doastream.dsp.imbsbl.linalg import solve
from doastream.dsp.imbsbl.responses import wrapped
from doastream.dsp.imbsbl.state import Model, Prior, Setup, Window
from doastream.dsp.options import MAX_TAPS

# The inverse variance of each tap's real and imaginary part before any data: |c₁| is about 0.5, and each further tap
# is 2.5 dB weaker.
TAP_PRECISIONS = np.repeat(2 / (0.5 * 0.75 ** np.arange(MAX_TAPS)) ** 2, 2)
ANYWHERE = 3 / np.pi**2  # The information on a direction that could be any.
_MOST_STEPS = 40
_NEAREST_WAVELENGTHS = 15.0


class Solution(NamedTuple):
    model: Model
    linearised_at: Model  # These three are from before the last step, which is too small to matter to them.
    fit: Fit
    system: System
    variances: Real  # Of the parameters that move, if the model is exact.
    inflations: Real  # How many times larger each source's misfit makes its variances.
    inflation: float  # The same for the taps.
    tap_inflation: float  # What the taps' variances were worked out with.
    converged: bool


@routine
def tap_parameter(model: Model, parameter: int) -> float:
    lag = 1 + parameter // 2
    if lag >= len(model.coupling):
        return 0.0
    return float(model.coupling[lag].imag if parameter % 2 else model.coupling[lag].real)


@routine
def greatest_curvature(elements: int, spacing: float) -> float:
    """Return 1 / the least range, which keeps a source clear of the array's ends."""
    return 1 / max(_NEAREST_WAVELENGTHS, 0.55 * elements * spacing)


@routine
def newton_step(
    system: System, model: Model, prior: Prior, damping: float, longest_turn: float
) -> tuple[Real, Real, float]:
    """Return the step to the posterior's peak, the variances there, and the Newton decrement."""
    size = system.geometric + 2 * (len(model.coupling) - 1)
    information, descent = np.empty((size, size)), np.empty(size)
    for p in range(size):
        descent[p] = -system.gradient[p]
        for q in range(size):
            information[p, q] = system.information[p, q]
    for p in range(system.geometric):
        information[p, p] += ANYWHERE
    for i in range(size - system.geometric):
        p = system.geometric + i
        descent[p] += prior.inflation * prior.weight * prior.information_mean[i]
        for j in range(size - system.geometric):
            held = prior.inflation * (prior.weight * prior.information[i, j] + (TAP_PRECISIONS[i] if i == j else 0.0))
            information[p, system.geometric + j] += held
            descent[p] -= held * tap_parameter(model, j)
    for p in range(size):
        information[p, p] *= 1 + max(damping, 1e-10)
    for k in range(len(model.sources)):  # A source that is barely there would otherwise leap.
        information[k, k] = max(information[k, k], abs(descent[k]) / longest_turn)
    step, variances = solve(information, descent)
    decrement = 0.0
    for p in range(size):
        decrement += step[p] * descent[p]
    return step, variances, decrement


@borrower
def prior_cost(model: Model, prior: Prior) -> float:
    cost, size = 0.0, 2 * (len(model.coupling) - 1)
    for i in range(size):
        held = TAP_PRECISIONS[i] * tap_parameter(model, i) / 2 - prior.weight * prior.information_mean[i]
        for j in range(size):
            held += prior.weight * prior.information[i, j] * tap_parameter(model, j) / 2
        cost += held * tap_parameter(model, i)
    return prior.inflation * cost


@routine
def _moved(model: Model, setup: Setup, step: Real, elements: int) -> Model:
    sources, coupling = model.sources.copy(), model.coupling.copy()
    most = greatest_curvature(elements, setup.spacing)
    p = len(sources)
    for k in range(len(sources)):
        source = sources[k]
        source.phase_step += step[k]
        if source.near:
            source.curvature = min(max(source.curvature + step[p], -most), most)
            p += 1
        else:
            source.phase_step = setup.sector_centre + wrapped(source.phase_step - setup.sector_centre)
    for lag in range(1, len(coupling)):
        coupling[lag] += complex(step[p], step[p + 1])
        p += 2
    return Model(sources, coupling, model.correlated)


@routine
def _inflations(system: System, spare: int, parameters: int, decrement: float) -> tuple[Real, float]:
    """Compare the residual that the step will leave with what noise alone leaves, beyond what chance allows."""
    sources = len(system.surplus)
    total = total_strength = pooled = 0.0
    for k in range(sources):
        total += system.surplus[k]
        total_strength += system.posterior[k, k].real
    left = max(1 - decrement / (2 * total), 0.0) if total > 0 else 0.0
    freedom = max(spare - parameters / (2 * max(sources, 1)), 0.5)
    inflations = np.empty(sources)
    for k in range(sources):
        inflations[k] = max(left * system.surplus[k] / freedom - 3 / np.sqrt(freedom), 1.0)
        pooled += (inflations[k] - 1) * system.posterior[k, k].real / total_strength
    return inflations, 1 + pooled


@borrower
def _step_error(fit: Fit, system: System, step: Real, window: Window) -> float:
    """Return roughly the share of its decrement that a step will miss by, for the cost not being quadratic."""
    error = 0.0
    for k in range(len(fit.powers)):
        noise_share = fit.noise * fit.leakage[k, k].real / fit.waveforms[k, k].real
        turn = step[k] * len(window.weights) / 2
        error = max(error, turn**2 + noise_share * (noise_share + system.surplus[k] / window.snapshots))
    for p in range(system.geometric, len(step)):
        error += 10 * step[p] ** 2
    return error


@routine
def refine(window: Window, setup: Setup, model: Model, prior: Prior) -> Solution:
    """Step until what is left is far inside the error bars. The last step is not checked, so a warm fit takes one."""
    elements = len(window.weights)
    fit = evaluate(window, model, setup.spacing)
    half_beam, steps, damping = np.pi / elements, 0, 0.0
    while True:
        system = linearise(window, setup, model, fit)
        step, variances, decrement = newton_step(system, model, prior, 0.0, half_beam)
        inflations, inflation = _inflations(system, fit.split.spare, len(step), decrement)
        error = _step_error(fit, system, step, window)
        tolerance = 0.02 * len(step) * inflation  # Adds 2% to each variance.
        if error < 1 and decrement * min(max(error, 0.002), 0.2) < tolerance:
            final = _moved(model, setup, step, elements)
            return Solution(final, model, fit, system, variances, inflations, inflation, prior.inflation, True)

        rounding = 2e-7 * window.snapshots * window.live / fit.noise  # Single precision blurs the cost by this much.
        improved = False
        while steps < _MOST_STEPS and damping < 1e3 and decrement > 0.01 and not improved:
            if damping:
                step = newton_step(system, model, prior, damping, half_beam)[0]
            trial, leap = _moved(model, setup, step, elements), 0.0
            for k in range(len(model.sources)):
                leap = max(leap, abs(step[k]))
            if leap < 2 * half_beam:
                trial_fit = evaluate(window, trial, setup.spacing)
                rise = cost_rise(fit, trial_fit, window.snapshots) + prior_cost(trial, prior) - prior_cost(model, prior)
                steps += 1
                if rise < rounding:
                    model, fit, improved = trial, trial_fit, True
            damping = (damping / 10 if damping > 1e-3 else 0.0) if improved else max(6 * damping, 0.01)
        if not improved:
            close = decrement < 9 * inflation
            return Solution(model, model, fit, system, variances, inflations, inflation, prior.inflation, close)
