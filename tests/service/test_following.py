"""Events, history, tracks and truth, from the real service."""

import csv
import io
import json
import subprocess
import time

import pytest

from doastream.dsp.flags import ADVICE
from doastream.service.api.middleware import SHARED_S
from doastream.service.messages.diagnostics import TracksReport
from doastream.service.messages.estimate import EstimateMessage
from tests.running import eventually, running
from tests.service.radio import ANGLES_DEG, Radio

START_NS, HOP_NS = 1_800_000_000 * 10**9, 10**7


@pytest.fixture(scope="module")
def service():
    with running("--max-streams", "8") as service:
        yield service


@pytest.fixture(scope="module")
def recorded(service):
    """A stream of 250 windows, more than one chunk of an answer, and its estimates as they were published."""
    radio = Radio(service, "-recorded")
    radio.send(size=250 * 256, time_ns=START_NS, sample_rate_hz=25_600)
    published = radio.answers()
    eventually(lambda: service.get(radio.path("doa"))["seq"] == published[-1]["seq"])
    return radio, published


def events_of(response):
    return (json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line.startswith("data: "))


def test_history_is_what_was_published(service, recorded):
    radio, published = recorded
    assert len(published) == 250
    assert service.get(radio.path("history")) == published


def test_history_is_chosen_by_capture_time(service, recorded):
    radio, published = recorded
    from_ns, to_ns = START_NS + 10 * HOP_NS, START_NS + 20 * HOP_NS
    chosen = service.get(radio.path(f"history?from_ns={from_ns}&to_ns={to_ns}"))
    assert [estimate["time_ns"] for estimate in chosen] == list(range(from_ns, to_ns, HOP_NS))
    assert service.get(radio.path("history?last_s=0.105")) == published[-11:]
    assert service.get(radio.path(f"history?to_ns={START_NS}")) == []
    each_second = service.get(radio.path("history?rate_hz=1"))
    assert [(estimate["time_ns"] - START_NS) // HOP_NS for estimate in each_second] == [99, 199, 246]


def test_csv_has_the_same_bearings_and_no_formula(service, recorded):
    radio, published = recorded
    rows = list(csv.DictReader(io.StringIO(service.client.get(radio.path("history.csv")).text)))
    sent = [(estimate["seq"], source["angle_deg"]) for estimate in published for source in estimate["sources"]]
    assert [(int(row["seq"]), float(row["angle_deg"])) for row in rows] == sent
    assert {row["stream"] for row in rows} == {"'-recorded"}
    assert service.client.get(radio.path("history.csv?to_ns=0")).text.splitlines() == [",".join(rows[0])]


def test_tracks_are_the_scene(service, recorded):
    tracks = service.get(recorded[0].path("tracks"))["tracks"]
    assert sorted(track["angle_deg"] for track in tracks) == pytest.approx(ANGLES_DEG, abs=0.05)
    assert not any(track["coasting"] for track in tracks)


def test_events_are_every_estimate_from_now_on_though_another_client_reads_nothing(service):
    radio = Radio(service, "events")
    first = radio.measure()
    eventually(lambda: service.get(radio.path("doa"))["seq"] == first["seq"])
    path = radio.path("events")
    with service.client.stream("GET", path), service.client.stream("GET", path) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        radio.send(150)
        published, events = radio.answers(), events_of(response)
        assert [next(events) for _ in published] == published


def test_events_keep_to_the_chosen_rate_and_reach_the_newest(service):
    radio = Radio(service, "thinned")
    radio.measure()
    started_s = time.monotonic()
    with service.client.stream("GET", radio.path("events?rate_hz=4")) as response:
        for _ in range(50):
            last = radio.measure(blocks=2)
            time.sleep(0.01)
        count = next(count for count, event in enumerate(events_of(response), 1) if event == last)
    assert 2 <= count <= 1 + 4 * (time.monotonic() - started_s)


@pytest.mark.parametrize("route", ["events", "history", "history.csv", "tracks"])
def test_an_unknown_stream_is_refused_with_the_known_ones(service, recorded, route):
    response = service.client.get(f"/v1/streams/typo/{route}")
    assert response.status_code == 404
    assert "-recorded" in response.json()["detail"]


@pytest.mark.parametrize(
    "query", ["events?rate_hz=0", "events?rate_hz=nan", "history?last_s=-1", "history?from_ns=now"]
)
def test_a_bad_query_is_refused_by_name(service, recorded, query):
    response = service.client.get(recorded[0].path(query))
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"][-1] in query


def test_forgetting_a_stream_drops_its_history_and_truth(service):
    radio = Radio(service, "forgotten")
    radio.measure()
    service.client.put(radio.path("truth"), json={"points": [{"angles_deg": [1]}]}).raise_for_status()
    service.client.delete(radio.path()).raise_for_status()
    assert service.client.get(radio.path("history")).status_code == 404
    assert service.get(radio.path("truth")) == {"points": []}


def test_truth_is_sorted_checked_and_kept_for_a_limited_number_of_streams(service):
    points = [{"time_ns": time_ns, "angles_deg": [5.0], "elevations_deg": [-9.0], "coupling": []} for time_ns in (2, 1)]
    for number in range(9):
        service.client.put(f"/v1/streams/t{number}/truth", json={"points": points}).raise_for_status()
    assert service.client.put("/v1/streams/t1/truth", json={"points": [{"angles_deg": [181]}]}).status_code == 422
    assert service.get("/v1/streams/t0/truth") == {"points": []}
    assert service.get("/v1/streams/t1/truth") == {"points": points[::-1]}


def test_only_a_request_that_allows_it_gets_a_shared_answer(service):
    radio = Radio(service, "shared")

    def spectrum(**headers):
        return service.client.get(radio.path("spectrum"), headers=headers).raise_for_status().json()

    def within_the_sharing_time():
        radio.measure(blocks=1)
        time.sleep(SHARED_S)
        started_s, first = time.monotonic(), spectrum(**{"cache-control": "max-age=1"})
        radio.measure(blocks=1)
        answers = first, spectrum(**{"cache-control": "max-age=1"}), spectrum()
        return time.monotonic() - started_s < SHARED_S and answers

    first, shared, own = eventually(within_the_sharing_time)
    assert first == shared != own
    time.sleep(SHARED_S)
    assert spectrum(**{"cache-control": "max-age=1"}) == own


def test_flags_are_explained_in_the_estimators_words(service):
    assert service.get("/v1/flags") == {flag: advice._asdict() for flag, advice in ADVICE.items()}


def test_openapi_types_each_route_and_its_example_is_valid(service):
    paths = service.get("/openapi.json")["paths"]

    def described(route, media_type):
        content = paths[f"/v1/streams/{{stream}}/{route}"]["get"]["responses"]["200"]["content"]
        assert list(content) == [media_type]
        return content[media_type]

    events, history = described("events", "text/event-stream"), described("history", "application/json")
    assert events["schema"]["contentSchema"] == history["schema"]["items"]
    estimate = EstimateMessage.from_json(events["example"].removeprefix("data: "))
    assert EstimateMessage.from_json(json.dumps(history["example"][0])) == estimate
    (row,) = csv.DictReader(io.StringIO(described("history.csv", "text/csv")["example"]))
    assert float(row["angle_deg"]) == estimate.sources[0].angle_deg
    assert TracksReport.model_validate(described("tracks", "application/json")["example"]).tracks


def test_stopping_ends_an_open_event_stream_cleanly():
    with running(stderr=subprocess.PIPE, text=True) as service:
        radio = Radio(service, "open")
        radio.measure()
        with service.client.stream("GET", radio.path("events")) as response:
            service.process.terminate()
            response.read()  # This raises if the answer is cut off.
        assert "Traceback" not in service.process.stderr.read()
