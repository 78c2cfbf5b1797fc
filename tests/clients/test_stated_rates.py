"""A rate or frequency that was meant in MHz is never taken for Hz."""

import json

import numpy as np
import pytest

from tests.clients.captures import opened, scene, write_sigmf
from tests.clients.command_line import doastream

X = scene()


@pytest.fixture
def capture(tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    return path


@pytest.mark.parametrize("command", ["estimate", "replay", "calibrate"])
@pytest.mark.parametrize(("flag", "number"), [("--sample-rate", "2.4"), ("--center-frequency", "433.92")])
def test_a_small_number_needs_its_unit(capture, monkeypatch, command, flag, number):
    monkeypatch.chdir(capture.parent)
    nowhere = ["--to", "ipc://absent", "--wait", 0] * (command == "replay")

    outcome = doastream(command, capture, flag, number, *nowhere)

    assert outcome.code == 2
    assert f"write {number}MHz if that is meant, or {number}Hz if" in outcome.err


@pytest.mark.parametrize(
    ("typed", "rate_hz"),
    [("2.4e6", 2.4e6), ("2.4M", 2.4e6), ("2.4 MHz", 2.4e6), ("2.4MS/s", 2.4e6), ("48k", 48e3), ("100Hz", 100)],
)
def test_rates_as_people_type_them(capture, typed, rate_hz):
    outcome = doastream("estimate", capture, "--sample-rate", typed, "--hop", 1500, "--json")

    assert json.loads(outcome.out.splitlines()[0])["sample_rate_hz"] == rate_hz


@pytest.mark.parametrize("typed", ["2,4M", "0", "-1e6", "nan", "1e999", "fast", "2.4.0"])
def test_what_is_no_rate_is_refused(capture, typed):
    assert "is not a positive number" in doastream("estimate", capture, "--sample-rate", typed).err


def test_a_file_that_states_such_a_rate_asks_unless_the_service_recorded_it(tmp_path):
    meta = write_sigmf(tmp_path / "x", X.T, channels=4, core__sample_rate=2.4)
    with pytest.raises(ValueError, match=r"sample rate of 2\.4 Hz; give --sample-rate 2\.4MHz"):
        opened(meta)
    assert opened(meta, sample_rate_hz=2.4e6).sample_rate_hz == 2.4e6

    assert (
        opened(write_sigmf(tmp_path / "x", X.T, channels=4, core__sample_rate=50, doastream__v=1)).sample_rate_hz == 50
    )
