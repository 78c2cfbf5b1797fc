import dataclasses
import os
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from doastream.clients.cli.commands import serve
from doastream.service.addresses import Inner, Link, reachable
from doastream.service.pipeline.settings import StreamSettings
from doastream.service.pipeline.settings.calibration import Calibration
from doastream.service.settings import ProcessSettings, ServiceSettings, load_settings

FILE = """
http = "127.0.0.1:9000"
state_dir = "state"
hop = 100
spacing = 0.4

[streams.roof]
spacing_m = 0.05
heading_deg = 350
"""


@pytest.fixture(autouse=True)
def _no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("DOASTREAM_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "doastream.toml"
    path.write_text(FILE)
    return path


def test_everything_binds_to_loopback_by_default():
    found = load_settings()
    assert (found.ingest, found.publish, found.http) == (
        "tcp://127.0.0.1:5555",
        "tcp://127.0.0.1:5556",
        "127.0.0.1:8000",
    )
    assert found.own_link.folder
    assert found.for_stream("any").spacing_assumed


def test_a_stream_inherits_what_its_table_leaves_out(config):
    found = load_settings(config)
    assert found.for_stream("roof") == StreamSettings(hop=100, spacing_m=0.05, heading_deg=350)
    assert found.for_stream("other") == StreamSettings(hop=100, spacing=0.4)


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    variables = {"CONFIG": str(config), "HOP": "200", "HTTP": "localhost:9001", "SECTOR_DEG": "[-40, 50]", "TOKEN": ""}
    for name, value in variables.items():
        monkeypatch.setenv(f"DOASTREAM_{name}", value)
    found = load_settings(hop=300, spacing=0.3, http=None)
    assert (found.http, found.token) == ("localhost:9001", None)
    assert found.for_stream("roof") == StreamSettings(hop=300, spacing=0.3, heading_deg=350, sector_deg=(-40, 50))


def test_a_flag_can_complete_the_file(tmp_path):
    (tmp_path / "own.toml").write_text("window = 1000\nhop = 300")
    assert load_settings(tmp_path / "own.toml", hop=250).for_stream("any").window_hops == 4


def test_paths_in_the_file_start_from_its_folder(config):
    calibration = Calibration(v=1, name="bench", channels=(0, 1), gain_db=(0, 1), phase_deg=(0, 90))
    calibration.save(config.parent / "roof.json")
    config.write_text(FILE + 'calibration = "roof.json"')
    found = load_settings(config)
    assert found.state_folder == config.parent / "state"
    assert found.for_stream("roof").calibration == calibration
    assert ServiceSettings.model_validate_json(found.model_dump_json()) == found  # As a child gets them.


def test_a_file_from_windows_reads_the_same(config):
    plain = load_settings(config)
    config.write_text(FILE, "utf-8-sig", newline="\r\n")
    assert load_settings(config) == plain


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("windw = 4", "windw: unknown setting; did you mean window?"),
        ("[streams.roof]\nhttp = 'localhost:1'", "[streams.roof] http: unknown setting"),
        ("ingest = '127.0.0.1:5555'", "ingest: expected tcp://HOST:PORT"),
        ("http = 'localhost'", "http: expected a host and a port"),
        ("spacing = 0,5", "line 1"),
        ("streams = ['a']", "[streams.roof]"),
        ("token = 'short'", "token: String should have at least 16"),
        ("window = 1000\nhop = 300", "whole number of hops"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=range(9),
)
def test_a_mistake_names_the_file_and_the_key(config, text, named):
    config.write_text(text)
    with pytest.raises(ValueError, match=re.escape(named)) as caught:
        load_settings(config)
    assert str(config) in str(caught.value)
    assert "\n" not in str(caught.value)


KEYS = st.sampled_from(
    [*ProcessSettings.model_fields, *StreamSettings.model_fields, "streams", "streams.a", "pipeline"]
)
VALUES = st.sampled_from(["1", "-1", "nan", "true", "''", "'~x'", "'tcp://['", "[]", "[1, 2]", "{a = 1}", "1979-05-27"])


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_file_is_read_or_refused_in_one_line(config, table):
    config.write_text("\n".join(f"{key} = {value}" for key, value in table.items()))
    try:
        outcome = load_settings(config).url
    except (ValueError, OSError) as error:
        outcome = str(error)
    assert outcome.count("\n") == 0


def test_every_setting_of_the_processes_has_a_flag():
    groups = serve.SharedFlags, serve.PairFlags, serve.IngestFlags, serve.WorkerFlags, serve.ApiFlags
    assert set(ProcessSettings.model_fields) <= {field.name for group in groups for field in dataclasses.fields(group)}


def test_services_on_different_ports_keep_their_state_apart():
    assert load_settings().state_folder != load_settings(ingest="tcp://127.0.0.1:6000").state_folder
    assert load_settings(save_state=False).state_folder is None


def test_a_link_spans_consecutive_ports():
    assert Link("tcp://[::]:5560").endpoint(Inner.ESTIMATES) == "tcp://[::]:5562"
    assert [reachable(bound) for bound in ("tcp://*:1", "[::]:2")] == ["tcp://127.0.0.1:1", "[::1]:2"]


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("state-dir = 'x'", "state_dir"),
        ("[stream.roof]", "streams"),
        ("[streams.roof]\nheading = 3", "heading_deg"),
        ("subbands.b = {offset_hz = 0, bandwith_hz = 1}", "bandwidth_hz"),
    ],
)
def test_a_misspelt_setting_is_told_its_name(tmp_path, text, meant):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(ValueError, match=f"unknown setting; did you mean {meant}"):
        load_settings(tmp_path / "site.toml")


def test_the_token_shows_in_no_printed_settings():
    assert "a-secret" not in repr(load_settings(token="a-secret-of-16-characters"))
