"""Test signals written from the textbook formulas. They share no code with the product."""

import numpy as np
import scipy.linalg

# Five taps at the paper's -5 dB. No angle used in these tests lies in one of their nulls.
TAPS = np.array([1, 0.42 * np.exp(1.1j), 0.32 * np.exp(-2.0j), 0.24 * np.exp(0.4j), 0.18 * np.exp(2.6j)])
OTHER_TAPS = np.array([1, 0.42 * np.exp(-0.9j), 0.32 * np.exp(1.4j), 0.24 * np.exp(-2.2j), 0.18 * np.exp(0.3j)])


def gaussian(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / np.sqrt(2)


def toeplitz(taps, elements):
    row = np.pad(np.asarray(taps, complex), (0, elements - len(taps)))
    return scipy.linalg.toeplitz(row, row)


def plane_waves(elements, angles_deg, spacing=0.5):
    return np.exp(-2j * np.pi * spacing * np.outer(np.arange(elements), np.sin(np.radians(angles_deg))))


def spherical_waves(elements, angles_deg, ranges_wavelengths):
    """From the distances between points in a plane. A positive angle is on element 0's side."""
    x = 0.5 * (np.arange(elements)[:, None] - (elements - 1) / 2)
    angles, ranges = np.radians(angles_deg), np.asarray(ranges_wavelengths)
    distances = np.hypot(x + ranges * np.sin(angles), ranges * np.cos(angles))
    return np.exp(-2j * np.pi * distances) * ranges / distances


def receive(rng, waves, snr_db=10, count=100, taps=TAPS, gains=1, noise=None, coherent=False):
    """Return snapshots of the uncoupled `waves`, in unit white noise unless `noise` is given."""
    elements, sources = waves.shape
    waveforms = gaussian(rng, sources, count)
    if coherent:
        waveforms = np.exp(2j * np.pi * rng.random((sources, 1))) * waveforms[:1]
    signal = toeplitz(taps, elements) @ (waves * 10 ** (np.asarray(snr_db) / 20)) @ waveforms
    noise = gaussian(rng, elements, count) if noise is None else noise
    return (np.reshape(gains, (-1, 1)) * signal + noise).astype(np.complex64)


def tap_error(found, taps):
    size = max(len(found), len(taps))
    return np.linalg.norm(np.pad(found, (0, size - len(found))) - np.pad(taps, (0, size - len(taps))))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))
