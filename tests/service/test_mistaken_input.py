"""Input that would give a wrong bearing: real samples, a rate in MHz, a retune, and two senders with one id."""

import numpy as np
import pytest

from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop, HopHeader, decode_inbound
from doastream.service.messages.rejection import Rejected
from doastream.service.pipeline.reducer import Reducer
from tests.clients.command_line import doastream
from tests.running import eventually, running
from tests.service.piping import Pipeline, angles, noise, plain_scatter, settings_of, wave


def source_at(angle_deg, spacing=0.5, count=1024, elements=8, seed=0):
    return noise(elements, count, seed) + 10 * wave(elements, angle_deg, spacing) * noise(1, count, seed + 1)


REAL = source_at(20).real


@pytest.mark.parametrize(
    ("snapshots", "symptom"),
    [
        (REAL + 0j, "Q carries nothing"),
        (REAL[:, :1] + 0j, "Q carries nothing"),
        (REAL - 0.004j, "Q carries nothing"),
        (np.stack([100 * REAL, 0 * REAL], axis=-1).astype(np.int16), "Q carries nothing"),
        (1j * REAL, "I carries nothing"),
        (REAL * (1 + 1j), "Q is a copy of I"),
    ],
)
def test_real_samples_are_refused_with_their_cause(snapshots, symptom):
    pipeline = Pipeline()
    with pytest.raises(Rejected, match=f"samples are real .{symptom}") as refusal:
        pipeline.hops(snapshots)
    assert (refusal.value.reason, pipeline.reducer.counters()) == ("real_samples", {})


def test_the_estimate_command_refuses_real_samples(tmp_path):
    np.save(path := tmp_path / "real.npy", REAL + 0j)
    outcome = doastream("estimate", path)
    assert outcome.code == 1
    assert "the samples are real (Q carries nothing)" in outcome.err


def test_a_hop_of_real_samples_is_refused():
    header = HopHeader(v=1, kind="hop", elements=8, sample_index=0, snapshots=1024)
    with pytest.raises(Rejected, match="no imaginary part"):
        Reducer(settings_of()).push(Hop("s", header, plain_scatter(REAL).astype(np.complex64)))


@pytest.mark.parametrize("angle_deg", [0, 20])
def test_a_real_waveform_without_noise_is_still_a_source(angle_deg):
    last = Pipeline().feed(wave(8, angle_deg) * noise(1, 1024).real)[-1]
    assert angles(last) == [pytest.approx(angle_deg, abs=0.01)]


@pytest.mark.parametrize("rate", [2.4, 30.72, 245.76])
def test_a_rate_in_mhz_is_refused_with_the_number_to_state(rate):
    with pytest.raises(Rejected, match=f"{rate}e6 for {rate} MS/s"):
        Pipeline().hops(source_at(20), sample_rate_hz=rate)


@pytest.mark.parametrize("rate_hz", [2.4, 100])
def test_a_slow_stream_that_sets_its_hop_keeps_one_track(rate_hz):
    estimates = Pipeline(hop=16).feed(source_at(20, count=3200), sample_rate_hz=rate_hz)
    assert {(each.track_id, round(each.angle_deg)) for estimate in estimates for each in estimate.sources} == {(1, 20)}


def test_a_slow_stream_keeps_its_hop_unless_it_sends_its_own():
    sender, ingest = Pipeline(hop=16), Pipeline()
    for hop in sender.hops(source_at(20, count=64), sample_rate_hz=100):
        sender.follower.push(hop)
        ingest.follower.push(*ingest.reducer.push(hop))
    ingest.change(heading_deg=10)
    with pytest.raises(ValueError, match="too low for the default hop"):
        sender.change(hop=None)


@pytest.mark.parametrize(("fields", "spacing"), [({}, 0.5), ({"spacing": 0.5}, 0.5), ({"spacing": 0.4}, 0.4)])
@pytest.mark.parametrize("as_hops", [False, True])
def test_a_retune_leaves_the_antennas_where_they_are(fields, spacing, as_hops):
    pipeline, sender = Pipeline(**fields), Pipeline()
    for frequency_hz in 3.5e9, 2.6e9, 3.0e9:
        snapshots = source_at(40, spacing * frequency_hz / 3.5e9)
        if as_hops:
            sent = [decode_inbound(hop.encode()) for hop in sender.hops(snapshots, center_frequency_hz=frequency_hz)]
            last = [pipeline.follower.push(same) for hop in sent for same in pipeline.reducer.push(hop)][-1]
        else:
            last = pipeline.feed(snapshots, center_frequency_hz=frequency_hz)[-1]
        assert angles(last) == [pytest.approx(40, abs=0.15)]


