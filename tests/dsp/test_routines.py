"""The estimator's small parts, each against NumPy, SciPy or its definition."""

import numpy as np
import pytest
import scipy.stats

from doastream.dsp import Geometry
from doastream.dsp.coupling import Banded, Impedance
from doastream.dsp.imbsbl import linalg
from doastream.dsp.imbsbl.belief import Belief
from doastream.dsp.imbsbl.likelihood import explained_responses, split_along
from doastream.dsp.imbsbl.powers import best_powers
from doastream.dsp.imbsbl.records import Weighting
from doastream.dsp.imbsbl.scan import beam_powers
from doastream.dsp.imbsbl.setup import setup_for
from doastream.dsp.imbsbl.support import channel_noises, tail_nats
from doastream.dsp.imbsbl.window import coupling_of, multiply, prepare
from doastream.dsp.options import Options
from tests.dsp import dense
from tests.dsp.arrays import scattered, staggered
from tests.dsp.scenes import gaussian

CUBE = np.indices((3, 4, 2)).reshape(3, -1).T * (0.4, 0.5, 0.45)
ON_A_LATTICE = {
    "pair": Geometry.line(2),
    "line": Geometry.line(37, 0.4),
    "wide line": Geometry.line(9, 1.3),
    "sparse line": Geometry(np.outer([7, 0, 1, 3, 12], [0, 0.5, 0])),
    "panel": Geometry.panel(3, 7, (0.5, 0.7)),
    "two polarisations": Geometry.panel(4, 5, polarisations=2),
    "staggered": staggered(0.6, 0.5),
    "solid": Geometry(CUBE),
}
SCANNED = ON_A_LATTICE | {
    "small circle": Geometry.circle(5, 0.34),
    "circle": Geometry.circle(16, 2),
    "line, scattered": scattered(20, 0, 9, 0),
    "flat, scattered": scattered(20, 4, 4, 0),
    "solid, scattered": scattered(20, 2, 2, 2),
}
COUPLINGS = {
    "banded": Banded(Geometry.line(16)),
    "line": Impedance(Geometry.line(9)),
    "circle": Impedance(Geometry.circle(5, 0.34)),
    "panel": Impedance(Geometry.panel(3, 4, (0.5, 0.7))),
    "two polarisations": Impedance(Geometry.panel(3, 3, polarisations=2)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def scatter(rng, elements):
    samples = gaussian(rng, elements, 3 * elements)
    return samples @ samples.conj().T


def window_of(matrix, weights):
    return prepare(np.tril(matrix).astype(np.complex64), Weighting(weights, weights), 1000.0)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_small_products_and_factors_are_numpys(rng, size):
    left, right, square = gaussian(rng, size, 9), gaussian(rng, 3, 9), scatter(rng, size)
    basis = left.copy()

    mixing = linalg.orthonormalise(basis)

    np.testing.assert_allclose(linalg.inner(left, right), left.conj() @ right.T)
    np.testing.assert_allclose(linalg.combine(left, square).T, left.T @ square)
    np.testing.assert_allclose(linalg.product(square, mixing), square @ mixing)
    np.testing.assert_allclose(linalg.adjoint(left), left.conj().T)
    np.testing.assert_allclose(linalg.whitener(square), np.linalg.inv(np.linalg.cholesky(square)), atol=1e-12)
    np.testing.assert_allclose(basis.conj() @ basis.T, np.eye(size), atol=1e-12)
    np.testing.assert_allclose(basis.T, left.T @ np.triu(mixing))


def test_a_repeated_row_leaves_the_factors_finite(rng):
    rows = gaussian(rng, 2, 6)[[0, 1, 0]]

    assert np.isfinite(linalg.whitener(rows @ rows.conj().T)).all()
    assert np.isfinite(linalg.orthonormalise(rows)).all()
    assert np.linalg.norm(rows[2]) < 1e-3


@pytest.mark.parametrize("elements", [2, 16, 17, 50])
def test_a_window_is_the_weighted_lower_triangle_at_a_mean_power_of_one(rng, elements):
    matrix, weights = 1e6 * scatter(rng, elements), rng.uniform(0.5, 2, elements) * (np.arange(elements) != 5)
    weighted = matrix * np.outer(weights, weights)
    spoilt = np.where(np.tri(elements), matrix, np.nan).astype(np.complex64)

    window = prepare(spoilt, Weighting(weights, weights), 10.0)

    assert window.live == np.count_nonzero(weights)
    assert window.unit == pytest.approx(weighted.trace().real / window.live)
    np.testing.assert_allclose(window.covariance, weighted / window.unit, atol=1e-5)


@pytest.mark.parametrize(("elements", "count"), [(3, 1), (4, 1), (7, 3), (16, 4), (50, 15)])
def test_band_storage_multiplies_as_the_full_matrix(rng, elements, count):
    taps, vectors = gaussian(rng, count), gaussian(rng, 3, elements)
    full = np.eye(elements) + np.tensordot(taps, dense.band_matrices(elements, count), 1)
    model = Banded(Geometry.line(elements))

    stored = coupling_of(model.matrices(count), False, taps)

    assert stored.shape == (elements, 2 * count + 1)
    np.testing.assert_allclose(multiply(stored, vectors).T, full @ vectors.T, atol=1e-5)
    np.testing.assert_allclose(model.matrix(taps), full)


@pytest.mark.parametrize(("name", "count"), [("line", 4), ("circle", 4), ("panel", 12), ("two polarisations", 33)])
def test_the_impedance_model_is_the_inverse_of_outgoing_waves(rng, name, count):
    model, coefficients = COUPLINGS[name], 0.05 * gaussian(rng, count)
    positions = model.geometry.positions
    matrices = dense.impedance_matrices(positions, model.geometry.polarisations, positions[:, 2].any())
    expected = np.linalg.inv(np.eye(len(positions)) + np.tensordot(coefficients, matrices, 1))

    assert len(model.prior_std) == count
    np.testing.assert_allclose(model.matrix(coefficients), expected, atol=1e-5)
    np.testing.assert_allclose(coupling_of(model.matrices(count), True, coefficients), expected, atol=1e-5)


@pytest.mark.parametrize("name", COUPLINGS)
def test_the_error_bars_of_the_taps_follow_from_their_slopes(rng, name):
    model = COUPLINGS[name]
    count = len(model.prior_std)
    coefficients, precision = 0.05 * gaussian(rng, count), scatter(rng, 2 * count).real.copy()
    steps = 1e-3 * np.eye(2 * count).view(complex)
    slopes = np.array([np.subtract(*(model.neighbour_taps(coefficients + s * d)[0] for s in (1, -1))) for d in steps])

    taps, std = Belief.fresh(model, count).taps_at(coefficients, precision)

    assert taps[0] == 1
    expected = np.sqrt((slopes.conj() * np.linalg.solve(precision, slopes)).real.sum(axis=0)) / 2e-3
    np.testing.assert_allclose(std, expected, rtol=1e-3, atol=1e-6)


def test_nested_evidences_are_the_marginal_likelihoods_of_a_linear_model(rng):
    belief = Belief.fresh(COUPLINGS["banded"], 3)
    design, data = rng.normal(size=(20, len(belief.own_precision))), rng.normal(size=20)
    parts = (design / np.sqrt(belief.own_precision)).T
    marginals = [
        scipy.stats.multivariate_normal.logpdf(data, cov=np.eye(20) + parts[:size].T @ parts[:size])
        for size in range(0, len(parts) + 1, 2)
    ]

    evidences = belief.evidences(design.T @ design, design.T @ data)

    np.testing.assert_allclose(evidences, np.subtract(marginals, marginals[0]), atol=1e-9)


@pytest.mark.parametrize("name", ON_A_LATTICE)
def test_the_scan_is_the_quadratic_form(rng, name):
    geometry = ON_A_LATTICE[name]
    elements, aperture = geometry.elements, setup_for(geometry.elements, Options(geometry=geometry)).aperture
    weights, vectors = rng.uniform(0.5, 2, elements) * (np.arange(elements) != 4), gaussian(rng, 2, elements)
    window = window_of(scatter(rng, elements), weights)
    matrix = 0.7 * window.covariance - vectors.T @ vectors.conj()
    waves = weights[:, None] * dense.wave(geometry.positions @ geometry.axes.T, aperture.cells[:3])
    ports = [waves * (geometry.polarisations == each)[:, None] for each in (0, 1)]
    expected = sum((port.conj() * (matrix @ port)).real.sum(axis=0) for port in ports)

    np.testing.assert_allclose(
        beam_powers(window, aperture, 0.7, vectors, -1.0), expected, atol=1e-5 * abs(expected).max()
    )


@pytest.mark.parametrize("name", SCANNED)
def test_the_scans_highest_cell_holds_most_of_a_wave_from_anywhere(rng, name):
    geometry = SCANNED[name]
    aperture, places = setup_for(geometry.elements, Options(geometry=geometry)).aperture, geometry.positions
    for direction in dense.unit(rng.uniform(-180, 180, 20), rng.uniform(-60, 60, 20) * (rng.random(20) < 0.5)):
        wave = dense.wave(places, direction)
        window = window_of(np.outer(wave, wave.conj()), np.ones(len(wave)))

        cell = beam_powers(window, aperture, 1.0, np.empty((0, len(wave)), complex), 1.0).argmax()

        assert abs(np.vdot(dense.wave(places @ geometry.axes.T, aperture.cells[:3, cell]), wave)) > 0.8 * len(wave)


@pytest.mark.parametrize("count", [1, 4, 100, 5000])
@pytest.mark.parametrize("dimensions", [1, 3, 62, 1000])
@pytest.mark.parametrize("nats", [7, 15, 30])
def test_the_tail_is_that_of_the_f_distribution(count, dimensions, nats):
    level = scipy.stats.f.isf(np.exp(-nats), 2 * count, 2 * count * dimensions)

    exact = -scipy.stats.f.logsf(level, 2 * count, 2 * count * dimensions)

    assert tail_nats(level, count, dimensions) == pytest.approx(exact, abs=0.5)


def test_a_power_that_would_be_negative_leaves_a_valid_covariance(rng):
    leakage = np.linalg.inv(scatter(rng, 3))
    direction = gaussian(rng, 3, 1)
    waveforms = 0.5 * leakage + direction @ direction.conj().T

    powers, precision, _ = best_powers(waveforms, leakage, 1.0, np.zeros(3, np.int64), 100.0)

    assert np.linalg.eigvalsh(powers).min() > 0
    np.testing.assert_allclose(precision @ (powers + leakage), np.eye(3), atol=1e-9)
    np.testing.assert_allclose(powers, direction @ direction.conj().T, atol=np.abs(leakage).max())


def test_each_channels_noise_is_measured_beside_a_strong_source(rng):
    noises, wave = rng.uniform(0.7, 1.4, 40), np.exp(2j * np.pi * rng.random((1, 40)))
    window = window_of(100 * wave.T @ wave.conj() + np.diag(noises), np.ones(40))

    split = split_along(window, wave)

    found = channel_noises(window, split.basis, explained_responses(split))
    np.testing.assert_allclose(found * window.unit, noises, rtol=0.02)
