"""Each shape of array gets its own picture, and what is drawn lies where the numbers and the axes say."""

import re

import numpy as np
import pytest

from doastream.dsp import Geometry
from doastream.dsp.flags import Flag
from doastream.dsp.geometry import direction_of
from tests.browser import DESKTOP, PHONE
from tests.page.reading import (
    assert_legible,
    column,
    downloaded_rows,
    level_at,
    middle,
    number,
    rose_angles_deg,
    sky_direction_deg,
)
from tests.page.scripted import HOP_NS, START_NS, array, channels, coupling, scripted, source
from tests.running import eventually

PANEL, CIRCLE = Geometry.panel(4, 8, (0.5, 0.7), 2), Geometry.circle(5, 0.34)
SCATTERED = Geometry(np.random.default_rng(1).uniform(0, 2, (10, 3)))


@pytest.fixture(scope="module")
def pair(browser):
    with scripted() as pair:
        yield pair


def reports(geometry, shape, excluded=(), **fields):
    reach_deg = 90 if shape in ("line", "panel") else 180
    return {
        "array": array(geometry, shape, **fields),
        "channels": channels([10] * geometry.elements, excluded=excluded),
        "coupling": coupling(model="impedance", reach_deg=reach_deg),
        "spectrum": {"angles_deg": [-reach_deg, 0, reach_deg], "power_db": [0, 25, 0]},
    }


def raised(track_id, angle_deg, elevation_deg, **fields):
    return source(track_id, angle_deg, **{"elevation_deg": elevation_deg, "elevation_std_deg": 0.01} | fields)


def put_truth(pair, stream, *points):
    pair.client.put(f"/v1/streams/{stream}/truth", json={"points": points}).raise_for_status()


def test_a_panel_has_a_sky_view_with_ellipses_to_its_stated_scale(browser, pair):
    sources = [raised(1, -40.0, 25.0, std_deg=0.02, elevation_std_deg=0.05), raised(2, 15.0, -10.0, std_deg=0.04)]
    pair.publish("sky", [sources] * 100, reports=reports(PANEL, "panel"))
    put_truth(pair, "sky", {"angles_deg": [15, -41], "elevations_deg": [-12, 25]})
    with browser.opened(pair.url("sky")) as page:
        errors_deg = np.degrees(np.arccos([direction_of(-40, 25) @ direction_of(-41, 25), np.cos(np.radians(2))]))
        assert eventually(lambda: column(page, "Error")) == pytest.approx(errors_deg, abs=0.001)
        assert (column(page, "Azimuth"), column(page, "Elevation")) == ([-40, 15], [25, -10])
        drawn_deg = [sky_direction_deg(page, box) for box in page.boxes("#bearings .marker")]
        np.testing.assert_allclose(drawn_deg, [[-40, 25], [15, -10]], atol=0.7)

        times = int(re.search(r"magnified (\d+) times", page.text("#bearings-note"))[1])
        ellipse = page.each(
            "#bearings ellipse", "({ width: 4 * it.rx.baseVal.value, height: 4 * it.ry.baseVal.value })"
        )
        origin = {"x": 0, "y": 0, "width": 0, "height": 0}
        widths_deg = np.subtract(sky_direction_deg(page, origin | ellipse[0]), sky_direction_deg(page, origin))
        assert abs(widths_deg) / times == pytest.approx([4 * 0.02, 4 * 0.05], rel=0.02)

        levels_deg = [level_at(page, "#elevations", middle(box)[1]) for box in page.boxes("#elevations .marker")]
        assert levels_deg == pytest.approx([25, -10], abs=0.7)
        page.wait_for("#taps-note", "impedance model")
        assert {float(row["elevation_deg"]) for row in downloaded_rows(page, "sky")} == {25, -10}


