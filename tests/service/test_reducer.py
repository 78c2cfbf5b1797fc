import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.dsp.hop_sum import HopSum, as_parts
from doastream.dsp.simulation import Noise, Source
from doastream.service.messages.block import Block
from doastream.service.messages.hop import decode_inbound
from doastream.service.messages.rejection import Rejected
from doastream.service.pipeline.reducer import Reducer
from tests.service.piping import START_NS, Pipeline, angles, noise, plain_scatter, settings_of, simulated


def spans(hops):
    return [(hop.header.run, hop.header.sample_index, hop.snapshots) for hop in hops]


def test_each_hop_is_the_sum_of_its_own_snapshots():
    snapshots = noise(5, 700)
    hops = Pipeline().hops(snapshots, 1000, end=True)
    assert [span[1:] for span in spans(hops)] == [(1000, 256), (1256, 256), (1512, 188)]
    for hop, start in zip(hops, (0, 256, 512), strict=True):
        np.testing.assert_allclose(hop.scatter, plain_scatter(snapshots[:, start : start + 256]), atol=1e-3)


def test_the_default_hop_is_ten_milliseconds_and_keeps_seven_digits():
    snapshots = (noise(4, 307_200) + 30).astype(np.complex64)
    (hop,) = Pipeline(remove_dc=False).hops(snapshots, sample_rate_hz=30.72e6)
    np.testing.assert_allclose(hop.scatter, plain_scatter(snapshots), rtol=2e-7)


def test_integers_and_threads_give_the_same_hops():
    integers = np.random.default_rng(0).integers(-2000, 2000, (64, 5000, 2), np.int16)
    expected = plain_scatter(integers[..., 0] + 1j * integers[..., 1])
    for threads in 1, 3:
        reducer = Reducer(settings_of(hop=5000), threads=threads)
        for index in 0, 5000:
            (hop,) = reducer.push(Block.from_snapshots("s", integers, index))
            np.testing.assert_allclose(hop.scatter, expected, atol=1e-6 * abs(expected).max())
        reducer.close()


@pytest.mark.parametrize("elements", [2, 5, 16, 17, 40])
@pytest.mark.parametrize("count", [1, 255, 257, 2600])
def test_short_and_long_arrays_sum_as_the_formula_does_with_their_mean_removed(elements, count):
    integers = np.random.default_rng(count).integers(-2000, 3000, (elements, count, 2), np.int16)
    floats = (integers[..., 0] + 1j * integers[..., 1]).astype(np.complex64)
    mean = floats.mean(axis=1, dtype=complex)
    for samples in integers, floats:
        total = HopSum(elements)
        total.add(as_parts(Block.from_snapshots("s", samples, 0).samples))

        np.testing.assert_allclose(total.moments()[0], mean, rtol=1e-6)
        assert total.moments()[1] == pytest.approx(np.sum(abs(floats.astype(complex)) ** 2) / count, rel=1e-6)
        np.testing.assert_allclose(total.take(mean), plain_scatter(floats - mean[:, None]), atol=10 * count)


def test_a_gap_is_counted_closes_the_hop_and_marks_both_sides():
    pipeline = Pipeline()
    hops = pipeline.hops(noise(4, 300)) + pipeline.hops(noise(4, 600), 1077)
    assert [span[1:] for span in spans(hops)] == [(0, 256), (256, 44), (1077, 256), (1333, 256)]
    assert hops[0].header.run == hops[1].header.run != hops[2].header.run == hops[3].header.run
    assert [hop.header.flags for hop in hops] == [(), ("samples_lost",), ("samples_lost",), ()]
    counters = pipeline.counters
    assert (counters.snapshots_received, counters.snapshots_lost, counters.gaps) == (900, 777, 1)


def test_a_refused_block_changes_nothing_and_shows_as_loss():
    pipeline, spoiled = Pipeline(), noise(4, 600).copy()
    spoiled[2, 599] = np.nan
    pipeline.hops(noise(4, 100))
    with pytest.raises(Rejected):
        pipeline.hops(spoiled)
    (hop,) = pipeline.hops(noise(4, 10))
    np.testing.assert_allclose(hop.scatter, plain_scatter(noise(4, 100)), atol=1e-3)
    assert (pipeline.counters.snapshots_received, pipeline.counters.snapshots_lost) == (110, 600)


@pytest.mark.parametrize(
    ("elements", "index", "header", "counter"),
    [
        (4, 0, {}, "restarts"),
        (6, 100, {}, "restarts"),
        (4, 100, {"center_frequency_hz": 2e9}, "retunes"),
        (4, 100, {"sample_rate_hz": 2e6}, "retunes"),
    ],
)
def test_no_window_spans_a_restart_or_a_retune(elements, index, header, counter):
    pipeline = Pipeline()
    pipeline.feed(noise(4, 100), sample_rate_hz=1e6, center_frequency_hz=1e9)
    before, after = pipeline.feed(noise(elements, 50), index, end=True, **header)
    assert (before.snapshots, before.center_frequency_hz, before.sample_rate_hz) == (100, 1e9, 1e6)
    assert (after.sample_index, after.snapshots) == (index, 50)
    assert (getattr(pipeline.counters, counter), pipeline.counters.snapshots_lost) == (1, 0)


