"""The page in a real browser, against the real service."""

import contextlib
import csv
import math
import re
import threading

import pytest
from playwright.sync_api import expect

from doastream.clients.scenes import scene_blocks
from doastream.clients.truth import showing_truth
from doastream.dsp.flags import ADVICE, Flag
from doastream.dsp.simulation import Channels, Coupling, Scene, Simulator, Source
from tests.browser import CHROMIUM, chromium
from tests.running import block_frames, eventually, running
from tests.service.radio import Radio

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")
expect.set_options(timeout=60_000)

TOKEN = "a-token-of-some-length"
SCENE = Scene(
    sources=(Source(-21.5), Source(34.0, snr_db=20, range_m=3)), elements=32, coupling=Coupling(taps=(1, 0.3j))
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def service():
    with running("--stale-after-s", "1") as service:
        yield service


@contextlib.contextmanager
def opened(browser, service, stream="", *, expected_errors=None, **options):
    """Give the page, and afterwards check that it made no error and asked no other host."""
    errors, urls = [], []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page.goto(f"http://{service.http}/#{stream}")
        yield page
    assert [error for error in errors if not (expected_errors and re.search(expected_errors, error))] == []
    assert [url for url in urls if not url.startswith(f"http://{service.http}/")] == []


@contextlib.contextmanager
def sending(service, stream, scene=SCENE, *, truth=False):
    """Send the scene at up to its own pace until the block ends."""
    simulator, stop = Simulator(scene), threading.Event()
    blocks = scene_blocks(simulator, stream, 1024)

    def send():
        for block in showing_truth(blocks, simulator, service.http) if truth else blocks:
            service.sender.send_multipart(block.encode())
            if stop.wait(1024 / scene.sample_rate_hz):
                return

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def column(page, name):
    """Return the numbers in one column of the sources' table, read in one go because the table keeps changing."""
    head, *rows = page.eval_on_selector_all(
        "#sources thead tr, #sources .measurement",
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText))",
    ) or [[]]
    cells = [row[head.index(name)].replace("−", "-") for row in rows] if name in head else []
    return [float(number[0]) if (number := re.match(r"[-+\d.]+", cell)) else cell for cell in cells]


def drawn_angles_deg(page):
    """Measure where the markers are on the screen, as a protractor would."""
    (x, y), markers = page.evaluate(
        """() => {
          const box = (element) => element.getBoundingClientRect(), rim = document.querySelector("#bearings .axis");
          const markers = [...document.querySelectorAll("#bearings .marker")].map(box);
          const centres = markers.map(({ x, y, width, height }) => [x + width / 2, y + height / 2]);
          return [[box(rim).x + box(rim).width / 2, box(rim).bottom], centres];
        }"""
    )
    return sorted(math.degrees(math.atan2(right - x, y - down)) for right, down in markers)


def test_the_page_shows_the_scene_and_its_truth(browser, service):
    with sending(service, "scene", truth=True), opened(browser, service, "scene") as page:
        expect(page.locator("#state")).to_have_text("Live")
        expect(page.locator("#sources .measurement")).to_have_count(2)
        assert column(page, "Angle") == pytest.approx([-21.5, 34.0], abs=0.05)
        assert column(page, "Range") == ["far", pytest.approx(3, rel=0.05)]
        assert drawn_angles_deg(page) == pytest.approx([-21.5, 34.0], abs=0.5)
        assert eventually(lambda: column(page, "Error")) == pytest.approx([0, 0], abs=0.05)
        expect(page.locator("#bearings .spectrum")).to_be_visible()
        expect(page.locator("#timeline .label")).to_have_count(2)
        expect(page.locator("#timeline-note")).to_contain_text("truth")
        expect(page.locator("#taps .label").first).to_have_text(re.compile(r"\+(89|90|91)°"))
        expect(page.locator("#channels-state")).to_have_text("All 32 in use")
        expect(page.locator("#warnings")).not_to_contain_text("Spacing assumed")  # The simulator states it.

        with page.expect_download() as download:
            page.get_by_text("Download CSV").click()
        with download.value.path().open() as file:
            assert {round(float(row["angle_deg"]), 1) for row in csv.DictReader(file)} >= {-21.5, 34.0}


