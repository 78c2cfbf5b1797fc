"""The commands as real processes, against one real service."""

import csv
import json
import re
import signal

import numpy as np
import pytest

from doastream.clients.transport.http import request
from doastream.dsp.simulation import Scene, Simulator, Source
from tests.clients.captures import write_sigmf
from tests.clients.command_line import doastream, run, start
from tests.running import eventually, free_port, running
from tests.shared import SHARED, needs_shared

POWDER = SHARED / "recordings/powder-renew-row4"
SCENE = Scene((Source(-11.3), Source(23.7)), elements=16)
SETTINGS = """
[streams.powder]
spacing = 0.93962
sources = 1

[streams.bands]
subbands = { low = { offset_hz = -6000, bandwidth_hz = 6000 } }
gate = { period_s = 0.02, length_s = 0.015 }
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    config = tmp_path_factory.mktemp("service") / "settings.toml"
    config.write_text(SETTINGS)
    with running("--config", str(config)) as started:
        yield started


@pytest.fixture
def capture(tmp_path):
    np.save(path := tmp_path / "capture.npy", Simulator(SCENE).read(2000))
    return path


def counters(service, stream):
    return service.get("/v1/status")["streams"].get(stream, {})


def estimates_until(service, stream, last_index):
    """Return the stream's published estimates, up to the one whose window ends at this index."""
    found = []
    while not found or found[-1]["sample_index"] + found[-1]["snapshots"] < last_index:
        if (estimate := service.next_estimate())["stream"] == stream:
            found.append(estimate)
    return found


def angles_deg(estimates):
    return [[source["angle_deg"] for source in estimate["sources"]] for estimate in estimates]


@needs_shared
def test_a_measured_recording_gives_its_angle_by_rest_and_by_subscription(service):
    case = json.loads((POWDER / "truth.json").read_text())["cases"][0]
    with start("subscribe", "--from", service.publish, "--stream", "powder", "--json", "--count", 10) as subscriber:
        assert "Subscribed" in subscriber.stderr.readline()
        done = doastream(
            "replay", POWDER / "cases.npz", "--variable", case["key"], "--to", service.ingest, "--stream", "powder"
        )
        last = json.loads(subscriber.communicate(timeout=60)[0].splitlines()[-1])
    eventually(lambda: service.client.get("/v1/streams/powder/doa").json().get("seq") == last["seq"])

    assert "Sent 2,560 snapshots" in done.err
    assert last["sample_index"] + last["snapshots"] == 2560
    assert angles_deg([last]) == [pytest.approx(case["angles_deg"], abs=2)]  # The truth is good to 1 or 2 degrees.
    assert service.get("/v1/streams/powder/doa")["sources"] == last["sources"]


@pytest.mark.parametrize(("stream", "flags"), [("paced", []), ("flat", ["--speed", 0]), ("hops", ["--reduce"])])
def test_a_replay_gives_what_estimate_gives(service, capture, flags, stream):
    offline = [json.loads(line) for line in doastream("estimate", capture, "--json").out.splitlines()]

    assert doastream("replay", capture, "--to", service.ingest, "--stream", stream, *flags).code == 0
    np.testing.assert_allclose(angles_deg(estimates_until(service, stream, 2000)), angles_deg(offline), atol=1e-4)
    assert {"snapshots_received": 2000, "snapshots_lost": 0}.items() <= counters(service, stream).items()


@pytest.mark.parametrize(("stream", "flags"), [("leftward", []), ("leftward-hops", ["--reduce"])])
def test_a_replay_takes_a_files_geometry_to_the_service(service, tmp_path, stream, flags):
    snapshots = Simulator(Scene((Source(23.7, 15),), elements=16, spacing=0.4)).read(2000)
    positions = [{"point": [0, -0.4 * element, 0]} for element in range(16)]  # The wavelength is 1 m.
    capture = {"core:sample_start": 0, "core:frequency": 299_792_458.0, "spatial:element_geometry": positions}
    meta = write_sigmf(tmp_path / "x", snapshots[::-1].T, channels=16, captures=[capture])

    assert doastream("replay", meta, "--to", service.ingest, "--stream", stream, *flags).code == 0
    last = estimates_until(service, stream, 2000)[-1]
    assert angles_deg([last]) == [pytest.approx([23.7], abs=0.1)]
    assert (last["spacing_wavelengths"], last["spacing_assumed"]) == (pytest.approx(0.4), False)


def test_a_sender_that_reduces_does_the_gating_and_the_sub_bands(service, tmp_path):
    sources = Source(15, bandwidth_hz=4000, offset_hz=-6000), Source(-40, 0, bandwidth_hz=4000, offset_hz=6000)
    np.save(path := tmp_path / "bands.npy", Simulator(Scene(sources, 16)).read(2560))
    (config := tmp_path / "settings.toml").write_text(SETTINGS)
    flags = "--config", config, "--stream", "bands", "--sample-rate", 25_600
    offline = [json.loads(line) for line in doastream("estimate", path, *flags, "--json").out.splitlines()]
    offline = [estimate for estimate in offline if estimate["stream"] == "bands.low"]

    assert doastream("replay", path, *flags, "--to", service.ingest, "--reduce", "--threads", 2).code == 0
    live = estimates_until(service, "bands.low", offline[-1]["sample_index"] + offline[-1]["snapshots"])
    np.testing.assert_allclose(angles_deg(live), angles_deg(offline), atol=1e-4)
    assert angles_deg(live)[-1] == pytest.approx([15], abs=0.2)
    eventually(lambda: {"snapshots_received": 2560, "snapshots_lost": 0}.items() <= counters(service, "bands").items())


