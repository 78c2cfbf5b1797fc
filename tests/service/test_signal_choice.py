"""Sub-bands, the gate, bursts, DC offsets and clipping, from samples to estimates."""

import numpy as np
import pytest

from doastream.dsp.simulation import Source
from tests.service.piping import START_NS, Pipeline, angles, noise, simulated, wave

RATE = {"sample_rate_hz": 25600}


def tone(frequency_hz, count, rate_hz):
    return np.exp(2j * np.pi * frequency_hz / rate_hz * np.arange(count))


@pytest.mark.parametrize("inverted", [False, True])
def test_a_subband_picks_its_signal_from_beside_one_30_db_stronger(inverted):
    snapshots = noise(64, 30_000)
    for angle_deg, level, offset_hz in (15, 1, 100e3), (-40, 31.6, -200e3):
        in_band = abs(np.fft.fftfreq(30_000, 1e-6) - offset_hz) < 20e3
        snapshots = snapshots + level * wave(64, angle_deg) * np.fft.ifft(5 * in_band * np.fft.fft(noise(1, 30_000, 1)))
    pipeline = Pipeline(subbands={"up": {"offset_hz": 100e3, "bandwidth_hz": 50e3}}, invert_iq=inverted)
    estimates = pipeline.feed(
        snapshots.conj() if inverted else snapshots, sample_rate_hz=1e6, center_frequency_hz=3.5e9
    )
    whole, band = estimates[-2:]
    assert (whole.stream, angles(whole)) == ("s", pytest.approx([-40, 15], abs=0.05))
    assert (band.stream, angles(band), band.flags) == ("s.up", [pytest.approx(15, abs=0.02)], [])
    assert (band.center_frequency_hz, band.bandwidth_hz) == (3.5001e9, 50e3)
    assert (band.sample_index, band.snapshots) == (whole.sample_index, whole.snapshots)


@pytest.mark.parametrize("spacing", [{"spacing": 0.4}, {"spacing_m": 0.4 * 299_792_458 / 100e6}])
def test_a_subband_has_its_own_wavelength(spacing):
    snapshots = 0.1 * noise(8, 8000) + wave(8, 50, 0.4 * 1.05) * tone(5e6, 8000, 20e6)
    pipeline = Pipeline(subbands={"up": {"offset_hz": 5e6, "bandwidth_hz": 1e6}}, **spacing)
    band = pipeline.feed(snapshots, sample_rate_hz=20e6, center_frequency_hz=100e6, end=True)[-1]
    assert (band.spacing_wavelengths, angles(band)) == (pytest.approx(0.42), [pytest.approx(50, abs=0.05)])


def test_a_carrier_that_decimation_folds_onto_zero_is_kept():
    snapshots = noise(8, 8192) + wave(8, 30) * tone(6400, 8192, 25600)
    band = Pipeline(subbands={"up": {"offset_hz": 6400, "bandwidth_hz": 3200}}).feed(snapshots, **RATE)[-1]
    assert angles(band) == [pytest.approx(30, abs=0.5)]


def test_a_gate_picks_the_uplink_slots_in_the_whole_band_and_in_a_subband():
    uplink = np.arange(8192) % 256 >= 192
    snapshots = noise(16, 8192) + np.where(uplink, 3 * wave(16, 25), 1e3 * wave(16, -10)) * noise(1, 8192, 1)
    gate, subbands = {"period_s": 0.01, "offset_s": 0.0075, "length_s": 0.0025}, {"offset_hz": 0, "bandwidth_hz": 2e4}
    for last in Pipeline(gate=gate, subbands={"b": subbands}).feed(snapshots, time_ns=START_NS, **RATE)[-2:]:
        assert angles(last) == [pytest.approx(25, abs=0.2)]


def test_a_shut_gate_does_not_stretch_the_window():
    estimates = Pipeline(gate={"period_s": 0.1, "length_s": 0.005}).feed(noise(4, 3 * 2560), **RATE)
    assert [(each.sample_index, each.snapshots) for each in estimates] == [(0, 256), (2560, 256), (5120, 256)]


def test_two_short_bursts_each_get_their_own_bearing_and_time():
    bursts = [Source(angle, 15, start_s=start_s, on_s=0.002) for angle, start_s in ((-30.0, 0.123), (40.0, 0.173))]
    estimates = Pipeline().feed(simulated(6400, *bursts), time_ns=START_NS, **RATE)
    assert max(len(estimate.sources) for estimate in estimates) == 1
    heard = {
        (source.track_id, round(source.angle_deg), source.onset_ns - START_NS)
        for estimate in estimates
        for source in estimate.sources
    }
    assert heard == {(1, -30, 120_000_000), (2, 40, 170_000_000)}


@pytest.mark.parametrize(("margin_db", "sources"), [(4, 1), (-6, 0)])
def test_level_noise_and_threshold_explain_whether_a_burst_is_heard(margin_db, sources):
    pipeline = Pipeline()
    quiet = pipeline.feed(noise(64, 1024))[-1]
    threshold_db = pipeline.follower.channels("s").threshold_snr_db
    snapshots = noise(64, 1024, 1).copy()
    snapshots[:, 800:928] += np.sqrt(8) * 10 ** ((threshold_db + margin_db) / 20) * wave(64, 12) * tone(3, 128, 10)
    last = pipeline.feed(snapshots)[-1]
    assert (quiet.sources, len(last.sources), last.noise_db) == ([], sources, pytest.approx(0, abs=0.1))
    assert all(source.snr_db > threshold_db for source in last.sources)


