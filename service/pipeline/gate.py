"""Which snapshots fall in a periodic slot of capture time."""

import math
from collections.abc import Iterator

from doastream.service.pipeline.settings import Gate

MIN_PERIOD_SNAPSHOTS = 16
# Edges usually lie on a snapshot or halfway between two. Rounding elsewhere keeps a stamp's last digit out of it.
_SLACK_SNAPSHOTS = 0.25


def check_gate(gate: Gate, sample_rate_hz: float) -> None:
    if gate.period_s * sample_rate_hz < MIN_PERIOD_SNAPSHOTS or gate.length_s * sample_rate_hz < 1:
        raise ValueError(
            f"a gate needs a period of {MIN_PERIOD_SNAPSHOTS} snapshots and a length of 1, and a snapshot lasts "
            f"{1 / sample_rate_hz:g} s; got period_s {gate.period_s:g} and length_s {gate.length_s:g}"
        )


def open_spans(
    gate: Gate, sample_rate_hz: float, stamp: tuple[int, int] | None, start: int, stop: int
) -> Iterator[tuple[int, int]]:
    """Yield the ranges of sample indices, from `start` to `stop`, in which the gate is open.

    `stamp` is one snapshot's index and Unix time in ns. Without it, time starts at index 0.
    """
    stamp_index, stamp_ns = stamp or (0, 0)
    period_ns = round(gate.period_s * 1e9)
    period, length = period_ns * sample_rate_hz / 1e9, gate.length_s * sample_rate_hz
    past_opening = (stamp_ns - round(gate.offset_s * 1e9)) % period_ns * sample_rate_hz / 1e9
    opening = -((past_opening + _SLACK_SNAPSHOTS + (start - stamp_index)) % period)  # In snapshots after `start`.
    while (first := start + max(math.ceil(opening), 0)) < stop:
        last = min(start + math.ceil(opening + length), stop)
        if first < last:
            yield first, last
        opening += period
