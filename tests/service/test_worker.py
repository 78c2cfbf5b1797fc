"""The worker in a thread of this process, where its estimator can be made slow or faulty. The test plays ingest."""

import gc
import json
import subprocess
import sys
import tempfile
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from numba.core.dispatcher import Dispatcher

from doastream.dsp.simulation import Scene, Simulator, Source
from doastream.service.addresses import Inner
from doastream.service.api.states import Reports, explain
from doastream.service.messages.block import Block
from doastream.service.messages.process_reports import IngestReport, WorkerReport
from doastream.service.pipeline.follower import Follower
from doastream.service.pipeline.reducer import Reducer, warm_up_reducer
from doastream.service.runtime.sockets import Sockets
from doastream.service.settings import ServiceSettings
from doastream.service.worker import process as worker
from tests.running import START_S, eventually
from tests.service.piping import Pipeline, circle, heard, line, noise, panel

HOP = 256
INGEST = {"ready": True, "pid": 1, "started_ns": 0, "load": 0, "endpoint": "", "senders": 0, "failed_connections": 0}
INGEST |= {"disconnects": 0, "tap": "", "recording": False, "rejected": {}, "last_rejection": None, "streams": {}}


class Rig:
    def __init__(self, settings, sockets):
        self.link, self.reducer = settings.own_link, Reducer(settings.pipeline)
        self.hops = sockets.connect(sockets.open(zmq.DEALER, probe_router=1), self.link.endpoint(Inner.HOPS))
        self.control = sockets.connect(sockets.open(zmq.DEALER), self.link.endpoint(Inner.WORKER_CONTROL))
        self.estimates = sockets.connect(sockets.open(zmq.SUB, subscribe=b""), settings.publish)

    def send(self, stream, hops, first=0):
        snapshots = Simulator(Scene(sources=(Source(10.0),), elements=8)).read(hops * HOP)
        for hop in self.reducer.push(
            Block.from_snapshots(
                stream, snapshots, first * HOP, time_ns=10**18 + first * 10**7, sample_rate_hz=100 * HOP
            )
        ):
            self.hops.send_multipart(hop.encode())

    def next_estimate(self):
        assert self.estimates.poll(30_000)
        return json.loads(self.estimates.recv_multipart()[1])

    def status(self, **ingest):
        self.control.send_multipart([b"1", b"status", b"", b""])
        assert self.control.poll(30_000)
        report = WorkerReport.model_validate_json(self.control.recv_multipart()[2])
        return explain([Reports(self.link, IngestReport(**INGEST | ingest), report)], stale_after_s=2)


@pytest.fixture
def rig(monkeypatch):
    may_warm, warm_up = threading.Event(), worker.warm_up_follower
    monkeypatch.setattr(worker, "warm_up_follower", lambda: may_warm.wait() and warm_up())
    monkeypatch.setattr(worker, "SAVE_EVERY_S", 0.05)
    lifeline = SimpleNamespace(stopping=False, beat=lambda: None, announce=print, hang_timeout_s=START_S)
    with tempfile.TemporaryDirectory() as folder:
        places = {"link": f"ipc://{folder}", "publish": f"ipc://{folder}/out", "state_dir": f"{folder}/state"}
        settings = ServiceSettings(**places, max_delay_s=0.1)
        thread = threading.Thread(target=worker.run, args=(settings, lifeline))
        thread.start()
        try:
            with Sockets(settings) as sockets:
                rig = Rig(settings, sockets)
                rig.lifeline = lifeline
                rig.state_dir, rig.cold = settings.state_dir, rig.status()
                may_warm.set()
                assert rig.hops.poll(1000 * START_S)
                eventually(lambda: rig.send("joining", 1) or rig.estimates.poll(100))
                while rig.estimates.poll(100):
                    rig.next_estimate()
                yield rig
        finally:
            lifeline.stopping = True
            thread.join()


def before_each_estimate(monkeypatch, action):
    estimate = Follower.estimate
    monkeypatch.setattr(
        Follower, "estimate", lambda self, stream, **rest: action(stream) or estimate(self, stream, **rest)
    )


def test_a_cold_start_is_called_warming_up(rig):
    assert (rig.cold.state, rig.cold.ready, rig.status().ready) == ("warming_up", False, True)


