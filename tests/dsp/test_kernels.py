"""The cost, its derivatives and the descent, against the dense formulas. Routines run here as plain Python."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from doastream.dsp import Geometry
from doastream.dsp.imbsbl import records
from doastream.dsp.imbsbl.belief import HELD_STILL, Belief
from doastream.dsp.imbsbl.columns import columns_of, moved_sources, slopes_of
from doastream.dsp.imbsbl.derivatives import linearise
from doastream.dsp.imbsbl.descent import newton_step
from doastream.dsp.imbsbl.likelihood import cost_rise, evaluate, explained_responses, tempered_cost
from doastream.dsp.imbsbl.setup import setup_for
from doastream.dsp.imbsbl.solve import follow, solve
from doastream.dsp.imbsbl.window import LOADING, coupling_of, prepare
from doastream.dsp.options import Options
from doastream.dsp.results import CouplingKind
from tests.dsp import dense
from tests.dsp.scenes import gaussian

COUNT = 400
LINE, PANEL, DUAL = Geometry.line(16), Geometry.panel(4, 5, (0.5, 0.6)), Geometry.panel(3, 4, polarisations=2)
CIRCLE = Geometry.circle(12, 1.1)
SOLID = Geometry(np.indices((2, 3, 2)).reshape(3, -1).T * (0.45, 0.5, 0.4) + 0.1 * np.sin(np.arange(36)).reshape(-1, 3))
SPARSE = Geometry(np.outer([0, 1, 3, 6, 10, 14, 17, 19, 20, 25], [0, 0.5, 0]))
SPREAD = {"orders": 3, "spread": (0.6, 0.8, 0.0)}


class Layout(NamedTuple):
    geometry: Geometry
    first: dict = {}  # noqa: RUF012  How the first of two sources differs from a far point.
    taps: int = 0  # 0: the impedance model.
    correlated: bool = False
    uneven: bool = False  # The channels are weighted, and one is left out.


LAYOUTS = {
    "line": Layout(LINE, taps=3),
    "line, impedances": Layout(LINE),
    "line, correlated": Layout(LINE, taps=3, correlated=True),
    "line, near": Layout(LINE, {"curvature": 1 / 30}, taps=2),
    "line, two orders": Layout(LINE, {"orders": 2, "width": 0.01}, taps=2),
    "line, four orders, correlated": Layout(LINE, {"orders": 4}, taps=2, correlated=True),
    "line, uneven channels": Layout(LINE, taps=3, uneven=True),
    "sparse line": Layout(SPARSE),
    "panel": Layout(PANEL),
    "panel, near, uneven channels": Layout(PANEL, {"curvature": 1 / 25}, uneven=True),
    "panel, spread": Layout(PANEL, SPREAD),
    "two polarisations": Layout(DUAL),
    "two polarisations, correlated": Layout(DUAL, correlated=True),
    "two polarisations, spread": Layout(DUAL, SPREAD),
    "two polarisations in line": Layout(Geometry.panel(1, 8, polarisations=2)),
    "circle": Layout(CIRCLE),
    "circle, near": Layout(CIRCLE, {"curvature": 1 / 25}),
    "circle, raised source": Layout(CIRCLE, {"angles": 2, "direction": np.array([0.48, 0.64, 0.6])}),
    "solid": Layout(SOLID),
    "solid, near, correlated": Layout(SOLID, {"curvature": 1 / 25}, correlated=True),
}


class Problem:
    """One scene, as the dense model `truth` and as the kernels take it. Powers are in the window's units."""

    def __init__(self, layout):
        rng, geometry = np.random.default_rng(1), layout.geometry
        setup = setup_for(geometry.elements, Options(geometry=geometry))
        family = setup.models[CouplingKind.BANDED if layout.taps else CouplingKind.IMPEDANCE]
        count = layout.taps or len(family.prior_std)
        precision = np.diag(np.repeat(2 / family.prior_std[:count] ** 2, 2))
        self.aperture, self.belief = setup.aperture, Belief.fresh(family, count)
        self.freedom = records.Freedom(family.matrices(count), family.inverted, precision, np.zeros(2 * count))

        if layout.taps:
            matrices = dense.band_matrices(geometry.elements, count)
        elif geometry is SOLID:  # Its shapes are a choice, for which there is no formula to check.
            matrices = family.matrices(count).astype(complex)
        else:
            matrices = dense.impedance_matrices(
                geometry.positions, geometry.polarisations, geometry.positions[:, 2].any()
            )
        directions = {
            1: [(0.6, 0, 0.8), (-0.28, 0, 0.96)],
            2: [(0.6, 0.8, 0), (-0.96, 0.28, 0)] if geometry.is_level else [(0.36, 0.48, 0.8), (-0.6, 0, 0.8)],
            3: [(0.36, 0.48, -0.8), (-0.64, -0.48, 0.6)],
        }[geometry.shape]
        first, second = (dense.Source(np.array(each), setup.plain_angles) for each in directions)
        weights = rng.uniform(0.7, 1.4, geometry.elements) if layout.uneven else np.ones(geometry.elements)
        weights[3] *= not layout.uneven
        self.weighting = records.Weighting(weights, weights)
        self.truth = dense.Model(
            geometry.positions @ geometry.axes.T,
            geometry.polarisations,
            int(geometry.shape),
            (replace(first, **layout.first), second),
            layout.correlated,
            matrices,
            family.inverted,
            0.2 * gaussian(rng, count) / np.sqrt(count),
            weights,
        )

        free = self.truth.free_powers()
        mixing = gaussian(rng, len(free), 2 * len(free))
        powers = free * (mixing @ mixing.conj().T) / len(free)
        expected = self.truth.covariance(powers, 0.3)
        unit = expected.diagonal().real.mean()
        self.powers, self.noise, self.expected = powers / unit, 0.3 / unit, expected / unit
        snapshots = np.linalg.cholesky(expected) @ gaussian(rng, len(expected), COUNT)
        self.sample = snapshots @ snapshots.conj().T / np.mean(abs(snapshots) ** 2) / COUNT

    def scatter(self, covariance):
        weights = self.truth.weights
        whole = np.eye(len(weights), dtype=np.complex64)
        whole[np.ix_(weights > 0, weights > 0)] = covariance / np.outer(weights[weights > 0], weights[weights > 0])
        return np.tril(whole)

    def window(self, covariance):
        return prepare(self.scatter(covariance), self.weighting, float(COUNT))

    def model(self, of):
        sources = np.zeros(len(of.sources), records.SOURCE)
        sources["noise_colour"] = 1
        for row, source in zip(sources, of.sources, strict=True):
            row["u"], row["v"], row["w"] = source.direction
            row["spread_u"], row["spread_v"], row["spread_w"] = source.spread
            row["near"] = bool(source.curvature)
            for name in ("angles", "curvature", "orders", "width"):
                row[name] = getattr(source, name)
        coupling = coupling_of(self.freedom.matrices, self.freedom.inverted, of.coefficients)
        return records.Model(sources, of.correlated, of.coefficients, coupling)

    def dense_model(self, sources, coefficients):
        moved = (
            replace(source, direction=np.array([row["u"], row["v"], row["w"]]), curvature=row["curvature"])
            for source, row in zip(self.truth.sources, sources, strict=True)
        )
        return replace(self.truth, sources=tuple(moved), coefficients=coefficients)

    def fit(self, covariance, of):
        return evaluate(self.window(covariance), self.aperture, self.model(of))

    def system(self, covariance, of, fit):
        return linearise(self.window(covariance), self.aperture, self.freedom, self.model(of), fit)

    @functools.cached_property
    def nearby(self):
        return self.truth.moved(0.001 * np.cos(np.arange(self.truth.size)))

    @functools.cached_property
    def nearby_fit(self):
        return self.fit(self.sample, self.nearby)

    @functools.cached_property
    def nearby_system(self):
        return self.system(self.sample, self.nearby, self.nearby_fit)

    @functools.cached_property
    def true_information(self):
        """On the model's parameters, whatever the powers are."""
        joint = self.truth.information(COUNT, self.powers, self.noise)
        return dense.marginal(joint, np.arange(len(joint)) < self.truth.size)

    def nats_above_minimum(self, model, free=True):
        """Return how far one scoring step of the dense cost, the prior included, could still lower it."""
        fit = self.fit(self.sample, model)
        gradient = model.gradient(self.sample, COUNT, fit.powers, fit.noise)
        information, coupling = model.information(COUNT, fit.powers, fit.noise), slice(model.geometric, model.size)
        gradient[coupling] += self.freedom.precision @ model.coefficients.view(float)
        information[coupling, coupling] += self.freedom.precision
        kept = np.ones(len(gradient), bool)
        kept[coupling] = free
        return gradient[kept] @ np.linalg.solve(information[kept][:, kept], gradient[kept]) / 2


