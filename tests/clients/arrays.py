"""Arrays in metres and the waves on them, written out from SigMF's axes. They share no code with the product."""

import numpy as np

from tests.service.piping import noise

ONE_METRE_HZ = 299_792_458.0  # At this frequency, metres are wavelengths.


def circle(elements=5, radius_m=0.35):
    turn = 2 * np.pi * np.arange(elements) / elements
    return radius_m * np.column_stack([np.cos(turn), -np.sin(turn), 0 * turn])


def panel(rows=3, columns=4, across_m=0.5, up_m=0.5):
    return np.array([[0, across_m * column, up_m * row] for row in range(rows) for column in range(columns)], float)


def towards(azimuth_deg, elevation_deg=0.0):
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    return np.array([np.cos(elevation) * np.cos(azimuth), -np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])


def heard(positions_m, azimuth_deg, elevation_deg=0.0, count=1024, seed=0, ports=1.0):
    """Return one source at 30 dB. `ports` is how strongly each element's polarisation takes it."""
    wave = ports * np.exp(2j * np.pi * positions_m @ towards(azimuth_deg, elevation_deg))
    return (30 * wave[:, None] * noise(1, count, seed + 1) + noise(len(wave), count, seed)).astype(np.complex64)
