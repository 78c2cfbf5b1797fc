"""The page against the whole service, from the radio's samples on."""

import contextlib
import functools
import math
import os
import re
import signal
import subprocess

import pytest
from selenium.webdriver import ActionChains, Keys

from doastream.clients.demo.truth import showing_truth
from doastream.dsp import Geometry
from doastream.dsp.flags import ADVICE, Flag
from doastream.dsp.simulation import Channels, Coupling, Scene, Simulator, Source
from tests.browser import PHONE
from tests.page.reading import assert_legible, column, downloaded_rows, middle, sky_direction_deg
from tests.page.sending import sending, sending_wave
from tests.running import block_frames, eventually, running
from tests.service.radio import Radio

TOKEN = "a-token-of-some-length"
SCENE = Scene(
    sources=(Source(-21.5), Source(34.0, snr_db=20, range_m=3)), elements=32, coupling=Coupling(taps=(1, 0.3j))
)


@pytest.fixture(scope="module")
def service(browser):
    with running("--stale-after-s", "1") as service:
        Radio(service, "another", [60.0]).measure()
        yield service


def url(service, stream=""):
    return f"http://{service.http}/#{stream}"


def drawn_angles_deg(page):
    """Measure where the markers are on the screen, as a protractor would."""
    (rim,) = page.boxes("#bearings .axis")
    x, y = middle(rim)[0], rim["bottom"]
    markers = map(middle, page.boxes("#bearings .marker"))
    return sorted(math.degrees(math.atan2(right - x, y - down)) for right, down in markers)


def type_token(page, token):
    ActionChains(page.driver).send_keys(token, Keys.ENTER).perform()  # The keys go to whatever has the focus.


def test_the_page_shows_the_scene_and_its_truth(browser, service):
    telling = functools.partial(showing_truth, url=service.http)
    with sending(service.sender, "scene", SCENE, telling), browser.opened(url(service, "scene")) as page:
        page.wait_for("#state", "^Live$")
        page.wait_for("#sources .measurement", count=2)
        assert column(page, "Angle") == pytest.approx([-21.5, 34.0], abs=0.05)
        assert column(page, "Range") == ["far", pytest.approx(3, rel=0.05)]
        assert drawn_angles_deg(page) == pytest.approx([-21.5, 34.0], abs=0.5)
        assert eventually(lambda: column(page, "Error")) == pytest.approx([0, 0], abs=0.05)
        page.wait_for("#bearings .spectrum", count=1)
        page.wait_for("#timeline .label", count=2)
        page.wait_for("#timeline-note", "truth")
        page.wait_for("#taps .label", r"^\+(89|90|91)°")
        page.wait_for("#channels-state", "^All 32 in use$")
        assert "Spacing assumed" not in page.text("#warnings")  # The simulator states it.
        assert {round(float(row["angle_deg"]), 1) for row in downloaded_rows(page, "scene")} >= {-21.5, 34.0}


def test_a_panel_shows_its_sky_and_where_its_dead_element_is(browser, service):
    settings = {"array": "panel:4x8", "spacing": [0.5, 0.45], "heading_deg": 90, "tilt_deg": -10}
    service.client.patch("/v1/streams/mast/settings", json=settings).raise_for_status()
    wave = sending_wave(service.sender, "mast", Geometry.panel(4, 8, (0.5, 0.45)), 0, 22, dead=[9])
    with wave, browser.opened(url(service, "mast")) as page:
        page.wait_for("#array .element.bad", "^Channel 9: ")
        page.wait_for("#sources .measurement", count=1)
        for name, angle_deg in {"Azimuth": 0, "Elevation": 22, "Compass (rear)": 90, "Over horizon": 12}.items():
            assert column(page, name) == pytest.approx([angle_deg], abs=0.2)
        assert sky_direction_deg(page, *page.boxes("#bearings .marker")) == pytest.approx([0, 22], abs=1)
        page.wait_for("#elevations .marker", count=1)
        assert_legible(page)
        row = downloaded_rows(page, "mast")[-1]
        assert float(row["elevation_deg"]) == pytest.approx(22, abs=0.2)


