"""One array of each kind, and signals on any array, from the textbook formulas."""

import numpy as np
from scipy.spatial.transform import Rotation

from doastream.dsp import Geometry
from tests.dsp import dense
from tests.dsp.scenes import gaussian


def turned(geometry, **angles_deg):
    """Turn an array about x, y or z, in the order given."""
    rotation = Rotation.from_euler("".join(angles_deg), list(angles_deg.values()), degrees=True)
    return Geometry(geometry.positions @ rotation.as_matrix().T, geometry.polarisations)


def surveyed(geometry, error_wavelengths):
    errors = np.random.default_rng(0).uniform(-error_wavelengths, error_wavelengths, geometry.positions.shape)
    return Geometry(geometry.positions + errors, geometry.polarisations)


def staggered(across, up):
    return Geometry([(0, across * (column + row % 2 / 2), up * row) for row in range(4) for column in range(5)])


def scattered(elements, *extents):
    return Geometry(np.random.default_rng(1).random((elements, 3)) * extents)


KINDS = {
    "line": Geometry.line(12),
    "sparse line": Geometry(np.outer([0, 1, 3, 6, 13, 20, 27, 31, 35, 36], [0, 0.5, 0])),
    "surveyed line": surveyed(Geometry.line(12), 0.005),
    "two polarisations in line": Geometry.panel(1, 8, polarisations=2),
    "panel": Geometry.panel(4, 5),
    "tilted panel": turned(Geometry.panel(4, 5), y=12, z=20),
    "surveyed panel": surveyed(Geometry.panel(4, 5), 0.02),
    "staggered panel": staggered(0.55, 0.45),
    "two polarisations": Geometry.panel(3, 4, polarisations=2),
    "circle": Geometry.circle(9, 0.7),
    "uneven ground": scattered(24, 5, 5, 0.15),
    "cylinder": Geometry(np.vstack([Geometry.circle(8, 0.6).positions + np.array([0, 0, z]) for z in (0, 0.45, 0.9)])),
    "cloud": scattered(20, 2, 2, 2),
}


def receive(rng, geometry, directions, snr_db=20, count=200, range_wavelengths=np.inf):
    """Return uncoupled snapshots in unit noise. Each source has a polarisation of its own."""
    waves = np.array([dense.wave(geometry.positions, each, 1 / range_wavelengths) for each in directions])
    ports = np.exp(2j * np.pi * rng.random((len(directions), 2)))[:, geometry.polarisations]
    signal = (10 ** (snr_db / 20) * waves.reshape(ports.shape) * ports).T @ gaussian(rng, len(ports), count)
    return signal + gaussian(rng, geometry.elements, count)
