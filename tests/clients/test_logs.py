"""Logs of estimates: their clock, and what a full disk leaves of them."""

import csv
import io
import json
import select
import subprocess

import pytest
import zmq
from msgspec.structs import replace

from doastream.service.messages.estimate import Coupling, EstimateMessage, Source
from doastream.service.messages.estimate_csv import EstimateCsv
from tests.clients.full_disk import room_for
from tests.running import eventually, free_port, started

ESTIMATE = EstimateMessage(
    stream="roof",
    seq=0,
    sample_index=0,
    snapshots=256,
    time_ns=None,
    published_ns=1_700_000_000_123_456_789,
    spacing_wavelengths=0.5,
    sources=[Source(track_id=number, angle_deg=10.0 * number, std_deg=0.1, snr_db=9.0) for number in range(3)],
    coupling=Coupling([1.0], [0.0], [0.0]),
    flags=[],
)


@pytest.mark.parametrize(
    ("times", "cells"),
    [
        ({}, ("1700000000123456789", "2023-11-14T22:13:20.123456Z")),
        ({"time_ns": 10**18}, ("1700000000123456789", "2001-09-09T01:46:40.000000Z")),
        ({"time_ns": 2**63 - 1, "published_ns": None}, ("", "2262-04-11T23:47:16.854775Z")),
        ({"published_ns": None}, ("", "")),
    ],
)
def test_csv_has_the_radio_s_time_or_else_the_service_s(times, cells):
    EstimateCsv(text := io.StringIO()).write(replace(ESTIMATE, **times))

    assert {(row["published_ns"], row["time_utc"]) for row in csv.DictReader(text.getvalue().splitlines())} == {cells}


@pytest.fixture
def publisher():
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger, socket.rcvtimeo = 0, 120_000
        socket.bind(f"tcp://127.0.0.1:{free_port()}")
        yield socket


def subscribing(publisher, *flags, **options):
    endpoint = publisher.last_endpoint.decode()
    return started("subscribe", "--from", endpoint, *flags, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize("redirected", [False, True])
@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_full_disk_leaves_only_whole_estimates(publisher, tmp_path, form, redirected):
    log, room_bytes = tmp_path / "log", 5000
    with (log if redirected else tmp_path / "screen").open("ab") as stdout:
        flags = [f"--{form}"] + ["--output", log] * (not redirected)
        with subscribing(publisher, *flags, stdout=stdout, preexec_fn=room_for(room_bytes)) as process:
            publisher.recv()
            for seq in range(100):
                publisher.send_multipart(replace(ESTIMATE, seq=seq).encode())
            errors = process.communicate(timeout=60)[1]

    text = log.read_text()
    if form == "csv":
        logged = [(int(row["seq"]), float(row["angle_deg"])) for row in csv.DictReader(text.splitlines())]
    else:
        logged = [(each["seq"], s["angle_deg"]) for each in map(json.loads, text.splitlines()) for s in each["sources"]]
    assert text.endswith("\n")
    assert len(text) > room_bytes - 2 * len(ESTIMATE.encode()[1])
    assert logged == [(seq, angle) for seq in range(logged[-1][0] + 1) for angle in (0, 10, 20)]
    assert process.returncode == 1
    assert errors.endswith("the log ends with its last whole estimate\n")


def test_a_log_with_no_room_for_its_header_is_not_left_in_the_way(publisher, tmp_path):
    with subscribing(publisher, "--output", tmp_path / "log.csv", preexec_fn=room_for(100)) as process:
        assert process.wait(60) == 1

    assert not list(tmp_path.iterdir())


def test_a_log_s_outage_is_said(publisher):
    with subscribing(publisher, "--csv", stdout=subprocess.DEVNULL) as process:
        assert any("Subscribed" in line for line in process.stderr)
        publisher.close()
        assert "The service has gone" in process.stderr.readline()


def test_the_service_s_return_is_said_though_its_estimates_leave_no_pause(publisher):
    endpoint = publisher.last_endpoint
    with subscribing(publisher, "--csv", stdout=subprocess.DEVNULL) as process:
        assert any("Subscribed" in line for line in process.stderr)
        publisher.close()
        assert "The service has gone" in process.stderr.readline()
        with publisher.context.socket(zmq.PUB) as again:
            again.linger = 0
            again.bind(endpoint)
            eventually(lambda: again.send_multipart(ESTIMATE.encode()) or select.select([process.stderr], [], [], 0)[0])

            assert "The service is back" in process.stderr.readline()
