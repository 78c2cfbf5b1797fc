"""Each panel shows all that the service reports, and nothing that it never measured."""

import re

import numpy as np
import pytest

from doastream.dsp.flags import ADVICE, Flag
from tests.browser import DESKTOP, PHONE
from tests.page.reading import assert_legible, column, downloaded_rows, level_at, middle, number
from tests.page.scripted import HOP_NS, START_NS, channels, coupling, scripted, source
from tests.running import eventually

ONE = [[source(1, 10.0)]]
TWELVE_DEG = [-66, -52, -41, -30, -17, -6, 3, 14, 22, 37, 48, 63]


@pytest.fixture(scope="module")
def pair(browser):
    with scripted() as pair:
        pair.publish("another", [[source(7, 77.0)]])
        yield pair


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_twelve_sources_256_channels_and_16_taps_are_all_legible(browser, pair, size):
    stream = f"crowded{size[0]}"
    known = {"range_m": 40.01, "range_std_m": 0.008, "range_wavelengths": 467, "rate_deg_per_s": -12.5}
    known |= {"bearing_deg": 312.25, "rear_bearing_deg": 227.75}
    sources = [source(100 + index, angle, **known) for index, angle in enumerate(TWELVE_DEG)]
    phases_deg, blind_deg = list(range(-140, 160, 20)), [-61, -58, -9, -6, 6, 9, 58, 61]
    reports = {
        "coupling": coupling([1, *0.2 * np.exp(1j * np.radians(phases_deg))], blind_angles_deg=blind_deg),
        "channels": channels([15] * 256, excluded=(100, 101, 107, 255)),
    }
    pair.publish(stream, [sources] * 200, reports=reports)
    pair.client.put(f"/v1/streams/{stream}/truth", json={"points": [{"angles_deg": TWELVE_DEG}]}).raise_for_status()
    with browser.opened(pair.url(stream), size) as page:
        page.wait_for("#channels .bar", count=256)
        page.wait_for("#sources", "Error")
        page.wait_for("#taps .label", count=15)
        assert column(page, "Angle") == TWELVE_DEG
        assert len({cell["top"] for cell in page.boxes("#sources th")}) <= 2
        assert sorted(page.texts("#timeline .label")) == [f"#{each['track_id']}" for each in sources]
        assert list(map(number, page.texts("#taps .label"))) == phases_deg
        assert "✕ 255" in page.texts("#channels .label")
        assert_legible(page)
        assert [number(word) for word in re.findall(r"\S+°", page.text("#gain-note"))] == blind_deg
        assert "100, 101, 107, 255" in page.text("#channels-note")


