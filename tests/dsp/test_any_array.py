"""`estimate` and `Tracker` on each kind of array."""

import dataclasses

import numpy as np
import pytest

from doastream.dsp import Flag, Geometry, Tracker, estimate
from doastream.dsp.geometry import Shape
from tests.dsp import dense
from tests.dsp.arrays import KINDS, receive, scattered, staggered, turned
from tests.dsp.scenes import gaussian, rms

pytestmark = pytest.mark.filterwarnings("error")
PANEL, CIRCLE = KINDS["panel"], KINDS["circle"]


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def angles_for(geometry):
    """Return the azimuths and elevations of two sources that the array can tell from all others."""
    if geometry.shape == Shape.LINE:
        return np.array([(-33.0, 21.0), (0, 0)])
    return np.array([(-130, 55), (20, 40)] if geometry.is_level else [(-40, 15), (-22, 25)], float)


def assert_finds(result, angles_deg, elevations_deg=None, sigmas=4.5):
    assert len(result.angles_deg) == len(angles_deg)
    assert (abs((result.angles_deg - angles_deg + 180) % 360 - 180) < sigmas * result.angle_std_deg).all()
    assert (result.angle_std_deg < 3).all()
    if elevations_deg is None or np.isnan(result.elevations_deg).all():
        assert np.isnan([result.elevations_deg, result.elevation_std_deg]).all()
        assert not np.any(elevations_deg)
    else:
        assert (abs(result.elevations_deg - elevations_deg) < sigmas * result.elevation_std_deg).all()


@pytest.mark.parametrize("name", KINDS)
def test_errors_are_as_stated_on_every_kind_of_array(rng, name):
    geometry, ratios = KINDS[name], []
    for _ in range(25):
        angles_deg = angles_for(geometry) + rng.uniform(-10, 10, (2, 2)) * [[1], [geometry.shape != Shape.LINE]]
        result = estimate(receive(rng, geometry, dense.unit(*angles_deg)), geometry=geometry)
        assert_finds(result, *angles_deg)
        assert result.source_flags == ((), ())
        np.testing.assert_allclose(result.snr_db, 20, atol=2)
        errors_deg = [result.angles_deg, result.elevations_deg] - angles_deg
        ratios.append(errors_deg / [result.angle_std_deg, result.elevation_std_deg])

    for each in np.swapaxes(ratios, 0, 1)[: min(geometry.shape, 2)]:
        assert 0.65 < rms(each) < 1.35  # Chance gives 1 ± 0.1.


@pytest.mark.parametrize("name", ["cylinder", "cloud"])
def test_a_solid_array_finds_a_source_anywhere(rng, name):
    geometry = KINDS[name]
    for azimuth_deg in range(-180, 180, 30):
        for elevation_deg in (-70, -8, 0, 30):
            result = estimate(receive(rng, geometry, [dense.unit(azimuth_deg, elevation_deg)]), geometry=geometry)
            assert_finds(result, [azimuth_deg], [elevation_deg])
            assert not result.flags


@pytest.mark.parametrize("elements", [3, 4, 5, 8, 16])
def test_a_circle_sees_all_round_the_horizon_and_claims_no_elevation_there(rng, elements):
    circle = Geometry.circle(elements, 0.2 / np.sin(np.pi / elements))
    for azimuth_deg in range(-180, 180, 20):
        result = estimate(receive(rng, circle, [dense.unit(azimuth_deg)]), geometry=circle, calibrated=True)
        assert_finds(result, [azimuth_deg])
        assert abs(result.angles_deg[0]) <= 180
        assert not result.flags


@pytest.mark.parametrize(
    "geometry",
    [
        Geometry.line(2),
        Geometry.panel(2, 2),
        Geometry.panel(1, 2, polarisations=2),
        Geometry(0.3 * np.vstack([np.zeros(3), np.eye(3)])),
        Geometry.panel(32, 32),
        Geometry.panel(16, 32, polarisations=2),
        Geometry.circle(256, 20),
    ],
    ids=repr,
)
def test_the_smallest_and_largest_arrays_work(rng, geometry):
    angles_deg = angles_for(geometry)[:, 1:]

    result = estimate(receive(rng, geometry, dense.unit(*angles_deg), 15, 50), geometry=geometry)

    assert_finds(result, *angles_deg)


