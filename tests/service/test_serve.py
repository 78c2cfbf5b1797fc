"""One real service, used as its clients use it. Each test has streams of its own."""

import json
import re
import socket
import subprocess
import time
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import zmq
from prometheus_client.parser import text_string_to_metric_families

from doastream.dsp.simulation import Channels, Noise, Scene, Simulator, Source
from doastream.service.messages.block import Block
from doastream.service.messages.status import State
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings
from tests.running import DOASTREAM, block_frames, eventually, running, started
from tests.service.radio import ANGLES_DEG, HOP, Radio, angles_of

DOCS = Path(__file__).parents[2] / "docs"
RIGHT = pytest.approx(ANGLES_DEG, abs=0.1)


@pytest.fixture(scope="module")
def service():
    with running("--stale-after-s", "1", "--ingest-threads", "2", stdout=subprocess.PIPE, text=True) as service:
        service.first_status = service.get("/v1/status")
        service.first_refusal = service.client.get("/v1/streams/early/doa")
        yield service


@pytest.fixture
def radio(service, request):
    return Radio(service, re.sub(r"\W", "_", request.node.name)[-60:])


def keeps_sending_until(radio, state):
    return eventually(lambda: radio.send() or ((found := radio.status())["state"] == state and found))


def test_a_new_service_announces_itself_and_says_that_nothing_has_come(service):
    announced = "".join(service.process.stdout.readline() for _ in range(6))
    assert all(text in announced for text in (service.ingest, service.publish, service.http, "is assumed"))
    assert (service.first_status["state"], service.first_status["streams"]) == ("never_connected", {})
    assert service.first_refusal.status_code == 404
    assert "has sent nothing" in service.first_refusal.json()["detail"]


def test_every_route_agrees_with_the_scene(service):
    radio = Radio(service, "routes", channels=Channels(dead=(17,)))
    published = radio.measure(40)
    assert angles_of(published) == RIGHT
    assert published.items() <= eventually(lambda: (doa := service.get(radio.path("doa")))["seq"] == 39 and doa).items()
    coupling, true_taps = service.get(radio.path("coupling")), radio.simulator.truth(0).coupling
    assert complex(coupling["re"][1], coupling["im"][1]) == pytest.approx(true_taps[1], abs=0.03)
    spectrum = service.get(radio.path("spectrum"))
    assert np.abs(spectrum["angles_deg"][np.argmax(spectrum["power_db"])] - np.array(ANGLES_DEG)).min() < 1
    assert np.flatnonzero(service.get(radio.path("channels"))["excluded"]).tolist() == [17]


def test_a_wide_near_and_unequal_scene_needs_no_settings(service):
    sources = tuple(Source(*place, bandwidth_hz=18e6) for place in [(-24.0, 20, 10.0), (17.0, 20, 40.0)])
    tuning = {"sample_rate_hz": 30.72e6, "center_frequency_hz": 3.5e9}
    simulator = Simulator(Scene(sources=sources, elements=64, noise=Noise(unequal_db=2), **tuning))
    hop = simulator.read(307_200)  # The default 10 ms. Simulating takes most of the time, so it is sent again.
    for index in range(0, 5 * 307_200, 30_720):
        service.send(hop[:, index % 307_200 :][:, :30_720], index, "room", **tuning)
    estimates = [service.next_estimate(stream="room") for _ in range(5)]
    assert angles_of(estimates[-1]) == pytest.approx([-24, 17], abs=0.05)
    assert [source["range_m"] for source in estimates[-1]["sources"]] == pytest.approx([10, 40], rel=0.05)
    assert estimates[-1]["flags"] == []
    ids = {source["track_id"] for estimate in estimates for source in estimate["sources"]} - {None}
    assert len(ids) == 2


def test_omitted_frames_are_counted_exactly_and_mark_the_result(radio):
    radio.measure(100)
    radio.sample_index += 10 * HOP
    after = radio.measure(1)
    assert "samples_lost" in after["flags"]
    assert after["snapshots"] == HOP
    expected = {"snapshots_received": 101 * HOP, "snapshots_lost": 10 * HOP, "windows_estimated": 101}
    assert (expected | {"windows_skipped": 0}).items() <= radio.status().items()