def test_a_dead_channel_and_a_stopped_sender_become_visible_on_a_small_phone(browser, service):
    broken = Scene(sources=(Source(12.0),), elements=32, channels=Channels(dead=(17,)))
    with browser.opened(url(service, "broken"), (360, 740)) as page:
        with sending(service.sender, "broken", broken):
            page.wait_for("#channels-state", "^Dead or weak: 17$")
            page.wait_for("#channels .bar.bad", count=1)
            page.wait_for("#warnings", re.escape(ADVICE[Flag.DEAD_CHANNEL].cause))
            page.wait_for("#notice", count=0)
        page.wait_for("#state", "^Stalled$")
        page.wait_for("#notice", "Stale.*Check the sender")
        assert page.find("#bearings").value_of_css_property("filter") == "grayscale(1)"
        assert page.run("return document.documentElement.scrollWidth") <= 360
        with sending(service.sender, "broken", broken):
            page.wait_for("#state", "^Live$")
            eventually(lambda: page.find("#bearings").value_of_css_property("filter") == "none")


def test_streams_of_zeros_and_of_two_elements_are_drawn_and_can_be_chosen(browser, service):
    service.send(0 * Simulator(SCENE).read(2048), 0, "zeros")
    Radio(service, "pair", [15.0], elements=2, coupling=Coupling(taps=(1,))).measure()
    with browser.opened(url(service, "zeros"), PHONE) as page:
        page.wait_for("#sources", "Nothing rises above the noise")
        page.wait_for("#channels", "All 32 channels hold only zeros")
        page.choose("#stream", "pair")
        page.wait_for("#channels .bar", count=2)
        assert column(page, "Angle") == pytest.approx([15], abs=1)
        assert "Spacing assumed" in page.text("#warnings")
        assert not re.search("NaN|Infinity|undefined|null", page.find("main").get_property("innerHTML"))


def test_a_sub_band_shows_the_samples_of_its_stream(browser, service):
    subbands = {"low": {"offset_hz": -5000, "bandwidth_hz": 4000}}
    service.client.patch("/v1/streams/wide/settings", json={"subbands": subbands}).raise_for_status()
    with sending(service.sender, "wide", SCENE), browser.opened(url(service, "wide.low")) as page:
        page.wait_for("#figures", r"32 channels.*Receiving [1-9][\d.]* kS/s.*Samples lost None")


def test_from_locked_and_empty_to_live_and_through_a_restart_of_the_api(browser):
    with running(env={"DOASTREAM_TOKEN": TOKEN}) as service, browser.opened(url(service)) as page:
        page.wait_for("#login")
        for token, answer in [("wrong", "refused that token"), ("wrong", "refused 2 tokens"), (TOKEN, "simulate --to")]:
            type_token(page, token)
            page.wait_for("main", answer)

        markup = "<b>bold</b>"
        service.sender.send_multipart(block_frames(Simulator(SCENE).read(1), 0, markup))
        page.wait_for("#why", markup)
        assert page.texts("main b") == []

        with sending(service.sender, "first", SCENE):
            page.wait_for("#sources .measurement", count=2)
        api = service.child("api")
        api.suspend()  # Like a cut cable, this gives no error and no answer.
        try:
            page.wait_for("#state", "^Offline$")
            page.wait_for("#notice", "Stale")
        finally:
            api.kill()
        with sending(service.sender, "first", Scene(sources=(Source(55.0),), elements=16)):
            page.wait_for("#sources .measurement", r"\+(54\.9|55\.0)")
            page.wait_for("#state", "^Live$")


def test_after_a_restart_the_page_needs_no_token_and_waits_for_its_own_stream(browser):
    with contextlib.ExitStack() as stack:
        with running(env={"DOASTREAM_TOKEN": TOKEN}) as before:
            page = stack.enter_context(browser.opened(url(before, "roof")))
            page.wait_for("#login")
        with running(http=before.http) as service, sending(service.sender, "mast", SCENE):
            eventually(lambda: "mast" in page.find("#stream").get_property("textContent"))
            page.wait_for("#state", "^Absent$")
            assert page.text("#login, #sources") == ""
            with sending(service.sender, "roof", Scene(sources=(Source(55.0),), elements=16)):
                page.wait_for("#sources .measurement", r"\+(54\.9|55\.0)")


def test_ctrl_c_with_a_page_open_prints_no_traceback(browser):
    with running(stderr=subprocess.PIPE, text=True, start_new_session=True) as service:
        Radio(service, "open").measure()
        with browser.opened(url(service, "open")) as page:
            page.wait_for("#channels .bar")
            os.killpg(service.process.pid, signal.SIGINT)
            assert "Traceback" not in service.process.stderr.read()
            page.wait_for("#state", "^Offline$")
