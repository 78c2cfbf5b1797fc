"""Generated requests and messages against the real service. It may refuse them, but only cleanly."""

import json

import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from doastream.service.pipeline.settings import StreamSettings
from tests.running import eventually, running
from tests.service.radio import ANGLES_DEG, Radio, angles_of

QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
NUMBERS = st.sampled_from([0, 1, 2, 4, -1, 0.5, 1e-9, 1e9, 1e308, 2**63 - 1, 2**64, float("nan"), float("inf")])
VALUES = st.recursive(
    NUMBERS | st.sampled_from([None, True, "", "hop", "ci16_le", "circle", "panel:2x4", "\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "period_s", "positions_m", "tilt_deg"]), inner)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def service():
    with running() as service:
        started = service.get("/v1/status")["pairs"][0]
        yield service
        assert angles_of(Radio(service, "afterwards").measure()) == pytest.approx(ANGLES_DEG, abs=0.1)
        pair = service.get("/v1/status")["pairs"][0]
        assert all(pair[process]["pid"] == started[process]["pid"] for process in ("ingest", "worker"))


def test_schemathesis_finds_no_server_error(service):
    schema = schemathesis.openapi.from_dict(service.get("/openapi.json"))
    schema.config.generation.update(modes=list(schemathesis.GenerationMode))
    radio = Radio(service, "sim")
    for operation in (found.ok() for found in schema.get_all_operations()):
        if operation.path.endswith("/events"):  # It never ends.
            continue
        radio.send(2)

        @settings(QUICK, max_examples=12)
        @given(st.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode), st.booleans())
        def exercise(case, live):
            if live and case.path_parameters:
                case.path_parameters["stream"] = radio.stream
            response = case.call(base_url=f"http://{service.http}")
            case.validate_response(response, checks=[not_a_server_error, response_schema_conformance])

        exercise()


@settings(QUICK, max_examples=100)
@given(st.dictionaries(st.sampled_from(list(StreamSettings.model_fields)), VALUES, min_size=1, max_size=2))
def test_any_patch_is_applied_or_refused_and_never_fails_a_stream(service, patch):
    path, snapshots = "/v1/streams/patched", np.exp(1j * np.arange(8 * 300).reshape(8, 300) ** 2.0)
    service.send(snapshots, 0, "patched", sample_rate_hz=1e4, center_frequency_hz=1e9, end=True)
    assert service.next_estimate(stream="patched")
    answer = service.client.patch(
        f"{path}/settings", content=json.dumps(patch), headers={"content-type": "application/json"}
    )
    assert answer.status_code in (200, 422)
    service.send(snapshots, 300, "patched", end=True)
    counts = eventually(lambda: (found := service.stream_status("patched"))["messages"] == 2 and found)
    assert (counts["rejection"], counts["error"]) == (None, None)
    service.client.delete(path).raise_for_status()
    eventually(lambda: "patched" not in service.get("/v1/status")["streams"])
    while service.next_estimate(0):
        pass


FIELDS = ["v", "kind", "elements", "dtype", "sample_index", "sample_rate_hz", "time_ns", "end", "snapshots", "layout"]
BLOCKS = st.builds(
    lambda header, payload: [b"fuzzed", json.dumps(header).encode(), payload],
    st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2).map(
        lambda changes: {"v": 1, "elements": 4, "dtype": "cf32_le", "sample_index": 0, "end": True} | changes
    ),
    st.binary(min_size=128, max_size=128) | st.binary(max_size=40),
)


@settings(QUICK, max_examples=30)
@given(st.lists(BLOCKS | st.lists(st.binary(max_size=20), min_size=1, max_size=5), min_size=5, max_size=10))
def test_every_message_is_accepted_or_counted_as_rejected(service, messages):
    def accounted():
        status = service.get("/v1/status")
        assert "internal" not in status["rejected"]
        assert not status["streams"].get("fuzzed", {}).get("windows_failed")
        return sum(status["rejected"].values()) + status["streams"].get("fuzzed", {}).get("messages", 0)

    before = accounted()
    for message in messages:
        service.sender.send_multipart(message)
    eventually(lambda: accounted() == before + len(messages))
