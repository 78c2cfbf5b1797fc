"""Settings that belong to another array, or are in another unit."""

import pytest

from doastream.service.pipeline.array import Array, Span
from doastream.service.pipeline.settings import StreamSettings
from doastream.service.pipeline.settings.calibration import Calibration


def test_a_larger_arrays_calibration_is_refused_but_serves_some_of_its_own_inputs():
    calibration = Calibration(v=1, name="eight", channels=range(8), gain_db=[0] * 8, phase_deg=[0] * 8)
    with pytest.raises(ValueError, match="another array: it covers input 7, but the stream has 0 to 4"):
        Array(StreamSettings(calibration=calibration), Span(5, None, None))
    assert Array(StreamSettings(calibration=calibration, channels=(2, 1, 0)), Span(8, None, None)).channels == [2, 1, 0]


@pytest.mark.parametrize(
    "size",
    [
        {"spacing_m": 43},
        {"array": "panel:2x2", "spacing_m": (43, 60)},
        {"array": "circle", "radius_m": 30},
        {"positions_m": [(0, 0, 0), (0, 43, 0), (0, 0, 43), (0, 43, 43)]},
    ],
)
def test_millimetres_given_as_metres_are_named(size):
    with pytest.raises(ValueError, match="is in metres, not millimetres"):
        Array(StreamSettings(**size), Span(4, 3.5e9, None))
