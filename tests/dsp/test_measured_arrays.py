"""Measured recordings and full-wave array models, which the estimator's models do not fit exactly."""

import functools

import numpy as np
import pytest

from doastream.dsp import Flag, estimate
from scripts.accuracy import FullWaveArray, Score, bearings_of, full_wave_scores, measured_cases
from tests.shared import SHARED, needs_shared

pytestmark = needs_shared
RECORDINGS, MANIFOLDS = SHARED / "recordings", SHARED / "manifolds"


@functools.cache
def recording(name):
    cases = measured_cases(RECORDINGS / name)
    return cases, bearings_of(cases)


@pytest.mark.parametrize(
    ("name", "single_deg", "tracked_deg"),
    [
        ("line4", 0.4, 0.1),
        ("line8", 0.06, 0.03),
        ("dipoles16", 0.015, 0.012),
        ("dipoles64", 0.0022, 0.002),
        ("line16yagi", 0.08, 0.075),
        ("sparse10", 0.008, 0.005),
        ("circle5", 0.1, 0.09),
        ("circle16", 0.025, 0.02),
        ("panel8x8", 0.03, 0.016),
        ("panel8x4vee", 0.1, 0.06),
        ("panel4x8x2", 0.09, 0.05),
    ],
)
def test_a_full_wave_array_is_learned_and_its_error_bars_hold(name, single_deg, tracked_deg):
    single, tracked, _ = full_wave_scores(MANIFOLDS / f"{name}.npz", 25)

    for score, limit_deg in (single, single_deg), (tracked, tracked_deg):
        assert score.rmse_deg < limit_deg
        assert 0.5 < score.over_stated < 2.1
        assert score.miscounted == 0
        assert score.flagged <= 3


@pytest.mark.parametrize(("name", "limit_deg"), [("dipoles64", 0.002), ("dipoles16", 0.01)])
def test_strong_sources_on_dipoles_give_no_ghosts(name, limit_deg):
    rng, array, score = np.random.default_rng(15), FullWaveArray(MANIFOLDS / f"{name}.npz"), Score()
    for _ in range(40):
        snapshots, truth = array.receive(rng, 2, snr_db=30)
        assert score.add(estimate(snapshots, geometry=array.geometry), truth)

    assert score.rmse_deg < limit_deg


@pytest.mark.parametrize("name", ["powder-renew-row4", "talon-60ghz-ula6", "powder-renew-ura24", "ble-uca8-outdoor"])
def test_measured_bearings_are_as_good_as_musics(name):
    cases, bearings = recording(name)

    music_errors_deg = np.concatenate([case.music_errors_deg() for case in cases])

    assert np.median(bearings.errors_deg) < 1.15 * np.median(music_errors_deg)


@pytest.mark.parametrize("name", ["awr2243-ula8", "talon-60ghz-ula6", "ble-uca8-outdoor"])
def test_most_good_bearings_carry_no_flag(name):
    assert recording(name)[1].trusted_when_good.mean() > 0.5


@pytest.mark.parametrize("name", ["powder-renew-row4", "espargos-4x-ura8-csi"])
def test_most_bad_bearings_carry_a_flag_or_an_error_bar_that_covers_them(name):
    assert recording(name)[1].warned_when_bad.mean() > 0.5


def test_two_reflectors_are_counted_in_one_radar_snapshot():
    (case,) = measured_cases(RECORDINGS / "alabama-cascade-ula86")

    np.testing.assert_allclose(estimate(case.snapshots).angles_deg, [-7, 0], atol=0.1)


def test_an_uncalibrated_array_indoors_is_a_poor_fit():
    with np.load(RECORDINGS / "kuleuven-ula64-nearfield" / "cases.npz") as cases:
        assert all(Flag.POOR_FIT in estimate(cases[key], spacing=0.6094).flags for key in cases)
