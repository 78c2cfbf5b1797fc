"""The simulator's dipoles against textbook values, the integral that defines them, and arrays solved by NEC-2."""

import numpy as np
import pytest

from doastream.dsp.geometry import Geometry
from doastream.dsp.simulation.dipoles import LENGTH, dipole_coupling, impedance_ohms, parallel_ohms
from tests.shared import SHARED, needs_shared


@pytest.mark.parametrize(
    ("beside", "along", "ohms"),
    [(0, 0, 73.1 + 42.5j), (0.1, 0, 67.3 + 7.5j), (0.5, 0, -12.5 - 29.9j), (1, 0, 4.0 + 17.7j), (0, 0.5, 26.4 + 20.2j)],
)
def test_half_wave_dipoles_have_the_textbook_impedances(beside, along, ohms):
    # The tables are for wires of no thickness, which matters only where two touch.
    assert parallel_ohms(beside, along, 0.5) == pytest.approx(ohms, abs=0.1 if beside else 0.5)


def reaction_ohms(offset, first, second):
    """The mixed-potential double integral over two sinusoidal currents, which uses no formula for the field."""
    k, half = 2 * np.pi, LENGTH / 2
    s = (np.arange(400) + 0.5) / 400 * LENGTH - half
    current, charge = np.sin(k * (half - abs(s))), -np.sign(s) * np.cos(k * (half - abs(s)))
    distance = np.linalg.norm(offset + s[:, None] * second - s[:, None, None] * first, axis=2)
    kernel = np.exp(-1j * k * distance) / distance * (LENGTH / 400) ** 2
    return 29.98j * k * (first @ second * current @ kernel @ current - charge @ kernel @ charge) / np.sin(k * half) ** 2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("polarisations", [[0, 0, 0, 0, 0], [0, 1, 1, 0, 1]])
def test_any_pair_has_the_impedance_of_the_reaction_integral(seed, polarisations):
    positions = Geometry.panel(1, 5, 0.6).positions + np.random.default_rng(seed).uniform(-1, 1, (5, 3)) * [
        0,
        0.05,
        0.6,
    ]
    slants = np.array([[0, 1, 1], [0, -1, 1]]) / np.sqrt(2) if any(polarisations) else np.eye(3)[2:]
    found = impedance_ohms(Geometry(positions, polarisations))
    for m, n in np.argwhere(~np.eye(5, dtype=bool)):
        expected = reaction_ohms(positions[n] - positions[m], slants[polarisations[m]], slants[polarisations[n]])
        assert found[m, n] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    "geometry", [Geometry.panel(4, 4, 0.3), Geometry.panel(3, 4, 0.25, 2), Geometry.panel(4, 8, (0.5, 0.7), 2)], ids=str
)
def test_an_array_is_reciprocal_and_passive_even_where_its_dipoles_must_be_cut_short(geometry):
    ohms = impedance_ohms(geometry)
    np.testing.assert_allclose(ohms, ohms.T, atol=0.01)
    assert np.linalg.eigvalsh(ohms.real).min() > -0.01


@needs_shared
@pytest.mark.parametrize("name", ["dipoles16", "line4", "sparse10", "circle5", "circle16", "panel8x8", "panel4x8x2"])
def test_the_coupling_explains_arrays_solved_by_nec(name):
    file = np.load(SHARED / "manifolds" / f"{name}.npz")
    if "angles_deg" in file:
        geometry, solved, angles_deg = Geometry.line(16), file["response"][:, :, None], (file["angles_deg"],)
    else:
        geometry, solved = Geometry(file["positions_wavelengths"], file["polarisation"]), file["response"]
        angles_deg = file["azimuth_deg"], file["elevation_deg"]
    waves = geometry.steering(*angles_deg).reshape(*solved.shape[:2], -1).transpose(1, 0, 2)
    solved = solved.transpose(1, 0, 2)

    def unexplained(responses):
        return np.sum(abs(solved - responses @ np.linalg.pinv(responses) @ solved) ** 2) / np.sum(abs(solved) ** 2)

    assert unexplained(dipole_coupling(geometry) @ waves) < unexplained(waves) / 40