def test_the_timeline_has_every_burst_beside_a_steady_source_and_the_csv_has_its_whole_minute(browser, pair):
    def window(hop):
        return [source(2 + hop // 330, -40.0)] * (100 <= hop % 330 < 104) + [source(1, 5.0)]

    pair.publish("bursts", map(window, range(3000)))
    with browser.opened(pair.url("bursts")) as page:
        page.wait_for("#timeline .trail", count=1 + 9)
        pair.publish("bursts", map(window, range(3000, 6620)), first_hop=3000)  # These come while the page is open.
        page.wait_for("#timeline .label", "#21")
        assert sorted(int(name[1:]) for name in page.texts("#timeline .label")) == [1, *range(4, 22)]
        assert len(page.boxes("#timeline .trail")) == 1 + 18
        for label in page.boxes("#timeline .label"):
            angle_deg = 5 if label["text"] == "#1" else -40
            assert level_at(page, "#timeline", middle(label)[1]) == pytest.approx(angle_deg, abs=5)
        rows = downloaded_rows(page, "bursts")
        assert sorted({int(row["seq"]) for row in rows}) == list(range(619, 6620))


def test_an_id_that_a_new_worker_uses_again_joins_no_two_sources(browser):
    with scripted() as pair:
        pair.publish("another", ONE)
        pair.publish("reused", [[source(1, -50.0)]] * 500)
        pair.started_ns = START_NS + 500 * HOP_NS
        pair.publish("reused", [[source(1, 30.0)]] * 500, first_hop=500)
        with browser.opened(pair.url("reused")) as page:
            page.wait_for("#timeline .trail", count=2)
            assert all(trail["height"] < 10 for trail in page.boxes("#timeline .trail"))
            (label,) = page.boxes("#timeline .label")
            assert level_at(page, "#timeline", middle(label)[1]) == pytest.approx(30, abs=2)


@pytest.mark.parametrize(
    ("stream", "report", "state"),
    [
        ("prior", coupling([1, 0, 0, 0, 0], std=0.3, state="learning", determined=0), "Not measured"),
        ("one-tap", coupling([1]), "Not modelled"),
    ],
    ids=["prior", "one-tap"],
)
def test_a_coupling_that_was_never_measured_is_not_drawn(browser, pair, stream, report, state):
    pair.publish(stream, ONE, reports={"coupling": report})
    with browser.opened(pair.url(stream)) as page:
        page.wait_for("#coupling-state")
        assert page.text("#coupling-state") == state
        assert page.boxes(":is(#taps, #gain, #tap-magnitudes, #tap-phases) path") == []
        assert "blind angle" not in page.text("main")


def test_a_tap_within_its_error_of_zero_has_a_limit_and_no_phase(browser, pair):
    pair.publish("faint", ONE, reports={"coupling": coupling([1, 0.3j, 0.001], std=0.01)})
    with browser.opened(pair.url("faint")) as page:
        page.wait_for("#taps .label")
        assert page.texts("#taps .label") == ["+90°"]
        (limit,) = page.each("#taps .upper-limit", "it.getBBox().y + it.parentNode.getBoundingClientRect().y")
        assert level_at(page, "#taps", limit) == pytest.approx(20 * np.log10(0.021), abs=1)


def test_a_poor_fit_vouches_for_no_channel_and_its_consequences_are_folded_away(browser, pair):
    flags = [Flag.COHERENT_PATHS, Flag.DC_OFFSET, Flag.POOR_FIT]
    pair.publish("poor", ONE, flags=flags)
    pair.publish("poor-dead", ONE, flags=flags, reports={"channels": channels([12] * 11 + [0] + [12] * 20)})
    with browser.opened(pair.url("poor")) as page:
        page.wait_for("#channels-state")
        assert page.text("#channels-state") == "Not checked"
        assert page.text("#coupling-state") == "In doubt"
        assert page.texts("#warnings-card .warn") == ["Poor fit.", "Dc offset."]
        assert ADVICE[Flag.COHERENT_PATHS].cause not in page.text("#warnings-card")
        page.find("#following summary").click()
        page.wait_for("#warnings-card", re.escape(ADVICE[Flag.COHERENT_PATHS].cause))
        page.choose("#stream", "poor-dead")
        page.wait_for("#channels-state", "^Weak: 11$")


def test_noise_far_below_a_strong_source_is_drawn_at_its_level(browser, pair):
    noise_db = [-6, 6, 0, 3]
    pair.publish("strong", ONE, reports={"channels": channels([50] * 4, noise_db)})
    with browser.opened(pair.url("strong")) as page:
        page.wait_for("#channels .bar", count=4)
        (dashes,), (frame,) = page.each("#channels .outline", "it.getAttribute('d')"), page.boxes("#channels")
        heights = [frame["y"] + float(y) for y in re.findall(r" ([\d.]+)h", dashes)]
        assert [level_at(page, "#channels", y) for y in heights] == pytest.approx(noise_db, abs=1)


def test_a_large_error_is_shown_and_a_flag_lies_by_its_source(browser, pair):
    pair.publish("wrong", [[source(1, -29.0), source(2, 25.5, flags=[Flag.WEAK_SOURCE])]])
    pair.client.put("/v1/streams/wrong/truth", json={"points": [{"angles_deg": [-20, 25]}]}).raise_for_status()
    with browser.opened(pair.url("wrong")) as page:
        assert eventually(lambda: column(page, "Error")) == [-9, 0.5]
        assert [row.split()[0] for row in page.texts("#sources tbody tr")] == ["#1", "#2", "▲"]
        assert page.text("#sources .flags") == "▲ Weak source"


def test_a_silent_track_is_held_and_not_shown_as_a_measurement(browser, pair):
    held = {"track_id": 2, "angle_deg": 25, "elevation_deg": None, "coasting": True, "silent_s": 0.7}
    pair.publish("pausing", ONE, reports={"tracks": {"tracks": [held]}})
    with browser.opened(pair.url("pausing")) as page:
        page.wait_for("#sources .coasting", r"\+25\.0° held, silent for 700 ms")
        assert column(page, "Angle") == [10]
        assert len(page.boxes("#bearings .marker.hollow")) == 1
