"""Every method through its public way in, against known truths and against another package."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doastream.dsp.array import coupling_matrix, steering
from doastream.dsp.flags import Flag
from doastream.dsp.methods import METHODS, estimate_with, run_method
from doastream.dsp.methods.appraisal import appraise
from doastream.dsp.methods.eigenvalues import count_signals
from doastream.dsp.methods.problem import Fit, Problem
from doastream.dsp.options import Options

ANGLES_DEG = np.array([-31.33, 12.72])
COUPLING = np.array([1, 0.3 + 0.25j, -0.1 + 0.2j])
SUBSPACE = ["music", "root-music", "esprit"]


def receive(responses, snr_db=15, count=300, seed=0):
    rng = np.random.default_rng(seed)
    waveforms, noise = (
        (rng.normal(size=(rows, count)) + 1j * rng.normal(size=(rows, count))) / np.sqrt(2)
        for rows in responses.shape[::-1]
    )
    return responses * 10 ** (np.asarray(snr_db) / 20) @ waveforms + noise


def run(method, snapshots, **options):
    count = snapshots.shape[1]
    return estimate_with(method, snapshots @ snapshots.conj().T / count, count, Options(**options))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_counts_and_finds_uncoupled_sources(method):
    result = run(method, 1e-4 * receive(steering(16, ANGLES_DEG)))

    np.testing.assert_allclose(result.angles_deg, ANGLES_DEG, atol=0.5)  # Half a step of the grid.
    np.testing.assert_allclose(result.snr_db, 15, atol=1)
    assert result.noise_power == pytest.approx(1e-8, rel=0.1)
    assert np.all(np.abs(result.angles_deg - ANGLES_DEG) < 4 * result.angle_std_deg)
    assert Flag.POOR_FIT not in result.flags


@pytest.mark.parametrize(("method", "within_deg"), [("imbsbl-grid", 0.06), ("sbac", 0.06), ("bsbl", 0.3)])
def test_the_coupling_is_learned(method, within_deg):
    result = run(method, receive(coupling_matrix(COUPLING, 16) @ steering(16, ANGLES_DEG)), taps=3)

    np.testing.assert_allclose(result.angles_deg, ANGLES_DEG, atol=within_deg)
    np.testing.assert_allclose(result.coupling, COUPLING, atol=0.1)
    assert result.coupling[0] == 1


def test_the_first_tap_is_exactly_one_however_a_method_rounds_it():
    problem = Problem(np.eye(16, dtype=complex), 100, 1.0, 2, 3, 0.5, (-90, 90), 1.0)
    fit = Fit(ANGLES_DEG, coupling=COUPLING * np.nextafter(1, 0))

    assert appraise(problem, fit, Options(), scale=1, signals=2).coupling[0] == 1


def test_algorithm_1_moves_its_grid_all_the_way_on_an_exact_covariance():
    responses = coupling_matrix(COUPLING, 16) @ steering(16, ANGLES_DEG)

    result = estimate_with("imbsbl-grid", responses @ responses.conj().T + np.eye(16), 10_000, Options(taps=3))

    np.testing.assert_allclose(result.angles_deg, ANGLES_DEG, atol=0.03)


@pytest.mark.parametrize("method", SUBSPACE)
def test_taps_free_a_method_of_coupling_by_leaving_out_the_ends(method):
    responses = coupling_matrix(COUPLING, 12) @ steering(12, ANGLES_DEG)
    exact = responses @ responses.conj().T

    inner, whole = (estimate_with(method, exact, 100, Options(taps=taps)).angles_deg for taps in (3, None))

    np.testing.assert_allclose(inner, ANGLES_DEG, atol=1e-4)
    assert np.abs(whole - ANGLES_DEG).max() > 0.1


@pytest.mark.parametrize("method", SUBSPACE)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(elements=st.integers(4, 24), spacing=st.floats(0.2, 3), first=st.floats(-0.9, -0.1), second=st.floats(0.1, 0.9))
def test_an_exact_covariance_gives_back_its_angles(method, elements, spacing, first, second):
    angles_deg = np.degrees(np.arcsin(np.array([first, second]) * min(1, 0.5 / spacing)))
    responses = steering(elements, angles_deg, spacing)

    result = estimate_with(method, responses @ responses.conj().T + np.eye(elements), 1000, Options(spacing, sources=2))

    np.testing.assert_allclose(result.angles_deg, angles_deg, atol=1e-3)


def test_the_subspace_methods_agree_with_doa_py():
    algorithm, arrays = pytest.importorskip("doa_py.algorithm"), pytest.importorskip("doa_py.arrays")
    snapshots = receive(coupling_matrix(COUPLING, 10) @ steering(10, ANGLES_DEG), snr_db=0, count=50)
    snapshots -= snapshots.mean(axis=1, keepdims=True)  # As doa_py does.
    theirs = (snapshots, 2, arrays.UniformLinearArray(m=10, dd=0.5), 3e8)

    music = run_method("music", snapshots @ snapshots.conj().T / 50, 50, Options(sources=2))

    np.testing.assert_allclose(music.fit.spectrum, algorithm.music(*theirs, music.fit.grid_deg), rtol=1e-8)
    for angle_deg in music.estimate.angles_deg:
        assert np.argmax(algorithm.music(*theirs, angle_deg + np.array([-1e-3, 0, 1e-3]))) == 1
    for method, reference in (("esprit", algorithm.esprit), ("root-music", algorithm.root_music)):
        np.testing.assert_allclose(run(method, snapshots, sources=2).angles_deg, reference(*theirs), atol=1e-8)


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"beam-scan"}))  # A plain beam has sidelobes.
@pytest.mark.parametrize("sources", [None, 1])
def test_a_strong_source_outside_the_sector_is_neither_reported_nor_felt(method, sources):
    result = run(method, receive(steering(8, ANGLES_DEG), snr_db=[20, 10]), sector_deg=(0, 60), sources=sources, taps=1)

    np.testing.assert_allclose(result.angles_deg, ANGLES_DEG[1:], atol=1)


@pytest.mark.parametrize("method", ["rosbl", "music", "root-music", "esprit"])
def test_the_sector_chooses_between_grating_lobes(method):
    snapshots = receive(steering(8, [50.0], spacing=1.0))

    narrow, wide = (run(method, snapshots, spacing=1.0, sector_deg=sector) for sector in ((20, 70), (-90, 90)))

    np.testing.assert_allclose(narrow.angles_deg, [50], atol=0.3)
    assert Flag.GRATING_LOBE not in narrow.flags
    assert len(wide.angles_deg) == 1
    assert Flag.GRATING_LOBE in wide.flags


@pytest.mark.parametrize("method", METHODS)
def test_noise_and_silence_hold_no_source(method):
    assert len(run(method, receive(steering(8, []))).angles_deg) == 0
    assert len(run(method, np.zeros((8, 10)), sources=1).angles_deg) == 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("elements", "angle_deg", "count"), [(2, 20.0, 50), (7, 20.0, 1), (7, 90.0, 50)])
def test_the_smallest_inputs_and_endfire_give_one_finite_answer(method, elements, angle_deg, count):
    result = run(method, steering(elements, [angle_deg]) * np.ones(count), sources=1)

    assert abs(steering(elements, result.angles_deg)[:, 0].conj() @ steering(elements, angle_deg)) > 0.98 * elements
    assert len(result.angles_deg) == 1
    assert np.isfinite(np.r_[result.angle_std_deg, result.snr_db, result.coupling, result.coupling_std]).all()
    assert (Flag.UNCALIBRATED in result.flags) == (elements == 2)
    assert (Flag.GRATING_LOBE in result.flags) or angle_deg < 90


@pytest.mark.parametrize(("elements", "count"), [(4, 1000), (16, 16), (64, 8)])
def test_the_eigenvalues_give_the_count_with_many_snapshots_or_few(elements, count):
    for seed in range(50):
        for angles_deg in ([], ANGLES_DEG):
            snapshots = receive(steering(elements, angles_deg), count=count, seed=seed)
            descending = np.linalg.eigvalsh(snapshots @ snapshots.conj().T + 1e-6 * np.eye(elements))[::-1]
            assert count_signals(descending, count) == len(angles_deg)


def test_pcsbl_gives_the_centre_width_and_power_of_spread_sources():
    offsets = np.linspace(-np.sqrt(3), np.sqrt(3), 100)  # An RMS spread of 1.
    rays = steering(32, np.r_[-25.3 + 2 * offsets, 20.4 + 5 * offsets]) / np.sqrt(len(offsets))

    result = run("pcsbl", receive(rays, snr_db=10, count=1000))

    np.testing.assert_allclose(result.angles_deg, [-25.3, 20.4], atol=0.3)
    np.testing.assert_allclose(result.width_deg, [2, 5], rtol=0.12)
    np.testing.assert_allclose(result.snr_db, 10, atol=0.5)


@pytest.mark.parametrize("method", ["root-music", "esprit", "mfocuss"])
def test_the_stated_deviation_is_the_size_of_the_error(method):
    results = [run(method, receive(steering(12, ANGLES_DEG), 5, 100, seed), sources=2) for seed in range(60)]

    error = np.sqrt(np.mean([(result.angles_deg - ANGLES_DEG) ** 2 for result in results]))
    stated = np.sqrt(np.mean([result.angle_std_deg**2 for result in results]))
    assert 0.8 < stated / error < 2


def test_swapped_channels_are_a_poor_fit():
    snapshots = receive(steering(8, ANGLES_DEG))[[0, 5, 2, 3, 4, 1, 6, 7]]

    assert Flag.POOR_FIT in run("music", snapshots).flags


@pytest.mark.parametrize(
    ("method", "covariance", "options", "message"),
    [
        ("capon", np.eye(4), {}, "unknown method 'capon'; choose one of imbsbl, imbsbl-grid, .*esprit"),
        ("music", np.eye(257), {}, "at most 256 elements"),
        ("music", np.ones((4, 5)), {}, r"got \(4, 5\)"),
        ("music", np.tril(np.ones((4, 4))), {}, "both triangles"),
        ("music", np.full((4, 4), np.nan), {}, "NaN"),
        ("music", np.eye(4), {"sources": 3}, "from 1 to 2"),
        ("music", np.eye(16), {"sources": 6, "taps": 5}, "inner 8 elements"),
    ],
)
def test_a_mistake_is_named(method, covariance, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_with(method, covariance, 10, Options(**options))
