"""The examples in the OpenAPI document. They are made by the schemas, so they cannot drift from them."""

import io

from doastream.service.messages.diagnostics import TrackReport, TracksReport
from doastream.service.messages.estimate import Coupling, EstimateMessage, Source
from doastream.service.messages.estimate_csv import EstimateCsv
from doastream.service.pipeline.calibration import Calibration
from doastream.service.pipeline.settings import NumberedSettings, StreamSettings

ESTIMATE = EstimateMessage(
    stream="sim",
    seq=812,
    sample_index=207_104,
    snapshots=1024,
    time_ns=1_798_900_000_000_000_000,
    published_ns=1_798_900_000_041_000_000,
    sample_rate_hz=25_600.0,
    spacing_wavelengths=0.5,
    sources=[Source(track_id=3, angle_deg=-11.302, std_deg=0.002, snr_db=5.1)],
    coupling=Coupling(re=[1.0, 0.31], im=[0.0, -0.28], std=[0.0, 0.003]),
    flags=[],
)

TRACKS = TracksReport(
    tracks=[
        TrackReport(track_id=3, angle_deg=-11.3, rate_deg_per_s=0.0, snr_db=5.1, coasting=False, age_s=8.1, silent_s=0),
        TrackReport(track_id=4, angle_deg=20.5, rate_deg_per_s=1.5, snr_db=0.2, coasting=True, age_s=3, silent_s=0.4),
    ]
)

# Somebody will try the first on a live array, so it moves no bearing.
SETTINGS_PATCHES: dict[str, dict[str, object]] = {
    "Hold silent tracks for longer": {"track_hold_s": 5},
    "Describe the array": {"spacing": 0.5, "sector_deg": [-60, 60], "heading_deg": 350},
    "Restore defaults": {"track_hold_s": None, "sector_deg": None, "heading_deg": None},
}
SETTINGS = NumberedSettings(number=1, settings=StreamSettings(track_hold_s=5))

_SIMULATED_ELEMENTS = 64
CALIBRATION = Calibration(
    v=1,
    name="no correction",
    channels=tuple(range(_SIMULATED_ELEMENTS)),
    gain_db=(0,) * _SIMULATED_ELEMENTS,
    phase_deg=(0,) * _SIMULATED_ELEMENTS,
)


def csv_example() -> str:
    text = io.StringIO()
    EstimateCsv(text).write(ESTIMATE)
    return text.getvalue()
