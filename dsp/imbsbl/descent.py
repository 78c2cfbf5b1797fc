"""Damped Gauss-Newton steps to the nearest minimum of the cost and the prior, in place of Eq. 31 and Eq. 40.

Misfit makes the data worth less than their count says. So the prior is weighted by the *inflation*: how many times more
than noise alone the residual is that follows the sources' waveforms. It is measured anew at each step.
"""

from typing import NamedTuple

import numpy as np

from doastream.dsp.array import Complex, Real
from doastream.dsp.compiled import routine, scalar_routine
from doastream.dsp.imbsbl.columns import moved_sources
from doastream.dsp.imbsbl.derivatives import System, linearise
from doastream.dsp.imbsbl.likelihood import Fit, cost_rise, evaluate
from doastream.dsp.imbsbl.linalg import whitened, whitener
from doastream.dsp.imbsbl.records import Aperture, Freedom, Model, Window
from doastream.dsp.imbsbl.tuning import CHANCE_SIGMAS, LONGEST_STEP_RAD, MOST_STEPS, SETTLED_SHARE
from doastream.dsp.imbsbl.window import coupling_of

ANYWHERE = 3 / np.pi**2  # The information on a phase that could be any.


class Step(NamedTuple):
    change: Real
    factor: Real  # The whitener of the posterior information. Its columns' squares sum to the variances.
    decrement: float  # Twice the fall in cost that it promises.
    left: float  # The share of the surplus that it will leave.
    free_dimensions: float  # Of each source's residual: those that the parameters cannot fit.


class Descent(NamedTuple):
    model: Model
    linearised_at: Complex  # The coefficients before the last step, which is too small to matter to the rest.
    fit: Fit
    system: System
    step: Step
    inflation: float
    converged: bool