def test_a_rate_and_a_time_that_are_stated_once_hold_on():
    pipeline = Pipeline(hop=100)
    pipeline.hops(noise(4, 150), sample_rate_hz=1e3, time_ns=START_NS)
    hops = pipeline.hops(noise(4, 150))
    assert [hop.header.time_ns - START_NS for hop in hops] == [100_000_000, 200_000_000]
    assert pipeline.counters.retunes == 0


@pytest.mark.parametrize(("jump_s", "expected"), [(0.05, [100, 50]), (-0.05, [100, 50]), (3, [70, 80]), (-3, [70, 80])])
def test_a_jump_in_time_starts_a_run_but_a_clocks_jitter_does_not(jump_s, expected):
    pipeline, later_ns = Pipeline(hop=100), START_NS + round((0.07 + jump_s) * 1e9)
    hops = pipeline.hops(noise(4, 70), sample_rate_hz=1e3, time_ns=START_NS)
    hops += pipeline.hops(noise(4, 80), time_ns=later_ns, end=True)
    assert [hop.snapshots for hop in hops] == expected
    assert hops[1].header.run - hops[0].header.run == pipeline.counters.time_jumps == (abs(jump_s) > 1)
    assert pipeline.counters.snapshots_lost == 0


@pytest.mark.parametrize("scale", [1e-15, 1e-9, 1e9])
def test_any_scale_within_the_limits_gives_the_same_bearing(scale):
    snapshots = simulated(1024, Source(17.0, 40), elements=16)
    plain, scaled = (Pipeline().feed(snapshots * np.float32(each))[-1] for each in (1, scale))
    assert (angles(scaled), scaled.flags) == (pytest.approx(angles(plain), abs=1e-3), [])


def test_a_stream_too_faint_for_single_precision_is_refused_but_silence_and_a_dying_signal_are_not():
    pipeline, faint = Pipeline(), noise(4, 100) * np.float32(1e-25)
    pipeline.hops(0 * faint)
    with pytest.raises(Rejected, match="scale them up"):
        pipeline.hops(faint)
    pipeline.hops(noise(4, 100))
    pipeline.hops(faint)
    with pytest.raises(Rejected, match="scale them up"):
        pipeline.hops(faint, 0)


def test_an_empty_block_can_end_a_burst():
    pipeline = Pipeline()
    pipeline.hops(noise(4, 10))
    assert [hop.snapshots for hop in pipeline.hops(noise(4, 0), end=True)] == [10]
    pipeline.hops(noise(4, 20), 5000)
    assert [hop.snapshots for hop in pipeline.reducer.finish()] == [20]
    assert pipeline.counters.snapshots_lost == 0


