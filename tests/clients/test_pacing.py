import numpy as np
import pytest

from doastream.clients.transport import pacing
from doastream.service.messages.block import Block


class Clock:
    now_s = 0.0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(pacing, "time", clock := Clock())
    return clock


def blocks(indices, rate_hz=1000):
    return [Block.from_snapshots("s", np.ones((2, 100), complex), index, sample_rate_hz=rate_hz) for index in indices]


@pytest.mark.parametrize(
    ("indices", "speed", "expected_s"),
    [
        ([5000, 5100, 5200], 1, [0.1, 0.2, 0.3]),
        ([0, 100, 200], 4, [0.025, 0.05, 0.075]),
        ([0, 100, 200], 0, [0, 0, 0]),
        ([0, 500, 0], 1, [0.1, 0.6, 0.7]),  # A gap takes its time, and a restart none.
        ([0, 10**9], 1, [0.1, 2.2]),
    ],
)
def test_a_block_leaves_when_its_last_snapshot_has_been_captured(clock, indices, speed, expected_s):
    assert [clock.now_s for _ in pacing.paced(blocks(indices), speed)] == pytest.approx(expected_s)


def test_without_a_rate_256_snapshots_take_10_ms(clock):
    assert [clock.now_s for _ in pacing.paced(blocks([0], None), 1)] == pytest.approx([0.01 * 100 / 256])


def test_a_long_stall_is_reported_and_not_made_up_for(clock, caplog):
    stream = pacing.paced(blocks([0, 100, 200]), 1)
    next(stream)
    clock.sleep(10)

    assert [clock.now_s for _ in stream] == pytest.approx([10.1, 10.2])
    assert "Falling behind" in caplog.text