@scalar_routine
def part(coefficients: Complex, parameter: int) -> float:
    """Return the real or imaginary part that is this parameter of the coupling."""
    if parameter >= 2 * len(coefficients):
        return 0.0
    return float(coefficients[parameter // 2].imag if parameter % 2 else coefficients[parameter // 2].real)


@scalar_routine
def prior_cost(freedom: Freedom, coefficients: Complex) -> float:
    cost = 0.0
    for i in range(len(freedom.mean)):
        for j in range(len(freedom.mean)):
            offsets = (part(coefficients, i) - freedom.mean[i]) * (part(coefficients, j) - freedom.mean[j])
            cost += freedom.precision[i, j] * offsets / 2
    return cost


@routine
def newton_step(
    system: System, noise_dimensions: int, freedom: Freedom, coefficients: Complex, inflation: float, damping: float
) -> Step:
    geometric, coupling = system.first[-1], len(freedom.mean)
    size = geometric + coupling
    information, descent = np.empty((size, size)), np.empty(size)
    for p in range(size):
        descent[p] = -system.gradient[p]
        for q in range(size):
            information[p, q] = system.information[p, q]
    for i in range(coupling):
        for j in range(coupling):
            information[geometric + i, geometric + j] += inflation * freedom.precision[i, j]
            descent[geometric + i] -= inflation * freedom.precision[i, j] * (part(coefficients, j) - freedom.mean[j])
    for p in range(size):
        information[p, p] *= 1 + max(damping, 1e-10)
    for p in range(geometric):  # A source that is barely there would otherwise leap.
        held = information[p, p] + ANYWHERE * system.rates[p] ** 2
        information[p, p] = max(held, abs(descent[p]) * system.rates[p] / LONGEST_STEP_RAD)

    factor, change, decrement, fitted = whitener(information), np.zeros(size), 0.0, float(size)
    for p in range(size):
        white = whitened(factor, descent, p)
        decrement += white**2
        for q in range(p + 1):
            change[q] += factor[p, q] * white
        for i in range(p + 1 - geometric):  # What the prior fixes is not fitted to the data.
            for j in range(p + 1 - geometric):
                fitted -= inflation * factor[p, geometric + i] * freedom.precision[i, j] * factor[p, geometric + j]

    fall, surplus = 0.0, 1e-300
    for p in range(size):
        fall -= change[p] * system.gradient[p]
        for q in range(size):
            fall -= change[p] * system.information[p, q] * change[q] / 2
    for k in range(len(system.surplus)):
        surplus += system.surplus[k]
    free_dimensions = max(noise_dimensions - fitted / (2 * max(system.waveforms, 1.0)), 0.5)
    return Step(change, factor, decrement, max(1 - fall / surplus, 0.0), free_dimensions)


@routine
def inflation_of(surplus: float, free_dimensions: float) -> float:
    """Return how many times a residual is what noise alone leaves, beyond what chance allows."""
    return float(max(surplus / free_dimensions - CHANCE_SIGMAS / np.sqrt(free_dimensions), 1.0))


@scalar_routine
def _pooled_inflation(system: System, left: float, free_dimensions: float) -> float:
    """Return the sources' mean inflation, weighted as the information on the coupling is."""
    total = strength = 1e-300
    for k in range(len(system.surplus)):
        total += system.strengths[k] * inflation_of(left * system.surplus[k], free_dimensions)
        strength += system.strengths[k]
    return total / strength


@routine
def _moved(aperture: Aperture, freedom: Freedom, model: Model, change: Real) -> Model:
    sources = moved_sources(aperture, model.sources, change)
    if len(freedom.mean) == 0:
        return Model(sources, model.correlated, model.coefficients, model.coupling)
    coefficients, first = model.coefficients.copy(), len(change) - len(freedom.mean)
    for b in range(len(coefficients)):
        coefficients[b] += complex(change[first + 2 * b], change[first + 2 * b + 1])
    return Model(sources, model.correlated, coefficients, coupling_of(freedom.matrices, freedom.inverted, coefficients))


@scalar_routine
def _longest_turn_rad(system: System, change: Real) -> float:
    longest = 0.0
    for p in range(len(system.rates)):
        longest = max(longest, abs(change[p]) * system.rates[p])
    return longest


@scalar_routine
def _step_error(window: Window, fit: Fit, system: System, change: Real) -> float:
    """Return roughly the share of its decrement that a step will miss by, because the cost is not quadratic."""
    error = 0.0
    for k in range(len(system.surplus)):
        column = fit.columns.first[k]
        noise_share = 1 / (1 + system.strengths[k] / (fit.noise * fit.leakage[column, column].real))
        error = max(error, noise_share * (noise_share + system.surplus[k] / window.snapshots))
    for p in range(len(system.rates), len(change)):
        error += 10 * change[p] ** 2  # The coupled gain, and so the power, changes several times as fast.
    return error + 3 * _longest_turn_rad(system, change) ** 2


@routine
def descend(window: Window, aperture: Aperture, freedom: Freedom, model: Model, least_error: float) -> Descent:
    """Step until what is left is far inside the error bars. The last step is not checked, so a warm fit takes one.

    `least_error` is the least share of that step that is taken to be wrong. At 1, the step itself must be negligible.
    """
    fit = evaluate(window, aperture, model)
    steps, damping, inflation, dimensions = 0, 0.0, 0.0, fit.split.noise_dimensions
    while True:
        system = linearise(window, aperture, freedom, model, fit)
        # Starting from all of the first residual holds the coupling back until the sources are in place.
        weight = inflation or _pooled_inflation(system, 1.0, float(dimensions))
        step = newton_step(system, dimensions, freedom, model.coefficients, weight, 0.0)
        inflation = _pooled_inflation(system, step.left, step.free_dimensions)
        steady = len(freedom.mean) == 0 or abs(inflation - weight) < 0.25 * weight
        if not steady:
            weight = inflation
            step = newton_step(system, dimensions, freedom, model.coefficients, weight, 0.0)
        error = _step_error(window, fit, system, step.change)
        missed = step.decrement * max(min(error, 0.2), least_error)
        if steady and error < 1 and missed <= SETTLED_SHARE * len(step.change) * inflation:
            weight = weight if len(freedom.mean) else inflation
            return Descent(
                _moved(aperture, freedom, model, step.change), model.coefficients, fit, system, step, weight, True
            )

        rounding = 2e-7 * window.snapshots * window.live / fit.noise  # Single precision blurs the cost by this much.
        improved, change = False, step.change
        while steps < MOST_STEPS and damping < 1e3 and (step.decrement > 0.01 or not steady) and not improved:
            if damping:
                change = newton_step(system, dimensions, freedom, model.coefficients, weight, damping).change
            if _longest_turn_rad(system, change) < 2 * LONGEST_STEP_RAD:
                trial = _moved(aperture, freedom, model, change)
                trial_fit = evaluate(window, aperture, trial)
                prior_rise = prior_cost(freedom, trial.coefficients) - prior_cost(freedom, model.coefficients)
                steps += 1
                if cost_rise(fit, trial_fit, window.snapshots) + weight * prior_rise < rounding:
                    model, fit, improved = trial, trial_fit, True
            damping = (damping / 10 if damping > 1e-3 else 0.0) if improved else max(6 * damping, 0.01)
        if not improved:
            stopped = Step(step.change, step.factor, step.decrement, 1.0, step.free_dimensions)
            weight = _pooled_inflation(system, 1.0, step.free_dimensions)
            return Descent(
                model, model.coefficients, fit, system, stopped, weight, step.decrement < CHANCE_SIGMAS**2 * weight
            )