def test_bare_samples_are_rejected_with_what_was_expected(service):
    def rejected():
        service.sender.send(np.ones(64, np.complex64))
        return (status := service.get("/v1/status"))["state"] == "rejected" and status

    status = eventually(rejected)
    assert status["rejected"]["frames"] >= 1
    assert "expected 3 frames (stream id, JSON header, samples)" in status["advice"]


def test_a_bad_block_is_counted_and_its_samples_show_as_lost(service, radio):
    radio.measure()
    stream, header, samples = block_frames(radio.simulator.read(HOP), radio.sample_index, radio.stream)
    service.sender.send_multipart([stream, header, samples[:-4]])
    radio.sample_index += HOP
    eventually(lambda: radio.status()["state"] == "rejected")
    assert radio.status()["rejection"]["reason"] == "size"
    assert angles_of(radio.measure()) == RIGHT
    assert (radio.status()["snapshots_lost"], radio.status()["rejection"]) == (HOP, None)


def test_the_cut_into_blocks_or_hops_does_not_matter(service):
    snapshots = Radio(service, "").simulator.read(8 * HOP)
    for size in (100, 2048):
        for start in range(0, 8 * HOP, size):
            service.send(snapshots[:, start : start + size], start, f"cut{size}")
    for hop in Reducer(PipelineSettings()).push(Block.from_snapshots("cut0", snapshots, 0)):
        service.sender.send_multipart(hop.encode())
    found = {"cut100": [], "cut2048": [], "cut0": []}
    while sum(map(len, found.values())) < 24:
        estimate = service.next_estimate()
        found.get(estimate["stream"], []).append(angles_of(estimate))
    np.testing.assert_allclose(found["cut100"], found["cut2048"], atol=1e-3)
    np.testing.assert_allclose(found["cut0"], found["cut2048"], atol=1e-3)


def test_each_silence_has_its_own_name(service, radio):
    service.client.patch(radio.path("settings"), json={"heading_deg": 0}).raise_for_status()
    assert radio.status()["state"] == "never_connected"
    eventually(lambda: radio.send(size=1) or radio.status()["state"] == "warming_up")
    keeps_sending_until(radio, "live")
    keeps_sending_until(Radio(service, "noise", angles_deg=[]), "no_source")
    Radio(service, "file").send(end=True)
    stalled = eventually(lambda: (found := radio.status())["state"] == "stalled" and found)
    assert stalled["silent_s"] > 1
    assert "Check the sender" in stalled["advice"]
    eventually(lambda: service.stream_status("file")["state"] == "ended")
    eventually(lambda: service.get(radio.path("doa"))["stale"])

    radio.sample_index = 0
    assert {"restarts": 1, "snapshots_lost": 0}.items() <= keeps_sending_until(radio, "live").items()
    eventually(lambda: radio.send() or not service.get(radio.path("doa"))["stale"])


@pytest.mark.parametrize(
    ("bad", "named"),
    [({"sector_deg": [-180, 180]}, "sector_deg"), ({"hedding": 1}, "hedding"), ({"channels": [0, 70]}, "channel")],
)
def test_settings_change_whole_or_not_at_all(service, radio, bad, named):
    before, old = service.get(radio.path("settings")), radio.measure()
    refusal = service.client.patch(radio.path("settings"), json={"heading_deg": 350} | bad)
    assert refusal.status_code == 422
    assert named in refusal.text
    assert service.get(radio.path("settings")) == before

    changed = service.client.patch(radio.path("settings"), json={"heading_deg": 350, "hop": 128}).json()
    new = radio.measure()
    assert (old["settings_number"], new["settings_number"]) == (before["number"], changed["number"])
    assert changed["number"] == before["number"] + 1
    assert (new["snapshots"], new["sources"][1]["bearing_deg"] is None) == (512, False)


