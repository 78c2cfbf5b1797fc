"""A mean is a source if it fits the array, and an offset if not. Removing an offset leaves nothing behind."""

import numpy as np
import pytest

from doastream.dsp.simulation import Source
from doastream.service.pipeline.settings.calibration import Calibration
from tests.service.piping import Pipeline, angles, noise, simulated, wave

RATE = {"sample_rate_hz": 25600}


def tracked(estimates):
    return {tuple((each.track_id, round(each.angle_deg)) for each in estimate.sources) for estimate in estimates}


@pytest.mark.parametrize("elements", [4, 8, 64, 128])
@pytest.mark.parametrize("header", [RATE, {}])
def test_a_carrier_at_the_centre_is_a_source_from_the_first_window_on(elements, header):
    estimates = Pipeline().feed(noise(elements, 30_000) + 3 * wave(elements, 20), **header)
    assert tracked(estimates) == {((1, 20),)}
    assert not any(estimate.flags for estimate in estimates)
    assert estimates[-1].sources[0].snr_db == pytest.approx(20 * np.log10(3), abs=0.3)


def test_a_still_user_with_an_echo_stays_in_slow_channel_estimates():
    channel = 10 * wave(16, -35) + 7j * wave(16, 10)
    last = Pipeline(hop=10).feed(noise(16, 1000) + channel, sample_rate_hz=100)[-1]
    assert angles(last) == pytest.approx([-35, 10], abs=0.2)


@pytest.mark.parametrize("elements", [4, 16])
def test_a_common_offset_is_taken_from_beside_the_carrier(elements):
    last = Pipeline().feed(noise(elements, 12_800) + 3 * wave(elements, 25) + (4 - 2j), **RATE)[-1]
    assert (angles(last), last.flags) == ([pytest.approx(25, abs=0.3)], [])


def test_the_carrier_is_judged_through_the_channel_map_and_the_calibration_as_they_are_now():
    rng = np.random.default_rng(0)
    order, phases_deg = rng.permutation(16), rng.uniform(-180, 180, 16)
    inputs = (3 * wave(16, 20))[np.argsort(order)] * np.exp(1j * np.radians(phases_deg))[:, None]
    calibration = Calibration(v=1, name="c", channels=range(16), gain_db=[0] * 16, phase_deg=phases_deg.tolist())
    pipeline = Pipeline()
    assert pipeline.feed(noise(16, 7680) + inputs, **RATE)[-1].sources == []
    pipeline.change(channels=order.tolist(), calibration=calibration)
    assert angles(pipeline.feed(noise(16, 7680, 1) + inputs)[-1]) == [pytest.approx(20, abs=0.1)]


@pytest.mark.parametrize("elements", [4, 8, 64])
def test_unrelated_offsets_are_still_removed(elements):
    for seed in range(1, 11):
        last = Pipeline().feed(noise(elements, 5120) + 3 * noise(elements, 1, seed), **RATE)[-1]
        assert (last.sources, last.flags) == ([], [])


def test_a_carrier_that_comes_and_goes_beside_offsets_is_there_only_while_it_is_on():
    on = np.isin(np.arange(64_000) // 256, range(50, 200))
    estimates = Pipeline().feed(noise(16, 64_000) + 3 * wave(16, 20) * on + 0.2 * noise(16, 1, 5), **RATE)
    assert {tuple(np.round(angles(estimate))) for estimate in estimates[54:200]} == {(20,)}
    assert not any(estimate.sources for estimate in estimates[15:50] + estimates[204:])


@pytest.mark.parametrize("hop", [16, 256])
@pytest.mark.parametrize("offset", [0, 1])
def test_a_strong_source_that_stops_leaves_no_trail(hop, offset):
    for seed in range(2):
        stopping = simulated(20_480, Source(-4.0, 30), Source(-18.0, 30, on_s=0.4, off_s=9), seed=seed)
        estimates = Pipeline(hop=hop, window=1024).feed(stopping + offset * noise(64, 1, 9), **RATE)
        after = [estimate for estimate in estimates if estimate.sample_index >= 10_496]
        assert {(*np.round(angles(estimate)), *estimate.flags) for estimate in after} == {(-4,)}


def test_a_carrier_20_hz_off_centre_keeps_its_power_beside_a_source_30_db_stronger():
    carrier = wave(16, 35) * np.exp(2j * np.pi * 20 / 25600 * np.arange(25_600))
    estimates = Pipeline().feed(noise(16, 25_600) + 31.6 * wave(16, -10) * noise(1, 25_600, 1) + carrier, **RATE)
    assert [estimate.sources[1].snr_db for estimate in estimates[40:]] == pytest.approx([0] * 60, abs=0.7)
