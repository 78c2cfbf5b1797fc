import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.dsp.simulation import Channels, Coupling, Echo, Noise, Scene, Simulator, Source, paper_coupling

SILENT = Noise(absent=True)
UNCOUPLED = Coupling(taps=(1,))
LIGHT_M_PER_S = 299_792_458


def plane_wave(elements, angle_deg, spacing=0.5):
    return np.exp(-2j * np.pi * spacing * np.arange(elements) * np.sin(np.radians(angle_deg)))


def toeplitz(taps, elements):
    row = np.pad(taps, (0, elements - len(taps)))
    return scipy.linalg.toeplitz(row, row)


def covariance(snapshots):
    return snapshots @ snapshots.conj().T / snapshots.shape[1]


def angles_of_each_snapshot_deg(snapshots):
    return np.degrees(np.arcsin(-np.angle(snapshots[1] * snapshots[0].conj()) / np.pi))


@pytest.mark.parametrize("coupled_noise", [False, True])
def test_the_covariance_is_the_models(coupled_noise):
    sources = (Source(-31.7, snr_db=3), Source(12.5, snr_db=0))
    simulator = Simulator(Scene(sources, 8, 0.4, channels=Channels(2, 180), noise=Noise(coupled=coupled_noise)))
    coupling, gains = toeplitz(simulator.truth(0).coupling, 8), np.diag(simulator.channel_gains)
    responses = coupling @ np.column_stack([10 ** (3 / 20) * plane_wave(8, -31.7, 0.4), plane_wave(8, 12.5, 0.4)])
    noise = coupling @ coupling.conj().T if coupled_noise else np.eye(8)
    expected = gains @ (responses @ responses.conj().T + noise) @ gains.conj()

    error = covariance(simulator.read(100_000)) - expected

    assert np.linalg.norm(error) < 0.015 * np.linalg.norm(expected)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 2500), min_size=1, max_size=5), st.integers(0, 1000))
def test_samples_do_not_depend_on_how_reads_are_cut(counts, seed):
    sources = (Source(5, to_deg=9, speed_deg_per_s=40, on_s=0.01, off_s=0.02), Source(-20, bandwidth_hz=5000))
    scene = Scene(sources, 4, coupling=Coupling(drift_deg=20), noise=Noise(bandwidth_hz=9000), seed=seed)
    cut = Simulator(scene)

    pieces = np.hstack([cut.read(count) for count in counts])

    np.testing.assert_array_equal(pieces, Simulator(scene).read(sum(counts)))


def test_another_seed_gives_other_samples():
    assert not np.allclose(Simulator(Scene(seed=1)).read(4), Simulator(Scene(seed=2)).read(4))


def test_a_moving_source_goes_there_and_back():
    source = Source(10, to_deg=-20, speed_deg_per_s=30)
    simulator = Simulator(Scene((source,), 2, sample_rate_hz=1000, coupling=UNCOUPLED, noise=SILENT))
    expected_deg = np.interp(np.arange(3000), [0, 1000, 2000, 3000], [10, -20, 10, -20])

    np.testing.assert_allclose(angles_of_each_snapshot_deg(simulator.read(3000)), expected_deg, atol=1e-3)
    assert simulator.truth(1.5).angles_deg == pytest.approx([-5])


@pytest.mark.parametrize(("off_s", "on_at"), [(0.5, [*range(100, 350), *range(850, 1000)]), (None, [*range(100, 350)])])
def test_an_intermittent_source_keeps_its_timetable(off_s, on_at):
    source = Source(0, start_s=0.0995, on_s=0.25, off_s=off_s)
    simulator = Simulator(Scene((source,), 2, sample_rate_hz=1000, noise=SILENT))

    assert np.flatnonzero(simulator.read(1000)[0]).tolist() == on_at
    assert [index for index in range(1000) if len(simulator.truth(index / 1000).angles_deg)] == on_at


def test_an_echo_carries_its_sources_waveform():
    simulator = Simulator(Scene((Source(25, echoes=(Echo(-10, -6),)),), 16, coupling=UNCOUPLED, noise=SILENT))
    paths = np.column_stack([plane_wave(16, 25), plane_wave(16, -10)])

    direct, echo = np.linalg.lstsq(paths, simulator.read(50))[0]

    np.testing.assert_allclose(echo / direct, echo[0] / direct[0], rtol=1e-4)
    assert 20 * np.log10(abs(echo[0] / direct[0])) == pytest.approx(-6, abs=1e-3)
    assert simulator.truth(0).snr_db.tolist() == [4, 10]


