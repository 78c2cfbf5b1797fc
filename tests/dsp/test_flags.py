"""Each reason for distrust is raised by its cause, and explained in the manual."""

from pathlib import Path

import numpy as np
import pytest

from doastream.dsp import Flag, Geometry, Tracker, estimate, most_sources
from doastream.dsp.flags import ADVICE
from tests.dsp.scenes import TAPS, gaussian, plane_waves, receive, tap_error, toeplitz

WAVES = plane_waves(64, [-20, 10])


@pytest.fixture
def rng():
    return np.random.default_rng(13)


def test_every_flag_has_its_cause_and_cure_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs/trust.md").read_text()

    for flag in Flag:
        assert f"| `{flag}` | {ADVICE[flag].cause} | {ADVICE[flag].cure} |" in manual


def test_swapped_channels_are_named_and_random_phases_are_a_poor_fit(rng):
    swapped = receive(rng, WAVES)
    swapped[[10, 40]] = swapped[[40, 10]]
    uncalibrated = estimate(receive(rng, WAVES, gains=np.exp(2j * np.pi * rng.random(64))))
    result = estimate(swapped)

    assert (result.flags, result.excluded_channels, result.source_flags) == ((Flag.FAULTY_CHANNEL,), (10, 40), ((), ()))
    assert Flag.POOR_FIT in uncalibrated.flags
    assert all(uncalibrated.source_flags)


@pytest.mark.parametrize(("elements", "block"), [(64, range(16, 32)), (64, range(8)), (16, range(8, 12)), (8, (2, 3))])
@pytest.mark.parametrize("fault", ["turned", "late"])
def test_a_block_of_turned_or_late_channels_is_named_and_makes_no_source(rng, elements, block, fault):
    for angle_deg in -20, 10, 41:
        snapshots = receive(rng, plane_waves(elements, [angle_deg]), 15, 500, TAPS if elements > 8 else [1])
        snapshots[list(block)] = (
            1j * snapshots[list(block)] if fault == "turned" else np.roll(snapshots[list(block)], 3, 1)
        )
        result = estimate(snapshots)

        assert (result.flags, result.excluded_channels) == ((Flag.FAULTY_CHANNEL,), tuple(block))
        assert result.angles_deg == pytest.approx([angle_deg], abs=4 * result.angle_std_deg[0])


@pytest.mark.parametrize("geometry", [*map(Geometry.line, (2, 3, 4, 5, 6, 8)), Geometry.circle(5, 0.34)], ids=repr)
def test_random_phases_on_a_small_array_do_not_pass_as_healthy(rng, geometry):
    responses = np.exp(2j * np.pi * rng.random((120, geometry.elements, 1)))
    healthy = [not estimate(receive(rng, each, 20, 500, [1]), geometry=geometry).flags for each in responses]

    assert sum(healthy) <= (4 if geometry.elements > 3 else 0)


def test_two_elements_are_trusted_only_when_they_are_declared_calibrated(rng):
    snapshots = receive(rng, plane_waves(2, [20]), taps=[1])

    assert estimate(snapshots).source_flags == ((Flag.UNCALIBRATED,),)
    assert estimate(snapshots, calibrated=True).flags == ()


def test_a_weak_echo_leaves_the_other_sources_unflagged(rng):
    snapshots = receive(rng, WAVES, [15, 5], coherent=True) + receive(rng, plane_waves(64, [41]), noise=0)

    assert estimate(snapshots).source_flags == ((Flag.COHERENT_PATHS,), (Flag.COHERENT_PATHS,), ())


def test_a_stated_count_raises_no_flag_beside_a_much_weaker_signal(rng):
    result = estimate(receive(rng, WAVES, [20, 0]), sources=1)

    assert (result.angles_deg, result.flags) == (pytest.approx([-20], abs=0.02), ())