def test_a_looped_replay_loses_nothing_and_stops_quietly_on_ctrl_c(service, capture):
    with start("replay", capture, "--to", service.ingest, "--stream", "loop", "--loop") as replay:
        try:
            eventually(lambda: counters(service, "loop").get("snapshots_received", 0) > 3 * 2000)
        finally:
            replay.send_signal(signal.SIGINT)

        assert "Traceback" not in replay.communicate(timeout=30)[1]
    assert counters(service, "loop")["snapshots_lost"] == 0


def test_a_scene_file_reaches_a_subscribers_table_and_log(service, tmp_path):
    scene, log = tmp_path / "scene.toml", tmp_path / "log.csv"
    scene.write_text("elements = 16\nspacing = 0.4\n[[sources]]\nangle_deg = -40.5\nsnr_db = 30\n")
    with start("subscribe", "--from", service.publish, "--stream", "sim", "--count", 20, "-o", log) as subscriber:
        assert "Subscribed" in subscriber.stderr.readline()
        outcome = doastream("simulate", scene, "--to", service.ingest, "--duration", 0.2)
        table = subscriber.communicate(timeout=60)[0]

    assert "Sent 5,120 snapshots" in outcome.err
    assert re.search(r"sim: window 19, spacing 0.4 wavelengths\n.*\n.*\n +\d+ +-40\.[45]", table)
    logged_deg = [float(row["angle_deg"]) for row in csv.DictReader(log.read_text().splitlines())]
    assert logged_deg == pytest.approx([-40.5] * 20, abs=0.05)


def test_a_replay_that_starts_before_the_service_loses_no_window(capture, tmp_path):
    ingest, publish, http = (
        f"tcp://127.0.0.1:{free_port()}",
        f"tcp://127.0.0.1:{free_port()}",
        f"127.0.0.1:{free_port()}",
    )
    with start("replay", capture, "--to", ingest, "--speed", 0, "--wait", 120) as replay:
        assert any("Waiting" in line for line in iter(replay.stderr.readline, ""))
        with start("serve", "--ingest", ingest, "--publish", publish, "--http", http, "--state-dir", tmp_path) as serve:
            try:
                assert "ready" in serve.stdout.readline()
                assert replay.wait(120) == 0
                expected = {"snapshots_received": 2000, "snapshots_lost": 0}
                stream = lambda: request("GET", http, "/v1/status")["streams"].get("replay", {})  # noqa: E731
                eventually(lambda: expected.items() <= stream().items())
                eventually(lambda: stream()["windows_estimated"] + stream()["windows_skipped"] == 8)
                eventually(lambda: len(request("GET", http, "/v1/streams/replay/doa")["sources"]) == 2)
            finally:
                serve.terminate()


@pytest.mark.parametrize(("shape", "sources", "angles"), [("panel", 3, 2), ("circle", 2, 1)])
def test_the_demo_of_another_shape_finds_its_sources(shape, sources, angles):
    ingest, publish, http = (f"127.0.0.1:{free_port()}" for _ in range(3))
    done = run(
        "demo", shape, "--duration", 1, "--ingest", f"tcp://{ingest}", "--publish", f"tcp://{publish}", "--http", http
    )
    last = done.stdout.rpartition("sim: window")[2]

    errors_deg = [float(error) for error in re.findall(r" ([-+]\d+\.\d{4})\b", last)]
    assert errors_deg == pytest.approx([0] * sources * angles, abs=0.2), last
    assert (done.returncode, "Doubt" in last, "Not found" in last) == (0, False, False)


def test_the_demo_shows_angles_beside_the_truth_and_a_coupling_that_converges(monkeypatch):
    monkeypatch.setenv("DOASTREAM_REVERSE_CHANNELS", "true")  # Meant for the user's own array.
    ingest, publish, http = (
        f"tcp://127.0.0.1:{free_port()}",
        f"tcp://127.0.0.1:{free_port()}",
        f"127.0.0.1:{free_port()}",
    )
    done = run("demo", "--duration", 1, "--ingest", ingest, "--publish", publish, "--http", http)
    last = done.stdout.rpartition("sim: window")[2]
    rows = np.array(re.findall(r"^ *\d+ +([-+]\S+) .* ([-+]\S+) +[-+]\S+ *$", last, re.MULTILINE), float)
    first_error, *_, later_error = map(float, last.rpartition("windows:")[2].split())

    assert done.returncode == 0
    assert f"http://{http}/" in done.stdout
    np.testing.assert_allclose(rows, [[-32.4] * 2, [-12 + 1.5 * 0.98] * 2, [41.7] * 2], atol=0.03)
    assert later_error < first_error / 2
