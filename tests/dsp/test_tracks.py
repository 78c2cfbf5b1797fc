import numpy as np
import pytest

from doastream.dsp.geometry import Geometry, direction_of
from doastream.dsp.tracks import MAX_TRACKS, Measurement, Tracks

LINE, PANEL, CIRCLE = Geometry.line(64), Geometry.panel(4, 8), Geometry.circle(16, 1.3)


def new_tracks(geometry=LINE):
    return Tracks(geometry, hold_s=2.0, gate_deg=2.0)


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
    tracks = Tracks(LINE, hold_s=0, gate_deg=2)
    assert [tracks.update(10 * window, [Measurement(3, 0.01, 10)])[0].track_id for window in range(3)] == [1, 1, 1]


def test_the_number_of_tracks_is_bounded():
    tracks = Tracks(LINE, hold_s=100, gate_deg=0.01)
    for window, angle in enumerate(np.linspace(-80, 80, 2 * MAX_TRACKS)):
        tracks.update(window / 100, [Measurement(angle, 0.001, 10)])
    assert [track.track_id for track in tracks.held] == list(range(MAX_TRACKS + 1, 2 * MAX_TRACKS + 1))


def seen_at(rng, angle_deg, elevation_deg, std_deg=0.02, snr_db=10):
    turn_std_deg = std_deg / max(np.cos(np.radians(elevation_deg)), 1e-3)
    angle_deg = (angle_deg + rng.normal(0, turn_std_deg) + 180) % 360 - 180
    return Measurement(angle_deg, turn_std_deg, snr_db, min(elevation_deg + rng.normal(0, std_deg), 90), std_deg)


@pytest.mark.parametrize("rate_deg_per_s", [-40, 0, 40])
def test_a_track_goes_through_the_rear_in_both_angles(rate_deg_per_s):
    rng, tracks = np.random.default_rng(0), new_tracks(CIRCLE)
    for time_s in np.arange(-1, 10, 0.02):
        angle_deg, elevation_deg = 180 + rate_deg_per_s * time_s, 20 + 2 * time_s
        (track,) = tracks.update(time_s, [seen_at(rng, angle_deg, elevation_deg)])
        assert (track.track_id, abs(track.angle_at(time_s)) <= 180) == (1, True)
        assert abs((track.angle_at(time_s) - angle_deg + 180) % 360 - 180) < 0.2
        assert track.elevation_at(time_s) == pytest.approx(elevation_deg, abs=0.2)
    assert [track.rate_deg_per_s, track.elevation_rate_deg_per_s] == pytest.approx([rate_deg_per_s, 2], abs=0.5)


@pytest.mark.parametrize("aside_deg", [0, 0.3, 2, 10])
def test_a_source_that_passes_overhead_keeps_its_id_and_its_place(aside_deg):
    rng, tracks = np.random.default_rng(0), new_tracks(CIRCLE)
    for time_s in np.arange(-2, 2, 0.01):
        x, y, z = np.array([np.radians(10 * time_s), np.radians(aside_deg), 1])
        angles_deg = np.degrees([np.arctan2(-y, x), np.arctan2(z, np.hypot(x, y))])
        (track,) = tracks.update(time_s, [seen_at(rng, *angles_deg)])
        smoothed = direction_of(track.angle_at(time_s), track.elevation_at(time_s))
        assert track.track_id == 1
        assert np.degrees(np.linalg.norm(smoothed - direction_of(*angles_deg))) < 0.5


def test_sources_at_one_azimuth_are_told_apart_by_elevation():
    rng, tracks = np.random.default_rng(0), new_tracks(PANEL)
    for window in range(100):
        order = rng.permutation(2) if window else [0, 1]
        found = tracks.update(window / 100, [seen_at(rng, 10, [-10, 25][k]) for k in order])
        assert [track.track_id for track in found] == [k + 1 for k in order]
    (track,) = tracks.update(1, [seen_at(rng, 10, 25)])
    assert (track.track_id, track.merged) == (2, False)


def test_ids_survive_a_crossing_in_elevation():
    rng, tracks = np.random.default_rng(0), new_tracks(PANEL)
    for time_s in np.arange(-4, 4, 0.01):
        elevations_deg = [5 * time_s, -5 * time_s] if abs(time_s) > 0.2 else [0]
        found = tracks.update(time_s, [seen_at(rng, -30, each) for each in elevations_deg])
        assert [track.merged for track in found] == ([True] if len(found) == 1 else [False, False])
    assert [track.track_id for track in found] == [1, 2]


def test_an_elevation_that_comes_and_goes_keeps_the_track_and_is_forgotten_after_the_hold():
    tracks, level, raised = new_tracks(CIRCLE), Measurement(-120, 0.1, 10), Measurement(-120, 0.1, 10, 15, 3)
    for window in range(20):
        (track,) = tracks.update(window / 100, [raised if window % 2 else level])
    assert (track.track_id, track.elevation_at(0.2)) == (1, pytest.approx(15))
    (track,) = tracks.update(3, [level])
    assert (track.track_id, track.elevation) == (1, None)


def test_tracks_outlast_a_retune_but_not_a_change_from_a_line_to_a_panel():
    tracks, ids = new_tracks(), []
    for time_s, geometry in enumerate([LINE, Geometry.line(64, 0.45), PANEL, Geometry.panel(4, 8, 0.45)]):
        tracks.use(geometry)
        ids.append(tracks.update(time_s, [Measurement(5, 0.1, 10)])[0].track_id)
    assert ids == [1, 1, 2, 2]


def test_a_doubted_bearing_continues_a_track_but_starts_none():
    tracks, sound = new_tracks(), Measurement(5, 0.1, 10)
    found = [tracks.update(k / 100, [sound._replace(may_start=k == 1)])[0] for k in range(3)]
    assert [track and track.track_id for track in found] == [None, 1, 1]
