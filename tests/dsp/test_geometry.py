"""An array's description, and all that follows from its positions alone."""

import copy
import pickle

import numpy as np
import pytest
import scipy.optimize

from doastream.dsp import Geometry
from doastream.dsp.geometry import Shape
from tests.dsp import dense
from tests.dsp.arrays import KINDS, scattered, staggered, surveyed, turned
from tests.dsp.scenes import plane_waves

PANEL = Geometry.panel(4, 5)
WIDE = Geometry.panel(4, 5, (0.9, 1.2))


def offsets(geometry):
    return geometry.positions - geometry.positions[0]


def likeness(geometry, one, other):
    return abs(np.vdot(dense.wave(geometry.positions, one), dense.wave(geometry.positions, other))) / geometry.elements


def test_a_line_lies_along_y_with_element_0_on_the_right():
    line = Geometry.line(5, spacing=0.4)

    np.testing.assert_allclose(line.positions, np.outer([-2, -1, 0, 1, 2], [0, 0.4, 0]), atol=1e-12)
    waves = line.steering([-50, 20])
    np.testing.assert_allclose(waves / waves[0], plane_waves(5, [-50, 20], 0.4))
    assert (line.spacing, line.aperture, line.least_distance) == pytest.approx((0.4, 1.6, 0.4))


def test_a_panel_runs_row_after_row_from_the_bottom_right_and_then_the_second_polarisation():
    panel = Geometry.panel(rows=2, columns=3, spacing=(0.5, 0.7), polarisations=2)

    places = [(0, 0, 0), (0, 0.5, 0), (0, 1, 0), (0, 0, 0.7), (0, 0.5, 0.7), (0, 1, 0.7)]
    np.testing.assert_allclose(offsets(panel), 2 * places, atol=1e-12)
    assert panel.polarisations.tolist() == [0] * 6 + [1] * 6
    assert panel.spacing is None


def test_a_circle_starts_in_front_and_runs_clockwise():
    circle = Geometry.circle(4, radius=0.3)

    np.testing.assert_allclose(circle.positions, [(0.3, 0, 0), (0, -0.3, 0), (-0.3, 0, 0), (0, 0.3, 0)], atol=1e-12)


@pytest.mark.parametrize("range_wavelengths", [np.inf, 30])
@pytest.mark.parametrize("name", ["panel", "tilted panel", "two polarisations", "circle", "cloud"])
def test_steering_is_the_wave_from_that_azimuth_and_elevation(name, range_wavelengths):
    geometry, angles_deg = KINDS[name], ([-140, 20, 75], [10, -35, 60])
    expected = np.transpose([dense.wave(geometry.positions, d, 1 / range_wavelengths) for d in dense.unit(*angles_deg)])
    if geometry.polarisation_count == 2:
        expected = np.stack([expected * (geometry.polarisations == port)[:, None] for port in (0, 1)], axis=-1)

    np.testing.assert_allclose(geometry.steering(*angles_deg, range_wavelengths), expected, atol=1e-10)


@pytest.mark.parametrize("name", ["line", "panel", "circle"])
def test_one_azimuth_goes_with_several_elevations(name):
    geometry = KINDS[name]

    np.testing.assert_allclose(geometry.steering(20, [0, 30]), geometry.steering([20, 20], [0, 30]))


