import numpy as np
import pytest

from doastream.dsp.hop_sum import as_parts
from doastream.dsp.subbands import BandFilter


def filtered(band, by_time):
    return band.feed(as_parts(np.ascontiguousarray(by_time, np.complex64))).view(np.complex64)


@pytest.mark.parametrize("bandwidth_hz", [7.0, 50.0, 420.0])
def test_the_response_is_flat_inside_half_at_the_edge_and_70_db_down_outside(bandwidth_hz):
    places = np.array([0, -0.35, 0.35, -0.5, 0.5, *np.linspace(0.65, 1.1, 30), *np.linspace(-1.1, -0.65, 30)])
    tones = np.exp(2j * np.pi * np.outer(np.arange(4000), 130 + places * bandwidth_hz) / 1000)
    sizes = np.abs(filtered(BandFilter(len(places), 130, bandwidth_hz, 1000), tones))
    assert len(sizes) > 5
    np.testing.assert_allclose(sizes[:, :5] / [1, 1, 1, 0.5, 0.5], 1, atol=0.005)
    assert 20 * np.log10(sizes[:, 5:].max()) < -70


@pytest.mark.parametrize(("bandwidth_hz", "outputs"), [(10, 14), (40, 104), (420, 1481), (700, 2977)])
def test_filtering_in_pieces_is_filtering_once_and_a_restart_forgets(bandwidth_hz, outputs):
    rng = np.random.default_rng(0)
    by_time = rng.normal(size=(3000, 6)).view(complex)
    band = BandFilter(3, -100, bandwidth_hz, 1000)
    whole = filtered(band, by_time)
    band.restart()
    pieces = [filtered(band, piece) for piece in np.split(by_time, np.sort(rng.integers(0, 3000, 200)))]
    np.testing.assert_allclose(np.concatenate(pieces), whole, atol=1e-6)
    assert len(whole) == outputs


@pytest.mark.parametrize(("offset_hz", "bandwidth_hz", "words"), [(480, 50, "does not fit"), (0, 0.001, "at least")])
def test_a_band_that_cannot_be_had_is_refused(offset_hz, bandwidth_hz, words):
    with pytest.raises(ValueError, match=words):
        BandFilter(2, offset_hz, bandwidth_hz, 1000)