@pytest.mark.parametrize("name", KINDS)
def test_a_mirrored_array_gives_mirrored_bearings(rng, name):
    geometry = KINDS[name]
    snapshots = receive(rng, geometry, dense.unit(*angles_for(geometry)))
    result = estimate(snapshots, geometry=geometry)

    mirrored = estimate(snapshots, geometry=Geometry(geometry.positions * (1, -1, 1), geometry.polarisations))

    assert_finds(mirrored, -result.angles_deg[::-1], np.nan_to_num(result.elevations_deg[::-1]), sigmas=0.3)
    np.testing.assert_allclose(mirrored.angle_std_deg, result.angle_std_deg[::-1], rtol=0.05)


@pytest.mark.parametrize("name", [name for name, geometry in KINDS.items() if geometry.shape != Shape.LINE])
def test_a_turned_array_gives_turned_bearings(rng, name):
    snapshots = receive(rng, KINDS[name], dense.unit(*angles_for(KINDS[name])))
    result = estimate(snapshots, geometry=KINDS[name])

    other = estimate(snapshots, geometry=turned(KINDS[name], z=-17))

    assert_finds(other, result.angles_deg + 17, result.elevations_deg, sigmas=0.3)
    np.testing.assert_allclose(other.elevation_std_deg, result.elevation_std_deg, rtol=0.05)


@pytest.mark.parametrize("name", KINDS)
def test_neither_the_origin_nor_the_order_of_the_elements_matters(rng, name):
    geometry, order = KINDS[name], rng.permutation(KINDS[name].elements)
    snapshots = receive(rng, geometry, dense.unit(*angles_for(geometry)))
    result = estimate(snapshots, geometry=geometry, taps=1)

    shuffled = Geometry(geometry.positions[order] + (1e4, -300, 7), geometry.polarisations[order])
    other = estimate(snapshots[order], geometry=shuffled, taps=1)

    assert_finds(other, result.angles_deg, np.nan_to_num(result.elevations_deg), sigmas=0.3)


@pytest.mark.parametrize(
    ("sector_deg", "expected_deg"),
    [((-90, 90), [40]), ((120, 240), [-150, 170]), ((-240, -120), [-150, 170]), ((0, 360), [-150, 40, 170])],
)
@pytest.mark.parametrize("name", ["circle", "cylinder"])
def test_a_sector_may_run_through_the_rear(rng, name, sector_deg, expected_deg):
    snapshots = receive(rng, KINDS[name], dense.unit([-150, 40, 170]))

    assert_finds(
        estimate(snapshots, geometry=KINDS[name], sector_deg=sector_deg), expected_deg, [0] * len(expected_deg)
    )


@pytest.mark.parametrize("sources", [None, 1])
def test_an_elevation_sector_leaves_out_a_source_above_it(rng, sources):
    snapshots = receive(rng, PANEL, dense.unit([-20, 30], [40, -15]))

    result = estimate(snapshots, geometry=PANEL, elevation_sector_deg=(-30, 0), sources=sources)

    assert_finds(result, [30], [-15])


@pytest.mark.parametrize("sources", [None, 1])
@pytest.mark.parametrize(
    ("name", "angles_deg", "sector"),
    [
        ("circle", (60, -30), {"elevation_sector_deg": (-90, 0)}),
        ("panel", (150, 10), {"sector_deg": (90, 270)}),
    ],
)
def test_a_sector_on_the_far_side_picks_that_side(rng, name, angles_deg, sector, sources):
    snapshots = receive(rng, KINDS[name], [dense.unit(*angles_deg)])

    result = estimate(snapshots, geometry=KINDS[name], sources=sources, **sector)

    assert_finds(result, angles_deg[:1], angles_deg[1:])


