"""`record` when the service restarts, the disk is slow or full, or the metadata grows."""

import re
import signal
import subprocess

import numpy as np
import pytest
import sigmf

from doastream.clients.files.sigmf import writer as sigmf_writer
from doastream.service.messages.block import Block
from tests.clients.captures import joined, opened, places, scene
from tests.clients.full_disk import room_for
from tests.clients.test_record import START_NS, is_recording, written
from tests.running import Service, eventually, running, started

X = scene(4, 4000)


@pytest.fixture(scope="module")
def service():
    with running() as service:
        yield service


def recording(service, name, stream, **options):
    flags = "--stream", stream, "--http", service.http
    return started("record", name, *flags, stderr=subprocess.PIPE, text=True, **options)


def wait_for_bytes(folder, size_bytes):
    eventually(lambda: sum(path.stat().st_size for path in folder.glob("*data")) == size_bytes)


def test_a_recording_goes_on_after_a_restart_and_fails_if_the_service_stays_away(tmp_path):
    with Service() as service:
        serve = "serve", *service.flags, "--no-save-state"
        service.sender.connect(service.ingest)
        with started(*serve) as service.process:
            service.wait_until_ready()
            with recording(service, tmp_path / "x", "s") as recorder:
                eventually(lambda: is_recording(service), 60)
                service.send(X[:, :1000], 0, stream="s")
                wait_for_bytes(tmp_path, X[:, :1000].nbytes)
                service.process.terminate()
                service.process.wait(60)
                with started(*serve) as service.process:
                    service.wait_until_ready()
                    eventually(lambda: is_recording(service))
                    service.send(X[:, 3000:], 3000, stream="s")
                    wait_for_bytes(tmp_path, X[:, :2000].nbytes)
                recorder.terminate()
                errors = recorder.communicate(timeout=60)[1]

    blocks = list(opened(tmp_path / "x").blocks())
    assert places(blocks) == [(0, 1000, False), (3000, 1000, True)]
    np.testing.assert_array_equal(joined(blocks), np.delete(X, range(1000, 3000), axis=1))
    assert re.search(r"has gone.*is back.*has gone.*lack 2,000 snapshots.*did not come back", errors, re.DOTALL)
    assert recorder.returncode == 1


@pytest.mark.parametrize("stalled", [False, True], ids=["awake", "stalled"])
def test_every_outage_is_said_though_the_samples_resume_without_a_pause(tmp_path, stalled):
    def recorded_bytes():
        return sum(path.stat().st_size for path in tmp_path.glob("*data"))

    with (
        running() as service,
        started("simulate", "--to", service.ingest, "--stream", "s", "--elements", 4),
        recording(service, tmp_path / "x", "s") as recorder,
    ):
        eventually(recorded_bytes, 60)
        for _ in range(2):
            if stalled:
                recorder.send_signal(signal.SIGSTOP)
            (ingest := service.child("ingest")).kill()
            eventually(lambda ingest=ingest: not ingest.is_running())
            eventually(lambda: service.stream_status("s")["messages"], 120)
            recorder.send_signal(signal.SIGCONT)
            eventually(lambda: is_recording(service), 60)
            enough_bytes = recorded_bytes() + 500_000
            eventually(lambda enough_bytes=enough_bytes: recorded_bytes() > enough_bytes, 60)
        recorder.terminate()
        errors = recorder.communicate(timeout=60)[1]

    assert re.findall("has gone|is back", errors) == ["has gone", "is back"] * 2
    assert "in which nothing was recorded: 2." in errors
    assert recorder.returncode == 0


@pytest.mark.parametrize(
    ("burst", "room_bytes"), [(1000, 100_001), (1, 2000), (1000, 2000), (1, 100)], ids=["data", "meta", "none", "head"]
)
def test_a_full_disk_ends_the_recording_with_whole_blocks_and_an_error(service, tmp_path, burst, room_bytes):
    stream = f"full-{burst}-{room_bytes}"
    eventually(lambda: not is_recording(service))
    with recording(service, tmp_path / "x", stream, preexec_fn=room_for(room_bytes)) as recorder:
        eventually(lambda: is_recording(service), 60)
        for number in range(40):
            service.send(X[:, :burst], 5000 * number, stream=stream, end=True)
        errors = recorder.communicate(timeout=60)[1]

    assert recorder.returncode == 1
    assert "the recording stopped early" in errors.splitlines()[-1]
    if room_bytes < 500 + X[:, :burst].nbytes:
        assert not list(tmp_path.iterdir())
        return
    kept = joined(opened(tmp_path / "x").blocks())
    np.testing.assert_array_equal(kept, np.tile(X[:, :burst], max(kept.shape[1] // burst, 3)))
    assert f"Wrote {kept.shape[1]:,} snapshots" in errors
    assert not opened(tmp_path / "x").notes
    sigmf.fromfile(tmp_path / "x.sigmf-meta").validate()


def test_every_burst_that_a_stalled_recorder_misses_is_counted(service, tmp_path):
    bursts = 500
    eventually(lambda: not is_recording(service))
    with recording(service, tmp_path / "x", "bursts") as recorder:
        eventually(lambda: is_recording(service), 60)
        recorder.send_signal(signal.SIGSTOP)
        try:
            for number in range(bursts):
                service.send(X[:, :256], 5000 * number, stream="bursts", end=True)
            eventually(lambda: service.stream_status("bursts")["messages"] == bursts)
        finally:
            recorder.send_signal(signal.SIGCONT)
        recorder.terminate()
        errors = recorder.communicate(timeout=60)[1]

    kept = opened(tmp_path / "x").snapshots // 256
    assert 0 < kept < bursts
    assert f"too slow for: {bursts - kept}." in errors


def test_metadata_that_reaches_its_limit_goes_on_in_another_recording(tmp_path, monkeypatch):
    monkeypatch.setattr(sigmf_writer, "MOST_METADATA_BYTES", 4000)
    bursts = [
        Block.from_snapshots("s", x, 900 * number, sample_rate_hz=1e6, time_ns=START_NS + 900_000 * number, end=True)
        for number, x in enumerate(np.hsplit(X, 200))
    ]

    metas = written(tmp_path / "x", bursts)

    blocks = [block for meta in metas for block in opened(meta).blocks()]
    assert max(meta.stat().st_size for meta in metas) < 4500
    assert places(blocks) == places(bursts)
    assert [block.header.time_ns for block in blocks] == [block.header.time_ns for block in bursts]
    np.testing.assert_array_equal(joined(blocks), X)
