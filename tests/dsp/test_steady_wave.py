import numpy as np

from doastream.dsp.steady_wave import WaveFinder


def on_a_circle(azimuths_deg):
    """Eight elements on a circle whose radius is 0.6 wavelengths."""
    return np.exp(2j * np.pi * 0.6 * np.cos(np.radians(np.arange(8)[:, None] * 45 - np.atleast_1d(azimuths_deg))))


def test_a_wave_is_told_from_offsets_on_an_array_that_is_no_line():
    finder, rng = WaveFinder(np.arange(8), on_a_circle(np.arange(1024) * 360 / 1024)), np.random.default_rng(0)
    found = finder.find(2j * on_a_circle(123.4)[:, 0] + 0.7)
    assert found.certain
    assert abs(found.common_offset - 0.7) < 0.02
    assert finder.find(np.full(8, 1 + 1j)) is None
    assert sum(finder.find(rng.normal(size=16).view(complex)) is not None for _ in range(300)) <= 3
