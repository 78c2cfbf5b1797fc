import json
import signal

import numpy as np
import pytest
import sigmf
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.clients.files.formats import open_recordings
from doastream.clients.files.sigmf.writer import SigmfWriter
from doastream.service.messages.block import Block
from doastream.service.pipeline.reducer import Reducer
from doastream.service.pipeline.settings import PipelineSettings, StreamSettings
from doastream.service.pipeline.settings.calibration import Calibration
from tests.clients.captures import START_S, as_int16, joined, opened, places, scene
from tests.clients.command_line import doastream
from tests.running import eventually, running, started

PHASES_DEG = [0, 90, 180, -90, 90, 0, -90, 180]
X = scene(8, 4000) * np.exp(1j * np.radians(PHASES_DEG)).round().astype(np.complex64)[:, None]
START_NS = START_S * 10**9 + 123

VERSION_1 = """{"global": {"core:version": "1.2.5", "core:datatype": "ci16_le", "core:num_channels": 2,
"core:sample_rate": 1000.0, "core:recorder": "doastream",
"core:extensions": [{"name": "doastream", "version": "1.0.0", "optional": true}],
"doastream:v": 1, "doastream:stream": "radio", "doastream:raw": true},
"annotations": [],
"captures": [
{"core:sample_start": 0, "core:global_index": 40, "core:datetime": "2023-11-14T22:13:20.000000123Z"},
{"core:sample_start": 2, "core:global_index": 90, "doastream:follows_end": true, "doastream:full_scale": 2047.0}
]}
"""


def written(name, blocks):
    writer = SigmfWriter(name)
    for block in blocks:
        writer.write(block)
    writer.close()
    return writer.written


def hops(blocks):
    reducer = Reducer(PipelineSettings(defaults=StreamSettings(hop=16)))
    made = [hop for block in blocks for hop in reducer.push(block)] + list(reducer.finish())
    counters = reducer.counters()["s"]
    return made, (counters.snapshots_received, counters.snapshots_lost)


def test_a_version_1_recording_opens(tmp_path):
    (tmp_path / "x.sigmf-meta").write_text(VERSION_1)
    (tmp_path / "x.sigmf-data").write_bytes(bytes(range(24)))

    blocks = list(opened(tmp_path / "x").blocks())

    assert places(blocks) == [(40, 2, True), (90, 1, True)]
    assert (blocks[0].header.time_ns, blocks[1].header.full_scale) == (START_NS, 2047)


STEP = st.fixed_dictionaries(
    {
        "jump": st.sampled_from([0, 0, 0, 5, -20]),
        "count": st.integers(1, 40),
        "center_frequency_hz": st.sampled_from([None, None, 9e8, 8e8]),
        "late_ns": st.sampled_from([None, 0, 0, 777]),
        "end": st.sampled_from([False, False, False, True]),
    }
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(STEP, min_size=1, max_size=8), st.sampled_from([None, 3e6]), st.sampled_from([None, 0.25, -0.125]))
def test_any_stream_replays_into_the_same_hops(tmp_path_factory, steps, rate_hz, spacing_m):
    if spacing_m:
        steps = [step | {"spacing_m": spacing_m, "center_frequency_hz": 9e8} for step in steps]
    blocks, index = [], 1000
    for step in steps:
        index += step.pop("jump")
        count, late_ns = step.pop("count"), step.pop("late_ns")
        time_ns = None if late_ns is None else START_NS + round(index * 1e9 / 3e6) + late_ns
        x = X[:, index : index + count]
        blocks.append(Block.from_snapshots("s", x, index, sample_rate_hz=rate_hz, time_ns=time_ns, **step))
        index += count

    (meta,) = written(tmp_path_factory.mktemp("stream") / "x", blocks)

    (live, live_counts), (replayed, replayed_counts) = hops(blocks), hops(opened(meta).blocks(stream="s"))
    assert replayed_counts == live_counts
    for ours, theirs in zip(replayed, live, strict=True):
        for field in ("sample_index", "snapshots", "run", "center_frequency_hz", "spacing_m", "flags"):
            assert getattr(ours.header, field) == getattr(theirs.header, field)
        assert abs((ours.header.time_ns or 0) - (theirs.header.time_ns or 0)) <= 3
        np.testing.assert_allclose(np.tril(ours.scatter), np.tril(theirs.scatter), atol=1e-5)