def test_a_subband_follows_a_retune():
    pipeline = Pipeline(subbands={"up": {"offset_hz": 5e6, "bandwidth_hz": 1e6}})
    pipeline.feed(noise(4, 2000), sample_rate_hz=20e6, center_frequency_hz=100e6)
    whole, band = pipeline.feed(noise(4, 2000), center_frequency_hz=80e6, end=True)[-2:]
    assert (whole.spacing_wavelengths, band.spacing_wavelengths) == pytest.approx((0.4, 0.425))


def test_a_restart_or_a_new_spacing_is_meant_at_the_frequency_of_that_time():
    pipeline = Pipeline()
    pipeline.feed(noise(4, 256), center_frequency_hz=4e9)
    assert pipeline.feed(noise(4, 256), center_frequency_hz=2e9)[-1].spacing_wavelengths == 0.25
    pipeline.change(spacing=0.3)
    assert pipeline.feed(noise(4, 256))[-1].spacing_wavelengths == 0.3
    assert pipeline.feed(noise(4, 256), 0, center_frequency_hz=1e9)[-1].spacing_wavelengths == 0.3


def take_turns(pipeline, turns, starts=(10**6, 0), elements=(8, 8), stride=256, end=False):
    """Send a block of sender 0 or 1 for each turn. Return the estimates, and where each sender has got to."""
    indices, estimates = list(starts), []
    for number, sender in enumerate(turns):
        snapshots = source_at((20, -30)[sender], count=256, elements=elements[sender], seed=2 * number)
        estimates += pipeline.feed(snapshots, indices[sender], end=end)
        indices[sender] += stride
    return estimates, indices


@pytest.mark.parametrize(
    ("turns", "how"),
    [
        ([0, 1] * 30, {}),
        ([0, 1] * 30, {"starts": (0, 0)}),
        ([0, 1] * 30, {"elements": (8, 4)}),
        ([0, 0, 0, 1, 1] * 12, {}),
    ],
)
def test_two_senders_with_one_id_are_named_and_not_counted_as_loss(turns, how):
    pipeline = Pipeline()
    estimates, _ = take_turns(pipeline, turns, **how)
    counters = pipeline.counters
    assert (counters.snapshots_lost, counters.restarts, counters.clashing) == (0, 1, True)
    assert counters.clashes >= 20
    assert all(estimate.flags[:1] == ["sender_clash"] for estimate in estimates[5:])


@pytest.mark.parametrize(
    ("turns", "how"),
    [
        ([0, 1] * 20, {"starts": (0, 10**6)}),
        ([0, 1] * 20, {"stride": 1000, "end": True}),
        (([0] * 50 + [1]) * 4, {}),
    ],
)
def test_a_second_sender_that_is_ahead_sends_bursts_or_is_slow_is_named_too(turns, how):
    estimates, _ = take_turns(Pipeline(), turns, **how)
    assert all("sender_clash" in estimate.flags for estimate in estimates[len(turns) // 2 :])


def test_the_service_names_a_clash_and_refuses_a_block_of_endless_hops():
    with running() as service:
        indices = iter(range(0, 10**9, 256))

        def clashing_status():
            index = next(indices)
            for start in 10**6, 0:
                service.send(source_at(20, count=256), start + index, "twice")
            return (status := service.stream_status("twice")) and status["state"] == "duplicate" and status

        status = eventually(clashing_status)
        assert (status["snapshots_lost"], "Two senders" in status["advice"]) == (0, True)
        assert 'doastream_clashes_total{stream="twice"}' in service.client.get("/metrics").text

        service.client.patch("/v1/streams/tiny/settings", json={"hop": 1}).raise_for_status()
        eventually(lambda: service.stream_status("tiny"))
        for stream in "slow", "tiny":
            service.send(noise(2, 2**16), 0, stream, sample_rate_hz=30.72)
        eventually(lambda: {"settings": 1, "too_large": 1}.items() <= service.get("/v1/status")["rejected"].items())


def test_the_clash_ends_once_a_sender_has_left_and_loss_counts_again():
    pipeline = Pipeline()
    estimates, (index, _) = take_turns(pipeline, [0, 1] * 5 + [0] * 40)
    assert (angles(estimates[-1]), estimates[-1].flags) == ([pytest.approx(20, abs=0.1)], [])
    pipeline.hops(noise(8, 256), index + 77)
    assert (pipeline.counters.clashing, pipeline.counters.snapshots_lost) == (False, 77)


def test_one_sender_that_loops_a_recording_and_loses_blocks_is_no_clash():
    reducer, lost = Reducer(settings_of()), 0
    for length in 40, 60, 3, 3, 3, 80:
        for number in range(length):
            if number % 7 == 4:
                lost += 10 * (number < length - 1)
            else:
                list(reducer.push(Block.from_snapshots("s", noise(2, 10), 10 * number)))
    counters = reducer.counters()["s"]
    assert (counters.clashes, counters.restarts, counters.snapshots_lost) == (0, 5, lost)
