import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from doastream.dsp.array import steering
from doastream.dsp.methods.sparse import simultaneous_omp
from doastream.dsp.pattern_coupled import ClusteredLink, Training, estimate_channel, nmse
from doastream.dsp.pattern_coupled.solver import solve

LINK = ClusteredLink(receive_elements=16, transmit_elements=4, subcarriers=64, clusters=2, delay_taps=4)
GRID = (24, 6)


def gaussian(rng, *shape):
    return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)


def test_the_iterations_are_the_dense_equations():
    rng = np.random.default_rng(0)
    a, y, beta = gaussian(rng, 7, 12), gaussian(rng, 7, 3), 0.6
    cells = np.array(list(np.ndindex(4, 3)))
    ties = np.eye(12) + beta * (np.abs(cells[:, None] - cells).sum(axis=2) == 1)
    precision, noise_power = np.full(12, np.linalg.norm(a) ** 2 * 3 / np.linalg.norm(y) ** 2), 0.1
    for _ in range(4):
        sigma = np.linalg.inv(a.conj().T @ a / noise_power + np.diag(precision))
        mu = sigma @ a.conj().T @ y / noise_power
        precision = ties @ (3 / (ties @ (np.abs(mu) ** 2 + sigma.diagonal().real[:, None]).sum(axis=1)))
        noise_power = (np.linalg.norm(y - a @ mu) ** 2 + 3 * np.trace(a @ sigma @ a.conj().T).real) / y.size

    solution = solve(a, y, (4, 3), (1e-3, 10), beta=beta, max_iterations=4)

    np.testing.assert_allclose(solution.mean, mu, rtol=1e-9)
    assert solution.noise_power == pytest.approx(noise_power)
    assert (solution.iterations, solution.converged) == (4, False)


@pytest.mark.parametrize("seed", range(3))
def test_the_ties_recover_blocks_that_plain_sbl_cannot(seed):
    rng = np.random.default_rng(seed)
    dictionary, truth = gaussian(rng, 33, 100), np.zeros((100, 1), complex)
    truth[np.r_[10:22, 60:73]] = gaussian(rng, 25, 1)
    measurements = dictionary @ truth + 0.05 * gaussian(rng, 33, 1)

    tied, plain = (solve(dictionary, measurements, (100,), (0.0025, 0.005), beta=beta).mean for beta in (1, 0))

    assert nmse(tied, truth) < 0.02 < 0.1 < nmse(plain, truth)


def test_one_path_gives_its_angles_delay_and_gain():
    arrival_deg, departure_deg = np.degrees(np.arcsin([9 / 24, -3 / 6]))
    delayed = 2j * np.exp(-2j * np.pi * 5 * np.arange(64) / 64)
    channel = delayed[:, None, None] * (steering(16, arrival_deg) @ steering(4, departure_deg).conj().T)

    result = estimate_channel(*LINK.sound(np.random.default_rng(0), channel, 8, snr_db=10), grid_shape=GRID)

    arrival, departure = np.unravel_index(result.power.argmax(), GRID)
    assert (result.arrival_deg[arrival], result.departure_deg[departure]) == pytest.approx((arrival_deg, departure_deg))
    assert list(result.delay_taps) == [5]
    assert result.power.sum() == pytest.approx(4, rel=0.1)
    assert result.noise_power == pytest.approx(0.1, rel=0.1)
    assert nmse(result.frequency_response, channel) < 1e-3


@pytest.mark.parametrize("choice", [{}, {"beta": 1}, {"beta": 0}, {"solver": simultaneous_omp}])
def test_a_clustered_channel_is_recovered_from_fewer_measurements_than_unknowns(choice):
    rng = np.random.default_rng(1)
    channel = LINK.draw_channel(rng)

    result = estimate_channel(*LINK.sound(rng, channel, 12, snr_db=10), grid_shape=GRID, **choice)

    assert nmse(result.frequency_response, channel) < 0.1  # Least squares would miss a quarter of it.


@pytest.mark.parametrize("snr_db", [0, np.inf])
def test_no_channel_gives_zeros(snr_db):
    sounded = LINK.sound(np.random.default_rng(0), np.zeros((64, 16, 4)), 8, snr_db)

    assert not estimate_channel(*sounded, grid_shape=GRID).frequency_response.any()


def test_mistakes_are_named():
    rng = np.random.default_rng(0)
    received, training = LINK.sound(rng, LINK.draw_channel(rng), 8, 10)

    with pytest.raises(ValueError, match=r"got \(64, 4, 8\)"):
        estimate_channel(received.T, training)
    with pytest.raises(ValueError, match="NaN"):
        estimate_channel(received * np.nan, training)
    with pytest.raises(ValueError, match="independent combiners"):
        estimate_channel(received, Training(training.pilots, np.ones((8, 16, 4))))
    with pytest.raises(ValueError, match="beta must be from 0 to 1"):
        estimate_channel(received, training, beta=2)


def test_the_example_prints_an_error_for_each_estimator():
    example = Path(__file__).parents[2] / "examples" / "channel_estimation.py"

    table = subprocess.check_output([sys.executable, example, "--frames", "10", "--snr-db", "-3"], encoding="utf-8")

    errors_db = [float(error_db) for error_db in re.findall(r"(\S+) dB, ", table)]
    assert len(errors_db) == 4
    assert max(errors_db) < 0