@pytest.mark.parametrize("range_m", [3.0, 1e7])
def test_each_ofdm_subcarrier_is_delayed_by_the_distance_to_each_element(range_m):
    source = Source(35, snr_db=0, range_m=range_m, bandwidth_hz=6e6, offset_hz=-9e6)
    scene = Scene((source,), 32, sample_rate_hz=30.72e6, coupling=UNCOUPLED, noise=SILENT)
    along_m = (np.arange(32) - 15.5) * 0.5 * LIGHT_M_PER_S / 3.5e9
    distances_m = np.hypot(along_m + range_m * np.sin(np.radians(35)), range_m * np.cos(np.radians(35)))

    symbol = Simulator(scene).read(1096)
    spectrum = np.fft.fft(symbol[:, 72:], norm="forward")
    used = abs(spectrum[0]) > 1e-3
    offsets_hz = np.fft.fftfreq(1024, 1 / 30.72e6)[used]
    delays_s = (distances_m - distances_m[0])[:, None] / LIGHT_M_PER_S
    expected = np.exp(-2j * np.pi * (3.5e9 + offsets_hz) * delays_s) * (distances_m[0] / distances_m)[:, None]

    np.testing.assert_allclose(spectrum[:, used] / spectrum[0, used], expected, atol=1e-4)
    np.testing.assert_array_equal(symbol[:, :72], symbol[:, -72:])
    assert (offsets_hz.min(), offsets_hz.max()) == pytest.approx((-12e6, -6e6), abs=31e3)
    assert np.mean(abs(symbol[16, 72:]) ** 2) == pytest.approx(1, abs=0.02)


def test_filtered_noise_keeps_its_power_and_stays_in_its_band():
    noise = Simulator(Scene(elements=4, sample_rate_hz=1000, noise=Noise(bandwidth_hz=250))).read(2**15)
    power = np.mean(abs(np.fft.fft(noise, norm="forward")) ** 2, axis=0)

    assert power.sum() == pytest.approx(1, abs=0.03)
    assert power[abs(np.fft.fftfreq(2**15, 1e-3)) > 160].sum() < 1e-4


def test_unequal_noise_spans_the_stated_levels():
    levels_db = 10 * np.log10(np.mean(abs(Simulator(Scene(noise=Noise(unequal_db=2))).read(20_000)) ** 2, axis=1))

    assert (levels_db.min(), levels_db.max()) == pytest.approx((-2, 2), abs=0.3)


def test_a_dead_channel_gives_only_noise():
    healthy = Simulator(Scene((Source(0, snr_db=30),), 8)).read(4000)
    broken = Simulator(Scene((Source(0, snr_db=30),), 8, channels=Channels(dead=(3,)))).read(4000)

    assert np.mean(abs(broken[3]) ** 2) == pytest.approx(1, abs=0.1)
    np.testing.assert_array_equal(np.delete(broken, 3, axis=0), np.delete(healthy, 3, axis=0))


def test_the_papers_coupling_has_its_sizes_and_spares_the_sources():
    for seed in range(50):
        taps = paper_coupling(np.random.default_rng(seed), -5, clear_deg=[-40, 7])

        np.testing.assert_allclose(abs(taps), [1, 0.4217, 0.3162, 0.2371, 0.1778], rtol=0.051)
        assert min(abs(toeplitz(taps, 9) @ plane_wave(9, angle_deg))[4] for angle_deg in (-40, 7)) > 0.5


def test_the_samples_follow_the_coupling_as_it_drifts_and_jumps():
    coupling = Coupling(drift_deg=30, drift_period_s=4, jump_at_s=2)
    simulator = Simulator(Scene((Source(20),), 12, sample_rate_hz=1e5, coupling=coupling, noise=SILENT))
    snapshots = simulator.read(300_001)
    start, swung, jumped = (simulator.truth(time_s).coupling for time_s in (0, 1, 3))

    np.testing.assert_allclose(np.angle(swung / start, deg=True), [0, -30, 30, -30, 30], atol=1e-9)
    assert np.linalg.norm(abs(jumped) - abs(start)) > 1e-3
    for index, taps in ((0, start), (100_000, swung), (300_000, jumped)):
        expected = toeplitz(taps, 12) @ plane_wave(12, 20)
        np.testing.assert_allclose(snapshots[:, index] / snapshots[6, index], expected / expected[6], atol=0.02)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Scene((Source(91),)), "angle_deg must be from -90 to 90"),
        (lambda: Scene((Source(0, elevation_deg=5),)), "measures no elevation"),
        (lambda: Scene(array="panel:4x8", elements=64), "did you mean panel:4x8x2"),
        (lambda: Scene(array="circle", coupling=Coupling(model="banded")), "needs a uniform line"),
        (lambda: Scene(array="circle", coupling=Coupling(drift_deg=5)), "drift_deg belongs to"),
        (lambda: Scene(spacing=(0.5, 0.7)), "only a panel has two spacings"),
        (lambda: Source(0, snr_db=float("nan")), "snr_db"),
        (lambda: Source(0, to_deg=5), "speed_deg_per_s"),
        (lambda: Source(0, off_s=1), "needs on_s"),
        (lambda: Source(0, offset_hz=1), "needs bandwidth_hz"),
        (lambda: Coupling(taps=(0.5, 1)), "starting with 1"),
        (lambda: Scene((Source(0, range_m=1),)), "half the array, 1.35 m"),
        (lambda: Scene((Source(0, bandwidth_hz=18e6),)), "sample_rate_hz of at least 1.8e"),
        (lambda: Scene(channels=Channels(dead=(64,))), "from 0 to 63"),
        (lambda: Scene(elements=10**9), "elements"),
    ],
)
def test_an_impossible_scene_is_refused_with_its_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