def test_a_slow_worker_moves_to_the_newest_window_and_keeps_its_capture_time(rig, monkeypatch):
    before_each_estimate(monkeypatch, lambda _: time.sleep(0.05))
    rig.send("busy", 200)
    estimates = [rig.next_estimate()]
    while estimates[-1]["seq"] != 199:
        estimates.append(rig.next_estimate())
    counts = rig.status().streams["busy"]
    assert (counts.windows_estimated, counts.windows_skipped) == (len(estimates), 200 - len(estimates))
    assert len(estimates) < 100
    last = estimates[-1]
    assert (last["sample_index"], last["snapshots"], last["time_ns"]) == (196 * HOP, 4 * HOP, 10**18 + 196 * 10**7)


def test_nothing_is_left_to_compile_once_the_worker_is_warm():
    script = "from tests.service.test_worker import kernels_left_to_compile; print(kernels_left_to_compile())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def kernels_left_to_compile():
    """Run in a new process: the kernels that streams of each shape, sound and faulty, need beyond the warm-up's."""

    def loaded():
        kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
        return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}

    warm_up_reducer()
    worker.warm_up_follower()
    warm = loaded()
    for array, positions in [("line", line(16)), ("circle", circle(5)), ("panel:4x4x2", np.tile(panel(4, 4), (2, 1)))]:
        snapshots = heard(positions, (20, 10), (-35, 25), count=3072)
        for gains, settings in [(1, {}), (1, {"sources": 3}), (np.arange(len(positions))[:, None] != 1, {})]:
            pipeline = Pipeline(array=array, **settings)
            pipeline.feed(gains * snapshots)
            pipeline.feed(noise(len(positions), 1024) + np.roll(snapshots[:, :1024], 2, axis=0) * gains)
            for report in pipeline.follower.coupling, pipeline.follower.spectrum, pipeline.follower.channels:
                report("s")
    return sorted(name for name, _ in loaded() - warm)


def test_an_exception_in_one_stream_is_named_and_leaves_the_others_running(rig, monkeypatch):
    before_each_estimate(monkeypatch, lambda stream: 1 / (stream != "cursed") and None)
    rig.send("cursed", 1)
    rig.send("sound", 1)
    assert rig.next_estimate()["stream"] == "sound"
    cursed = rig.status().streams["cursed"]
    assert (cursed.state, cursed.windows_failed) == ("failing", 1)
    assert "ZeroDivisionError" in cursed.advice


def test_the_coupling_is_saved_now_and_then_and_a_broken_disk_stops_no_estimate(rig):
    eventually((rig.state_dir / "coupling/joining.json").exists)
    (rig.state_dir / "coupling/full.json.part").mkdir()  # In the way of the draft.
    rig.send("full", 1)
    (problem,) = eventually(lambda: rig.status().pairs[0].worker.state_problems)
    assert "cannot save" in problem
    rig.send("full", 1, first=1)
    assert [rig.next_estimate()["seq"] for _ in range(2)] == [0, 1]


def test_ingest_at_its_limit_is_overload_too(rig):
    rig.send("fast", 1)
    rig.next_estimate()
    streams = {"fast": {"silent_s": 0}}
    assert rig.status(streams=streams, load=0.5).streams["fast"].state == "live"
    assert "--ingest-threads" in rig.status(streams=streams, load=0.99).streams["fast"].advice


def test_a_window_that_spins_in_python_holds_up_only_its_own_stream(rig, monkeypatch):
    spinning, done = threading.Event(), threading.Event()

    def spin(stream):
        while stream == "slow" and not done.is_set():
            spinning.set()

    before_each_estimate(monkeypatch, spin)
    rig.send("slow", 2)
    try:
        assert spinning.wait(30)
        rig.control.send_multipart([b"later", b"reset_coupling", b"slow", b""])
        for first in range(5):
            rig.send("quick", 1, first)
            assert rig.next_estimate()["stream"] == "quick"
        slow = eventually(lambda: (found := rig.status().streams["slow"]).state == "overloaded" and found)
        assert "One of its windows has taken" in slow.advice
    finally:
        done.set()
    assert [(found["stream"], found["seq"]) for found in (rig.next_estimate(), rig.next_estimate())] == [
        ("slow", 0),
        ("slow", 1),
    ]
    assert rig.control.recv_multipart()[:2] == [b"later", b"200"]


def test_a_window_that_never_ends_makes_the_worker_give_up(rig, monkeypatch):
    given_up, reasons = threading.Event(), []
    rig.lifeline.hang_timeout_s, rig.lifeline.give_up = 0.2, lambda reason: reasons.append(reason) or given_up.set()
    before_each_estimate(monkeypatch, lambda _: given_up.wait(30) and None)
    rig.send("stuck", 1)
    assert given_up.wait(30)
    assert "stream stuck hung" in reasons[0]
