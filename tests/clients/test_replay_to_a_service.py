"""What a recording holds and says of itself reaches the service's estimates."""

import json

import numpy as np
import pytest

from tests.clients.captures import scene, write_sigmf
from tests.clients.command_line import doastream, run
from tests.clients.test_against_a_service import estimates_until
from tests.running import eventually, running
from tests.shared import SHARED, needs_shared

POWDER = SHARED / "recordings/powder-renew-row4"


@pytest.fixture(scope="module")
def service():
    with running() as started:
        yield started


@pytest.mark.parametrize("way", ["estimate", "samples", "hops"])
def test_only_the_windows_that_hold_an_overloaded_capture_are_flagged(service, tmp_path, way):
    captures = [{"core:sample_start": start, "doastream:clipped": start == 1024} for start in (0, 1024, 1280)]
    meta = write_sigmf(tmp_path / "x", scene(snapshots=4096).T, channels=4, captures=captures)

    if way == "estimate":
        found = [json.loads(line) for line in doastream("estimate", meta, "--json").out.splitlines()]
    else:
        reduce = ["--reduce"] * (way == "hops")
        assert doastream("replay", meta, "--to", service.ingest, "--stream", way, *reduce).code == 0
        found = estimates_until(service, way, 4096)

    flagged_ends = [each["sample_index"] + each["snapshots"] for each in found if "clipping" in each["flags"]]
    assert flagged_ends == [1280, 1536, 1792, 2048]


@needs_shared
@pytest.mark.parametrize("number", [2, 14, 26, 32])
def test_a_measured_array_s_bearing_from_a_file_that_states_its_geometry(service, tmp_path, number):
    case, stream = json.loads((POWDER / "truth.json").read_text())["cases"][number], f"chamber{number}"
    with np.load(POWDER / "cases.npz") as cases:
        x = cases[case["key"]].astype(np.complex64)
    capture = {"core:frequency": 3.55e9, "spatial:element_geometry": [{"point": [0, 0.07935 * m, 0]} for m in range(4)]}
    meta = write_sigmf(tmp_path / "x", x.T, channels=4, captures=[capture])

    assert run("replay", meta, "--to", service.ingest, "--stream", stream).returncode == 0
    last = estimates_until(service, stream, x.shape[1])[-1]

    strongest = max(last["sources"], key=lambda source: source["snr_db"])
    assert strongest["angle_deg"] == pytest.approx(case["angles_deg"][0], abs=3)  # The truth itself may be 2° off.
    eventually(lambda: service.get(f"/v1/streams/{stream}/doa")["sources"] == last["sources"])
    assert {"snapshots_received": x.shape[1], "snapshots_lost": 0}.items() <= service.stream_status(stream).items()
