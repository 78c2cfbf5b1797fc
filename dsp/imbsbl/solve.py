"""The two large kernels, which take a model to its nearest minimum: `solve` for a search, `follow` when warm."""

from typing import Any

import numpy as np

from doastream.dsp.array import Complex, Complex64, Real
from doastream.dsp.compiled import announce, kernel, routine, scalar_routine
from doastream.dsp.imbsbl.bearings import write_bearings, write_errors
from doastream.dsp.imbsbl.derivatives import System
from doastream.dsp.imbsbl.descent import ANYWHERE, Descent, descend, part, prior_cost
from doastream.dsp.imbsbl.likelihood import explained_responses, has_innovation, tempered_cost
from doastream.dsp.imbsbl.linalg import whitener
from doastream.dsp.imbsbl.records import (
    BEARING,
    SUMMARY,
    Aperture,
    Freedom,
    Limits,
    Model,
    Solution,
    Table,
    Weighting,
    Window,
)
from doastream.dsp.imbsbl.support import best_echo, correlation, unevenness, write_peak, write_supports
from doastream.dsp.imbsbl.tuning import AMPLE_SUPPORT, SURPRISE_FACTOR, WARM_STEP_ERROR
from doastream.dsp.imbsbl.window import prepare


@kernel
def solve(window: Window, aperture: Aperture, freedom: Freedom, model: Model) -> Solution:
    """Fit a model closely enough for its evidence to be compared with another's."""
    descent, summaries = descend(window, aperture, freedom, model, 1.0), np.zeros(1, SUMMARY)
    fit, summary, final = descent.fit, summaries[0], descent.model
    sources, bearings = final.sources.copy(), np.empty(len(final.sources), BEARING)
    explained = explained_responses(fit.split)
    write_supports(sources, fit, window.snapshots, window.live, np.inf)
    write_peak(summary, window, aperture, final.coupling, fit.split, explained, 0.0)
    shown = _summarise(sources, bearings, summary, window, aperture, descent, len(freedom.matrices) == 0)

    angles = min(aperture.constants[0]["dimensions"], 2)
    summary["cost"] = tempered_cost(window, fit, descent.step.free_dimensions, angles) + _occam_cost(freedom, descent)
    variance, by_chance = unevenness(window, fit.split.basis, explained)
    summary["uneven_sigmas"] = (variance / by_chance - 1) * np.sqrt(fit.split.noise_dimensions / 2)
    if summary["excess_sigmas"] > 1 and has_innovation(fit.split, window.snapshots):
        summary["echo_cell"], summary["echo_support"] = best_echo(
            window, aperture, final.coupling, fit.split, fit.noise
        )
    information, information_mean = _coupling_information(descent.system, descent.linearised_at)
    return Solution(
        sources,
        final.coefficients,
        final.coupling,
        bearings[:shown],
        information,
        information_mean,
        fit.split.basis,
        explained,
        summaries,
    )


@kernel
def follow(
    scatter: Complex64,
    weighting: Weighting,
    count: float,
    aperture: Aperture,
    model: Model,
    limits: Limits,
    sources: Table,
    bearings: Table,
) -> tuple[int, float, float, float]:
    """Refine the last window's model on this one, with the coupling held still, and fill in `sources` and `bearings`.

    Return how many bearings there are, or -1 if the window calls for a review, and then the summary's `noise_power`,
    `misfit` and `moved_sigmas`. It is one call, because each call from Python costs a third of a small fit.
    """
    window = prepare(scatter, weighting, count)
    if not 1e-25 < window.unit < 1e35:
        return -1, 0.0, 0.0, 0.0
    held_still = Freedom(np.empty((0, 1, 1), np.complex64), False, np.empty((0, 0)), np.empty(0))
    descent, summaries = descend(window, aperture, held_still, model, WARM_STEP_ERROR), np.zeros(1, SUMMARY)
    for k in range(len(sources)):
        sources[k] = descent.model.sources[k]
    fit, summary = descent.fit, summaries[0]
    write_supports(sources, fit, count, window.live, AMPLE_SUPPORT)
    write_peak(
        summary, window, aperture, model.coupling, fit.split, explained_responses(fit.split), limits.peak_support
    )
    shown = _summarise(sources, bearings, summary, window, aperture, descent, True)
    dismissed_level = min(limits.peak_level, limits.peak_share * summary["least_level"])
    usual = (
        summary["converged"]
        and not (summary["peak_support"] > limits.peak_support and summary["peak_level"] > dismissed_level)
        and summary["least_support"] > limits.least_support
        and (summary["inflation"] < SURPRISE_FACTOR or summary["misfit"] < limits.misfit)
        and limits.least_correlation <= summary["correlation_support"] <= limits.most_correlation
    )
    # A record does not keep its array alive, so the array is read last.
    return shown if usual else -1, summary["noise_power"], summary["misfit"], summaries[0]["moved_sigmas"]


