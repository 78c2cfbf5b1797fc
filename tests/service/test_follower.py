import numpy as np
import pytest

from doastream.dsp.simulation import Noise, Source
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.follower.saved_coupling import SavedCoupling
from tests.service.piping import START_NS, Pipeline, angles, noise, settings_of, simulated, wave

SCENE = simulated(40 * 256, Source(-11.3), Source(23.0))
TUNED = {"center_frequency_hz": 3.5e9}


def test_the_window_grows_to_four_hops_and_then_slides():
    estimates = Pipeline().feed(SCENE[:, :1536], sample_rate_hz=25600, time_ns=START_NS)
    windows = [(estimate.sample_index, estimate.snapshots) for estimate in estimates]
    assert windows == [(0, 256), (0, 512), (0, 768), (0, 1024), (256, 1024), (512, 1024)]
    assert estimates[-1].time_ns == START_NS + 20_000_000
    assert angles(estimates[-1]) == pytest.approx([-11.3, 23.0], abs=0.01)
    assert not any(estimate.flags for estimate in estimates)


def test_overlapping_windows_count_each_snapshot_once():
    pipeline = Pipeline()
    pipeline.feed(SCENE, end=True)
    pipeline.follower.add(pipeline.hops(SCENE[:, :256])[0])  # A new run pools the batch that was still open.
    assert pipeline.follower.saved_coupling("s").snapshots == pytest.approx(SCENE.shape[1], rel=0.01)


def test_a_loud_burst_leaves_no_trace_once_it_has_passed():
    snapshots = noise(16, 12 * 256).copy()
    snapshots[:, 256:512] += 1e5 * wave(16, 40) * noise(1, 256, 1)
    last = Pipeline().feed(snapshots)[-1]
    assert (last.sources, last.noise_db) == ([], pytest.approx(0, abs=0.2))


def test_a_worker_that_is_behind_skips_to_the_newest_window_and_counts_the_rest():
    pipeline = Pipeline()
    hops = pipeline.hops(SCENE[:, : 12 * 256])
    for hop in hops[:6]:
        pipeline.follower.add(hop)
    assert pipeline.follower.estimate("s").sample_index == 2 * 256
    after_hole = pipeline.follower.push(hops[11])
    assert (after_hole.sample_index, after_hole.snapshots) == (11 * 256, 256)
    assert pipeline.follower.counters()["s"].model_dump() == {"windows_estimated": 2, "windows_skipped": 10}


def test_new_settings_show_in_the_first_estimate_that_they_shape_and_keep_the_coupling():
    pipeline = Pipeline()
    before = pipeline.feed(SCENE[:, :8192])[-1]
    on_the_way = pipeline.hops(SCENE[:, 8192:8448])
    pipeline.change(sector_deg=(0, 60), hop=128)
    old = pipeline.follower.push(on_the_way[0])
    new = pipeline.feed(SCENE[:, 8448:8576])[-1]
    assert (old.settings_number, len(old.sources), old.snapshots) == (0, 2, 1024)
    assert (new.settings_number, angles(new), new.snapshots) == (1, [pytest.approx(23, abs=0.02)], 128)
    assert new.sources[0].track_id == before.sources[1].track_id
    assert new.coupling.std[1] < 1.2 * before.coupling.std[1]


def test_another_streams_settings_do_not_break_the_window():
    pipeline = Pipeline()
    pipeline.feed(SCENE[:, :1100])
    changed = pipeline.settings.changed("other", {"hop": 64})
    pipeline.reducer.configure(changed)
    pipeline.follower.configure(changed)
    (estimate,) = pipeline.feed(SCENE[:, 1100:1280])
    assert (estimate.settings_number, estimate.snapshots) == (1, 1024)


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ({"channels": [0, 70]}, "input 70"),
        ({"channels": [0, 1, 2], "sources": 3}, "from 1 to 2 on 3 elements"),
        ({"spacing_m": 0.04}, "centre frequency"),
        ({"subbands": {"b": {"offset_hz": 0, "bandwidth_hz": 1e3}}}, "sample rate"),
    ],
)
def test_settings_that_cannot_suit_a_stream_are_refused_at_both_ends(patch, words):
    pipeline = Pipeline()
    pipeline.feed(SCENE[:, :256])
    with pytest.raises(ValueError, match=words):
        pipeline.change(**patch)
    with pytest.raises(ValueError, match=words) as refusal:
        Pipeline(**patch).hops(SCENE[:, :256])
    assert refusal.value.reason == "settings"