# For each block: the jump before it, its size, and whether it says `end`.
BLOCKS = st.lists(
    st.tuples(st.sampled_from([0, 0, 1, 300]), st.integers(0, 40), st.booleans()), min_size=1, max_size=12
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(BLOCKS)
def test_the_accounts_add_up(blocks):
    pipeline, hops = Pipeline(hop=16), []
    lost, ended = 0, True
    for jump, size, end in blocks:
        lost += 0 if ended else jump
        hops += pipeline.hops(noise(2, size), pipeline.index + jump, end=end)
        ended = end
    hops += pipeline.reducer.finish()
    received = sum(size for _, size, _ in blocks)
    assert (pipeline.counters.snapshots_received, pipeline.counters.snapshots_lost) == (received, lost)
    assert sum(hop.count for hop in hops) == received
    assert [hop.header.seq for hop in hops] == list(range(len(hops)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(BLOCKS)
def test_a_sender_that_reduces_for_itself_is_counted_as_its_samples_would_be(blocks):
    gate, subbands = {"period_s": 0.05, "length_s": 0.025}, {"b": {"offset_hz": 0, "bandwidth_hz": 900}}
    direct, sender = (Pipeline(hop=16, gate=gate, subbands=subbands) for _ in range(2))
    sender.reducer, ingest = Reducer(sender.settings, for_sending=True), Reducer(settings_of())
    expected, sent = [], []
    for jump, size, end in [*blocks, (0, 1, True)]:
        for pipeline, hops in (direct, expected), (sender, sent):
            hops += pipeline.hops(noise(2, size), pipeline.index + jump, sample_rate_hz=1e3, end=end or not size)
    relayed = [same for hop in sent for same in ingest.push(decode_inbound(hop.encode()))]
    assert [span[1:] for span in spans(relayed)] == [span[1:] for span in spans(expected)]
    counted = {"snapshots_received", "snapshots_lost", "snapshots_gated", "gaps"}
    assert ingest.counters()["s"].model_dump(include=counted) == direct.counters.model_dump(include=counted)
    assert ingest.counters()["s.b"].snapshots_lost == direct.counters.snapshots_lost


SCENE = simulated(6000, Source(-20.0), Source(31.0), elements=16, noise=Noise(bandwidth_hz=20e3)) + np.complex64(0.3)
VARIANTS = {
    "plain": {},
    "gated": {"gate": {"period_s": 0.0075, "offset_s": 0.001, "length_s": 0.005}},
    "banded": {"subbands": {"b": {"offset_hz": 1e3, "bandwidth_hz": 8e3}}},
}


def estimates_when_cut_at(cuts, variant):
    """The scene has a gap at snapshot 4000."""
    pipeline, found = Pipeline(**VARIANTS[variant]), []
    for start, stop in itertools.pairwise(sorted({0, 4000, 6000, *cuts})):
        index = start + 77 * (start >= 4000)
        time_ns = START_NS + round(index * 1e9 / 25600)
        found += pipeline.feed(SCENE[:, start:stop], index, sample_rate_hz=25600, time_ns=time_ns, end=stop == 6000)
    return found


@pytest.mark.parametrize("variant", VARIANTS)
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 6000), max_size=30))
def test_results_do_not_depend_on_how_the_stream_is_cut(variant, cuts):
    whole = estimates_when_cut_at([], variant)
    assert len(whole) >= 24
    for expected, found in zip(whole, estimates_when_cut_at(cuts, variant), strict=True):
        for name in "stream", "seq", "sample_index", "snapshots", "flags":
            assert getattr(found, name) == getattr(expected, name)
        assert abs(found.time_ns - expected.time_ns) <= 1
        assert [source.track_id for source in found.sources] == [source.track_id for source in expected.sources]
        np.testing.assert_allclose(angles(found), angles(expected), atol=1e-3)
        np.testing.assert_allclose(found.coupling.re, expected.coupling.re, atol=1e-3)


def test_a_senders_hops_give_the_estimates_of_its_samples():
    direct, ingest = Pipeline().feed(SCENE, sample_rate_hz=25600), Pipeline()
    sent = Pipeline().hops(SCENE, sample_rate_hz=25600)
    relayed = [ingest.follower.push(same) for hop in sent for same in ingest.reducer.push(decode_inbound(hop.encode()))]
    assert relayed == direct


def test_filtered_noise_is_worth_fewer_snapshots():
    white, filtered = (
        Pipeline().hops(simulated(1024, Source(10.0), elements=16, noise=Noise(bandwidth_hz=width_hz)))[-1]
        for width_hz in (None, 6400)
    )
    assert white.effective_count == 256
    assert filtered.effective_count == pytest.approx(64, rel=0.3)


@pytest.mark.parametrize(
    ("fields", "header", "value", "clips"),
    [
        ({}, {}, -32768, True),
        ({}, {}, 32752, True),
        ({}, {}, 30000, False),
        ({"full_scale": 2047}, {}, 2047, True),
        ({}, {"full_scale": 1.0}, 1.0, True),
        ({}, {}, 1e6, False),
    ],
)
def test_clipping_marks_only_the_hop_that_it_is_in(fields, header, value, clips):
    snapshots = np.zeros((4, 768, 2), np.int16) if isinstance(value, int) else np.zeros((4, 768), np.complex64)
    snapshots[3, 300] = value
    hops = Pipeline(**fields).hops(snapshots, **header)
    assert ["clipping" in hop.header.flags for hop in hops] == [False, clips, False]


def test_a_block_of_many_hops_is_reduced_in_flat_memory():
    reducer, block = Reducer(settings_of(hop=1)), Block.from_snapshots("s", noise(64, 500), 0)
    next(Reducer(settings_of(hop=1)).push(block))  # Loads the kernels.
    tracemalloc.start()
    hops = sum(1 for _ in reducer.push(block))
    most_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert hops == 500
    assert most_bytes < 30 * 64 * 64 * 8


def test_the_gate_keeps_exactly_its_slots_of_capture_time():
    snapshots, gate = noise(3, 1000), {"period_s": 0.05, "offset_s": 0.02, "length_s": 0.015}
    pipeline = Pipeline(gate=gate, hop=1000, remove_dc=False)
    (hop,) = pipeline.hops(snapshots, 123, sample_rate_hz=1e3, time_ns=START_NS + 27_000_000)
    kept = (np.arange(1000) + 27 - 20) % 50 < 15
    assert (hop.snapshots, hop.count, pipeline.counters.snapshots_gated) == (1000, 300, 700)
    np.testing.assert_allclose(hop.scatter, plain_scatter(snapshots[:, kept]), atol=1e-3)