announce("Compiling the estimator. This takes up to a minute, and only the first time.", solve, follow)


@scalar_routine
def _summarise(
    sources: Table,
    bearings: Table,
    summary: Any,
    window: Window,
    aperture: Aperture,
    descent: Descent,
    held_still: bool,
) -> int:
    """Fill in the sources' errors, the bearings and the summary, and return how many sources are reported."""
    fit, system, step = descent.fit, descent.system, descent.step
    write_errors(sources, window, aperture, descent, held_still)
    summary["noise"], summary["inflation"], summary["converged"] = fit.noise, descent.inflation, descent.converged
    summary["least_support"] = summary["least_level"] = np.inf
    surplus, strength = 0.0, 1e-300
    for k in range(len(sources)):
        source = sources[k]
        surplus += step.left * system.surplus[k] - step.free_dimensions
        strength += system.strengths[k]
        summary["misfit"] += source["misfit"] * system.strengths[k]
        moved = np.hypot(source["u"] - source["anchor_u"], source["v"] - source["anchor_v"]) / source["direction_std"]
        summary["moved_sigmas"] = max(summary["moved_sigmas"], moved)
        summary["least_support"] = min(summary["least_support"], source["support"])
        summary["least_level"] = min(summary["least_level"], source["level"])
        for other in range(k):
            support = correlation(window, fit, k, other, aperture.constants[0]["polarisations"])[0]
            summary["correlation_support"] = max(summary["correlation_support"], support)
    summary["misfit"] /= strength
    summary["free_dimensions"] = max(len(sources), 1) * step.free_dimensions
    summary["excess_sigmas"] = surplus / np.sqrt(summary["free_dimensions"])

    mean_noise = 0.0
    for m in range(len(window.weights)):
        if window.weights[m] > 0:
            mean_noise += fit.noise / window.weights[m] ** 2 / window.live
    summary["noise_power"] = fit.noise * window.noise_unit
    return write_bearings(bearings, window, aperture, descent, sources, mean_noise)


@routine
def _occam_cost(freedom: Freedom, descent: Descent) -> float:
    """Return what the coupling's prior costs at the fit, and what Laplace's method charges for narrowing it."""
    cost, first = prior_cost(freedom, descent.linearised_at), descent.system.first[-1]
    prior = whitener(freedom.precision)
    for i in range(len(prior)):
        cost += np.log(prior[i, i] / (descent.step.factor[first + i, first + i] * np.sqrt(descent.inflation)))
    return cost


@routine
def _coupling_information(system: System, coefficients: Complex) -> tuple[Real, Real]:
    """Return what this window alone says of the coupling, with the sources' parameters marginalised out."""
    first, size = system.first[-1], len(system.gradient)
    joint, gradient = system.information.copy(), system.gradient.copy()
    for p in range(first if size > first else 0):
        pivot = abs(joint[p, p]) + 1e-9 * abs(system.information[p, p]) + ANYWHERE * system.rates[p] ** 2
        for i in range(p + 1, size):
            factor = joint[i, p] / pivot
            gradient[i] -= factor * gradient[p]
            for j in range(size):
                joint[i, j] -= factor * joint[p, j]
    information, information_mean = np.empty((size - first, size - first)), np.empty(size - first)
    for i in range(size - first):
        information_mean[i] = -gradient[first + i]
        for j in range(size - first):
            information[i, j] = joint[first + i, first + j]
            information_mean[i] += information[i, j] * part(coefficients, j)
    return information, information_mean
