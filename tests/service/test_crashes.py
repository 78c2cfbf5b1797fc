"""The supervised service, while its processes are killed, frozen and flooded."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest

from doastream.service.runtime import supervisor
from doastream.service.settings import ServiceSettings
from tests.running import Service, eventually, running, started
from tests.service.radio import ANGLES_DEG, HOP, Radio, angles_of

RIGHT = pytest.approx(ANGLES_DEG, abs=0.1)


def family(service):
    return [service.child(name) for name in ("ingest", "worker", "api")]


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def fresh_estimate(radio):
    """Keep sending, as a radio would, until the answer is to a block sent just now."""
    start = radio.sample_index

    def answered():
        radio.send()
        while estimate := radio.service.next_estimate(0.1, radio.stream):
            if estimate["sample_index"] >= start:
                return estimate
        return None

    return eventually(answered, 120)


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    """A service that learned a coupling, had a setting changed, and was stopped by SIGTERM."""
    state_dir = tmp_path_factory.mktemp("state")
    with running(state_dir=state_dir) as service:
        service.client.patch("/v1/streams/roof/settings", json={"heading_deg": 90}).raise_for_status()
        settled = [Radio(service, stream).measure(200, center_frequency_hz=3.5e9) for stream in ("roof", "retuned")]
        for stream in ("reset", "forgotten"):
            Radio(service, stream).measure()
        children = family(service)
        service.process.terminate()
        code = service.process.wait(30)
        survivors = [child for child in children if not gone(child)]
    return SimpleNamespace(state_dir=state_dir, std=settled[0]["coupling"]["std"][1], code=code, survivors=survivors)


@pytest.fixture(scope="module")
def service(earlier):
    (earlier.state_dir / "coupling/damaged.json").write_text('{"v": 1, "ta')
    with running("--hang-timeout-s", "4", "--max-delay-s", "0.1", state_dir=earlier.state_dir) as service:
        yield service


def test_sigterm_stops_everything_cleanly(earlier):
    assert (earlier.code, earlier.survivors) == (0, [])


def test_the_coupling_comes_back_for_the_same_frequency_only(earlier, service):
    same = Radio(service, "roof").measure(4, center_frequency_hz=3.5e9)
    assert same["coupling"]["std"][1] < 1.5 * earlier.std
    assert (same["settings_number"], same["sources"][0]["bearing_deg"] is None) == (1, False)
    assert Radio(service, "retuned").measure(4, center_frequency_hz=2.4e9)["coupling"]["std"][1] > 3 * earlier.std


@pytest.mark.parametrize("path", ["reset/coupling", "forgotten"])
def test_a_saved_coupling_can_be_dropped_before_its_stream_returns(earlier, service, path):
    assert [service.client.delete(f"/v1/streams/{path}").status_code for _ in range(2)] == [204, 404]
    assert not (earlier.state_dir / f"coupling/{path.partition('/')[0]}.json").exists()


def test_a_damaged_state_file_is_reported_and_its_stream_starts_afresh(service):
    assert angles_of(Radio(service, "damaged").measure()) == RIGHT
    (problem,) = service.get("/v1/status")["pairs"][0]["worker"]["state_problems"]
    assert "damaged.json" in problem


def test_a_flood_is_named_and_accounted_for_and_starves_nobody(service):
    flood, quiet = Radio(service, "flood"), Radio(service, "quiet")
    service.client.patch(flood.path("settings"), json={"hop": 1, "window": 256}).raise_for_status()

    def overloaded():
        flood.send(size=2000)
        assert angles_of(quiet.measure(1)) == pytest.approx(ANGLES_DEG, abs=0.5)
        return flood.status()["state"] == "overloaded"

    eventually(overloaded)
    flood.measure(1, size=1)
    counts = flood.status()
    assert counts["windows_skipped"] > 0
    assert counts["windows_estimated"] + counts["windows_skipped"] == counts["snapshots_received"] == flood.sample_index
    assert (counts["snapshots_lost"], quiet.status()["windows_skipped"]) == (0, 0)


def test_a_restarted_api_still_has_the_newest_estimate(service):
    radio = Radio(service, "kept")
    newest, api = radio.measure(), service.child("api")
    api.kill()
    eventually(lambda: gone(api))
    assert newest.items() <= eventually(lambda: service.get(radio.path("doa")), 120).items()
    assert radio.status()["snapshots_received"] == 8 * HOP


def test_a_frozen_worker_is_reported_and_replaced(service):
    radio, worker = Radio(service, "frozen"), service.child("worker")
    radio.measure()
    worker.suspend()
    assert service.client.get("/readyz").status_code == 503
    eventually(lambda: service.get(radio.path("doa"))["stale"])
    assert angles_of(fresh_estimate(radio)) == RIGHT
    assert gone(worker)


def test_all_three_come_back_after_being_killed_and_say_when(service):
    killed_ns, children = time.time_ns(), family(service)
    for child in children:
        child.kill()
    estimate = fresh_estimate(Radio(service, "roof"))
    assert (angles_of(estimate), estimate["sources"][0]["bearing_deg"] is None) == (RIGHT, False)
    service.wait_until_ready()
    pair = service.get("/v1/status")["pairs"][0]
    assert min(pair["ingest"]["started_ns"], pair["worker"]["started_ns"]) > killed_ns


def test_no_child_outlives_a_killed_supervisor(service):
    service.wait_until_ready()
    children, link = family(service), service.get("/v1/status")["pairs"][0]["link"]
    children[0].suspend()
    service.process.send_signal(signal.SIGKILL)
    eventually(lambda: all(map(gone, children)))
    shutil.rmtree(link.removeprefix("ipc://"))  # The supervisor had no chance to.


def test_a_child_that_keeps_failing_is_restarted_ever_more_slowly(monkeypatch):
    clock, starts = SimpleNamespace(now_s=0.0), []

    def failing(name, _):
        starts.append(clock.now_s)
        return SimpleNamespace(name=name, socket=None, started_s=clock.now_s, ending=lambda: "exited")

    monkeypatch.setattr(supervisor, "MODULES", ["worker"])
    monkeypatch.setattr(supervisor, "Child", failing)
    monkeypatch.setattr(supervisor, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    monkeypatch.setattr(supervisor, "select", SimpleNamespace(select=lambda *_: None))
    watching = supervisor.Supervisor(ServiceSettings())
    for tick in range(4000):
        clock.now_s = tick / 100
        watching._turn()
    pauses_s = [later - sooner for sooner, later in itertools.pairwise(starts)]
    assert pauses_s == pytest.approx([0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10, 10], abs=0.02)


def test_a_process_that_hangs_on_its_own_ends_itself_and_says_where():
    code = "from doastream.service.runtime.lifeline import Lifeline\nLifeline(0.2).beat()\nwhile True: pass"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert "line 3" in ended.stderr


def test_a_child_that_keeps_crashing_at_the_start_is_named_and_ends_the_service(tmp_path):
    crash = "import os, sys\nif sys.orig_argv[-1] == 'worker': os.kill(os.getpid(), 11)\n"
    (tmp_path / "sitecustomize.py").write_text(crash)
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    options = {"env": path, "cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
    with Service() as service, started("serve", *service.flags, "--no-save-state", **options) as serve:
        complaint = serve.communicate(timeout=120)[1]
    assert serve.returncode == 1
    assert complaint.count("Restarting the worker process: it was killed by signal 11 (Segmentation fault)") == 4
    assert "the worker process did not start in 5 tries" in complaint
