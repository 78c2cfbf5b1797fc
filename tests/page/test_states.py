"""The page shows only the stream that it names, and calls it live only while it is."""

import contextlib
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.page.reading import column, downloaded_rows
from tests.page.scripted import NEVER, scripted, source
from tests.running import eventually

ANGLES_DEG = {"mast": 10, "roof": -30, "roof.band": 45, "channels": 60}
# Notes the menu beside the table whenever either changes, so that a mismatch of a single frame is seen.
WATCH = """
window.seen = [];
const [menu, angle] = ["#stream", "#sources .measurement td + td"].map((name) => () => document.querySelector(name));
const note = () => angle()?.checkVisibility() && seen.push([menu().value, angle().textContent]);
new MutationObserver(note).observe(document.body, { subtree: true, childList: true, characterData: true });
addEventListener("change", note);
"""


@contextlib.contextmanager
def arrays(**options):
    with scripted(**options) as pair:
        for stream, angle_deg in ANGLES_DEG.items():
            pair.publish(stream, [[source(1, angle_deg)]])
        yield pair


@pytest.fixture(scope="module")
def pair(browser):
    with arrays() as pair:
        yield pair


def wait_for_bearing(page, stream):
    eventually(lambda: column(page, "Angle") == [ANGLES_DEG[stream]], 60)
    assert page.each("#stream", "it.value") == [stream]


def test_a_stream_that_does_not_exist_is_called_absent(browser, pair):
    with browser.opened(pair.url("roof2")) as page:
        page.wait_for("#state", "Absent|Live")
        assert page.text("#state") == "Absent"
        assert "no stream roof2" in page.text("#why")
        assert page.each("#stream", "it.value") == ["roof2"]
        assert page.text("#sources") == ""


def test_the_menu_never_names_one_stream_over_anothers_figures(browser, pair):
    with browser.opened(pair.url("")) as page:
        wait_for_bearing(page, "channels")
        page.run(WATCH)
        for stream in ["roof", "mast"]:
            page.choose("#stream", stream)
            wait_for_bearing(page, stream)
            assert [row["stream"] for row in downloaded_rows(page, stream)] == [stream]
        for stream in ["roof", "channels"]:
            page.driver.back()
            wait_for_bearing(page, stream)
        seen = {(stream, float(angle[:-1].replace("−", "-"))) for stream, angle in page.run("return seen")}
        assert seen == {(stream, ANGLES_DEG[stream]) for stream in ["channels", "roof", "mast"]}


def test_a_stream_named_like_a_panel_does_not_scroll_the_page(browser, pair):
    with browser.opened(pair.url("roof")) as page:
        page.wait_for("#channels .bar", count=8)
        page.choose("#stream", "channels")
        wait_for_bearing(page, "channels")
        assert page.run("return scrollY") == 0
        page.driver.back()
        wait_for_bearing(page, "roof")
        page.driver.get(pair.url("channels"))
        wait_for_bearing(page, "channels")
        assert page.run("return scrollY") == 0


def test_eight_windows_are_all_live(browser, pair):
    with contextlib.ExitStack() as windows:
        handles = []
        for _ in range(8):
            windows.enter_context(browser.opened(pair.url("roof"), (400, 300))).wait_for("#state", "Live")
            wait_for_bearing(browser, "roof")
            handles.append(browser.driver.current_window_handle)
        pair.publish("roof", [[source(2, ANGLES_DEG["roof"])]], first_hop=1)
        for handle in handles:
            browser.driver.switch_to.window(handle)
            browser.wait_for("#sources", "#2")
            browser.wait_for("#state", "Live")


def test_a_tab_in_the_background_does_not_call_itself_live(browser, pair):
    with browser.opened(pair.url("roof")) as page:
        page.wait_for("#state", "Live")
        driver, tab = page.driver, page.driver.current_window_handle
        page.run(
            "addEventListener('visibilitychange', () => document.hidden && (localStorage.title = document.title));"
            "localStorage.clear()"
        )
        driver.switch_to.new_window("tab")
        driver.get(f"http://{pair.http}/page/icon.svg")
        title = eventually(lambda: page.run("return localStorage.title"))
        driver.close()
        driver.switch_to.window(tab)
        assert title == "roof · Paused · doastream"
        eventually(lambda: driver.title == "roof · Live · doastream")


def test_old_estimates_are_not_live_whatever_the_status_last_said(browser):
    with arrays(stale_after_s=0.5) as pair, browser.opened(pair.url("roof")) as page:
        page.wait_for("#notice", "Stale")
        assert pair.client.get("/v1/status").json()["streams"]["roof"]["state"] == "live"
        assert page.text("#state") == "Stale"


def test_a_stream_that_leaves_the_status_keeps_its_own_last_bearings_even_after_a_reload(browser):
    with arrays() as pair, browser.opened(pair.url("roof.band")) as page:
        wait_for_bearing(page, "roof.band")
        pair.answers = {"mast": pair.answers["mast"]}  # As after the worker's restart.
        for _ in range(2):
            page.wait_for("#state", "Absent")
            page.wait_for("#notice", "Stale")
            wait_for_bearing(page, "roof.band")
            page.driver.refresh()


def test_in_an_outage_a_download_says_that_it_failed_and_another_stream_shows_no_figures(browser):
    with arrays() as pair, browser.opened(pair.url("roof")) as page:
        wait_for_bearing(page, "roof")
        pair.api.kill()
        page.wait_for("#state", "Offline")
        page.find("#download").click()
        page.wait_for("#download-problem", "roof.csv was not saved")
        page.choose("#stream", "mast")
        assert page.text("#sources, #download") == ""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stopping_while_a_question_waits_for_the_worker_prints_no_traceback(stop):
    with arrays(stderr=subprocess.PIPE, text=True) as pair, ThreadPoolExecutor() as pool:
        pair.answers["roof"]["spectrum"] = NEVER
        asked = pool.submit(pair.client.get, "/v1/streams/roof/spectrum", headers={"Cache-Control": "max-age=1"})
        assert pair.left_waiting.wait(30)
        pair.api.send_signal(stop)
        assert "Traceback" not in pair.api.stderr.read()
        assert (asked.result().status_code, asked.result().json()) == (503, {"detail": "the service is stopping"})