def test_a_dead_channel_and_a_stopped_sender_become_visible_on_a_dark_phone(browser, service):
    phone = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
    broken = Scene(sources=(Source(12.0),), elements=32, channels=Channels(dead=(17,)))
    with opened(browser, service, "broken", **phone) as page:
        with sending(service, "broken", broken):
            expect(page.locator("#channels-state")).to_have_text("Dead or weak: 17")
            expect(page.locator("#channels .bar.bad")).to_have_count(1)
            expect(page.locator("#warnings")).to_contain_text(ADVICE[Flag.DEAD_CHANNEL].cause)
            expect(page.locator("#notice")).to_be_hidden()
        expect(page.locator("#state")).to_have_text("Stalled")
        expect(page.locator("#notice")).to_contain_text(re.compile("Stale.*Check the sender"))
        expect(page.locator("#bearings")).to_have_css("filter", "grayscale(1)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        with sending(service, "broken", broken):
            expect(page.locator("#state")).to_have_text("Live")
            expect(page.locator("#bearings")).to_have_css("filter", "none")


def test_a_silent_track_is_held_and_not_shown_as_a_measurement(browser, service):
    scene = Scene(sources=(Source(-40.0), Source(25.0, on_s=0.3, off_s=60)), elements=32)
    service.send(Simulator(scene).read(25_600), 0, "pausing", sample_rate_hz=25_600)
    with opened(browser, service, "pausing") as page:
        expect(page.locator("#sources .coasting")).to_contain_text(re.compile(r"\+25\.0°held, silent for"))
        assert column(page, "Angle") == pytest.approx([-40], abs=0.05)
        expect(page.locator("#bearings .marker.hollow")).to_have_count(1)


def test_streams_of_zeros_and_of_two_elements_are_drawn_and_can_be_chosen(browser, service):
    service.send(0 * Simulator(SCENE).read(2048), 0, "zeros")
    Radio(service, "pair", [15.0], elements=2, coupling=Coupling(taps=(1,))).measure()
    with opened(browser, service, "zeros") as page:
        expect(page.locator("#sources")).to_contain_text("Nothing rises above the noise")
        expect(page.locator("#channels .bar")).to_have_count(32)
        page.get_by_label("Stream", exact=True).select_option("pair")
        expect(page.locator("#channels .bar")).to_have_count(2)
        assert column(page, "Angle") == pytest.approx([15], abs=1)
        expect(page.locator("#warnings")).to_contain_text("Spacing assumed")
        assert not re.search("NaN|Infinity|undefined|null", page.inner_html("main"))


def test_from_locked_and_empty_to_live_and_through_a_restart_of_the_api(browser):
    # The browser itself logs each refused request, and each connection that breaks.
    with (
        running(env={"DOASTREAM_TOKEN": TOKEN}) as service,
        opened(browser, service, expected_errors="401|net::ERR") as page,
    ):
        for token, answer in [("wrong", "The service refused that token"), (TOKEN, f"simulate --to {service.ingest}")]:
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Connect").click()
            expect(page.get_by_text(answer)).to_be_visible()

        markup = "<b>bold</b>"
        service.sender.send_multipart(block_frames(Simulator(SCENE).read(1), 0, markup))
        expect(page.locator("#why")).to_contain_text(markup)
        expect(page.locator("main b")).to_have_count(0)

        with sending(service, "first"):
            expect(page.locator("#sources .measurement")).to_have_count(2)
        api = service.child("api")
        api.suspend()  # Like a cut cable, this gives no error and no answer.
        expect(page.locator("#state")).to_have_text("Offline")
        expect(page.locator("#notice")).to_contain_text("Stale")
        api.kill()
        with sending(service, "first", Scene(sources=(Source(55.0),), elements=16)):
            expect(page.locator("#sources .measurement")).to_contain_text([re.compile(r"\+(54\.9|55\.0)")])
            expect(page.locator("#state")).to_have_text("Live")