@pytest.fixture(scope="module", params=LAYOUTS)
def problem(request):
    return Problem(LAYOUTS[request.param])


def assert_same_information(found, expected, tolerance):
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    np.testing.assert_allclose(found / scale, expected / scale, atol=tolerance)


def test_the_columns_are_the_waves_from_each_source(problem):
    columns = columns_of(problem.aperture, problem.model(problem.truth).sources, problem.truth.correlated)

    np.testing.assert_allclose(columns.waves.T, problem.truth.waves(), atol=1e-10)
    np.testing.assert_array_equal(columns.group[:, None] == columns.group, problem.truth.free_powers())


def test_the_slopes_are_those_of_the_waves(problem):
    bare = replace(problem.truth, coefficients=0 * problem.truth.coefficients, weights=1 + 0 * problem.truth.weights)
    sources, expected = problem.model(bare).sources, bare.slopes[: bare.geometric]

    slopes = slopes_of(problem.aperture, sources, columns_of(problem.aperture, sources, False))

    found = np.zeros_like(expected)
    found[slopes.parameter, :, slopes.column] = slopes.rows
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_step_moves_each_source_along_its_own_parameters(problem):
    step = 1e-5 * np.cos(np.arange(problem.truth.size))

    moved = moved_sources(problem.aperture, problem.model(problem.truth).sources, step)

    for name in ("u", "v", "w", "curvature"):
        np.testing.assert_allclose(moved[name], problem.model(problem.truth.moved(step)).sources[name], atol=1e-9)


