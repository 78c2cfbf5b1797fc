"""Estimates as CSV: a row for each source, or one with empty source columns for a window that has none."""

import csv
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import TextIO

from doastream.service.messages.estimate import EstimateMessage, Source

WINDOW_COLUMNS = ("v", "stream", "seq", "sample_index", "snapshots", "time_ns", "sample_rate_hz")
SOURCE_COLUMNS = (
    *("track_id", "angle_deg", "std_deg", "snr_db", "range_m", "range_std_m", "range_wavelengths", "width_deg"),
    *("smoothed_angle_deg", "rate_deg_per_s", "onset_ns", "azimuth_deg", "bearing_deg", "rear_bearing_deg"),
)
CONTEXT_COLUMNS = ("flags", "center_frequency_hz", "spacing_wavelengths", "settings_number", "calibration")
CLOCK_COLUMNS = ("published_ns", "time_utc")
ELEVATION_COLUMNS = (
    *("elevation_deg", "elevation_std_deg", "smoothed_elevation_deg", "elevation_rate_deg_per_s"),
    "horizon_elevation_deg",
)
# New columns go at the end, so that a reader which counts columns goes on working.
COLUMNS = (
    *(WINDOW_COLUMNS + SOURCE_COLUMNS + CONTEXT_COLUMNS + CLOCK_COLUMNS + ELEVATION_COLUMNS),
    *("source_flags", "array_shape"),
)
UNIX_EPOCH = datetime(1970, 1, 1)
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class EstimateCsv:
    """Writes the header at once, then the rows of each estimate that it is given."""

    def __init__(self, file: TextIO) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self._writer.writerow(COLUMNS)

    def write(self, estimate: EstimateMessage) -> None:
        window = _cells(estimate, WINDOW_COLUMNS)
        context = _cells(estimate, CONTEXT_COLUMNS)
        context += [
            estimate.published_ns,
            _utc(estimate.published_ns if estimate.time_ns is None else estimate.time_ns),
        ]
        for source in estimate.sources or (None,):
            angles, elevations = _cells(source, SOURCE_COLUMNS), _cells(source, (*ELEVATION_COLUMNS, "flags"))
            self._writer.writerow([*window, *angles, *context, *elevations, estimate.array_shape])


def _cells(record: EstimateMessage | Source | None, fields: Iterable[str]) -> list[object]:
    return [None if record is None else _cell(getattr(record, field)) for field in fields]


def _utc(time_ns: int | None) -> str | None:
    """Spell a time in ISO 8601, since a spreadsheet rounds a count of nanoseconds and cannot show it as a date."""
    if time_ns is None:
        return None
    return (UNIX_EPOCH + timedelta(microseconds=time_ns // 1000)).isoformat(timespec="microseconds") + "Z"


def _cell(value: object) -> object:
    if isinstance(value, list):
        return " ".join(value)
    # A spreadsheet would run such a name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