def test_a_geometry_is_a_value():
    positions = np.array(PANEL.positions)
    geometry = Geometry(positions)
    positions[0] = 9

    assert geometry == Geometry(PANEL.positions.tolist()) == pickle.loads(pickle.dumps(geometry)) == copy.copy(geometry)
    assert len({Geometry.line(4), Geometry.panel(1, 4), Geometry.line(4, 0.4), Geometry.panel(4, 1)}) == 3
    with pytest.raises(ValueError, match="read-only"):
        geometry.positions[0] = 9


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Geometry([(0, 0, 0)]), "2 to 1024 elements, got 1"),
        (lambda: Geometry(np.zeros((3, 8))), r"shape \(elements, 3\).*\(3, 8\)"),
        (lambda: Geometry([(0, 0), (0, 1)]), r"shape \(elements, 3\)"),
        (lambda: Geometry([(0, 0, 0), (0, 1)]), "three real numbers"),
        (lambda: Geometry([(0, 0, 0), (0, 1j, 0)]), "three real numbers"),
        (lambda: Geometry([("0", "0", "0"), ("0", "1", "0")]), "three real numbers"),
        (lambda: Geometry([(0, 0, 0), (0, np.nan, 0)]), "finite, but element 1"),
        (lambda: Geometry([(0, 0, 0), (0, 1, 0), (0, 0, 0)]), "elements 0 and 2 are in the same place"),
        (lambda: Geometry([(0, 0, 0), (0, 0, 0)], [0, 1]), "all the elements are in the same place"),
        (lambda: Geometry(PANEL.positions, [0, 1]), "0 or 1 for each of the 20"),
        (lambda: Geometry(PANEL.positions, [2] * 20), "0 or 1 for each of the 20"),
        (lambda: Geometry.line(1025), "2 to 1024 elements, got 1025"),
        (lambda: Geometry.line(4.5), "2 to 1024 elements"),
        (lambda: Geometry.line(4, 0), "spacing must be a positive"),
        (lambda: Geometry.panel(-2, -2), "2 to 1024 elements"),
        (lambda: Geometry.panel(32, 32, polarisations=2), "2 to 1024 elements, got 2048"),
        (lambda: Geometry.panel(10**6, 10**6), "2 to 1024 elements"),
        (lambda: Geometry.panel(2, 2, (0.5, np.inf)), "spacing must be a positive"),
        (lambda: Geometry.panel(2, 2, (1, 1, 1)), "across and up"),
        (lambda: Geometry.panel(2, 2, polarisations=3), "1 or 2 polarisations"),
        (lambda: Geometry.circle(5, -1), "radius must be a positive"),
        (lambda: scattered(9, 5000, 5000, 0).lattice, "too large to scan; are its positions in wavelengths"),
    ],
)
def test_a_bad_description_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@pytest.mark.parametrize(
    ("geometry", "shape", "facing"),
    [
        (Geometry.line(2), Shape.LINE, (1, 0, 0)),
        (Geometry.panel(6, 1), Shape.LINE, (1, 0, 0)),
        (KINDS["sparse line"], Shape.LINE, (1, 0, 0)),
        (KINDS["surveyed line"], Shape.LINE, (1, 0, 0)),
        (turned(Geometry.line(8), z=-30), Shape.LINE, dense.unit(30)),
        (PANEL, Shape.FLAT, (1, 0, 0)),
        (Geometry.panel(2, 64), Shape.FLAT, (1, 0, 0)),
        (KINDS["surveyed panel"], Shape.FLAT, (1, 0, 0)),
        (KINDS["staggered panel"], Shape.FLAT, (1, 0, 0)),
        (turned(PANEL, x=30), Shape.FLAT, (1, 0, 0)),
        (KINDS["tilted panel"], Shape.FLAT, dense.unit(-20, -12)),
        (turned(PANEL, z=60), Shape.FLAT, dense.unit(-60)),
        pytest.param(turned(PANEL, z=-60), Shape.FLAT, dense.unit(60), id="panel facing right"),
        (turned(PANEL, y=60), Shape.FLAT, dense.unit(180, 60)),
        (Geometry.circle(3, 0.2), Shape.FLAT, (0, 0, 1)),
        (KINDS["uneven ground"], Shape.FLAT, (0, 0, 1)),
        (KINDS["cylinder"], Shape.SOLID, None),
        (KINDS["cloud"], Shape.SOLID, None),
    ],
)
def test_the_shape_and_the_side_that_it_faces_follow_from_the_positions(geometry, shape, facing):
    assert geometry.shape == shape
    assert geometry.is_level == (shape == Shape.FLAT and tuple(facing) == (0, 0, 1))
    np.testing.assert_allclose(geometry.axes @ geometry.axes.T, np.eye(3), atol=1e-12)
    if facing is not None:
        np.testing.assert_allclose(geometry.axes[2], facing, atol=1e-9)