@pytest.mark.parametrize(
    "geometry",
    [Geometry.panel(4, 5, (0.9, 1.2)), staggered(1, 1), staggered(1.4, 0.8), Geometry.circle(4, 0.7)],
    ids=["panel", "staggered rows", "staggered close rows", "square"],
)
def test_a_grating_lobe_is_flagged_until_the_sectors_rule_it_out(rng, geometry):
    snapshots = receive(rng, geometry, [dense.unit(40, 35)])

    unaided = estimate(snapshots, geometry=geometry)
    aided = estimate(snapshots, geometry=geometry, sector_deg=(20, 60), elevation_sector_deg=(20, 50))

    assert unaided.source_flags == ((Flag.GRATING_LOBE,),)
    assert_finds(aided, [40], [35])
    assert not aided.flags


@pytest.mark.parametrize("range_wavelengths", [20, 60, 300])
@pytest.mark.parametrize(
    "geometry", [Geometry.panel(8, 16), Geometry.panel(4, 12, polarisations=2), Geometry.circle(48, 3.5)], ids=repr
)
def test_a_near_source_gets_its_range(rng, geometry, range_wavelengths):
    angles_deg = angles_for(geometry)[:, 1:]
    snapshots = receive(rng, geometry, dense.unit(*angles_deg), range_wavelengths=range_wavelengths)

    result = estimate(snapshots, geometry=geometry)

    assert_finds(result, *angles_deg)
    assert abs(result.range_wavelengths - range_wavelengths) < 4 * result.range_std_wavelengths < range_wavelengths


@pytest.mark.parametrize("name", ["line", "panel", "two polarisations", "circle", "cloud"])
def test_an_echo_is_a_second_bearing_and_no_fault_of_the_channels(rng, name):
    geometry = KINDS[name]
    waves = dense.wave(geometry.positions, dense.unit([-30, 20]).T)
    for phase in np.exp(2j * np.pi * np.arange(8) / 8):
        signal = waves @ [[10], [7 * phase]] @ gaussian(rng, 1, 200)
        result = estimate(signal + gaussian(rng, *signal.shape), geometry=geometry)
        assert result.flags == (Flag.COHERENT_PATHS,)
        assert_finds(result, [-30, 20], [0, 0])


@pytest.mark.parametrize("geometry", [Geometry.circle(4, 0.5), Geometry.circle(6, 1)], ids=repr)
def test_a_level_array_takes_the_grating_lobe_on_the_horizon(rng, geometry):
    result = estimate(receive(rng, geometry, [dense.unit(40)]), geometry=geometry)

    assert_finds(result, [40], [0])


def assert_all_finite(record):
    for name, value in dataclasses.asdict(record).items():
        assert isinstance(value, str) or np.isfinite(value).all(), name


@pytest.mark.parametrize("name", KINDS)
def test_all_that_a_tracker_offers_works_on_every_kind_of_array(rng, name):
    geometry, tracker = KINDS[name], Tracker(KINDS[name])
    assert_all_finite(tracker.coupling_diagnostics())
    for window in range(8):
        angles_deg = angles_for(geometry) + np.array([[0.02 * window], [0]])
        snapshots = receive(rng, geometry, dense.unit(*angles_deg))
        assert_finds(tracker.update(snapshots), *angles_deg)

    spectrum, channels = tracker.spectrum(), tracker.channel_diagnostics()
    for record in (spectrum, channels, tracker.coupling_diagnostics()):
        assert_all_finite(record)
    np.testing.assert_allclose(np.sort(spectrum.angles_deg[spectrum.power_db.argsort()[-2:]]), angles_deg[0], atol=1)
    np.testing.assert_allclose(channels.noise_db, 0, atol=1.5)
    np.testing.assert_allclose(tracker.coupling_matrix(), np.eye(geometry.elements), atol=0.05)
    np.testing.assert_allclose(tracker.response(*angles_deg), geometry.steering(*angles_deg), atol=0.1)

    heir = Tracker(geometry, pooled=tracker.pooled)
    np.testing.assert_allclose(heir.coupling_matrix(), tracker.coupling_matrix(), atol=1e-6)
    assert_finds(heir.update_covariance(snapshots @ snapshots.conj().T, snapshots.shape[1]), *angles_deg)
    tracker.restart()
    assert len(tracker.update(gaussian(rng, *snapshots.shape)).angles_deg) == 0


