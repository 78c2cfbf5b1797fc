"""The bound and the rival methods on arrays of any shape, and the flags that the rivals give each source."""

import numpy as np
import pytest

from doastream.dsp.array import coupling_matrix, steering
from doastream.dsp.bound import cramer_rao_bound_deg
from doastream.dsp.coupling import Impedance
from doastream.dsp.flags import Flag
from doastream.dsp.geometry import Geometry, direction_of
from doastream.dsp.methods import METHODS, estimate_with
from doastream.dsp.options import Options
from tests.dsp.test_methods import receive, run

PANEL, DUAL, CIRCLE = Geometry.panel(4, 6), Geometry.panel(3, 4, (0.5, 0.6), 2), Geometry.circle(9, 0.7)
SOLID = Geometry(np.random.default_rng(0).uniform(-0.8, 0.8, (12, 3)))
SPARSE = Geometry(np.outer([0, 1, 4, 6, 10, 13], [0, 0.5, 0]))


def waves(geometry, angles_deg, elevations_deg, ratios=(0.5j, -2)):
    """Plane waves, whose second polarisation has `ratios` times the amplitude of the first."""
    plain = np.exp(2j * np.pi * geometry.positions @ direction_of(angles_deg, elevations_deg).T)
    ports = np.where(geometry.polarisations[:, None], np.array(ratios)[: plain.shape[1]], 1)
    return plain * ports / np.sqrt(np.mean(abs(ports) ** 2, axis=0))


@pytest.mark.parametrize(
    ("geometry", "coupling_known"), [(CIRCLE, False), (CIRCLE, True), (PANEL, False), (DUAL, True)]
)
def test_the_bound_matches_the_slepian_bangs_formula(geometry, coupling_known):
    model = Impedance(geometry)
    coefficients = 0.1 * np.random.default_rng(0).normal(size=2 * len(model.prior_std))

    def covariance(p):
        responses = model.matrix(p[13:].view(complex)) @ waves(geometry, p[:2], p[2:4], p[9:13].view(complex))
        sources = np.array([[p[4], p[6] + 1j * p[7]], [p[6] - 1j * p[7], p[5]]])
        return responses @ sources @ responses.conj().T + p[8] * np.eye(geometry.elements)

    truth = np.array([-31, 24, 35, 12, 10**0.5, 1, 0, 0, 1, 0, 0.5, -2, 0, *coefficients])
    free = [*range(13 if geometry is DUAL else 9), *range(13, 13 if coupling_known else len(truth))]
    nudges = 1e-5 * np.eye(len(truth))[free]
    slopes = [np.linalg.solve(covariance(truth), covariance(truth + d) - covariance(truth - d)) / 2e-5 for d in nudges]
    information = 100 * np.einsum("aij,bji->ab", slopes, slopes).real

    bounds_deg = cramer_rao_bound_deg(
        geometry,
        truth[:2],
        [5, 0],
        100,
        elevations_deg=truth[2:4],
        port_amplitudes=[[1, 0.5j], [1, -2]],
        coupling=model.matrix(coefficients.view(complex)),
        coupling_known=coupling_known,
    )

    np.testing.assert_allclose(bounds_deg.ravel(), np.sqrt(np.diag(np.linalg.inv(information))[:4]), rtol=1e-3)


def test_a_level_array_bounds_the_azimuth_alone_on_its_horizon():
    (azimuth_deg,), (elevation_deg,) = cramer_rao_bound_deg(CIRCLE, 140, 10, 100, elevations_deg=0)

    assert azimuth_deg == pytest.approx(np.degrees(np.sqrt((1 + 1 / 90) / (100 * 90)) / (2 * np.pi * 0.7)))
    assert elevation_deg == np.inf


