"""One window, with the source count and the coupling unknown."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.dsp import Flag, Geometry, Tracker, cramer_rao_bound_deg, estimate, most_sources, most_taps
from tests.dsp.scenes import TAPS, gaussian, plane_waves, receive, rms, tap_error


@pytest.fixture
def rng():
    return np.random.default_rng(11)


@pytest.mark.parametrize(
    ("elements", "angles_deg", "snr_db", "count", "coherent"),
    [
        (64, [-11.3, 3.7], 5, 100, False),
        (64, [-11.3, 3.7], -10, 100, False),
        (64, [-11.3, 3.7], 40, 100, False),
        (64, [-11.3, 3.7], 15, 6, False),
        (64, [10, 10.5], 15, 100, False),
        (64, [-20, 84], 10, 100, False),
        (64, [-52, -41, -15, -10, 0, 10, 15, 45], 5, 100, False),
        (64, [-10, 18], 5, 100, True),
        (16, [-15, -10, 0, 10, 15], 5, 100, False),
        (16, [-10, 18], 10, 100, True),
        (33, [-20, 20], -5, 100, False),
        (8, [-20, 15], 10, 100, False),
        (2, [20], 10, 100, False),
    ],
)
def test_errors_are_at_the_bound_and_as_stated(rng, elements, angles_deg, snr_db, count, coherent):
    taps, waves = TAPS[: most_taps(elements)], plane_waves(elements, angles_deg)
    results = [estimate(receive(rng, waves, snr_db, count, taps, coherent=coherent)) for _ in range(150)]
    right = [result for result in results if len(result.angles_deg) == len(angles_deg)]
    errors_deg = np.array([result.angles_deg - angles_deg for result in right])

    assert len(right) >= 148
    assert rms(errors_deg / cramer_rao_bound_deg(elements, angles_deg, snr_db, count, coupling=taps)) < 1.25
    assert 0.8 < rms(errors_deg / [result.angle_std_deg for result in right]) < 1.2
    assert np.isinf([result.range_wavelengths for result in right]).mean() > 0.99


def test_snr_noise_and_coupling_are_the_truth(rng):
    result = estimate(3 * receive(rng, plane_waves(64, [-20, 10]), [20, 5], 5000))

    np.testing.assert_allclose(result.snr_db, [20, 5], atol=0.2)
    assert result.noise_power == pytest.approx(9, rel=0.01)
    assert tap_error(result.coupling, TAPS) < 3 * np.linalg.norm(result.coupling_std) < 0.02
    assert result.flags == ()


def test_a_million_snapshots_stay_at_the_bound(rng):
    waves, tracker = plane_waves(16, [0, 25]), Tracker(16)
    parts = (receive(rng, waves, 20, 50_000).astype(complex) for _ in range(20))
    result = tracker.update_covariance(sum(part @ part.conj().T for part in parts), 10**6)

    assert (np.abs(result.angles_deg - [0, 25]) < 4 * cramer_rao_bound_deg(16, [0, 25], 20, 10**6, coupling=TAPS)).all()


def test_one_snapshot_is_enough(rng):
    snapshot = 10 * plane_waves(64, [-7, 15]).sum(axis=1, keepdims=True) + gaussian(rng, 64, 1)
    result = estimate(snapshot)

    np.testing.assert_allclose(result.angles_deg, [-7, 15], atol=0.05)
    assert result.flags == ()


def test_stating_the_bandwidth_makes_no_ghosts_of_tones(rng):
    rate_hz, carrier_hz, times = 30.72e6, 3.5e9, np.arange(4096)
    for _ in range(10):
        tones = (
            plane_waves(8, [angle_deg], 0.5 * (1 + offset_hz / carrier_hz))
            * np.exp(2j * np.pi * offset_hz / rate_hz * times)
            for angle_deg, offset_hz in ((30, 3e6), (60, -7e6))
        )
        result = estimate(10 * sum(tones) + gaussian(rng, 8, 4096), fractional_bandwidth=rate_hz / carrier_hz)

        assert (result.angles_deg, result.flags) == (pytest.approx([30, 60], abs=0.25), ())


@pytest.mark.parametrize("elements", range(7, 13))
def test_stating_the_bandwidth_does_not_change_the_count(rng, elements):
    for _ in range(30):
        waves = plane_waves(elements, [rng.uniform(-60, -5), rng.uniform(5, 60)])

        assert len(estimate(receive(rng, waves, 20, 2000, [1]), fractional_bandwidth=0.0088).angles_deg) == 2


def test_the_largest_array_works(rng):
    result = estimate(receive(rng, plane_waves(1024, [-20, -19.9, 10]), 0, 200))

    np.testing.assert_allclose(result.angles_deg, [-20, -19.9, 10], atol=0.001)


@pytest.mark.parametrize(("elements", "count"), [(4, 100), (16, 100), (64, 100), (64, 4), (64, 1)])
def test_noise_alone_gives_no_source(rng, elements, count):
    assert sum(len(estimate(gaussian(rng, elements, count)).angles_deg) for _ in range(400)) <= 1


@pytest.mark.parametrize("scale", [1e-150, 1e-25, 1e-12, 32767, 1e18, 1e100])
def test_the_input_scale_does_not_matter(rng, scale):
    snapshots = receive(rng, plane_waves(16, [0, 25])).astype(complex)
    plain, scaled = estimate(snapshots), estimate(scale * snapshots)

    np.testing.assert_allclose(scaled.angles_deg, plain.angles_deg, atol=1e-4)
    assert scaled.noise_power == pytest.approx(scale**2 * plain.noise_power, rel=1e-3)


def test_the_memory_layout_does_not_matter(rng):
    snapshots = receive(rng, plane_waves(16, [0, 25]))
    read_only = snapshots.copy()
    read_only.flags.writeable = False

    for other in np.asfortranarray(snapshots), np.repeat(snapshots, 2, axis=1)[:, ::2], read_only, snapshots.tolist():
        np.testing.assert_array_equal(estimate(other).angles_deg, estimate(snapshots).angles_deg)


@pytest.mark.parametrize("spacing", [0.2, 0.5, 0.94, 2.0])
def test_any_spacing_works(rng, spacing):
    result = estimate(receive(rng, plane_waves(24, [-9, 6], spacing), taps=TAPS[:2]), spacing)

    np.testing.assert_allclose(result.angles_deg, [-9, 6], atol=0.2)


def test_a_stated_sector_picks_the_alias_and_clears_the_flag(rng):
    snapshots = receive(rng, plane_waves(8, [50], 0.9), taps=[1])
    alias_deg = np.degrees(np.arcsin(np.sin(np.radians(50)) - 1 / 0.9))
    assumed, stated = estimate(snapshots, 0.9), estimate(snapshots, 0.9, sector_deg=(10, 80))

    assert (assumed.angles_deg, assumed.flags) == (pytest.approx([alias_deg], abs=0.2), (Flag.GRATING_LOBE,))
    assert (stated.angles_deg, stated.flags) == (pytest.approx([50], abs=0.2), ())


@pytest.mark.parametrize("sources", [None, 1])
def test_a_strong_source_outside_the_sector_is_neither_reported_nor_harmful(rng, sources):
    result = estimate(receive(rng, plane_waves(32, [-20, 10]), [30, 0]), sources=sources, sector_deg=(0, 60))

    assert (result.angles_deg, result.flags) == (pytest.approx([10], abs=0.1), ())


@pytest.mark.parametrize(
    ("true_taps", "asked", "expected"), [(1, None, 1), (3, None, 3), (7, None, 7), (5, 1, 1), (3, 6, 6)]
)
def test_the_count_of_taps_follows_the_evidence_or_the_caller(rng, true_taps, asked, expected):
    taps = np.r_[TAPS, 0.1, 0.08j][:true_taps]

    assert len(estimate(receive(rng, plane_waves(64, [-20, 10]), 20, 400, taps), taps=asked).coupling) == expected


@pytest.mark.parametrize(
    ("snapshots", "options", "cause"),
    [
        (np.ones(8, complex), {}, r"shape \(elements, snapshots\)"),
        (np.ones((1, 8), complex), {}, "2 to 1024 elements"),
        (np.ones((2048, 8), complex), {}, "2 to 1024 elements"),
        (np.ones((8, 0), complex), {}, "at least one"),
        (np.ones((8, 9)), {}, "must be complex"),
        (np.where(np.eye(8, 9, 3), np.nan, 1j), {}, r"finite, but \[0, 3\]"),
        (np.ones((64, 9), complex), {"sources": 64}, "from 1 to 32 on 64 elements"),
        (np.ones((8, 9), complex), {"taps": 3}, "from 1 to 2 on 8 elements"),
        (np.ones((8, 9), complex), {"spacing": Geometry.line(8)}, "given by name"),
        (np.ones((5, 9), complex), {"geometry": Geometry.circle(5, 36)}, "too large to scan"),
        (np.ones((8, 9), complex), {"spacing": 0}, "spacing must be a positive"),
        (np.ones((8, 9), complex), {"sector_deg": (-180, 180)}, "from -90 to 90"),
        (np.ones((8, 9), complex), {"fractional_bandwidth": 20e6}, "over the centre frequency"),
    ],
)
def test_bad_input_names_its_cause(snapshots, options, cause):
    with pytest.raises(ValueError, match=cause):
        estimate(snapshots, **options)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    elements=st.integers(2, 24),
    spacing=st.sampled_from([0.05, 0.25, 0.5, 0.94, 3]),
    asked=st.sampled_from([None, 1, 3]),
    sector_deg=st.sampled_from([None, (-90, 15), (5, 8)]),
    bandwidth=st.sampled_from([0, 0.01, 2]),
)
def test_any_stream_gives_finite_results_of_the_shape_asked_for(seed, elements, spacing, asked, sector_deg, bandwidth):
    rng, asked = np.random.default_rng(seed), asked and min(asked, most_sources(elements))
    tracker = Tracker(elements, spacing, sources=asked, sector_deg=sector_deg, fractional_bandwidth=bandwidth)
    for _ in range(3):
        count, waves = (
            rng.choice([1, 2, 10, 300]),
            plane_waves(elements, rng.uniform(-90, 90, rng.integers(5)), spacing),
        )
        noise = gaussian(rng, elements, count) * rng.choice([0, 1])
        gains = [1, rng.random(elements) < 0.5, 10 ** rng.uniform(-4, 4, elements), gaussian(rng, elements)]
        snapshots = receive(rng, waves, rng.uniform(-20, 60), count, [1], noise=noise)
        result = tracker.update(snapshots * np.reshape(gains[rng.integers(4)], (-1, 1)))

        diagnostics = tracker.coupling_diagnostics(), tracker.channel_diagnostics(), tracker.spectrum()
        for fields in result._asdict(), *map(vars, diagnostics):
            for name, value in fields.items():
                if isinstance(value, np.ndarray | float):
                    allowed = np.isposinf if "range" in name else np.isnan if "elevation" in name else np.isfinite
                    assert (np.isfinite(value) | allowed(value)).all(), name
        low, high = tracker.options.sector
        # Without a stated sector, a curved wavefront can tell a grating lobe from the one nearest broadside.
        bounded = result.angles_deg[np.isinf(result.range_wavelengths) | bool(sector_deg)]
        assert ((low - 1e-9 <= bounded) & (bounded <= high + 1e-9)).all()
        assert (np.diff(result.angles_deg) >= 0).all()
        assert (result.angle_std_deg > 0).all()
        assert result.coupling[0] == 1
        assert asked in (None, len(result.angles_deg)) or len(result.excluded_channels) == elements
