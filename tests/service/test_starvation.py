"""Beside the costliest streams, a healthy one keeps its estimates and the service stays ready."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import zmq

from doastream.dsp.array import steering
from doastream.service.ingest import inbox
from doastream.service.messages.block import Block
from doastream.service.messages.hop import Hop, HopHeader
from tests.running import block_frames, eventually, running
from tests.service.radio import ANGLES_DEG, Radio, angles_of

RATE_HZ = 25_600


@pytest.fixture
def service():
    with running("--max-delay-s", "0.25") as service:
        yield service


def answers_promptly(radio):
    assert angles_of(radio.measure(1)) == pytest.approx(ANGLES_DEG, abs=0.5)
    assert radio.service.client.get("/readyz").status_code == 200


def test_a_healthy_stream_is_answered_many_times_within_one_window_of_a_huge_array(service):
    healthy, rng = Radio(service, "healthy"), np.random.default_rng(0)
    healthy.measure()
    waves = steering(1024, np.linspace(-60, 60, 24)) @ rng.normal(size=(24, 4096)).view(complex)
    snapshots = (waves + rng.normal(size=(1024, 4096)).view(complex)).astype(np.complex64)
    header = HopHeader(v=1, kind="hop", elements=1024, sample_index=0, snapshots=2048)
    service.sender.send_multipart(Hop("huge", header, snapshots @ snapshots.conj().T).encode())
    eventually(lambda: service.stream_status("huge"))

    answers = 0
    while not service.stream_status("huge")["windows_estimated"]:
        answers_promptly(healthy)
        answers += 1
    assert answers >= 3
    assert len(service.get("/v1/streams/huge/doa")["sources"]) == 24


def test_a_flood_of_costly_blocks_loses_its_own_and_counts_them(service):
    healthy, stop, size = Radio(service, "healthy"), threading.Event(), 2**17
    bands = {f"b{n}": {"offset_hz": 1000 * (n - 8), "bandwidth_hz": 1000} for n in range(16)}
    service.client.patch("/v1/streams/costly/settings", json={"subbands": bands}).raise_for_status()
    noise = np.random.default_rng(0).normal(size=(4, 2 * size)).view(complex)

    def flood():
        with service.context.socket(zmq.PUSH) as sender:
            sender.sndhwm, sender.sndtimeo, sender.linger = 2, 120_000, -1
            sender.connect(service.ingest)
            sent = 0
            while not stop.wait(0.02):
                sender.send_multipart(block_frames(noise, sent * size, "costly", sample_rate_hz=RATE_HZ))
                sent += 1
        return sent

    healthy.measure()
    with ThreadPoolExecutor() as pool:
        flooding = pool.submit(flood)
        try:
            eventually(lambda: answers_promptly(healthy) or service.get("/v1/status")["rejected"]["overload"], 60)
            before = service.stream_status("costly")["messages"]
            for _ in range(30):
                answers_promptly(healthy)
            assert service.stream_status("costly")["messages"] - before < 30  # They did not take turns block by block.
        finally:
            stop.set()

    def accounted_for():
        status = service.get("/v1/status")
        return status["streams"]["costly"]["messages"] + status["rejected"]["overload"] == flooding.result()

    eventually(accounted_for, 300)
    assert {"snapshots_lost": 0, "windows_skipped": 0}.items() <= healthy.status().items()


@pytest.mark.parametrize(
    ("cost_s", "other_block_s", "other_cost_s", "other_silent_s", "starves"),
    [
        (0.02, 0.01, 0.001, 0, True),  # Fifty turns a second, for a radio that needs a hundred.
        (0.02, 0.05, 0.001, 0, False),
        (0.005, 0.002, 0.001, 0, False),
        (0.02, 0.01, 0.001, 1, False),  # It has stopped.
        (0.02, 0.0001, 0.001, 0, False),  # It is a replay at full speed too.
        (0.5, 1.0, 0.001, 1, True),
        (0.5, 1.0, 0.4, 0, False),
    ],
)
def test_blocks_are_shed_only_for_a_stream_that_would_starve(
    monkeypatch, cost_s, other_block_s, other_cost_s, other_silent_s, starves
):
    clock = SimpleNamespace(now_s=1.0, spent_s=1.0)
    monkeypatch.setattr(
        inbox, "time", SimpleNamespace(monotonic=lambda: clock.now_s, process_time=lambda: clock.spent_s)
    )

    def after_two_blocks(block_s, each_s):
        own, block = (
            inbox.Inbox(),
            Block.from_snapshots("s", np.ones((2, 100), complex), 0, sample_rate_hz=100 / block_s),
        )
        for _ in range(2):
            own.put(block, block.encode())
            own.start_turn()
            clock.spent_s += each_s
            own.end_turn()
        return own

    costly, other = after_two_blocks(0.001, cost_s), after_two_blocks(other_block_s, other_cost_s)
    clock.now_s += other_silent_s
    assert (costly.would_starve(other), other.would_starve(costly), costly.would_starve(costly)) == (
        starves,
        False,
        False,
    )
