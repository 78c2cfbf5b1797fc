"""What the page and /docs offer works as it stands, on a service with keys, a token and addresses of its own."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from selenium.webdriver import Keys

from doastream.dsp import Geometry
from doastream.dsp.simulation import Channels, Coupling, Scene, Source
from doastream.service.keys import generate, use_client_keys
from doastream.service.pipeline.settings import StreamSettings
from tests.page.reading import column
from tests.page.sending import sending, sending_wave
from tests.running import START_S, Service, eventually, running, started

TOKEN = "a-token-of-some-length"
SCENE = Scene(sources=(Source(40.0),), elements=16)
SHELL = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "DOASTREAM_TOKEN": TOKEN, "no_proxy": "*"}
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("DOASTREAM_")} | SHELL
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl on PATH")


@contextlib.contextmanager
def guarded(browser, folder, stream):
    """Give the service and its page."""
    service_keys, client_keys = generate(folder / "the site's keys")
    flags = ["--keys", service_keys, "--state-dir", folder / "state", "--hang-timeout-s", START_S, "--max-delay-s", 60]
    with Service() as service, started("serve", *service.flags, *flags, env=SHELL) as service.process:
        service.wait_until_ready()
        use_client_keys(service.sender, service.ingest, client_keys)
        service.sender.connect(service.ingest)
        with browser.opened(f"http://{service.http}/#{stream}") as page:
            page.wait_for("#login")
            page.find("#token").send_keys(TOKEN, Keys.ENTER)
            yield service, page


def offered(page, words, address):
    """Return the command that holds these words. One that lacked the address would go to somebody else's service."""
    page.wait_for(".command", re.escape(words))
    (command,) = [command for command in page.texts(".command") if words in command]
    assert address in command
    return command


def without_spacing(blocks, _):
    return (replace(block, header=replace(block.header, spacing_m=None)) for block in blocks)


def run(command, folder):
    done = subprocess.run(command, shell=True, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


def test_the_offers_of_an_empty_page_bring_bearings_and_the_status(browser, tmp_path):
    with guarded(browser, tmp_path, "") as (service, page):
        command = offered(page, "simulate", service.ingest)
        with subprocess.Popen(command, shell=True, env=ENVIRONMENT, start_new_session=True) as simulating:
            try:
                page.wait_for("#sources .measurement")
            finally:
                os.killpg(simulating.pid, signal.SIGTERM)
        page.driver.get(f"http://{service.http}/#roof")
        assert "sim" in run(offered(page, "status", service.http), tmp_path)


def test_the_offered_calibration_and_its_update_cure_the_stream_on_screen(browser, tmp_path):
    splitter = {"sources": (Source(0.0, snr_db=20),), "elements": 16, "coupling": Coupling(taps=(1,))}
    with guarded(browser, tmp_path, "roof") as (service, page):
        with sending(service.sender, "another", SCENE):
            eventually(lambda: "another" in page.find("#stream").get_property("textContent"))
        for seed, words in enumerate(["calibrate --injected", "calibrate --update"]):
            with sending(service.sender, "roof", Scene(**splitter, channels=Channels(phase_deg=180), seed=seed)):
                run(offered(page, words, service.http), tmp_path)
                eventually(lambda: column(page, "Angle") == pytest.approx([0], abs=0.1), 60)


@needs_curl
def test_the_offered_changes_of_settings_end_their_warnings(browser, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/settings.json").write_text("torn")
    with guarded(browser, tmp_path, "roof") as (service, page), sending(service.sender, "roof", SCENE, without_spacing):
        for patch, warning in [("'{}'", "Settings lost."), ("spacing", "Spacing assumed.")]:
            command = offered(page, patch, service.http)
            assert warning in page.texts("#warnings strong")
            run(command, tmp_path)
            eventually(lambda warning=warning: warning not in page.texts("#warnings strong"), 60)


@needs_curl
def test_the_offered_shape_turns_a_line_into_the_circle_that_it_is(browser, tmp_path):
    circle = Geometry.circle(12, 0.25 / np.sin(np.pi / 12))
    with guarded(browser, tmp_path, "roof") as (service, page), sending_wave(service.sender, "roof", circle, 130):
        run(offered(page, '{"array":"circle","spacing":0.5}', service.http), tmp_path)
        eventually(lambda: column(page, "Azimuth") == pytest.approx([130], abs=0.5), 60)
        page.wait_for("#bearings-note", "azimuth from x")


@needs_curl
def test_a_pair_that_nothing_vouches_for_can_be_declared_calibrated(browser, tmp_path):
    with (
        guarded(browser, tmp_path, "roof") as (service, page),
        sending_wave(service.sender, "roof", Geometry.line(2), 20),
    ):
        page.wait_for("#sources .flags", "Uncalibrated")
        page.wait_for("#channels-state", "^Not checked$")
        run(offered(page, '{"calibrated":true}', service.http), tmp_path)
        page.wait_for("#channels-state", "^All 2 in use$")
        page.wait_for("#sources .flags", count=0)


def test_the_settings_form_in_docs_is_typed_and_accepted_as_offered(browser):
    form = "#operations-control-change_settings_v1_streams__stream__settings_patch"
    with running() as service, browser.opened(f"http://{service.http}/docs") as page:
        for button in [".opblock-summary-control", ".try-out__btn", ".execute"]:
            page.wait_for(f"{form} {button}")
            page.find(f"{form} {button}").click()
        page.wait_for(f"{form} .live-responses-table tbody .response-col_status")
        assert page.text(f"{form} .live-responses-table tbody .response-col_status") == "200"

        document = service.get("/openapi.json")
        fields = document["components"]["schemas"]["SettingsPatch"]["properties"]
        assert list(fields) == list(StreamSettings.model_fields)
        assert all(field["description"] and {"type": "null"} in field["anyOf"] for field in fields.values())
        assert {"type": "boolean"} in fields["reverse_channels"]["anyOf"]

        def body(route, method):
            operation = document["paths"][f"/v1/streams/{{stream}}/{route}"][method]
            return operation["requestBody"]["content"]["application/json"]

        for example in body("settings", "patch")["examples"].values():
            service.client.patch("/v1/streams/sim/settings", json=example["value"]).raise_for_status()
        service.client.put("/v1/streams/sim/calibration", json=body("calibration", "put")["example"]).raise_for_status()
