"""A stream of windows: the pooled coupling, and what the tracker can tell about it."""

import numpy as np
import pytest

from doastream.dsp import Flag, Tracker, cramer_rao_bound_deg, estimate
from doastream.dsp.results import CouplingState
from tests.dsp.scenes import OTHER_TAPS, TAPS, gaussian, plane_waves, receive, rms, tap_error, toeplitz

ANGLES_DEG = [-11.3, 3.7]
WAVES = plane_waves(64, ANGLES_DEG)


@pytest.fixture
def rng():
    return np.random.default_rng(14)


@pytest.fixture
def settled(rng):
    tracker = Tracker(64)
    feed(tracker, rng, 200)
    tracker.restart()  # The windows since the last review have now taught it too.
    return tracker


def feed(tracker, rng, windows, waves=WAVES, **scene):
    return [tracker.update(receive(rng, waves, 5, **scene)) for _ in range(windows)]


def test_a_steady_stream_reaches_the_bound_for_a_known_coupling_and_raises_no_flag(rng, settled):
    results = feed(settled, rng, 400)
    bound_deg = cramer_rao_bound_deg(64, ANGLES_DEG, 5, 100, coupling=TAPS, coupling_known=True)

    assert rms([(result.angles_deg - ANGLES_DEG) / bound_deg for result in results]) < 1.1
    assert not any(result.flags for result in results)
    assert tap_error(results[-1].coupling, TAPS) < 2 * np.linalg.norm(results[-1].coupling_std) < 0.02
    assert settled.coupling_diagnostics().state == CouplingState.SETTLED


def test_overlapping_windows_count_each_sample_once(rng):
    hops = [hop @ hop.conj().T for hop in (receive(rng, WAVES, 5) for _ in range(24))]
    sliding, adjacent = Tracker(64), Tracker(64)
    for newest, hop in enumerate(hops):
        window = hops[max(newest - 3, 0) : newest + 1]
        sliding.update_covariance(sum(window), 100 * len(window), new_count=100)
        adjacent.update_covariance(hop, 100)

    sliding.restart()
    adjacent.restart()

    np.testing.assert_allclose(*(each.coupling_diagnostics().coupling_std for each in (sliding, adjacent)), rtol=0.1)
    assert sliding.pooled.snapshots == adjacent.pooled.snapshots == 2400


def test_a_covariance_gives_what_its_snapshots_give(rng):
    snapshots = receive(rng, WAVES)
    lower = np.tril(snapshots @ snapshots.conj().T) + np.triu(np.full((64, 64), np.nan), 1)

    np.testing.assert_allclose(
        Tracker(64).update_covariance(lower, 100).angles_deg, estimate(snapshots).angles_deg, atol=1e-5
    )


