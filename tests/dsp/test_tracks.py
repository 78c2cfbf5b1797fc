import numpy as np
import pytest

from doastream.dsp.tracks import MAX_TRACKS, Measurement, Tracks


def new_tracks():
    return Tracks(beamwidth_deg=1.8, hold_s=2.0, gate_deg=2.0)


def test_the_filter_is_the_textbook_one():
    rng, tracks = np.random.default_rng(0), new_tracks()
    noise = 0.2**2 + 0.05**2
    state, covariance, time_s = np.array([5.0, 0]), np.diag([noise, 400]), 0.0
    tracks.update(0, [Measurement(5, 0.2, 10)])
    for step in rng.uniform(0.005, 0.1, 50):
        time_s += step
        angle = 5 + 3 * time_s + rng.normal(0, 0.2)
        motion = np.array([[1, step], [0, 1]])
        state = motion @ state
        covariance = motion @ covariance @ motion.T + [[step**3 / 3, step**2 / 2], [step**2 / 2, step]]
        gain = covariance[0] / (covariance[0, 0] + noise)
        state, covariance = state + gain * (angle - state[0]), covariance - np.outer(gain, covariance[0])
        (track,) = tracks.update(time_s, [Measurement(angle, 0.2, 10)])
        assert [track.angle_deg, track.rate_deg_per_s] == pytest.approx(state)


@pytest.mark.parametrize("weaker_db", [0, 10])
@pytest.mark.parametrize("speed_deg_per_s", [0.5, 2, 20])
@pytest.mark.parametrize("seed", range(3))
def test_ids_survive_a_crossing(seed, speed_deg_per_s, weaker_db):
    rng, tracks, share = np.random.default_rng(seed), new_tracks(), 1 / (1 + 10 ** (-weaker_db / 10))
    for time_s in np.arange(-4 / speed_deg_per_s, 4 / speed_deg_per_s, 0.01):
        angle = speed_deg_per_s * time_s
        truth = [(angle, 10), (-angle, 10 - weaker_db)]
        if abs(angle) < 0.15:
            truth = [((2 * share - 1) * angle, 10 - 10 * np.log10(share))]
        found = tracks.update(time_s, [Measurement(a + rng.normal(0, 0.01), 0.01, snr_db) for a, snr_db in truth])
        assert [track.merged for track in found] == ([True] if len(truth) == 1 else [False, False])
    assert [track.track_id for track in found] == [1, 2]


def test_a_fast_source_that_turns_back_keeps_its_id():
    tracks = new_tracks()
    for time_s in np.arange(0, 2, 0.01):
        (track,) = tracks.update(time_s, [Measurement(50 * abs(time_s - 1), 0.01, 10)])
    assert (track.track_id, track.rate_deg_per_s) == (1, pytest.approx(50, abs=1))


def test_a_stray_bearing_beside_a_track_raises_no_merge():
    tracks, steady = new_tracks(), Measurement(10, 0.01, 10)
    for window in range(40):
        found = tracks.update(window / 100, [steady, Measurement(10.4, 0.1, -5)] if 10 < window < 30 else [steady])
        assert (found[0].track_id, found[0].merged) == (1, False)


def test_a_source_that_is_heard_in_every_window_outlasts_any_hold():
    tracks = Tracks(1.8, hold_s=0, gate_deg=2)
    assert [tracks.update(10 * window, [Measurement(3, 0.01, 10)])[0].track_id for window in range(3)] == [1, 1, 1]


def test_the_number_of_tracks_is_bounded():
    tracks = Tracks(1.8, hold_s=100, gate_deg=0.01)
    for window, angle in enumerate(np.linspace(-80, 80, 2 * MAX_TRACKS)):
        tracks.update(window / 100, [Measurement(angle, 0.001, 10)])
    assert [track.track_id for track in tracks.held] == list(range(MAX_TRACKS + 1, 2 * MAX_TRACKS + 1))