def test_a_calibration_loads_while_running_and_is_named(service):
    radio = Radio(service, "uncalibrated", channels=Channels(gain_db=2, phase_deg=180))
    assert "poor_fit" in radio.measure()["flags"]
    gains = radio.simulator.channel_gains
    file = {"v": 1, "name": "bench", "channels": list(range(32)), "gain_db": list(20 * np.log10(abs(gains)))}
    file["phase_deg"] = list(np.angle(gains, deg=True))
    service.client.put(radio.path("calibration"), json=file).raise_for_status()
    estimate = radio.measure()
    assert (angles_of(estimate), estimate["calibration"], estimate["flags"]) == (RIGHT, "bench", [])
    service.client.delete(radio.path("calibration")).raise_for_status()
    assert radio.measure()["calibration"] is None
    assert service.client.patch(radio.path("settings"), json={"calibration": "bench.json"}).status_code == 422


def test_the_coupling_resets_and_a_stream_is_forgotten(service, radio):
    service.client.patch(radio.path("settings"), json={"heading_deg": 5}).raise_for_status()
    settled = radio.measure(100)["coupling"]["std"][1]
    service.client.delete(radio.path("coupling")).raise_for_status()
    assert radio.measure(1)["coupling"]["std"][1] > 2 * settled

    service.client.delete(radio.path()).raise_for_status()
    eventually(lambda: radio.stream not in service.get("/v1/status")["streams"])
    assert service.client.get(radio.path("doa")).status_code == 404
    assert service.client.delete(radio.path()).status_code == 404
    assert service.get(radio.path("settings"))["settings"]["heading_deg"] is None
    radio.measure(1)
    assert {"snapshots_received": HOP, "snapshots_lost": 0, "windows_estimated": 1}.items() <= radio.status().items()


