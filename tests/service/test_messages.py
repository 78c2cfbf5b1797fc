import contextlib
import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.dsp import Tracker
from doastream.service.messages.block import Block
from doastream.service.messages.estimate import EstimateMessage, topic
from doastream.service.messages.header import MAX_FRAME_BYTES
from doastream.service.messages.hop import Hop, decode_inbound
from doastream.service.messages.rejection import Rejected
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.reducer import Reducer
from tests.service.piping import Pipeline, noise, plain_scatter, settings_of, wave

BLOCK = {"v": 1, "elements": 4, "dtype": "cf32_le", "sample_index": 0}
HOP = {"v": 1, "kind": "hop", "elements": 4, "sample_index": 0, "snapshots": 8}
SAMPLES = noise(4, 8).T.tobytes()
SCATTER = plain_scatter(noise(4, 8)).astype(np.complex64)


def frames(header, payload=SAMPLES, stream=b"s", **changes):
    return [stream, json.dumps(header | changes).encode(), payload]


def test_samples_are_interleaved_little_endian_pairs():
    for dtype, code in ("cf32_le", "f"), ("ci16_le", "h"):
        block = decode_inbound(frames(BLOCK, struct.pack(f"<8{code}", *range(8)), elements=2, dtype=dtype))
        pairs = block.samples if code == "h" else np.stack([block.samples.real, block.samples.imag], -1)
        assert pairs.tolist() == [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]


@pytest.mark.parametrize("snapshots", [noise(3, 5), noise(3, 0), np.arange(30, dtype=">i2").reshape(3, 5, 2)])
def test_a_block_survives_the_wire(snapshots):
    sent = Block.from_snapshots("a-1", snapshots, 7, sample_rate_hz=1e6, time_ns=2**62 + 1, end=True)
    received = decode_inbound([bytes(frame) for frame in sent.encode()])
    assert (received.stream, received.header) == ("a-1", sent.header)
    np.testing.assert_array_equal(received.samples.swapaxes(0, 1), snapshots)


def test_a_sender_whose_numbers_are_all_doubles_is_understood():
    header = b'{"v": 1.0, "elements": 4.0, "dtype": "cf32_le", "sample_index": 1.0E+6, "time_ns": 1.7989e18, "end": 1}'
    expected = Block.from_snapshots("s", noise(4, 8), 10**6, time_ns=17989 * 10**14, end=True).header
    assert decode_inbound([b"s", header, SAMPLES]).header.encode() == expected.encode()


def test_a_header_may_be_given_numpy_scalars():
    given = {"sample_rate_hz": np.float32(0.5), "time_ns": np.int64(2**62 + 1), "end": np.True_}
    text = Block.from_snapshots("s", noise(4, 8), np.uint32(7), **given).header.encode()
    assert json.loads(text) == BLOCK | {"sample_index": 7, "sample_rate_hz": 0.5, "time_ns": 2**62 + 1, "end": True}


