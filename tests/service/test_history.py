"""The history's bounds and selections, against plain lists."""

import itertools
import json

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from doastream.service.api.history import BUDGET_BYTES, History, thinned
from doastream.service.api.openapi import ESTIMATE

SECOND = 10**9


def encoded(**fields):
    return replace(ESTIMATE, **fields).encode()[1]


def history_of(times_s, **fields):
    history = History()
    for seq, time_s in enumerate(times_s):
        history.add("s", encoded(seq=seq, time_ns=round(time_s * SECOND), **fields))
    return history


def seqs(entries):
    return [json.loads(entry.json)["seq"] for entry in entries]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from("aaaabc"), min_size=1, max_size=80))
def test_each_stream_keeps_its_newest_estimates_with_at_least_an_equal_share_of_a_budget_that_is_used(arrivals):
    size = len(encoded(seq=100))
    history = History(budget_bytes=12 * size)
    for seq, stream in enumerate(arrivals, 100):
        history.add(stream, encoded(seq=seq))
    kept = {stream: seqs(history.after(stream, -1)) for stream in arrivals}
    assert sum(map(len, kept.values())) == min(len(arrivals), 12)
    for stream, own in kept.items():
        sent = [seq for seq, name in enumerate(arrivals, 100) if name == stream]
        assert own == sent[-len(own) :]
        assert len(own) >= min(len(sent), 12 // len(kept))


def test_a_minute_of_twelve_sources_fits_beside_a_stream_that_has_filled_the_budget():
    history, size = History(), 5000  # Of an estimate of twelve tracked sources.
    for _ in range(BUDGET_BYTES // 10**4):
        history.add("ended", encoded(calibration="x" * 10**4))
    for seq in range(7000):
        history.add("s", encoded(seq=seq, time_ns=seq * SECOND // 100).ljust(size))
    assert seqs(history.last("s", 60)) == list(range(999, 7000))


def test_time_is_that_of_capture_or_else_of_publication():
    history = History()
    history.add("stamped", encoded(time_ns=5, published_ns=9))
    history.add("bare", encoded(time_ns=None, published_ns=9, calibration='"time_ns":7'))
    assert (history.newest("stamped").time_ns, history.newest("bare").time_ns) == (5, 9)


def test_the_last_span_stops_where_a_looped_replay_began_again():
    assert seqs(history_of([0, 1, 2, 3, 4]).last("s", 2)) == [2, 3, 4]
    assert seqs(history_of([0, 1, 2, 3, 0, 1]).last("s", 60)) == [4, 5]
    assert History().last("s", 60) == []


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(-1, 4), max_size=30), st.integers(0, 20))
def test_the_last_span_is_what_a_walk_back_from_the_newest_finds(steps_s, span_s):
    times_s = list(itertools.accumulate(steps_s, initial=100))
    first = len(steps_s)
    while first and times_s[-1] - span_s <= times_s[first - 1] <= times_s[first]:
        first -= 1
    assert seqs(history_of(times_s).last("s", span_s)) == list(range(first, len(times_s)))


def test_thinning_takes_the_newest_of_each_period_but_keeps_a_burst():
    history = History()
    for seq in range(30):
        sources = ESTIMATE.sources if seq == 3 or seq >= 20 else []
        history.add("s", encoded(seq=seq, time_ns=seq * SECOND // 10, sources=sources))
    assert seqs(thinned(history.after("s", -1), rate_hz=1)) == [3, 19, 29]


def test_thinning_keeps_a_burst_beside_a_steady_source():
    history = History()
    for seq in range(20):
        history.add(
            "s", encoded(seq=seq, time_ns=seq * SECOND // 10, sources=ESTIMATE.sources * (2 if seq == 3 else 1))
        )
    assert seqs(thinned(history.after("s", -1), rate_hz=1)) == [3, 19]