@pytest.mark.parametrize("geometry", [Geometry.line(32), Geometry.panel(4, 16), Geometry.panel(12, 3, 0.7)], ids=repr)
def test_the_beamwidth_reaches_the_first_null(geometry):
    longest = np.eye(3)[np.ptp(geometry.positions, axis=0).argmax()]

    assert likeness(geometry, 0 * longest, geometry.beamwidth * longest) < 0.01


def test_only_a_solid_array_tells_its_two_sides_apart():
    assert PANEL.ambiguities(20, 10) == {"grating_lobe": [], "far_side": [pytest.approx((160, 10))]}
    assert KINDS["line"].ambiguities(-30) == {"grating_lobe": [], "far_side": [pytest.approx((-150, 0))]}
    assert KINDS["circle"].ambiguities(100, 25) == {"grating_lobe": [], "far_side": [pytest.approx((100, -25))]}
    assert KINDS["circle"].ambiguities(100) == KINDS["cloud"].ambiguities(20) == {"grating_lobe": [], "far_side": []}


def twins(geometry, direction):
    """Search the front of a line or a flat array for the other directions that have this one's response."""
    axes, found = geometry.axes[: geometry.shape], []
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 81)] * len(axes)), axis=-1).reshape(-1, len(axes))
    likenesses = abs(np.exp(2j * np.pi * (grid @ axes - direction) @ geometry.positions.T).mean(axis=1))
    for start in grid[likenesses > 0.9]:
        if all(np.linalg.norm(start - each) > geometry.beamwidth for each in found):
            bounds = start[:, None] + geometry.beamwidth * np.array([-0.5, 0.5])
            peak = scipy.optimize.minimize(lambda at: -likeness(geometry, at @ axes, direction), start, bounds=bounds)
            found += [peak.x] * int(peak.fun < -0.99)
    return [each for each in found if each @ each < 1 and np.linalg.norm(each - axes @ direction) > 0.1]


@pytest.mark.parametrize(
    "geometry",
    [
        pytest.param(Geometry.line(8, 0.8), id="line"),
        pytest.param(Geometry.line(4, 3), id="very wide line"),
        pytest.param(Geometry(np.outer([0, 2, 5, 9], [0, 0.9, 0])), id="sparse line"),
        pytest.param(WIDE, id="panel"),
        pytest.param(Geometry.panel(3, 3, 0.9, 2), id="two polarisations"),
        pytest.param(turned(WIDE, x=25, y=10), id="turned panel"),
        pytest.param(surveyed(WIDE, 0.005), id="surveyed panel"),
        pytest.param(Geometry(np.random.default_rng(3).permutation(WIDE.positions)[:12]), id="thinned panel"),
        pytest.param(staggered(1.0, 1.0), id="staggered rows"),
        pytest.param(staggered(1.0, np.sqrt(0.75)), id="triangular lattice"),
        pytest.param(staggered(1.4, 0.8), id="staggered close rows"),
        pytest.param(Geometry.circle(3, 0.7), id="triangle"),
        pytest.param(Geometry.circle(4, 0.7), id="square"),
        pytest.param(Geometry.circle(6, 1.0), id="hexagon"),
    ],
)
def test_the_grating_lobes_are_all_the_directions_with_the_same_response(geometry):
    angles_deg = (40, 0 if geometry.shape == Shape.LINE else 35)
    direction = dense.unit(*angles_deg)

    lobes = geometry.ambiguities(*angles_deg)["grating_lobe"]

    assert len(lobes) == len(twins(geometry, direction)) > 0
    assert all(likeness(geometry, dense.unit(*lobe), direction) > 0.99 for lobe in lobes)