@pytest.mark.parametrize("field", ["sample_rate_hz", "center_frequency_hz", "spacing_m", "time_ns", "full_scale"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_field_that_is_not_finite_is_refused_and_not_sent_as_null(field, value):
    with pytest.raises(ValueError, match=field):
        Block.from_snapshots("s", noise(4, 8), 0, **{field: value})


@pytest.mark.parametrize("field", ["snr_db", "coupling", "coupling_std", "misfit"])
def test_a_fit_that_is_not_finite_fails_and_is_not_published_as_null(field, monkeypatch):
    fit = Tracker.update_covariance

    def spoiled(*arguments, **options):
        found = fit(*arguments, **options)
        return found._replace(**{field: getattr(found, field) * np.nan})

    monkeypatch.setattr(Tracker, "update_covariance", spoiled)
    with pytest.raises(ArithmeticError, match="not finite"):
        Pipeline().feed(noise(8, 1024) + 3 * wave(8, 20) * noise(1, 1024, 1))


def test_samples_are_not_copied_either_way():
    snapshots = noise(4, 16)
    assert np.shares_memory(decode_inbound(Block.from_snapshots("s", snapshots, 0).encode()).samples, snapshots)


def test_a_frame_at_an_odd_address_is_read():
    block = decode_inbound(frames(BLOCK, memoryview(b"?" + SAMPLES)[1:], end=True))
    (hop,) = Reducer(settings_of()).push(block)
    np.testing.assert_allclose(hop.scatter, SCATTER, atol=1e-5)


def test_a_block_may_mention_hops():
    assert isinstance(decode_inbound(frames(BLOCK, hop=256, kind="iq", note='"kind": "hop"')), Block)


def test_a_version_1_hop_is_read():
    header = b'{"v":1,"kind":"hop","elements":2,"sample_index":512,"snapshots":256}'
    hop = Hop.decode([b"s.low", header, struct.pack("<8f", 5, 0, 0, 0, 1, -2, 7, 0)])
    assert (hop.stream, hop.count, hop.effective_count) == ("s.low", 256, 256)
    assert hop.scatter.tolist() == [[5, 0], [1 - 2j, 7]]


def test_a_version_1_estimate_is_read():
    text = b"""{"v": 1, "stream": "sim", "seq": 812, "sample_index": 207872, "snapshots": 1024, "time_ns": null,
     "spacing_wavelengths": 0.5, "flags": ["poor_fit"], "coupling": {"re": [1.0], "im": [0.0], "std": [0.0]},
     "sources": [{"track_id": 3, "angle_deg": -11.302, "std_deg": 0.002, "snr_db": 5.1, "range_m": null}]}"""
    estimate = EstimateMessage.decode([b"estimates/sim/", text])
    assert (estimate.sources[0].angle_deg, estimate.flags) == (-11.302, ["poor_fit"])
    assert estimate.encode()[0] == topic("sim") == b"estimates/sim/"


@pytest.mark.parametrize("level", [0, 1])
def test_silence_is_plain_json_without_placeholder_sources(level):
    for estimate in Pipeline().feed(level * noise(8, 1024)):
        assert json.loads(estimate.encode()[1], parse_constant=pytest.fail)["sources"] == []


@pytest.mark.parametrize(
    ("message", "reason", "words"),
    [
        ([SAMPLES], "frames", "expected 3 frames"),
        ([b"\xf0\x5f\x01" + bytes(16) + SAMPLES], "frames", "bridge gnuradio"),
        (frames(BLOCK, stream=b"../escape"), "stream_id", "A-Z"),
        (frames(BLOCK, stream=b"s\n"), "stream_id", r"'s\\n'"),
        (frames(BLOCK, stream=b"s.band"), "stream_id", "A-Z"),
        (frames(BLOCK, stream=b"s" * 65), "stream_id", "1 to 64"),
        ([b"s", b"{not json", SAMPLES], "header", "JSON"),
        ([b"s", b"[" * 4000, SAMPLES], "header", "JSON"),
        ([b"s", b'{"note":' + b"[" * 4000, SAMPLES], "header", "JSON"),
        ([b"s", b'{"v": 1, "dtype": "\xff"}', SAMPLES], "header", "JSON"),
        ([b"s", b"[]", SAMPLES], "header", "object"),
        (frames({"elements": [4], "v": 3}), "version", "v is 1 or 2, got 3"),
        (frames(HOP, SCATTER, offset_hz="nan"), "header", "offset_hz"),
        ([b"s", b" " * 140_000, SAMPLES], "too_large", "131072"),
        (frames(BLOCK, v=3), "version", "v"),
        (frames(BLOCK, dtype="cf31"), "header", "cf32_le"),
        (frames(BLOCK, elements=1025), "header", "elements"),
        (frames(BLOCK, sample_index=-1), "header", "sample_index"),
        (frames(BLOCK, sample_index=2**63 - 1), "header", "sample_index"),
        (frames(BLOCK, sample_rate_hz=float("nan")), "header", "sample_rate_hz"),
        (frames(BLOCK, SAMPLES[:-4]), "size", "32 bytes"),
        (frames(BLOCK, np.empty(MAX_FRAME_BYTES + 32, np.uint8)), "too_large", str(MAX_FRAME_BYTES)),
        (frames(BLOCK, SAMPLES[:-4] + struct.pack("<f", np.nan)), "non_finite", "finite"),
        (frames(BLOCK, struct.pack("<f", -np.inf) + SAMPLES[4:]), "non_finite", "finite"),
        (frames(BLOCK, struct.pack("<f", 1e30) + SAMPLES[4:]), "non_finite", "dtype"),
        (frames(HOP, SAMPLES), "size", "128 bytes"),
        (frames(HOP, SCATTER * np.float32("nan")), "non_finite", "finite"),
        (frames(HOP, -SCATTER), "not_a_covariance", "powers"),
        (frames(HOP, SCATTER.T.copy()), "not_a_covariance", "lower triangle"),
    ],
)
def test_a_bad_message_is_refused_with_its_reason_and_the_next_is_taken(message, reason, words):
    reducer = Reducer(settings_of())
    with pytest.raises(Rejected, match=words) as refusal:
        reducer.push(decode_inbound(message))
    assert refusal.value.reason == reason
    assert reducer.counters() == {}
    assert len(list(reducer.push(decode_inbound(frames(BLOCK, end=True))))) == 1


def test_streams_past_the_limit_are_refused_until_one_is_forgotten():
    reducer = Reducer(settings_of(), max_streams=1)
    list(reducer.push(decode_inbound(frames(BLOCK))))
    other = decode_inbound(frames(BLOCK, stream=b"other"))
    with pytest.raises(Rejected, match="limit of 1"):
        reducer.push(other)
    reducer.forget("s")
    list(reducer.push(other))
    assert list(reducer.counters()) == ["other"]


_HERTZ = st.sampled_from([None, 0, 1e-3, 1, 25600, 3.5e9, 1e15])
_COUNTS = st.sampled_from([0, 1, 8, 300, 2**32])
_FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "sample_index": st.sampled_from([0, 8, 16, 10**6, 2**63 - 9, 2**63 - 1]),
        "time_ns": st.sampled_from([0, 10**18, 2**63 - 1]),
        "end": st.booleans(),
        "dtype": st.sampled_from(["cf32_le", "ci16_le"]),
        **dict.fromkeys(["sample_rate_hz", "center_frequency_hz", "bandwidth_hz", "offset_hz", "full_scale"], _HERTZ),
        "spacing_m": st.sampled_from([None, 0, 1e-300, -0.04, 0.04, 1e6]),
        **dict.fromkeys(["snapshots", "count", "effective_count", "run", "seq"], _COUNTS),
    },
)
_JUNK = st.dictionaries(
    st.sampled_from([*BLOCK, *HOP, "flags"]), st.none() | st.integers() | st.floats() | st.text(max_size=3), max_size=1
)
_SCALES = st.sampled_from([0, 1e-30, 1e-15, 1, 1e6, 1e12]).map(np.float32)
_SIGNAL = (noise(4, 8) + 3 * wave(4, 20) * noise(1, 8, 1)).astype(np.complex64)
_MESSAGES = st.one_of(
    st.builds(lambda fields, scale: frames(BLOCK | fields, (scale * _SIGNAL.T).tobytes()), _FIELDS, _SCALES),
    st.builds(lambda fields, scale: frames(HOP | fields, scale * SCATTER * scale), _FIELDS, _SCALES),
    st.builds(frames, _FIELDS.map(BLOCK.__or__), st.binary(min_size=64, max_size=64)),
    st.builds(lambda junk: frames(BLOCK | junk), _JUNK),
    st.builds(lambda junk: frames(HOP | junk, SCATTER), _JUNK),
    st.lists(st.binary(max_size=20), max_size=4),
)
_SETTINGS = st.sampled_from(
    [
        {},
        {"hop": 3, "spacing_m": 0.04},
        {"gate": {"period_s": 1e-3, "length_s": 1e-4}},
        {"subbands": {"b": {"offset_hz": -0.2, "bandwidth_hz": 0.5}}},
    ]
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(_MESSAGES, max_size=6), _SETTINGS)
def test_any_message_is_refused_cleanly_or_answered_in_plain_json(messages, fields):
    reducer, follower = Reducer(settings_of(**fields)), Follower(settings_of(**fields))
    for message in messages:
        hops = []
        with contextlib.suppress(Rejected):
            hops = reducer.push(decode_inbound(message))
        for hop in hops:
            estimate = follower.push(Hop.decode(hop.encode()))
            assert json.loads(estimate.encode()[1], parse_constant=pytest.fail)["snapshots"] > 0