@pytest.mark.parametrize("heading_deg", [None, 250])
def test_a_circle_has_a_rose_with_north_up_if_that_is_known(browser, pair, heading_deg):
    stream, angles_deg = f"rose{heading_deg}", [-135.0, 20.0, 170.0]
    bearings_deg = [(angle + (heading_deg or 0)) % 360 for angle in angles_deg]
    sources = [
        source(track_id, angle, bearing_deg=heading_deg and bearing)
        for track_id, (angle, bearing) in enumerate(zip(angles_deg, bearings_deg, strict=True))
    ]
    pair.publish(stream, [sources], reports=reports(CIRCLE, "level", heading_deg=heading_deg))
    with browser.opened(pair.url(stream)) as page:
        page.wait_for("#bearings .axes")
        assert rose_angles_deg(page) == pytest.approx(bearings_deg, abs=0.7)
        assert column(page, "Compass") == (bearings_deg if heading_deg else [])
        assert page.text("#elevations, #elevations-title") == ""
        assert column(page, "Elevation") == []
        if heading_deg:
            points = dict(zip(page.texts("#bearings .point"), rose_angles_deg(page, ".point"), strict=True))
            assert [points[name] for name in "ESW"] == pytest.approx([90, 180, 270], abs=1)
            assert rose_angles_deg(page, ".forward") == pytest.approx([heading_deg], abs=1)
        page.wait_for("#gain", r"−180°.*\+180°")


def test_a_source_that_passes_behind_keeps_one_line_and_its_truth_goes_the_short_way(browser, pair):
    windows = [[source(1, (170 + hop / 50 + 180) % 360 - 180)] for hop in range(1001)]
    pair.publish("behind", windows, reports=reports(CIRCLE, "level"), snapshots=1)
    ends = [{"time_ns": START_NS + hop * HOP_NS, "angles_deg": [angle]} for hop, angle in [(0, 170), (2000, -150)]]
    put_truth(pair, "behind", *ends)
    with browser.opened(pair.url("behind")) as page:
        assert eventually(lambda: column(page, "Error")) == pytest.approx([0], abs=0.002)
        page.wait_for("#timeline-note", "truth")
        assert [line.count("M") for line in page.each("#timeline :is(.trail, .truth)", "it.getAttribute('d')")] == [
            1,
            1,
        ]
        ticks = page.boxes("#timeline > text[text-anchor=end]")
        assert [number(tick["text"]) for tick in ticks] == [165, 170, 175, 180, -175, -170, -165]
        (marker,) = page.boxes("#timeline .marker")
        assert middle(marker)[1] == pytest.approx(middle(ticks[5])[1], abs=2)


def test_a_source_that_goes_round_and_round_draws_no_line_across_the_timeline(browser, pair):
    windows = [[source(1, (hop / 4 + 180) % 360 - 180)] for hop in range(2880)]
    pair.publish("round", windows, reports=reports(CIRCLE, "level"))
    with browser.opened(pair.url("round")) as page:
        page.wait_for("#timeline .trail", count=1)
        runs = page.each("#timeline .trail", "it.getAttribute('d')")[0].split("M")[1:]
        assert len(runs) == 3
        assert all((np.diff(np.array(run.replace("L", " ").split(), float)[1::2]) < 0).all() for run in runs)