def test_a_window_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match="at most 32 hops"):
        Pipeline(window=64, hop=1).hops(noise(1024, 1))


@pytest.mark.parametrize(
    ("fields", "header", "restored"),
    [
        ({}, TUNED, True),
        ({"sources": 2}, {"center_frequency_hz": 3.501e9}, True),
        ({}, {"center_frequency_hz": 3.6e9}, False),
        ({"spacing": 0.45}, TUNED, False),
        ({"invert_iq": True}, TUNED, False),
    ],
)
def test_a_saved_coupling_is_restored_for_the_same_array_and_frequency_only(fields, header, restored):
    first, second = Pipeline(), Pipeline(**fields)
    settled = first.feed(SCENE, **TUNED)[-1].coupling.std[1]
    saved = SavedCoupling.model_validate_json(first.follower.saved_coupling("s").model_dump_json())
    second.follower = Follower(second.settings, saved={"s": saved}.get)
    assert (second.feed(SCENE[:, :256], **header)[0].coupling.std[1] < 2 * settled) == restored


def test_a_version_1_coupling_is_read():
    saved = SavedCoupling.model_validate_json(
        """{"v": 1, "taps": 2, "information": [[1e8, 0], [0, 1e8]], "information_mean": [3e7, -2e7], "snapshots": 1e6,
        "array": {"channels": [0, 1, 2, 3, 4, 5, 6], "invert_iq": false, "calibration_crc32": null,
                  "spacing_wavelengths": 0.5, "center_frequency_hz": null}}"""
    )
    follower = Follower(settings_of(), saved=lambda _: saved)
    coupling = follower.push(Pipeline().hops(noise(7, 256))[0]).coupling
    assert (coupling.re, coupling.im) == (pytest.approx([1, 0.3]), pytest.approx([0, -0.2]))


def test_the_coupling_can_be_reset_and_a_stream_forgotten_with_its_subbands():
    pipeline = Pipeline(subbands={"b": {"offset_hz": 0, "bandwidth_hz": 1e4}})
    pipeline.feed(SCENE[:, :2048], sample_rate_hz=25600)
    pipeline.follower.reset_coupling("s")
    assert [pipeline.follower.saved_coupling(name).snapshots for name in ("s", "s.b")] == [0, 0]
    pipeline.follower.forget("s")
    assert pipeline.follower.counters() == {}
    with pytest.raises(KeyError):
        pipeline.follower.coupling("s")


def test_a_subband_that_the_settings_drop_is_forgotten():
    pipeline = Pipeline(subbands={"b": {"offset_hz": 0, "bandwidth_hz": 1e4}})
    pipeline.feed(SCENE[:, :256], sample_rate_hz=25600)
    pipeline.change(subbands=None)
    pipeline.feed(SCENE[:, 256:512])
    assert list(pipeline.follower.counters()) == ["s"]


def test_another_method_sees_the_same_window():
    (hop,) = Pipeline().hops(noise(8, 256) + 10 * wave(8, 20) * noise(1, 256, 1))
    assert angles(Follower(settings_of(sources=1), method="music").push(hop)) == [pytest.approx(20, abs=0.1)]


def test_wide_signals_from_nearby_give_two_tracks_with_ranges_in_metres():
    sources = [Source(angle, 20, range_m, bandwidth_hz=18e6) for angle, range_m in ((-25.0, 10), (40.0, 40))]
    snapshots = simulated(6 * 4096, *sources, sample_rate_hz=30.72e6, noise=Noise(unequal_db=2))
    last = Pipeline(hop=4096).feed(snapshots, sample_rate_hz=30.72e6, **TUNED)[-1]
    assert angles(last) == pytest.approx([-25, 40], abs=0.05)
    assert [source.range_m for source in last.sources] == pytest.approx([10, 40], rel=0.05)
    assert np.all([0 < source.range_std_m < 2 for source in last.sources])
    assert [source.track_id for source in last.sources] == [1, 2]