def test_a_weak_source_flag_ends_with_the_fault_that_raised_it(rng):
    tracker, waves = Tracker(16), plane_waves(16, [20])
    for gains in [1] * 20 + [np.exp(2j * np.pi * rng.random(16))] * 10:
        tracker.update(receive(rng, waves, gains=gains))

    assert [tracker.update(receive(rng, waves)).flags for _ in range(20)][1:] == [()] * 19


@pytest.mark.parametrize("channels", [(17,), (0,), (0, 1, 2, 40, 63)])
@pytest.mark.parametrize("fault", ["zeros", "noise only", "20 dB down"])
def test_a_dead_channel_is_named_and_left_out(rng, channels, fault):
    mask = np.isin(np.arange(64), channels)
    snapshots = receive(rng, WAVES, gains=~mask if fault == "noise only" else 1)
    snapshots[mask] *= {"zeros": 0, "noise only": 1, "20 dB down": 0.1}[fault]
    result = estimate(snapshots)

    assert (result.flags, result.excluded_channels) == ((Flag.DEAD_CHANNEL,), channels)
    np.testing.assert_allclose(result.angles_deg, [-20, 10], atol=0.02)


def test_silence_is_every_channel_dead_and_the_stream_recovers(rng):
    tracker = Tracker(8)
    silent = tracker.update(np.zeros((8, 50), complex))
    after = tracker.update(receive(rng, plane_waves(8, [20]), taps=[1]))

    assert (len(silent.angles_deg), silent.flags, silent.excluded_channels) == (0, (Flag.DEAD_CHANNEL,), (*range(8),))
    assert (after.angles_deg, after.flags) == (pytest.approx([20], abs=0.3), ())


@pytest.mark.parametrize(("angles_deg", "snr_db"), [([-10, 25], 10), ([10, 11], [15, 12])])
def test_coherent_paths_are_found_and_flagged_and_leave_the_coupling_alone(rng, angles_deg, snr_db):
    for _ in range(40):  # Their standing waves starve some channels, and those are not dead.
        result = estimate(receive(rng, plane_waves(64, angles_deg), snr_db, coherent=True))

        np.testing.assert_allclose(result.angles_deg, angles_deg, atol=0.1)
        assert result.flags == (Flag.COHERENT_PATHS,)
        assert tap_error(result.coupling, TAPS) < 4 * np.linalg.norm(result.coupling_std)


def test_a_source_in_a_null_is_flagged_and_the_null_is_listed(rng):
    tracker = Tracker(32)  # The gain 1 + 1.1 cos u is nil at ±59.7°.
    result = tracker.update(receive(rng, plane_waves(32, [0, 55]), 25, 400, [1, 0.55]))

    assert result.flags == (Flag.BLIND_ANGLE,)
    np.testing.assert_allclose(tracker.coupling_diagnostics().blind_angles_deg, [-59.7, 59.7], atol=0.6)


def test_a_source_at_endfire_may_be_at_the_other_end(rng):
    assert Flag.GRATING_LOBE in estimate(receive(rng, plane_waves(16, [89.5]), taps=[1])).flags


def test_a_full_array_and_a_wrong_count_are_flagged(rng):
    full = estimate(receive(rng, plane_waves(6, [-50, -15, 12, 45]), 20, 1000, [1]))
    too_few, too_many = (estimate(receive(rng, WAVES), sources=count) for count in (1, 3))

    assert (len(full.angles_deg), full.flags) == (most_sources(6), (Flag.SOURCE_LIMIT,))
    assert Flag.SOURCE_LIMIT in too_few.flags
    assert Flag.WEAK_SOURCE in too_many.flags


def test_few_snapshots_cast_doubt_only_on_a_source_that_is_far_weaker_than_another(rng):
    assert estimate(receive(rng, WAVES, count=16)).flags == ()
    assert estimate(receive(rng, WAVES, [20, 0], count=16)).source_flags == ((), (Flag.FEW_SNAPSHOTS,))


