"""Tracks, from samples to estimates."""

import numpy as np
import pytest

from doastream.dsp.simulation import Source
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


@pytest.mark.parametrize("weaker_db", [0, 10])
def test_ids_survive_a_crossing_and_the_merge_is_flagged(weaker_db):
    rising = Source(8.0, 10, to_deg=30, speed_deg_per_s=2)
    _, estimates = follow(2, rising, Source(12.0, 10 - weaker_db, to_deg=-30, speed_deg_per_s=2))
    before, after = estimates[20].sources, estimates[-1].sources
    assert [source.track_id for source in after] == [source.track_id for source in reversed(before)]
    assert [source.rate_deg_per_s for source in after] == pytest.approx([-2, 2], abs=0.3)
    alone = [estimate for estimate in estimates if len(estimate.sources) == 1]
    assert alone or weaker_db == 0  # Equal sources can stay resolved throughout.
    assert all("merged_tracks" in estimate.flags for estimate in alone)
    assert not any(estimate.flags for estimate in estimates[20:50] + estimates[150:])


def test_a_sweeping_source_is_where_its_windows_capture_time_says():
    _, estimates = follow(1, Source(-10.0, to_deg=30, speed_deg_per_s=5))
    middles_s = [(each.time_ns - START_NS) / 1e9 + each.snapshots / 2 / RATE_HZ for each in estimates[30:]]
    for field in "angle_deg", "smoothed_angle_deg":
        found = [getattr(source, field) for estimate in estimates[30:] for source in estimate.sources]
        np.testing.assert_allclose(found, -10 + 5 * np.array(middles_s), atol=0.02)