def test_an_exact_covariance_gives_back_its_powers_and_noise(problem):
    fit = problem.fit(problem.expected, problem.truth)

    assert fit.noise == pytest.approx(problem.noise, rel=1e-4)
    np.testing.assert_allclose(fit.powers, problem.powers, atol=1e-4)


def test_the_powers_minimise_the_cost_of_a_sample(problem):
    model, fit = problem.nearby, problem.nearby_fit

    gradient = model.gradient(problem.sample, COUNT, fit.powers, fit.noise)[model.size :]
    information = model.information(COUNT, fit.powers, fit.noise)[model.size :, model.size :]

    assert gradient @ np.linalg.solve(information, gradient) / 2 < 0.01  # In nats.
    assert not fit.powers[~model.free_powers()].any()


def test_the_cost_is_the_negative_log_likelihood(problem):
    before, after = problem.nearby_fit, problem.fit(problem.sample, problem.truth)
    loaded = (1 - LOADING) * problem.sample + LOADING * np.eye(len(problem.sample))
    cost_before = problem.nearby.cost(loaded, COUNT, before.powers, before.noise)
    cost_after = problem.truth.cost(loaded, COUNT, after.powers, after.noise)

    untempered = tempered_cost(problem.window(problem.sample), before, np.inf, 1)

    assert untempered == pytest.approx(cost_before, abs=0.02)  # In nats, of thousands.
    assert cost_rise(before, after, COUNT) == pytest.approx(cost_after - cost_before, abs=0.02, rel=0.01)


def test_what_is_explained_is_the_regression_on_the_waveforms(problem):
    responses, sample = problem.nearby.responses, problem.sample
    across = sample @ responses

    explained = explained_responses(problem.nearby_fit.split)[:, problem.truth.weights > 0].T

    expected = across @ np.linalg.solve(responses.conj().T @ across, across.conj().T)
    np.testing.assert_allclose(explained @ explained.conj().T, expected, atol=1e-4)