def test_a_change_of_layout_begins_another_recording_and_nothing_is_overwritten(tmp_path):
    (tmp_path / "x-2.sigmf-data").write_text("precious")
    integers = as_int16(X).reshape(-1, 8, 2).swapaxes(0, 1)
    blocks = [Block.from_snapshots("s", x, 4000 * n) for n, x in enumerate([X, integers, X[:4]])]

    metas = written(tmp_path / "x.sigmf-meta", blocks)

    assert [meta.stem for meta in metas] == ["x", "x-3", "x-4"]
    for recording in open_recordings(metas):
        np.testing.assert_array_equal(joined(recording.blocks()), X[: recording.elements])
    assert (tmp_path / "x-2.sigmf-data").read_text() == "precious"
    with pytest.raises(ValueError, match="never overwritten"):
        SigmfWriter(tmp_path / "x")


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    Calibration(v=1, name="bench", channels=range(8), gain_db=[0] * 8, phase_deg=PHASES_DEG).save(folder / "c.json")
    (folder / "array.toml").write_text('hop = 256\ncalibration = "c.json"\n')
    return "--config", folder / "array.toml"


@pytest.fixture(scope="module")
def service(flags):
    with running(*flags) as service:
        yield service


def is_recording(service):
    return service.get("/v1/status")["pairs"][0]["ingest"]["recording"]


def test_a_recording_is_valid_raw_sigmf_and_gives_the_live_estimates(service, flags, tmp_path):
    tuning = {"sample_rate_hz": 1e6, "center_frequency_hz": 9e8}
    with started("record", tmp_path / "x", "--stream", "live", "--http", service.http, "--snapshots", 3500) as recorder:
        eventually(lambda: is_recording(service), 60)
        service.send(X, 0, stream="live2")
        service.send(X[:, :700], 0, stream="live", time_ns=START_NS, **tuning)
        service.send(X[:, 700:1500], 700, stream="live")
        service.send(X[:, 2000:], 2000, stream="live", time_ns=START_NS + 2_000_000, end=True)
        assert recorder.wait(60) == 0
    live = [service.next_estimate(stream="live") for _ in range(6 + 8)]

    theirs = sigmf.fromfile(tmp_path / "x.sigmf-meta")
    theirs.validate()
    np.testing.assert_array_equal(theirs.read_samples().T, np.delete(X, range(1500, 2000), axis=1))
    assert [capture["core:global_index"] for capture in theirs.get_captures()] == [0, 2000]
    assert theirs.get_global_field("doastream:raw") is True

    replayed = map(json.loads, doastream("estimate", tmp_path / "x.sigmf-meta", *flags, "--json").out.splitlines())
    for ours, truth in zip(replayed, live, strict=True):
        for field in ("sample_index", "snapshots", "time_ns", "flags", "calibration"):
            assert ours[field] == truth[field]
        (source,) = truth["sources"]
        assert (source["angle_deg"], truth["calibration"]) == (pytest.approx(20, abs=0.3), "bench")
        assert [each["angle_deg"] for each in ours["sources"]] == [pytest.approx(source["angle_deg"], abs=1e-3)]


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_a_recording_survives_its_recorder_s_end(service, tmp_path, ending, code):
    eventually(lambda: not is_recording(service))
    with started("record", tmp_path / "x", "--stream", ending.name, "--http", service.http) as recorder:
        eventually(lambda: is_recording(service), 60)
        service.send(X, 0, stream=ending.name)
        eventually(lambda: sum(path.stat().st_size for path in tmp_path.glob("*data")) == X.nbytes)
        recorder.send_signal(ending)
        assert recorder.wait(30) == code

    np.testing.assert_array_equal(joined(opened(tmp_path / "x").blocks()), X)
