"""What one stream may cost the others: its places, the work of a block, and the work of a retune."""

import tracemalloc

import numpy as np
import pytest

from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop, HopHeader
from doastream.service.messages.rejection import Rejected
from doastream.service.pipeline.reducer import Reducer
from tests.service.piping import Pipeline, noise, settings_of

RATE_HZ = 30.72e6


def bands(count, bandwidth_hz):
    return {f"b{number}": {"offset_hz": 1e5 * number, "bandwidth_hz": bandwidth_hz} for number in range(count)}


def test_subbands_sent_as_hops_share_their_streams_place():
    reducer, header = (
        Reducer(settings_of(), max_streams=2),
        HopHeader(v=1, kind="hop", elements=2, sample_index=0, snapshots=9),
    )

    def send(stream):
        return list(reducer.push(Hop(stream, header, np.eye(2, dtype=np.complex64))))

    for parent in "ab":
        assert all(send(f"{parent}.{band}") for band in range(16))
        assert send(parent)
    for stream, words in ("a.more", "16 sub-bands"), ("c", "2 streams"), ("c.0", "2 streams"):
        with pytest.raises(Rejected, match=words):
            send(stream)


@pytest.mark.parametrize(
    ("fields", "elements", "most"),
    [
        ({"hop": 1}, 2, 32_768),
        ({"hop": 1}, 1024, 128),
        ({"hop": 16, "subbands": bands(15, 1e5)}, 2, 32_768),
        ({"hop": 2**30, "gate": {"period_s": 1e-6, "length_s": 5e-7}, "subbands": bands(15, 1e5)}, 2, 62_914),
    ],
)
def test_a_block_that_is_too_much_work_is_refused_with_the_size_that_fits(fields, elements, most):
    reducer = Reducer(settings_of(**fields), shared=True)
    with pytest.raises(Rejected, match=f"at most {most} snapshots") as refusal:
        reducer.push(Block.from_snapshots("s", noise(elements, most + 1), 0, sample_rate_hz=RATE_HZ))
    assert refusal.value.reason == "too_large"
    reducer.push(Block.from_snapshots("s", noise(elements, most), 0, sample_rate_hz=RATE_HZ))


def test_subbands_whose_filters_are_too_long_together_are_refused():
    with pytest.raises(Rejected, match="too long together"):
        Pipeline(subbands=bands(16, RATE_HZ / 65_536)).hops(noise(2, 10), sample_rate_hz=RATE_HZ)


@pytest.mark.parametrize("count", [1, 16])
def test_the_longest_filters_take_little_memory_and_a_retune_designs_none(count):
    pipeline = Pipeline(subbands=bands(count, count * RATE_HZ / 65_536))
    Pipeline(subbands=bands(1, 1e6)).hops(noise(2, 10), sample_rate_hz=RATE_HZ, end=True)  # Loads the kernels.
    tracemalloc.start()
    pipeline.hops(noise(2, 10), sample_rate_hz=RATE_HZ, center_frequency_hz=1e9)
    held_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    pipeline.hops(noise(2, 10), center_frequency_hz=2e9)
    retune_bytes = tracemalloc.get_traced_memory()[1] - held_bytes
    tracemalloc.stop()
    assert held_bytes < 10e6
    assert retune_bytes < 0.5e6