def test_sources_that_come_go_and_move_show_at_once(rng, settled):
    for index, moving_deg in enumerate(np.linspace(-20, -14, 90)):
        angles_deg = [[moving_deg], [moving_deg, 18], []][index // 10 % 3]
        (result,) = feed(settled, rng, 1, plane_waves(64, angles_deg))

        np.testing.assert_allclose(result.angles_deg, angles_deg, atol=0.05)


def test_silence_forgets_nothing(rng, settled):
    before = settled.pooled
    for _ in range(500):
        settled.update(gaussian(rng, 64, 100))

    np.testing.assert_array_equal(settled.pooled.information, before.information)


def test_poorly_fitting_windows_do_not_poison_the_coupling(rng, settled):
    before = settled.coupling_diagnostics()
    results = feed(settled, rng, 100, gains=np.exp(1j * rng.normal(0, 0.5, 64)))
    after = settled.coupling_diagnostics()

    assert all(Flag.POOR_FIT in result.flags for result in results)
    assert tap_error(after.coupling, before.coupling) < 0.001
    np.testing.assert_allclose(after.coupling_std, before.coupling_std, rtol=0.05)


def test_a_jump_is_reported_and_relearned(rng, settled):
    (first,) = feed(settled, rng, 1, taps=OTHER_TAPS)
    assert settled.coupling_diagnostics().state == CouplingState.CHANGED
    assert tap_error(first.coupling, OTHER_TAPS) < 3 * np.linalg.norm(first.coupling_std)

    assert tap_error(feed(settled, rng, 80, taps=OTHER_TAPS)[-1].coupling, OTHER_TAPS) < 0.03
    assert settled.coupling_diagnostics().state == CouplingState.SETTLED


@pytest.mark.parametrize("seed", range(3))
def test_a_jump_under_three_sources_leaves_no_false_one(seed):
    rng, angles_deg, tracker = np.random.default_rng(seed), [-20, 8, 35], Tracker(32)
    results = [
        tracker.update(receive(rng, plane_waves(32, angles_deg), 15, 512, TAPS if index < 150 else OTHER_TAPS))
        for index in range(200)
    ]

    np.testing.assert_allclose([result.angles_deg for result in results], [angles_deg] * 200, atol=0.05)
    assert tap_error(results[-1].coupling, OTHER_TAPS) < 0.005


def test_the_learned_response_and_matrix_are_the_true_ones(settled):
    angles_deg = [-50, 0, 33]
    true, learned = toeplitz(TAPS, 64) @ plane_waves(64, angles_deg), settled.response(angles_deg)

    np.testing.assert_allclose(settled.coupling_matrix(), toeplitz(TAPS, 64), atol=0.02)
    np.testing.assert_allclose(learned / learned[32], true / true[32], atol=0.05)


def test_drift_is_reported_and_followed(rng, settled):
    for index in range(400):
        taps = np.r_[1, TAPS[1:] * np.exp(1e-3j * index)]
        (result,) = feed(settled, rng, 1, taps=taps)

    assert settled.coupling_diagnostics().state == CouplingState.DRIFTING
    assert tap_error(result.coupling, taps) < min(3 * np.linalg.norm(result.coupling_std), tap_error(TAPS, taps) / 5)


def test_a_channel_that_dies_is_named_at_once_and_taken_back_later(rng, settled):
    assert feed(settled, rng, 1, gains=np.arange(64) != 17)[0].excluded_channels == (17,)
    assert settled.channel_diagnostics().excluded.nonzero()[0].tolist() == [17]
    assert feed(settled, rng, 70)[-1].excluded_channels == ()


def test_another_tracker_goes_on_from_the_pooled_coupling(rng, settled):
    snapshots = receive(rng, WAVES, 5)
    resumed = Tracker(64, pooled=settled.pooled).update(snapshots)
    original = settled.update(snapshots)

    np.testing.assert_allclose(resumed.coupling, original.coupling, atol=1e-4)
    np.testing.assert_allclose(resumed.coupling_std, original.coupling_std, rtol=0.01)


def test_a_refused_window_changes_nothing(rng, settled):
    before, snapshots = settled.pooled, receive(rng, WAVES)
    snapshots[3, 7] = np.inf

    with pytest.raises(ValueError, match=r"finite, but \[3, 7\]"):
        settled.update(snapshots)
    np.testing.assert_array_equal(settled.pooled.information_mean, before.information_mean)


def test_the_coupling_diagnostics_describe_the_true_array(rng, settled):
    feed(settled, rng, 1)
    found, fresh = settled.coupling_diagnostics(), Tracker(64).coupling_diagnostics()
    waves = plane_waves(64, found.gain_angles_deg)
    middle_element_gain = np.abs((toeplitz(TAPS, 64) @ waves)[32])

    assert (np.abs(found.magnitude_db - 20 * np.log10(np.abs(TAPS))) <= 4 * found.magnitude_std_db).all()
    assert (np.abs(found.phase_deg - np.degrees(np.angle(TAPS))) <= 4 * found.phase_std_deg).all()
    np.testing.assert_allclose(10 ** (found.gain_db / 20), middle_element_gain, atol=0.04)
    assert found.condition_number == pytest.approx(np.linalg.cond(toeplitz(TAPS, 64)), rel=0.2)
    coupled = toeplitz(TAPS, 64) @ WAVES
    unexplained = np.linalg.lstsq(WAVES, coupled)[1].sum() / np.linalg.norm(coupled) ** 2
    assert (found.misfit, found.misfit_without_coupling) == pytest.approx((0, unexplained), abs=0.002)
    assert tap_error(found.history[-1], TAPS) < tap_error(found.history[0], TAPS)
    assert (fresh.state, fresh.determined) == (CouplingState.LEARNING, pytest.approx(0, abs=1e-9))
    assert found.determined > 0.9


@pytest.mark.parametrize(("elements", "spacing"), [(64, 0.5), (6, 0.8)])
def test_the_spectrum_peaks_at_the_bearing_on_its_own_axis(rng, elements, spacing):
    tracker = Tracker(elements, spacing)
    result = tracker.update(receive(rng, plane_waves(elements, [23], spacing), 10, 2000, [1]))
    spectrum = tracker.spectrum()

    assert spectrum.angles_deg[spectrum.power_db.argmax()] == result.angles_deg[0] == pytest.approx(23, abs=0.1)
    assert spectrum.power_db.max() == pytest.approx(10 + 10 * np.log10(elements), abs=0.3)
    assert np.median(spectrum.power_db) == pytest.approx(0, abs=0.2)
    assert spectrum.angles_deg[[0, -1]] == pytest.approx(tracker.options.sector)


def test_the_spectrum_shows_what_the_fit_left_out(rng):
    tracker = Tracker(64, sources=1)
    tracker.update(receive(rng, plane_waves(64, [-30, 23]), [20, 0], 2000, [1]))
    spectrum = tracker.spectrum()
    right = spectrum.angles_deg > 0

    assert spectrum.angles_deg[right][spectrum.power_db[right].argmax()] == pytest.approx(23, abs=0.3)


@pytest.mark.parametrize(("over_threshold_db", "expected"), [(2.5, 1), (-3.5, 0)])
def test_the_stated_threshold_is_where_detection_starts(rng, over_threshold_db, expected):
    tracker = Tracker(64, taps=1)
    tracker.update(gaussian(rng, 64, 400))
    snr_db = tracker.channel_diagnostics().threshold_snr_db + over_threshold_db
    counts = [len(estimate(receive(rng, WAVES[:, :1], snr_db, 400, [1]), taps=1).angles_deg) for _ in range(40)]

    assert counts.count(expected) >= 37