def test_the_gradient_is_the_slope_of_the_cost(problem):
    model, fit = problem.nearby, problem.nearby_fit

    def cost(step):
        return model.moved(step).cost(problem.sample, COUNT, fit.powers, fit.noise)

    expected = np.array([cost(step) - cost(-step) for step in 1e-6 * np.eye(model.size)]) / 2e-6

    deviations = np.sqrt(problem.true_information.diagonal())  # Of the gradient, from one sample to the next.
    np.testing.assert_allclose(problem.nearby_system.gradient / deviations, expected / deviations, atol=1e-3)


def test_the_information_is_fishers_whatever_the_powers_are(problem):
    truth = problem.truth

    found = problem.system(problem.expected, truth, problem.fit(problem.expected, truth)).information

    if any(source.orders > 1 for source in truth.sources):
        assert_same_information(found, problem.true_information, 1e-3)
    else:  # Points leave out what their being uncorrelated says, so that their error bars err on the wide side.
        assert_same_information(found, truth.information_outside_span(COUNT, problem.powers, problem.noise), 1e-3)
        assert (found.diagonal() < 1.001 * problem.true_information.diagonal()).all()


@pytest.mark.parametrize("inflation", [1.0, 7.0])
def test_a_step_solves_the_normal_equations_with_the_prior_weighted_by_the_misfit(problem, inflation):
    system, model = problem.nearby_system, problem.nearby
    prior = np.pad(inflation * problem.freedom.precision, (model.geometric, 0))
    gradient = system.gradient + prior[:, model.geometric :] @ model.coefficients.view(float)

    step = newton_step(system, 10, problem.freedom, model.coefficients, inflation, 0.0)

    error = step.change + np.linalg.solve(system.information + prior, gradient)
    assert error @ (system.information + prior) @ error < 1e-3 * step.decrement
    assert step.decrement == pytest.approx(-gradient @ step.change)
    assert_same_information(np.linalg.inv(step.factor.T @ step.factor), system.information + prior, 0.01)


def test_the_compiled_solve_ends_at_the_minimum_with_the_error_bars_of_the_posterior(problem):
    start = replace(problem.nearby.moved(np.full(problem.truth.size, 0.003)), coefficients=problem.belief.coefficients)

    solution = solve(problem.window(problem.sample), problem.aperture, problem.freedom, problem.model(start))

    found = problem.dense_model(solution.sources, solution.coefficients)
    assert solution.summary["converged"]
    assert problem.nats_above_minimum(found) < 0.01 * found.size  # Chance alone moves the cost by 0.5 for each.
    fit = problem.fit(problem.sample, found)
    joint = found.information(COUNT, fit.powers, fit.noise)
    joint[found.geometric : found.size, found.geometric : found.size] += problem.freedom.precision
    variances, wander = solution.sources["variances"], solution.sources["width"][:, None] ** 2 / COUNT
    stated = (variances - wander)[variances > 0]  # The centre of a spread also wanders by chance.
    np.testing.assert_allclose(np.sqrt(stated), np.sqrt(np.linalg.inv(joint).diagonal()[: found.geometric]), rtol=0.1)


def test_the_compiled_solve_is_its_python_source(problem):
    arguments = problem.window(problem.sample), problem.aperture, HELD_STILL, problem.model(problem.nearby)

    compiled, interpreted = solve(*arguments), getattr(solve, "py_func", solve)(*arguments)

    for table in ("sources", "bearings", "summary"):
        for name in getattr(compiled, table).dtype.names:
            found, expected = getattr(compiled, table)[name], getattr(interpreted, table)[name]
            if not name.endswith("_cell"):  # Cells that mirror each other can tie.
                np.testing.assert_allclose(
                    found, expected, rtol=2e-3, atol=2e-3 * (table == "summary") + 1e-6, err_msg=name
                )


def test_a_warm_window_ends_at_the_minimum_for_the_coupling_that_is_held(problem):
    start = replace(problem.nearby, coefficients=problem.truth.coefficients)
    sources, bearings = np.empty(2, records.SOURCE), np.empty(2, records.BEARING)
    limits = records.Limits(np.inf, np.inf, np.inf, 0.0, np.inf, 0.0, np.inf)
    data = problem.scatter(problem.sample), problem.weighting, float(COUNT), problem.aperture

    shown, *_ = follow(*data, problem.model(start), limits, sources, bearings)

    assert shown == 2
    assert problem.nats_above_minimum(problem.dense_model(sources, start.coefficients), False) < 0.01 * start.geometric