def test_a_removed_subband_leaves_the_status_though_its_last_hop_comes_later(service):
    radio, band = Radio(service, "banded"), {"low": {"offset_hz": -4e3, "bandwidth_hz": 8e3}}
    service.client.patch(radio.path("settings"), json={"subbands": band}).raise_for_status()
    eventually(lambda: radio.send(sample_rate_hz=25_600) or service.get("/v1/streams/banded.low/doa"))
    radio.send(size=HOP // 2)
    eventually(lambda: radio.status()["snapshots_received"] == radio.sample_index)
    number = service.client.patch(radio.path("settings"), json={"subbands": None}).json()["number"]
    eventually(lambda: radio.send() or service.get(radio.path("doa"))["settings_number"] == number)
    assert "banded.low" not in service.get("/v1/status")["streams"]


def test_a_stream_whose_estimates_have_stopped_is_not_called_live(service, radio):
    radio.measure()
    service.client.patch(radio.path("settings"), json={"hop": 10**9}).raise_for_status()
    assert "check hop and gate" in keeps_sending_until(radio, "warming_up")["advice"]


def test_a_wrong_route_or_a_calibrations_name_is_told_the_right_way(service, radio):
    assert all("/docs" in service.client.get(path).json()["detail"] for path in ("/v1/streams", radio.path()))
    assert "PUT the file" in service.client.patch(radio.path("settings"), json={"calibration": "roof.json"}).text


def test_settings_that_cannot_suit_a_stream_are_named_and_harm_no_other(service, radio):
    failing = Radio(service, "failing", elements=4)
    service.client.patch(failing.path("settings"), json={"sources": 9}).raise_for_status()
    failing.send(4)
    assert angles_of(radio.measure()) == RIGHT
    assert "sources" in failing.status()["advice"]
    service.client.delete(failing.path()).raise_for_status()


def test_what_is_published_follows_the_openapi_schema_even_in_silence(service, radio):
    radio.send(2, sample_rate_hz=1e6 / 39.0625, time_ns=10**18)
    service.send(np.zeros((8, HOP)), 0, "zeros")
    components = service.get("/openapi.json")["components"]
    for stream in (radio.stream, "zeros"):
        doa = eventually(lambda stream=stream: service.get(f"/v1/streams/{stream}/doa"))
        json.dumps(doa, allow_nan=False)
        jsonschema.validate(doa, {"$ref": "#/components/schemas/AgedEstimate", "components": components})
    assert doa["sources"] == []
    first = service.next_estimate(stream=radio.stream)
    assert first["time_ns"] == 10**18
    assert first["published_ns"] == pytest.approx(time.time_ns(), abs=120e9)


def test_clients_that_stall_or_leave_hold_up_nobody(service):
    radio = Radio(service, "watched", elements=8, angles_deg=[10])
    stalled, leaving = service.context.socket(zmq.SUB), service.context.socket(zmq.SUB)
    for subscriber in (stalled, leaving):
        subscriber.rcvhwm, subscriber.rcvbuf = 1, 1024
        subscriber.subscribe(b"")
        subscriber.connect(service.publish)
        eventually(lambda subscriber=subscriber: radio.measure(1) and subscriber.poll(0))
    leaving.close()
    host, port = service.http.split(":")
    with socket.create_connection((host, port)) as never_reads, socket.create_connection((host, port)) as never_ends:
        never_reads.sendall(b"GET /static-offline-docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 9)
        never_ends.sendall(b"GET /v1/sta")
        for _ in range(8):
            radio.send(400)
            assert len(radio.answers()) == 400
        assert radio.status()["windows_skipped"] == 0
    stalled.close()


def test_a_recorder_gets_the_blocks_untouched(service, radio):
    def ingest():
        return service.get("/v1/status")["pairs"][0]["ingest"]

    with service.context.socket(zmq.SUB) as recorder:
        recorder.subscribe(radio.stream)
        recorder.connect(ingest()["tap"])
        eventually(lambda: ingest()["recording"])
        frames = block_frames(radio.simulator.read(1000), 5, radio.stream, end=True)
        service.sender.send_multipart(frames)
        assert recorder.poll(30_000)
        assert recorder.recv_multipart() == [frames[0], b"0"]  # The answer to its subscription.
        assert recorder.poll(30_000)
        assert recorder.recv_multipart() == [*frames, b"1"]
    eventually(lambda: not ingest()["recording"])


def test_metrics_and_the_status_command_repeat_the_counters(service):
    Radio(service, "counted").measure(5)
    families = text_string_to_metric_families(service.client.get("/metrics").text)
    values = {
        sample.name: sample.value for f in families for sample in f.samples if "counted" in sample.labels.values()
    }
    assert (values["doastream_snapshots_received_total"], values["doastream_windows_estimated_total"]) == (5 * HOP, 5)
    printed = subprocess.check_output([*DOASTREAM, "status", "--http", service.http], text=True)
    assert re.search(rf"counted +\w+ +{5 * HOP} +0 +5 +0 +2 ", printed)
    assert "counted: a spacing of 0.5 wavelengths is assumed" in printed


def test_the_manual_names_every_state_and_metric_and_its_example_works(service, radio):
    manual = (DOCS / "http.md").read_text()
    patch = json.loads(re.search(r"-d '(.*)'", manual)[1])
    assert patch.items() <= service.client.patch(radio.path("settings"), json=patch).json()["settings"].items()
    metrics = re.findall(r"^# TYPE doastream_(\w+)", service.client.get("/metrics").text, re.M)
    assert metrics
    assert [name for name in metrics if f"`{name}`" not in manual] == []
    states = (DOCS / "operations.md").read_text().partition("## States")[2].partition("##")[0]
    assert re.findall(r"^\| `(\w+)`", states, re.M) == list(State)


def test_the_manual_of_the_routes_needs_no_other_host(service):
    assets = re.findall(r'(?:src|href)="([^"]+)"', service.client.get("/docs").text)
    assert len(assets) >= 2
    assert all(asset.startswith("/") and service.client.get(asset).is_success for asset in assets)


def test_a_second_copy_says_which_address_is_taken_and_is_never_announced(service):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with started("serve", *service.flags, "--no-save-state", **options) as second:
        printed, complaint = second.communicate(timeout=120)
    assert (second.returncode, printed) == (1, "")
    assert re.search(r"^doastream: cannot listen on \S+ \(address already in use\): .* --\w+\n\Z", complaint, re.M)
    assert "Traceback" not in complaint
    assert service.client.get("/readyz").is_success
