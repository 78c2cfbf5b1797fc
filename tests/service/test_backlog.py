from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.service.runtime import backlog as module
from doastream.service.runtime.backlog import OVERHEAD_BYTES, Backlog


def drain(backlog):
    taken = []
    while backlog:
        taken.append(backlog.take())
    return taken


def test_streams_take_turns():
    backlog = Backlog(None, max_delay_s=60)
    for item in ["a1", "a2", "a3", "b1", "c1", "b2"]:
        backlog.add(item[0], item, 8)
    assert drain(backlog) == ["a1", "b1", "c1", "a2", "b2", "a3"]


def test_a_late_stream_jumps_to_its_newest_and_a_punctual_one_does_not(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr(module, "time", clock)
    skipped = []
    backlog = Backlog(skipped.append, max_delay_s=1)
    backlog.add("a", "a1", 8)
    clock.monotonic = lambda: 1.5
    for item in ["a2", "a3", "b1", "b2"]:
        backlog.add(item[0], item, 8)
    assert drain(backlog) == ["a3", "b1", "b2"]
    assert skipped == ["a1", "a2"]


def test_a_flood_loses_only_its_own_oldest():
    skipped = []
    backlog = Backlog(skipped.append, max_delay_s=60, most_bytes=5 * OVERHEAD_BYTES)
    backlog.add("quiet", "quiet", 0)
    for number in range(100):
        backlog.add("flood", number, 0)
    assert drain(backlog) == ["quiet", 96, 97, 98, 99]
    assert skipped == list(range(96))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.none() | st.tuples(st.sampled_from("abc"), st.integers(0, 30_000)), max_size=60))
def test_each_item_leaves_once_in_order_and_the_bytes_stay_bounded(steps):
    added, left = [], []
    backlog = Backlog(left.append, max_delay_s=60, most_bytes=50_000)
    for number, step in enumerate(steps):
        if step:
            added.append((step[0], number, step[1]))
            backlog.add(step[0], added[-1], step[1])
        elif backlog:
            left.append(backlog.take())
        assert sum(size for *_, size in set(added) - set(left)) <= 50_000
    left += drain(backlog)
    assert sorted(left, key=lambda item: item[0]) == sorted(added)


def test_subbands_earn_their_stream_neither_more_turns_nor_more_room():
    backlog = Backlog(lambda _: None, max_delay_s=60, most_bytes=4 * OVERHEAD_BYTES)
    for stream in ["a", "a", "b.1", "b.2", "b.3", "b.4"]:
        backlog.add(stream, stream, 0)
    assert [stream[0] for stream in drain(backlog)] == ["a", "b", "a", "b"]