@pytest.mark.parametrize("end", [True, False])
def test_a_radio_that_sends_4096_snapshots_every_10_ms_works_with_the_defaults(end):
    pipeline, estimates = Pipeline(), []
    for burst, snapshots in enumerate(np.split(simulated(14 * 4096, Source(17.0), elements=16) + 2, 14, axis=1)):
        time_ns = START_NS + burst * 10_000_000
        estimates += pipeline.feed(snapshots, burst * 307_200, sample_rate_hz=30.72e6, time_ns=time_ns, end=end)
    assert [estimate.time_ns - START_NS for estimate in estimates] == [n * 10_000_000 for n in range(13 + end)]
    assert angles(estimates[-1]) == [pytest.approx(17, abs=0.05)]
    assert estimates[-1].flags == ([] if end else ["samples_lost"])


@pytest.mark.parametrize("offset", [0.08, 0.3, 30])
def test_a_dc_offset_is_named_and_then_removed_and_never_tracked(offset):
    estimates = Pipeline().feed(noise(64, 7680) + np.complex64(offset), **RATE)
    for estimate in estimates:
        assert not estimate.sources or "dc_offset" in estimate.flags
        assert all(source.track_id is None for source in estimate.sources)
    assert not any(estimate.sources or estimate.flags for estimate in estimates[10:])


@pytest.mark.parametrize("elements", [2, 16, 200])
def test_stuck_converters_leave_no_source_of_rounding(elements):
    offsets = np.tile(1000 * noise(elements, 1), 13_000)
    assert Pipeline().feed(offsets, sample_rate_hz=1e5)[-1].sources == []


def test_a_dc_offset_is_named_beside_a_source_35_db_stronger():
    estimates = Pipeline().feed(simulated(3072, Source(-20.0, 25)) + np.complex64(0.3), **RATE)
    assert [estimate.flags for estimate in estimates] == [["dc_offset"]] * 9 + [[]] * 3


def test_a_narrow_signal_round_0_hz_is_not_taken_for_a_dc_offset():
    snapshots = simulated(90_000, Source(20.0, 20, bandwidth_hz=10e3), elements=8, sample_rate_hz=1e6)
    assert not any(hop.header.flags for hop in Pipeline().hops(snapshots, sample_rate_hz=1e6))


def test_a_dc_offset_leaves_the_coupling_and_the_sources_as_they_would_be():
    snapshots = simulated(7680, Source(-20.0), Source(31.0))
    clean, offset = (Pipeline().feed(snapshots + np.complex64(level), **RATE)[-1] for level in (0, 5))
    assert (angles(offset), offset.flags) == (pytest.approx(angles(clean), abs=0.005), [])
    assert offset.coupling.re == pytest.approx(clean.coupling.re, abs=0.01)


def test_a_carrier_30_hz_off_centre_is_tracked_and_leaves_no_ghost_when_it_stops():
    carrier = 10 * tone(30, 25600, 25600) * (np.arange(25600) < 15000)
    estimates = Pipeline().feed(noise(64, 25600) + wave(64, 0) * carrier, **RATE)
    assert {(source.track_id, round(source.angle_deg)) for each in estimates[20:58] for source in each.sources} == {
        (1, 0)
    }
    assert all(estimate.sources[0].snr_db > 19 for estimate in estimates[20:58])
    assert not any(estimate.sources for estimate in estimates[64:])


@pytest.mark.parametrize("header", [{}, RATE])
def test_a_steady_signal_is_kept_on_request(header):
    last = Pipeline(remove_dc=False).feed(noise(16, 5120) + wave(16, 0), **header)[-1]
    assert (angles(last), last.flags, last.sources[0].track_id) == ([pytest.approx(0, abs=0.2)], [], 1)


def test_without_a_rate_a_steady_signal_at_broadside_is_kept_but_flagged_and_never_tracked():
    for each in Pipeline().feed(noise(16, 250 * 256) + wave(16, 0)):
        assert (angles(each), each.flags) == ([pytest.approx(0, abs=0.5)], ["dc_offset"])
        assert each.sources[0].track_id is None


def test_without_a_rate_the_flag_follows_an_offset_that_comes_and_goes():
    snapshots = simulated(400 * 256, Source(-20.0), elements=8).copy()
    snapshots[:, 100 * 256 : 300 * 256] += 1
    flagged = ["dc_offset" in hop.header.flags for hop in Pipeline().hops(snapshots)]
    assert flagged == [False] * 199 + [True] * 200 + [False]


def test_clipped_input_is_flagged_while_it_is_in_the_window():
    parts = simulated(2560, Source(20.0, 20)).T.view(np.float32).reshape(2560, 64, 2).swapaxes(0, 1)
    gains = np.where(np.arange(2560) < 512, 3000, 100)[:, None]
    estimates = Pipeline().feed(np.clip(parts * gains, -32768, 32767).astype(np.int16))
    assert ["clipping" in estimate.flags for estimate in estimates] == [True] * 5 + [False] * 5
    assert (angles(estimates[-1]), estimates[-1].flags) == ([pytest.approx(20, abs=0.01)], [])
