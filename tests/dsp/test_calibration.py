import numpy as np
import pytest
from scipy.linalg import toeplitz

from doastream.dsp.calibration import coupling_of, fit_channels, hear, refit_phases
from doastream.dsp.geometry import Geometry
from doastream.dsp.simulation import paper_coupling
from doastream.dsp.simulation.dipoles import dipole_coupling

ANGLES_DEG = [-50, -25, 0, 20, 45]


def gaussian(rng, *shape):
    return rng.normal(size=(*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


def waves(elements, angles_deg):
    return np.exp(-1j * np.pi * np.outer(np.arange(elements), np.sin(np.radians(angles_deg))))


def heard(rng, response, count=2000, noise=0.1):
    snapshots = response[:, None] * gaussian(rng, count) + noise * gaussian(rng, len(response), count)
    return hear(np.tril(snapshots @ snapshots.conj().T), count)


def random_gains(rng, elements):
    gains = 10 ** (rng.uniform(-2, 2, elements) / 20) * np.exp(2j * np.pi * rng.random(elements))
    return gains / np.median(abs(gains)) / np.exp(1j * np.angle(gains[0]))


@pytest.mark.parametrize(("elements", "taps"), [(4, 1), (16, 1), (16, 3), (64, 5)])
@pytest.mark.parametrize("seed", range(2))
def test_gains_and_coupling_are_found_together(seed, elements, taps):
    rng = np.random.default_rng(seed)
    gains, coupling, uncoupled = random_gains(rng, elements), paper_coupling(rng)[:taps], waves(elements, ANGLES_DEG)
    row = np.pad(coupling, (0, elements - taps))
    fit = fit_channels([heard(rng, gains * column) for column in (toeplitz(row, row) @ uncoupled).T], uncoupled)
    np.testing.assert_allclose(fit.gains, gains, atol=0.015)
    assert len(fit.coupling) == taps
    assert np.all(abs(fit.coupling - coupling) <= 3 * fit.coupling_std)
    assert fit.residual < 2 * fit.expected_residual < 1e-3


def test_unequal_noise_does_not_bias_the_gains():
    response, noise = np.array([1, 1j, -0.8, 1.2]), np.diag([0.1, 2, 0.5, 0.2])
    found = hear(np.outer(response, response.conj()) + noise, 1e6).response
    np.testing.assert_allclose(found / found[0], response, atol=1e-3)


def test_a_dead_first_channel_is_named_and_spoils_no_other():
    rng = np.random.default_rng(0)
    gains = random_gains(rng, 8) * (np.arange(8) != 0)
    fit = fit_channels([heard(rng, gains)], np.ones((8, 1), complex))
    assert (np.flatnonzero(fit.dead).tolist(), fit.gains[0]) == ([0], 1)
    np.testing.assert_allclose(fit.gains[1:] / fit.gains[1], gains[1:] / gains[1], atol=0.015)


def test_new_phases_are_found_and_new_levels_show_in_the_residual():
    rng = np.random.default_rng(0)
    expected, turns = random_gains(rng, 8), np.r_[0, rng.uniform(-1.5, 1.5, 7)]
    found, residual = refit_phases(heard(rng, expected * np.exp(1j * turns)), expected)
    np.testing.assert_allclose(np.exp(1j * (found - found[0])), np.exp(1j * turns), atol=0.015)
    assert residual < 1e-4 < 0.05 < refit_phases(heard(rng, expected * np.repeat([1, 2], 4)), expected)[1]


@pytest.mark.parametrize(
    ("levels", "words"), [([0, 0], "too weak"), ([0.02, 0], "too weak"), ([3, 2], "second signal")]
)
def test_a_poor_reference_is_refused(levels, words):
    rng = np.random.default_rng(0)
    snapshots = waves(16, [10, -30]) * levels @ gaussian(rng, 2, 2000) + gaussian(rng, 16, 2000)
    with pytest.raises(ValueError, match=words):
        hear(snapshots @ snapshots.conj().T, 2000)


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize(
    "geometry",
    [Geometry.line(8), Geometry.circle(5, 0.34), Geometry.panel(4, 4), Geometry.panel(2, 4, (0.5, 0.7), 2)],
    ids=str,
)
def test_any_array_of_dipoles_is_calibrated_for_directions_that_no_reference_had(geometry, coupled):
    rng, elements = np.random.default_rng(0), geometry.elements
    true = random_gains(rng, elements)[:, None] * (dipole_coupling(geometry) if coupled else np.eye(elements))
    elevations_deg = 0 if geometry.spacing else rng.uniform(0, 30, 8)
    uncoupled = geometry.steering(np.linspace(-55, 50, 8), elevations_deg)
    arriving = np.sum(
        uncoupled.reshape(elements, 8, -1) * np.exp(2j * rng.random((8, geometry.polarisation_count))), axis=2
    )

    fit = fit_channels([heard(rng, column) for column in (true @ arriving).T], uncoupled, geometry=geometry)

    assert (fit.model == "impedance", len(fit.coupling) > 1) == (coupled, coupled)
    unseen = geometry.steering(13.0, 0 if geometry.spacing else 17).reshape(elements, -1)
    learned = fit.gains[:, None] * coupling_of(geometry, fit.model, fit.coupling) @ unseen
    left = true @ unseen - learned @ np.linalg.pinv(learned) @ true @ unseen
    assert np.linalg.norm(left) < 0.02 * np.linalg.norm(true @ unseen)


def test_references_that_reach_one_polarisation_are_refused():
    rng, geometry = np.random.default_rng(0), Geometry.panel(2, 2, polarisations=2)
    uncoupled = geometry.steering([-20, 30])
    with pytest.raises(ValueError, match="both polarisations"):
        fit_channels([heard(rng, column) for column in uncoupled[:, :, 0].T], uncoupled, geometry=geometry)