@pytest.mark.parametrize(
    ("stream", "geometry", "shape"),
    [
        ("line", Geometry.line(6), "line"),
        ("upright", Geometry.panel(3, 4, (0.5, 0.8)), "panel"),
        ("sideways", Geometry(Geometry.panel(2, 3).positions[:, [1, 0, 2]]), "panel"),
        ("level", CIRCLE, "level"),
        ("solid", SCATTERED, "solid"),
    ],
)
def test_each_element_lies_where_the_drawn_axes_and_scale_put_it(browser, pair, stream, geometry, shape):
    inputs = list(range(geometry.elements))[::-1]
    pair.publish(stream, [[]], reports=reports(geometry, shape, channels=inputs))
    with browser.opened(pair.url(stream)) as page:
        page.wait_for("#array .element", count=geometry.elements)
        discs = {int(re.search(r"\d+", box["text"])[0]): middle(box) for box in page.boxes("#array .element")}
        places = np.array([discs[channel] for channel in inputs])
        steps, *_ = np.linalg.lstsq(geometry.positions, places - places.mean(axis=0), rcond=1e-6)
        np.testing.assert_allclose(geometry.positions @ steps, places - places.mean(axis=0), atol=0.5)

        rings, names = page.boxes("#array .axes circle"), page.boxes("#array .axis-name")
        origin = middle(rings[0]) if rings else (middle(names[2])[0], middle(names[1])[1])
        assert [name["text"] for name in names] == ["x", "y", "z"]
        for step, name in zip(steps, names, strict=True):
            if np.linalg.norm(step) > 1:
                arrow = np.subtract(middle(name), origin)
                assert step @ arrow / np.linalg.norm(step) / np.linalg.norm(arrow) > 0.99
        (bar_px,) = page.each("#array path.scale", "it.getBBox().width")
        px_per_wavelength = np.linalg.norm(steps, axis=1).max()
        assert bar_px / px_per_wavelength == pytest.approx(number(page.text("#array text.scale")), rel=0.01)


def test_the_array_marks_a_faulty_and_a_weak_element_but_not_a_polarisation_that_hears_less(browser, pair):
    known = reports(PANEL, "panel") | {"channels": channels([20] * 32 + [5] * 8 + [-5] + [5] * 23, excluded=(11,))}
    pair.publish("health", [[raised(1, 0.0, 0.0)]], reports=known, flags=[Flag.FAULTY_CHANNEL], excluded_channels=[11])
    with browser.opened(pair.url("health")) as page:
        page.wait_for("#channels-state", "^Faulty: 11$")
        assert page.texts("#array .element:is(.bad, .warn)") == [
            "Channel 11: x 0.00, y −0.25, z −0.35 λ; left out",
            "Channel 40: x 0.00, y −1.75, z −0.35 λ; weak",
        ]
        assert page.texts("#warnings .warn") == ["Faulty channel: 11."]
        assert "--elevation DEG" in page.text("#warnings")


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_crowded_pictures_of_every_shape_are_legible(browser, pair, size):
    rng = np.random.default_rng(5)
    known = {"range_m": 40.01, "range_std_m": 0.008, "range_wavelengths": 467, "rate_deg_per_s": -12.5}
    known |= {"bearing_deg": 312.25, "horizon_elevation_deg": -12.5, "flags": [Flag.WEAK_SOURCE, Flag.GRATING_LOBE]}
    arrays = [(Geometry.panel(16, 32, 0.5, 2), "panel"), (Geometry.circle(64, 5), "level"), (SCATTERED, "solid")]
    for geometry, shape in arrays:
        stream, flat = f"crowded-{shape}{size[0]}", shape == "panel"
        angles_deg = np.sort(rng.uniform(-1, 1, 12)) * (90 if flat else 180)
        known["rear_bearing_deg"] = 227.75 if flat else None
        sources = [
            raised(100 + index, angle, rng.uniform(-80, 80), **known) for index, angle in enumerate(angles_deg.tolist())
        ]
        pose = {"heading_deg": 312.5, "tilt_deg": -6, "wavelength_m": 0.0857}
        pair.publish(stream, [sources] * 60, reports=reports(geometry, shape, (1, 2, 9), **pose))
        put_truth(pair, stream, {"angles_deg": [0], "elevations_deg": [0]})
        with browser.opened(pair.url(stream), size) as page:
            page.wait_for("#array .element.bad", count=3)
            page.wait_for("#sources", "Error")
            assert len(page.boxes("#bearings .marker")) == 12
            assert_legible(page)
            assert not re.search("NaN|Infinity|undefined|null", page.find("main").get_property("innerHTML"))
