"""What `estimate` says and draws of the array that it was given."""

import re

import numpy as np
import pytest
from matplotlib import rc_context

from doastream.dsp.geometry import Geometry
from tests.clients.command_line import doastream

RADIUS, SPACING = 0.362, 0.425  # In wavelengths, of five elements.


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def record(geometry, angles_deg, elevations_deg):
    rng = np.random.default_rng(1)
    sources, floor = (rng.normal(size=(rows, 4096)).view(complex) for rows in (len(angles_deg), geometry.elements))
    np.save("x.npy", (6 * geometry.steering(angles_deg, elevations_deg) @ sources + floor).astype(np.complex64))


def test_a_circle_that_is_too_small_is_told_the_spacing_that_fits():
    record(Geometry.circle(5, RADIUS), [130], [0])
    words = doastream("estimate", "x.npy", "--array", "circle", "--spacing", 0.25).out
    assert float(re.search(r"Try --array circle --spacing ([\d.]+),", words)[1]) == pytest.approx(SPACING, abs=0.011)


def test_a_panels_shape_and_both_spacings_are_repeated():
    record(Geometry.panel(2, 4, (0.5, 0.7)), [20], [5])
    outcome = doastream("estimate", "x.npy", "--array", "panel:2x4", "--spacing", "0.5,0.7")
    assert "panel:2x4, spaced 0.5 wavelengths across and 0.7 up" in outcome.err


def test_the_plot_keeps_a_source_without_an_elevation_and_gives_its_bearing(tmp_path):
    record(Geometry.circle(5, RADIUS), [-100, 178], [35, 0])
    with rc_context({"svg.fonttype": "none"}):
        doastream("estimate", "x.npy", "--array", "circle", "--spacing", SPACING, "--heading", 350, "--plot", "x.svg")
    picture = (tmp_path / "x.svg").read_text()
    assert "elevation unknown" in picture
    assert re.search(r"bearing 16[78]\.\d°", picture)
