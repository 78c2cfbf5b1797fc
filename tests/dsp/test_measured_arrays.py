"""Measured recordings and full-wave array models, which no Toeplitz matrix fits exactly."""

import json

import numpy as np
import pytest

from doastream.dsp import Flag, estimate
from tests.dsp.scenes import plane_waves, receive, rms
from tests.shared import SHARED, needs_shared

pytestmark = needs_shared


def recording(name):
    truth = json.loads((SHARED / "recordings" / name / "truth.json").read_text())
    with np.load(SHARED / "recordings" / name / "cases.npz") as cases:
        return truth, [(cases[case["key"]], case["angles_deg"]) for case in truth["cases"]]


@pytest.mark.parametrize("name", ["powder-renew-row4", "talon-60ghz-ula6"])
def test_one_source_is_placed_as_well_as_by_music(name):
    truth, cases = recording(name)
    spacing, sector = truth["spacing_wavelengths"], tuple(truth["sector_deg"] or (-90, 90))
    grid, ours, music = np.arange(*sector, 0.02), [], []
    waves = plane_waves(len(cases[0][0]), grid, spacing)
    for snapshots, (angle_deg,) in cases:
        strongest = np.linalg.svd(snapshots, full_matrices=False)[0][:, 0]
        music.append(abs(grid[np.abs(strongest.conj() @ waves).argmax()] - angle_deg))
        ours.append(abs(estimate(snapshots, spacing, sources=1, sector_deg=sector).angles_deg[0] - angle_deg))

    assert np.median(ours) < 1.15 * np.median(music)


def test_two_reflectors_are_counted_in_one_radar_snapshot():
    ((snapshot, angles_deg),) = recording("alabama-cascade-ula86")[1]

    np.testing.assert_allclose(estimate(snapshot).angles_deg, angles_deg, atol=0.1)


def test_an_uncalibrated_array_indoors_is_a_poor_fit():
    truth, cases = recording("kuleuven-ula64-nearfield")

    assert all(Flag.POOR_FIT in estimate(case, truth["spacing_wavelengths"]).flags for case, _ in cases)


@pytest.mark.parametrize(("name", "limit_deg"), [("dipoles64", 0.005), ("dipoles16", 0.1)])
def test_simulated_dipoles_give_no_ghosts(name, limit_deg):
    rng, errors_deg = np.random.default_rng(15), []
    with np.load(SHARED / "manifolds" / f"{name}.npz") as model:
        angles_deg, responses, spacing = model["angles_deg"], model["response"], float(model["spacing_wavelengths"])
    for _ in range(40):
        picks = [rng.choice(np.flatnonzero(np.abs(angles_deg - centre) < 22)) for centre in (-28, 28)]
        result = estimate(receive(rng, responses[:, picks], 30, 256, [1]), spacing)
        assert len(result.angles_deg) == 2
        errors_deg.append(result.angles_deg - angles_deg[picks])

    assert rms(errors_deg) < limit_deg