@pytest.mark.parametrize("name", KINDS)
def test_a_dead_channel_is_named_on_every_kind_of_array(rng, name):
    geometry, angles_deg = KINDS[name], angles_for(KINDS[name])
    snapshots = receive(rng, geometry, dense.unit(*angles_deg))
    snapshots[5] = gaussian(rng, snapshots.shape[1])

    result = estimate(snapshots, geometry=geometry)

    assert (result.flags, result.excluded_channels) == ((Flag.DEAD_CHANNEL,), (5,))
    assert_finds(result, *angles_deg)


def test_a_track_passes_through_the_rear(rng):
    tracker = Tracker(CIRCLE)
    for azimuth_deg in np.arange(178, 182, 0.1):
        result = tracker.update(receive(rng, CIRCLE, [dense.unit(azimuth_deg)]))
        assert_finds(result, [azimuth_deg])
        assert abs(result.angles_deg[0]) <= 180


def any_geometry(rng):
    elements, spacing = int(rng.choice([2, 3, 4, 5, 7, 12])), rng.choice([0.01, 0.3, 0.5, 0.9, 2.5])
    geometry = [
        lambda: Geometry.line(elements, spacing),
        lambda: Geometry.panel(int(rng.integers(1, 4)), min(elements, 4), spacing, int(rng.integers(1, 3))),
        lambda: Geometry.circle(elements, spacing),
        lambda: scattered(elements, *(2 * spacing * rng.permutation([1, *rng.choice([0, 0.03, 1], 2)]))),
        lambda: Geometry(scattered(elements, spacing, spacing, 0).positions, rng.integers(2, size=elements)),
    ][rng.integers(5)]()
    return turned(geometry, x=rng.uniform(0, 360), z=rng.uniform(0, 360)) if rng.random() < 0.3 else geometry


def any_options(rng, geometry):
    options = {"sources": rng.choice([None, None, 1]), "fractional_bandwidth": rng.choice([0, 0, 0.1])}
    if rng.random() < 0.3:
        options["sector_deg"] = np.sort(rng.uniform(-90, 90, 2)) * (1 if geometry.shape == Shape.LINE else 2)
    if rng.random() < 0.3 and geometry.shape != Shape.LINE:
        options["elevation_sector_deg"] = np.sort(rng.uniform(-90, 90, 2))
    return options


def any_window(rng, geometry):
    angles_deg = rng.choice([-180, -90, 0, 90, *rng.uniform(-90, 90, 6)], (2, rng.integers(4)))
    count, range_wavelengths = rng.choice([1, 2, 5, 60]), rng.choice([np.inf, np.inf, 30])
    snapshots = receive(rng, geometry, dense.unit(*angles_deg), rng.choice([0, 20, 140]), count, range_wavelengths)
    channels = rng.random((geometry.elements, 1))
    faults = [1, 1, 1, 0, 1e-12, 1e12, channels > 0.3, np.exp(9j * channels), 1e3**channels]
    snapshots = snapshots * faults[rng.integers(len(faults))]
    return snapshots if rng.random() < 0.9 else snapshots[:1].repeat(geometry.elements, axis=0)


@pytest.mark.parametrize("seed", range(60))
def test_any_stream_on_any_array_gives_finite_results(seed):
    rng = np.random.default_rng(seed)
    geometry = any_geometry(rng)
    tracker = Tracker(geometry, **any_options(rng, geometry))
    for _ in range(3):
        snapshots = any_window(rng, geometry)
        for result in (tracker.update(snapshots), tracker.update(snapshots)):
            each = np.array([result.angles_deg, result.angle_std_deg, result.snr_db, result.width_deg])
            assert np.isfinite([*each.flat, *result.coupling, *result.coupling_std, result.noise_power]).all()
            assert 0 <= result.misfit <= 1
            assert (abs(result.angles_deg) <= 180).all()
            assert (np.diff(result.angles_deg) >= 0).all()
            assert not (abs(result.elevations_deg) > 90).any()
            np.testing.assert_array_equal(np.isfinite(result.elevation_std_deg), np.isfinite(result.elevations_deg))
            assert (np.array([result.angle_std_deg, result.range_wavelengths, result.range_std_wavelengths]) > 0).all()
            assert len(result.source_flags) == len(result.angles_deg)
        for record in (tracker.spectrum(), tracker.channel_diagnostics(), tracker.coupling_diagnostics()):
            assert_all_finite(record)
