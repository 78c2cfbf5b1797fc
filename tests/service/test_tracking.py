"""Tracks, from samples to estimates."""

import numpy as np
import pytest

from doastream.dsp.simulation import Coupling, Source
from tests.service.piping import START_NS, Pipeline, simulated

RATE_HZ = 6400


def follow(seconds, *sources, elements=64, **settings):
    pipeline = Pipeline(**settings)
    snapshots = simulated(round(seconds * RATE_HZ), *sources, elements=elements, sample_rate_hz=RATE_HZ)
    return pipeline, pipeline.feed(snapshots, sample_rate_hz=RATE_HZ, time_ns=START_NS)


def ids_and_angles(estimates):
    return {(source.track_id, round(source.angle_deg)) for estimate in estimates for source in estimate.sources}


def test_emitters_that_take_turns_keep_two_tracks():
    pipeline, estimates = follow(1.4, Source(10.0, on_s=0.2, off_s=0.2), Source(14.0, start_s=0.2, on_s=0.2, off_s=0.2))
    assert ids_and_angles(estimates) == {(1, 10), (2, 14)}
    assert [source.track_id for source in estimates[-1].sources] == [1]
    live, held = pipeline.follower.tracks("s").tracks
    assert (live.coasting, held.coasting, held.silent_s) == (False, True, pytest.approx(0.17, abs=0.02))


@pytest.mark.parametrize(("hold_s", "ids"), [(10, {1}), (3, {1, 2})])
def test_the_hold_runs_on_capture_time(hold_s, ids):
    _, estimates = follow(7.5, Source(25.0, on_s=2, off_s=5), elements=16, hop=320, track_hold_s=hold_s)
    assert ids_and_angles(estimates) == {(track_id, 25) for track_id in ids}
    assert not any(estimate.sources for estimate in estimates[45:138])


@pytest.mark.parametrize(
    ("jump", "time_ns", "track_id"), [(6400, None, 1), (64000, None, 2), (0, START_NS + 10**10, 2)]
)
def test_a_pause_between_bursts_counts_towards_the_hold(jump, time_ns, track_id):
    pipeline, burst = Pipeline(), simulated(64, Source(25.0), elements=16)
    pipeline.feed(burst, sample_rate_hz=RATE_HZ, time_ns=START_NS, end=True)
    (estimate,) = pipeline.feed(burst, jump, sample_rate_hz=RATE_HZ, time_ns=time_ns, end=True)
    assert [source.track_id for source in estimate.sources] == [track_id]


@pytest.mark.parametrize(("weaker_db", "elements"), [(0, 64), (10, 64), (10, 16)])
def test_ids_survive_a_crossing_and_the_merge_is_flagged(weaker_db, elements):
    rising = Source(8.0, 10, to_deg=30, speed_deg_per_s=2)
    _, estimates = follow(2, rising, Source(12.0, 10 - weaker_db, to_deg=-30, speed_deg_per_s=2), elements=elements)
    before, after = estimates[20].sources, estimates[-1].sources
    assert [source.track_id for source in after] == [source.track_id for source in reversed(before)]
    assert [source.rate_deg_per_s for source in after] == pytest.approx([-2, 2], abs=0.3)
    alone = [estimate for estimate in estimates if len(estimate.sources) == 1]
    assert alone or elements == 64  # A long array can resolve them throughout.
    assert all("merged_tracks" in set(estimate.flags) & set(estimate.sources[0].flags) for estimate in alone)
    assert not any(estimate.flags for estimate in estimates[20:50] + estimates[150:])


def test_a_sweeping_source_is_where_its_windows_capture_time_says():
    _, estimates = follow(1, Source(-10.0, to_deg=30, speed_deg_per_s=5))
    middles_s = [(each.time_ns - START_NS) / 1e9 + each.snapshots / 2 / RATE_HZ for each in estimates[30:]]
    for field in "angle_deg", "smoothed_angle_deg":
        found = [getattr(source, field) for estimate in estimates[30:] for source in estimate.sources]
        np.testing.assert_allclose(found, -10 + 5 * np.array(middles_s), atol=0.02)


def sweep(speed_deg_per_s, snr_db, hops, **settings):
    """Return the estimates after the first few, and the true angle in the middle of each one's window."""
    snapshots = simulated(256 * hops, Source(-50.0, snr_db, to_deg=50, speed_deg_per_s=speed_deg_per_s))
    estimates = Pipeline(**settings).feed(snapshots, sample_rate_hz=25_600)[16:]
    return estimates, [-50 + speed_deg_per_s * (each.sample_index + each.snapshots / 2) / 25_600 for each in estimates]


@pytest.mark.parametrize("snr_db", [0, 10, 25])
def test_a_source_that_moves_a_third_of_a_beam_in_each_window_stays_one_and_does_not_lag(snr_db):
    estimates, true_deg = sweep(20, snr_db, 200, remove_dc=False)
    assert {source.track_id for estimate in estimates for source in estimate.sources} == {1}
    sigmas = [
        (each.sources[0].angle_deg - true) / each.sources[0].std_deg
        for each, true in zip(estimates, true_deg, strict=True)
    ]
    assert abs(np.mean(sigmas)) < 0.6
    assert np.std(sigmas) < 1.4


def test_dc_removal_leaves_no_trail_behind_a_strong_mover():
    assert {len(estimate.sources) for estimate in sweep(20, 25, 400)[0]} == {1}


def test_a_faint_source_beside_a_steady_strong_one_is_not_flagged():
    steady = Pipeline().feed(simulated(25_600, Source(-4.0, 30), Source(-18.0, -12)), sample_rate_hz=25_600)[12:]
    assert [(len(estimate.sources), estimate.flags) for estimate in steady] == [(2, [])] * len(steady)


def test_a_source_too_fast_to_fit_is_flagged_with_that_cause_first():
    assert np.mean([estimate.flags[:1] == ["smeared"] for estimate in sweep(150, 10, 60)[0]]) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_ids_survive_a_slow_crossing_on_a_short_array(seed):
    """The pair is barely resolved for dozens of windows, whose fits trade its angles and powers."""
    sources = Source(13.0, 0, to_deg=40, speed_deg_per_s=2.5), Source(15.0, 6)
    snapshots = simulated(900_000, *sources, elements=16, sample_rate_hz=5e5, seed=seed)
    estimates = Pipeline().feed(snapshots, sample_rate_hz=5e5)
    before, after = ([source.track_id for source in estimate.sources] for estimate in (estimates[10], estimates[-1]))
    assert after == before[::-1]


@pytest.mark.parametrize("seed", range(3))
def test_asking_for_a_source_too_many_never_costs_the_real_one(seed):
    snapshots = simulated(600_000, Source(-35.0, 20), elements=8, coupling=Coupling(taps=(1,)), seed=seed)
    for estimate in Pipeline(sources=2).feed(snapshots, sample_rate_hz=1e5):
        assert min(abs(source.angle_deg + 35) for source in estimate.sources) < 1