@pytest.mark.parametrize(
    ("geometry", "angles_deg", "elevations_deg"),
    [
        (PANEL, [-41.3, 12.7], [20.2, -33.1]),
        (DUAL, [-41.3, 12.7], [20.2, -13.1]),
        (CIRCLE, [-179.9, 62.7], [20.2, 88.5]),
        (SOLID, [-141.3, 12.7], [-50.2, 33.1]),
        (SPARSE, [-41.3, 12.7], [0, 0]),
    ],
)
@pytest.mark.parametrize(("method", "sources"), [("music", 2), ("beam-scan", 1)])
def test_an_exact_covariance_gives_back_its_directions(method, sources, geometry, angles_deg, elevations_deg):
    responses = waves(geometry, angles_deg[:sources], elevations_deg[:sources])
    exact = 10 * responses @ responses.conj().T + np.eye(geometry.elements)

    found = estimate_with(method, exact, 1000, Options(geometry=geometry))

    np.testing.assert_allclose(found.angles_deg, angles_deg[:sources], atol=0.01)
    np.testing.assert_allclose(
        found.elevations_deg, np.nan if geometry is SPARSE else elevations_deg[:sources], atol=1e-3
    )
    np.testing.assert_allclose(found.snr_db, 10, atol=0.05)
    assert found.source_flags == ((),) * sources


@pytest.mark.parametrize("geometry", [PANEL, DUAL, CIRCLE])
def test_the_stated_deviations_are_the_size_of_the_errors(geometry):
    found = [run("music", receive(waves(geometry, [25], [35]), 5, 100, seed), geometry=geometry) for seed in range(20)]

    errors = np.array([[*each.angles_deg - 25, *each.elevations_deg - 35] for each in found])
    stated = np.array([[*each.angle_std_deg, *each.elevation_std_deg] for each in found])
    ratios = np.linalg.norm(stated, axis=0) / np.linalg.norm(errors, axis=0)
    assert np.all((ratios > 0.8) & (ratios < 2))  # As on a line: the misfit that noise leaves widens them.


def test_the_sectors_choose_between_a_panels_lobes_and_sides():
    tall = Geometry.panel(4, 4, (0.5, 1.0))
    snapshots = receive(waves(tall, [160], [50]))

    told = run("music", snapshots, geometry=tall, sector_deg=(90, 270), elevation_sector_deg=(30, 70))

    assert [*told.angles_deg, *told.elevations_deg, *told.flags] == pytest.approx([160, 50], abs=0.5)
    assert run("music", snapshots, geometry=tall).flags == (Flag.GRATING_LOBE,)
    broadside = receive(waves(tall, [0], [1]))  # Its lobe lies almost in the panel's plane, where a panel is deaf.
    assert run("music", broadside, geometry=tall).flags == ()


@pytest.mark.parametrize("method", METHODS)
def test_a_method_that_needs_a_line_says_so_and_a_line_has_no_elevations(method):
    found = run(method, receive(steering(8, [-30, 20])), geometry=Geometry.line(8))

    assert np.isnan([found.elevations_deg, found.elevation_std_deg]).sum() == 2 * len(found.source_flags) == 4
    if method not in ("music", "beam-scan"):
        with pytest.raises(ValueError, match=r"needs a uniform line .* imbsbl, music, beam-scan"):
            estimate_with(method, np.eye(9), 10, Options(geometry=CIRCLE))


def test_each_flag_goes_to_the_source_that_it_concerns():
    def flags(snapshots, method="music", **options):
        return run(method, snapshots, **options).source_flags

    pair = steering(16, [-30, 20])
    bent = pair * np.c_[np.ones(16), np.exp(0.5j * (-1) ** np.arange(16))]
    echoed = np.c_[pair.sum(axis=1), steering(16, 50)]
    blind = coupling_matrix([1, 0.45], 16) @ steering(16, [0, 60])
    extra = run("music", receive(pair[:, :1]), sources=2)

    assert flags(receive(pair)) == ((), ())
    assert flags(receive(bent)) == ((), (Flag.POOR_FIT,))
    assert flags(receive(echoed), "beam-scan", sources=3) == ((Flag.COHERENT_PATHS,),) * 2 + ((),)
    assert flags(receive(blind, 20), "imbsbl-grid", taps=2) == ((), (Flag.BLIND_ANGLE,))
    assert flags(receive(pair), sources=1) == ((Flag.SOURCE_LIMIT,),)
    assert flags(receive(pair, [30, 10], count=12)) == ((), (Flag.FEW_SNAPSHOTS,))
    assert [extra.source_flags[k] for k in np.argsort(extra.snr_db)] == [(Flag.WEAK_SOURCE,), ()]
