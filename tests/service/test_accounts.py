"""The counters of a running service against what its senders know, through deaths, sub-bands and huge frames."""

import subprocess

import numpy as np
import pytest
import zmq
from prometheus_client.parser import text_string_to_metric_families

from doastream.clients.sender import Sender
from doastream.service.messages.block import Block
from doastream.service.messages.header import MAX_FRAME_BYTES
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.running import block_frames, eventually, running, started
from tests.service.radio import HOP, Radio

RATE = {"sample_rate_hz": 100 * HOP}
BANDS = {"subbands": {name: {"offset_hz": at, "bandwidth_hz": 8e3} for name, at in [("low", -5e3), ("high", 5e3)]}}


@pytest.fixture(scope="module")
def service():
    with running() as service:
        yield service


def metric_sum(service, metric, stream):
    samples = [
        s for family in text_string_to_metric_families(service.client.get("/metrics").text) for s in family.samples
    ]
    return sum(s.value for s in samples if s.name == metric and s.labels["stream"].partition(".")[0] == stream)


def restart(service, name):
    child = service.child(name)
    child.kill()
    eventually(lambda: not child.is_running())
    service.wait_until_ready()


@pytest.mark.parametrize("form", ["blocks", "hops"])
def test_metrics_count_each_snapshot_once_however_many_subbands_there_are(service, form):
    radio, reducer = (
        Radio(service, form, elements=8),
        Reducer(PipelineSettings.from_tables(BANDS, {}), for_sending=True),
    )
    service.client.patch(radio.path("settings"), json=BANDS).raise_for_status()
    for index in (0, 30 * HOP):
        block = Block.from_snapshots(form, radio.simulator.read(20 * HOP), index, **RATE)
        for message in [block] if form == "blocks" else reducer.push(block):
            service.sender.send_multipart(message.encode())
    eventually(lambda: service.get(f"/v1/streams/{form}.high/doa")["sample_index"] == 46 * HOP)
    totals = [metric_sum(service, f"doastream_snapshots_{kind}_total", form) for kind in ("received", "lost")]
    assert totals == [40 * HOP, 10 * HOP]


def test_each_dropped_hop_is_counted_once(service):
    service.client.patch("/v1/streams/big/settings", json=BANDS).raise_for_status()
    radio, worker, hops = Radio(service, "big", elements=256), service.child("worker"), 100
    radio.measure(4, **RATE)
    worker.suspend()
    radio.send(hops, **RATE)  # 150 MiB of hops, of which ingest keeps 64.
    eventually(lambda: radio.status()["snapshots_received"] == radio.sample_index, 120)
    worker.resume()

    def all_dealt_with():
        streams = [own for name, own in service.get("/v1/status")["streams"].items() if name.startswith("big")]
        return [own["windows_estimated"] + own["windows_skipped"] for own in streams] == [4 + hops] * 3

    eventually(all_dealt_with, 300)
    dropped = metric_sum(service, "doastream_hops_dropped_total", "big")
    assert 3 * hops - 200 < dropped <= metric_sum(service, "doastream_windows_skipped_total", "big")
    service.client.delete(radio.path()).raise_for_status()


def test_a_frame_past_the_limit_is_counted_beside_other_streams_and_a_sender_that_leaves_is_not(service):
    radio = Radio(service, "beside", elements=8)
    radio.measure()
    with Sender(service.ingest, "leaving") as sender:
        sender.send(radio.simulator.read(HOP))
    with service.context.socket(zmq.PUSH) as sender:
        sender.connect(service.ingest)
        stream, header, _ = block_frames(radio.simulator.read(1), 0, "huge")
        sender.send_multipart([stream, header, np.zeros(MAX_FRAME_BYTES + 64, np.uint8)], copy=False)
        status = eventually(lambda: (found := service.get("/v1/status"))["rejected"] and found)
    assert status["rejected"] == {"too_large": 1}
    assert "256 MiB" in status["last_rejection"]["detail"]


def test_blocks_that_die_with_ingest_are_counted_and_flagged(service):
    radio = Radio(service, "survivor", elements=8)
    radio.measure()
    service.child("ingest").suspend()
    with service.context.socket(zmq.PUSH) as doomed:
        doomed.connect(service.ingest)
        doomed.send_multipart(block_frames(radio.simulator.read(5 * HOP), radio.sample_index, radio.stream))
    radio.sample_index += 5 * HOP
    restart(service, "ingest")
    assert "losing any blocks" in radio.status()["advice"]
    assert "samples_lost" in radio.measure(1)["flags"]
    assert "samples_lost" not in radio.measure()["flags"]
    assert {"snapshots_lost": 5 * HOP, "gaps": 1, "snapshots_received": 9 * HOP}.items() <= radio.status().items()


def test_a_restart_of_ingest_between_blocks_loses_nothing(service):
    radio = Radio(service, "lucky", elements=8)
    radio.measure()
    restart(service, "ingest")
    assert "samples_lost" not in radio.measure(1)["flags"]
    assert radio.status()["snapshots_lost"] == 0


def test_a_replay_that_ingest_died_under_does_not_claim_success(service, tmp_path):
    np.save(tmp_path / "capture.npy", Radio(service, "", elements=8).simulator.read(800 * HOP))
    arguments = ["replay", tmp_path / "capture.npy", "--to", service.ingest, "--wait", "300"]
    with started(*arguments, stderr=subprocess.PIPE, text=True) as replay:
        assert service.next_estimate(120, "replay")
        restart(service, "ingest")
        complaint = replay.communicate(timeout=120)[1]
    assert replay.returncode == 1
    assert "not all of stream replay" in complaint
    assert "Sent " not in complaint
