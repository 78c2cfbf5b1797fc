"""Simulated panels, circles and free positions, against waves written out from the distances."""

import numpy as np
import pytest

from doastream.dsp.simulation import Coupling, Echo, Noise, Scene, Simulator, Source

CLEAN = {"coupling": Coupling(model="none"), "noise": Noise(absent=True)}


def towards(angle_deg, elevation_deg):
    azimuth, elevation = np.radians([angle_deg, elevation_deg])
    return np.array([np.cos(elevation) * np.cos(azimuth), -np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])


@pytest.mark.parametrize("range_m", [2, 1e7])
@pytest.mark.parametrize(
    "array",
    [
        {"array": "panel:3x4", "spacing": (0.5, 0.7)},
        {"array": "circle", "elements": 5, "spacing": 0.4},
        {"positions_wavelengths": ((0, 0, 0), (0.6, 0, 0), (0, 0.7, 0.1), (0.2, 0.1, 0.9))},
    ],
)
def test_any_array_hears_the_wave_through_its_coupling(array, range_m):
    scene = Scene((Source(-40, elevation_deg=25, range_m=range_m),), noise=Noise(absent=True), **array)
    simulator = Simulator(scene)
    distances = np.linalg.norm(range_m / scene.wavelength_m * towards(-40, 25) - scene.geometry.positions, axis=1)
    expected = simulator.coupling_matrix() @ (np.exp(-2j * np.pi * distances) / distances)
    heard = simulator.read(1)[:, 0]
    np.testing.assert_allclose(heard / heard[0], expected / expected[0], atol=1e-4)
    assert 0.05 < abs(simulator.truth(0).coupling[1]) < 0.5


@pytest.mark.parametrize(
    ("polarisation_deg", "ellipticity_deg", "ratio"), [(0, 0, 1), (45, 0, 0), (90, 0, -1), (10, 45, -1j), (0, -45, 1j)]
)
def test_polarisation_shares_a_source_between_the_ports(polarisation_deg, ellipticity_deg, ratio):
    source = Source(20, 0, polarisation_deg=polarisation_deg, ellipticity_deg=ellipticity_deg)
    heard = Simulator(Scene((source,), array="panel:2x2x2", **CLEAN)).read(10_000)
    np.testing.assert_allclose(heard[4:], ratio * heard[:4], atol=1e-5)
    assert np.mean(abs(heard) ** 2) == pytest.approx(1, abs=0.04)


def test_a_source_moves_through_the_rear_in_both_angles_and_the_samples_follow():
    source = Source(170, to_deg=200, to_elevation_deg=40, speed_deg_per_s=50)
    simulator = Simulator(Scene((source,), 8, array="circle", sample_rate_hz=1000, **CLEAN))
    truth, heard = simulator.truth(0.5), simulator.read(501)[:, 500]
    assert [*truth.angles_deg, *truth.elevations_deg] == pytest.approx([-175, 20])
    expected = np.exp(2j * np.pi * simulator.scene.geometry.positions @ towards(-175, 20))
    np.testing.assert_allclose(heard / heard[0], expected / expected[0], atol=1e-4)


def test_the_truth_pairs_each_azimuth_with_its_elevation_and_a_line_has_none():
    source = Source(30, elevation_deg=10, echoes=(Echo(-20, elevation_deg=-5),))
    assert Simulator(Scene((source,), array="panel:2x2")).truth(0).elevations_deg.tolist() == [-5, 10]
    assert np.isnan(Simulator(Scene((Source(30),))).truth(0).elevations_deg).all()