def test_one_snapshot_of_equal_paths_cannot_say_which_is_meant(rng):
    snapshot = 10 * plane_waves(64, np.arange(-50, 51, 10.0)) @ np.exp(2j * np.pi * rng.random((11, 1)))

    assert Flag.FEW_SNAPSHOTS in estimate(snapshot + gaussian(rng, 64, 1), sources=1).source_flags[0]


def test_a_fit_that_runs_out_of_steps_says_so(rng):
    hopeless = [receive(rng, plane_waves(16, [0]), 40, gains=np.exp(6.3j * rng.random(16))) for _ in range(40)]

    assert any(Flag.NOT_CONVERGED in estimate(snapshots, sources=8).flags for snapshots in hopeless)


def swept(rng, sweep_deg, elements=64):
    path = toeplitz(TAPS, elements) @ plane_waves(elements, -20 + np.linspace(0, sweep_deg, 200))
    return 10 * path * gaussian(rng, 200) + gaussian(rng, elements, 200)


@pytest.mark.parametrize(("elements", "sweep_deg"), [(64, 4), (64, 8), (128, 2), (16, 15)])
def test_a_source_that_sweeps_through_several_beams_is_smeared(rng, elements, sweep_deg):
    raised = [estimate(swept(rng, sweep_deg, elements)).flags for _ in range(20)]

    assert all(raised)  # A fit that goes further astray is a poor one.
    assert sum(Flag.SMEARED in flags for flags in raised) > 15


def test_the_smear_is_flagged_for_as_long_as_it_lasts(rng):
    tracker = Tracker(64)
    moving, still = ([tracker.update(swept(rng, sweep_deg)).flags for _ in range(10)] for sweep_deg in (4, 0))

    assert all(Flag.SMEARED in flags for flags in moving)
    assert still[5:] == [()] * 5


def test_slow_motion_a_close_pair_and_a_neighbour_that_starts_are_no_smear(rng):
    for _ in range(15):
        pair, starting = receive(rng, plane_waves(64, [10, 12]), count=40), receive(rng, WAVES, count=200)
        starting[:, 100:] += receive(rng, plane_waves(64, [12.5]), noise=0)

        assert [estimate(each).flags for each in (swept(rng, 0.5), pair, starting)] == [()] * 3


@pytest.mark.parametrize(("band", "filled", "flags"), [(0.12, 1, (Flag.SMEARED,)), (0.12, 0, ()), (0.03, 1, ())])
def test_a_signal_that_fills_too_wide_a_band_is_smeared(rng, band, filled, flags):
    tones = np.hstack([plane_waves(64, [40], 0.5 * (1 + band * filled * f)) for f in np.linspace(-0.45, 0.45, 20)])

    assert estimate(receive(rng, tones, 5, 1000), fractional_bandwidth=band).flags == flags


def test_ghosts_of_coupled_noise_are_flagged_but_a_faint_source_in_white_noise_is_not(rng):
    couplings = [toeplitz(abs(TAPS) * np.exp([0, *(6.3j * rng.random(4))]), 16) for _ in range(100)]
    in_noise = [estimate(coupling @ gaussian(rng, 16, 100)) for coupling in couplings]
    ghosts = [result for result in in_noise if len(result.angles_deg)]
    faint = [estimate(receive(rng, plane_waves(16, [20]), -8, taps=[1])) for _ in range(100)]

    assert sum(not result.flags for result in ghosts) <= 5
    assert any(Flag.WEAK_SOURCE in result.flags for result in ghosts)
    assert [(len(result.angles_deg), result.flags) for result in faint] == [(1, ())] * 100


def test_a_strong_signal_that_fits_no_direction_is_not_passed_over_in_silence(rng):
    snapshots = receive(rng, Geometry.panel(4, 8).steering([25, -40], [-10, 12]), 12, 500, [1])
    in_metres = Geometry.panel(4, 8, 0.043)

    assert Flag.POOR_FIT in estimate(snapshots, geometry=in_metres).flags
    assert estimate(gaussian(rng, 32, 500), geometry=in_metres).flags == ()
