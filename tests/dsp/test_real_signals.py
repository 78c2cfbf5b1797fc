"""Near, wide and moving sources, and noise as receivers really make it, with default settings."""

import numpy as np
import pytest
import scipy.signal

from doastream.dsp import Tracker, effective_share, estimate
from doastream.dsp.simulation import Scene, Simulator, Source
from tests.dsp.scenes import OTHER_TAPS, TAPS, gaussian, plane_waves, receive, rms, spherical_waves, tap_error, toeplitz

ANGLES_DEG = np.array([-20.0, 45.0])
FAR = plane_waves(64, ANGLES_DEG)


@pytest.fixture
def rng():
    return np.random.default_rng(12)


def errors_deg(results, angles_deg=ANGLES_DEG):
    assert [len(result.angles_deg) for result in results] == [len(angles_deg)] * len(results)
    return np.array([result.angles_deg - angles_deg for result in results])


def low_pass(snapshots, share):
    return scipy.signal.lfilter(scipy.signal.firwin(65, share), 1, snapshots)[:, 64:]


def wideband(rng, angles_deg, fraction, snr_db):
    tones = [plane_waves(64, angles_deg, 0.5 * (1 + fraction * f)) for f in np.linspace(-0.475, 0.475, 20)]
    return receive(rng, np.hstack(tones) / np.sqrt(20), np.tile(np.broadcast_to(snr_db, 2), 20), 1000)


@pytest.mark.parametrize("ranges", [(20, 25), (40, 300), (100, 100), (2000, 1000)])
def test_near_sources_get_their_range_and_the_coupling_is_still_learned(rng, ranges):
    results = [estimate(receive(rng, spherical_waves(64, ANGLES_DEG, ranges), 20)) for _ in range(30)]
    range_errors = [(result.range_wavelengths - ranges) / result.range_std_wavelengths for result in results]

    assert rms(errors_deg(results)) < 0.02
    assert 0.7 < rms(range_errors) < 1.3
    assert max(tap_error(result.coupling, TAPS) for result in results) < 0.04
    assert not any(result.flags for result in results)


@pytest.mark.parametrize("seed", [19, 27, 35, 37])
def test_a_very_near_source_is_found_when_its_brightest_beam_is_far_from_it(seed):
    range_m = 20 * Scene().wavelength_m
    radio = Simulator(Scene((Source(-30, 20, range_m), Source(40, 20, range_m)), seed=seed))

    np.testing.assert_allclose(estimate(radio.read(100)).angles_deg, [-30, 40], atol=0.03)


@pytest.mark.parametrize(
    ("angles_deg", "fraction", "stated", "snr_db"),
    [
        (ANGLES_DEG, 0.006, 0.006, 30),
        (ANGLES_DEG, 0.03, 0.03, 30),
        (ANGLES_DEG, 0.03, 0.03, [5, 30]),
        (ANGLES_DEG, 0.005, 0.03, 30),
        ([45, 46.6], 0.006, 0.006, 20),
    ],
)
def test_a_wide_source_counts_once(rng, angles_deg, fraction, stated, snr_db):
    results = [estimate(wideband(rng, angles_deg, fraction, snr_db), fractional_bandwidth=stated) for _ in range(15)]

    assert rms(errors_deg(results, angles_deg) / [result.angle_std_deg for result in results]) < 1.3
    assert rms(errors_deg(results, angles_deg)) < 0.02


@pytest.mark.parametrize("sweep_deg", [0.2, 1.0])
def test_a_moving_source_is_one_source_at_its_mean_angle(rng, sweep_deg):
    path = toeplitz(TAPS, 64) @ plane_waves(64, -20 + np.linspace(-0.5, 0.5, 200) * sweep_deg)
    results = [estimate(30 * path * gaussian(rng, 200) + gaussian(rng, 64, 200)) for _ in range(30)]

    assert rms(errors_deg(results, [-20])) < 0.04 * sweep_deg


def test_a_pair_as_close_as_that_sweep_is_still_two(rng):
    results = [estimate(receive(rng, plane_waves(64, [10, 10.2]), 30)) for _ in range(30)]

    assert rms(errors_deg(results, [10, 10.2])) < 0.01


@pytest.mark.parametrize(("elements", "count"), [(64, 100), (64, 10_000), (16, 10_000)])
@pytest.mark.parametrize("kind", ["unequal", "coupled", "filtered", "absent"])
def test_real_noise_makes_no_ghosts(rng, kind, elements, count):
    def snapshots():
        noise = {
            "unequal": 10 ** rng.uniform(-0.1, 0.1, (elements, 1)),
            "coupled": toeplitz(TAPS, elements),
            "filtered": np.ones((elements, 1)),
            "absent": np.zeros((elements, 1)),
        }[kind]
        white = gaussian(rng, elements, count + 64)
        noise = noise @ white if kind == "coupled" else noise * white
        received = receive(rng, plane_waves(elements, ANGLES_DEG), 10, count + 64, noise=noise)
        return low_pass(received, 0.25) if kind == "filtered" else received

    results = [estimate(snapshots()) for _ in range(20 if count == 100 else 4)]

    assert rms(errors_deg(results) / [result.angle_std_deg for result in results]) < 1.7


@pytest.mark.parametrize("elements", [16, 64])
def test_coupled_noise_alone_gives_no_source(rng, elements):
    coupling = toeplitz(OTHER_TAPS, elements)

    assert not any(len(estimate(coupling @ gaussian(rng, elements, 2000)).angles_deg) for _ in range(10))


def test_an_even_fan_of_sources_is_not_taken_for_noise(rng):
    angles_deg = np.degrees(np.arcsin(np.linspace(-0.8, 0.8, 9)))
    result = estimate(receive(rng, plane_waves(16, angles_deg), 10, 1000, [1]))

    np.testing.assert_allclose(result.angles_deg, angles_deg, atol=0.2)


def test_a_long_window_finds_a_faint_source_and_each_channels_noise(rng):
    noise_db, tracker = rng.uniform(-2, 2, 64), Tracker(64)
    noise = 10 ** (noise_db[:, None] / 20) * gaussian(rng, 64, 20_000)
    result = tracker.update(receive(rng, FAR, [20, -22], 20_000, noise=noise))

    np.testing.assert_allclose(result.angles_deg, ANGLES_DEG, atol=0.1)
    np.testing.assert_allclose(tracker.channel_diagnostics().noise_db, noise_db, atol=0.15)


@pytest.mark.parametrize("share", [1, 0.5, 0.25])
def test_the_effective_share_is_the_filters_width_whatever_the_sources_do(rng, share):
    tone = 30 * plane_waves(64, [10]) * np.exp(0.3j * np.arange(256))
    noise = gaussian(rng, 64, 256) if share == 1 else low_pass(gaussian(rng, 64, 320), share)

    assert effective_share((tone + noise).astype(np.complex64)) == pytest.approx(share, rel=0.15)


def test_leftover_channel_errors_widen_the_error_bar_and_make_no_ghosts(rng):
    gains = np.exp(1j * np.radians(rng.normal(0, 3, (60, 64))))
    results = [estimate(receive(rng, FAR, 30, 500, gains=row)) for row in gains]

    assert 0.7 < rms(errors_deg(results) / [result.angle_std_deg for result in results]) < 1.4
    assert not any(result.flags for result in results)
