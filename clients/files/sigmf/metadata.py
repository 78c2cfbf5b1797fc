"""The fields of SigMF's metadata that reading needs."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, field

from doastream.clients.files.geometry import Pose
from doastream.clients.files.region import Region
from doastream.clients.files.sigmf.json_stream import JsonObject
from doastream.clients.files.timeline import UNIX_TIMES_NS
from doastream.service.messages.header import Positions

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
KRAKEN_CONVERGED = 4  # The state of its phase calibration in which the channels are aligned.

_SECOND = timedelta(seconds=1)
_FRACTION = re.compile(r"[.,](\d{1,9})")
_LEAP_SECOND = re.compile(r"(?<=\d\d:\d\d:)60")
_NUMBER = re.compile(r"-?\d{1,30}(\.\d*)?(e[+-]?\d\d?)?")

Count = Annotated[int, Meta(ge=0, lt=2**62)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
FullScale = Annotated[float, Meta(gt=0, le=1e38)]
Coordinates = tuple[Finite, Finite, Finite]
Fields = TypeVar("Fields")


class Position(msgspec.Struct, frozen=True, gc=False):
    point_m: Coordinates | None = field(default=None, name="point")


ElementGeometry = tuple[Position | Coordinates, ...]  # Drafts of the extension had bare lists.


def points_of(geometry: ElementGeometry) -> tuple[Coordinates | None, ...]:
    return tuple(entry.point_m if isinstance(entry, Position) else entry for entry in geometry)


class Bearing(msgspec.Struct, frozen=True, gc=False):
    azimuth: Finite | None = None
    elevation: Annotated[float, Meta(ge=-90, le=90)] | None = None


class Global(msgspec.Struct, frozen=True):
    datatype: str = field(name="core:datatype")
    channels: Annotated[int, Meta(ge=1)] = field(default=1, name="core:num_channels")
    sample_rate_hz: Finite | None = field(default=None, name="core:sample_rate")
    offset: Count = field(default=0, name="core:offset")
    dataset: str | None = field(default=None, name="core:dataset")
    trailing_bytes: Count = field(default=0, name="core:trailing_bytes")
    metadata_only: bool = field(default=False, name="core:metadata_only")
    format_version: Literal[1, 2] | None = field(default=None, name="doastream:v")
    spacing_m: Finite | None = field(default=None, name="doastream:spacing_m")
    positions_wavelengths: Positions | None = field(default=None, name="doastream:positions_wavelengths")
    polarisations: tuple[Literal[0, 1], ...] | None = field(default=None, name="doastream:polarisations")
    calibrated: bool = field(default=False, name="doastream:calibrated")
    first_element: Count | None = field(default=None, name="spatial:channel_index")
    geometry: ElementGeometry | None = field(default=None, name="spatial:element_geometry")
    full_scale: FullScale | None = field(default=None, name="krakensdr:iq_scale")


class Capture(msgspec.Struct, frozen=True, gc=False):
    start: Count = field(default=0, name="core:sample_start")
    global_index: Count | None = field(default=None, name="core:global_index")
    header_bytes: Count = field(default=0, name="core:header_bytes")
    center_frequency_hz: Finite | None = field(default=None, name="core:frequency")
    moment: str | int | Finite | None = field(default=None, name="core:datetime")
    geometry: ElementGeometry | None = field(default=None, name="spatial:element_geometry")
    azimuth_deg: Finite | None = field(default=None, name="spatial:aperture_azimuth")
    bearing: Bearing | None = field(default=None, name="spatial:aperture_bearing")
    roll_deg: Finite | None = field(default=None, name="spatial:aperture_rotation")
    phase_offset_deg: Finite = field(default=0.0, name="spatial:phase_offset")
    calibration: Any = field(default=None, name="spatial:calibration")
    full_scale: FullScale | None = field(default=None, name="doastream:full_scale")
    follows_end: bool | None = field(default=None, name="doastream:follows_end")
    clipped: bool = field(default=False, name="doastream:clipped")
    phase_state: int = field(default=KRAKEN_CONVERGED, name="krakensdr:phase_state")
    noise_source_on: bool = field(default=False, name="krakensdr:noise_source")

    def pose(self, earlier: Pose) -> Pose:
        """Return how its aperture points. Many writers state that once, so what it leaves out stays as it was."""
        if self.azimuth_deg is None and self.bearing is None and self.roll_deg is None:
            return earlier
        bearing = self.bearing or Bearing()
        heading_deg = self.azimuth_deg if bearing.azimuth is None else bearing.azimuth
        return Pose(
            earlier.heading_deg if heading_deg is None else heading_deg % 360,
            earlier.tilt_deg if bearing.elevation is None else bearing.elevation,
            earlier.roll_deg if self.roll_deg is None else self.roll_deg % 360,
        )

    @property
    def unfit(self) -> str | None:
        """Why its samples are not the antennas' aligned signals, if they are not."""
        if self.calibration is not None:
            return "marked spatial:calibration"
        if self.noise_source_on:
            return "of the Kraken's noise source"
        return None if self.phase_state == KRAKEN_CONVERGED else "made while the Kraken was uncalibrated"


def unix_time_ns(moment: str | float | None) -> int | None:
    """Return a capture's time, or None if it is no Unix time. Some writers give a number in place of ISO 8601."""
    if moment is None:
        return None
    text = str(moment).strip()
    if ":" not in text and _NUMBER.fullmatch(text):
        # Among seconds, milliseconds, microseconds and nanoseconds, at most one gives a date of our era.
        return next((ns for unit in (9, 6, 3, 0) if (ns := int(Decimal(text) * 10**unit)) in UNIX_TIMES_NS), None)
    text, leap_s = _LEAP_SECOND.subn("59", text, 1) if ":60" in text else (text, 0)
    parsed = datetime.fromisoformat(text)
    seconds = ((parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)) - UNIX_EPOCH) // _SECOND + leap_s
    fraction = _FRACTION.search(text)  # A datetime stops at microseconds.
    time_ns = seconds * 10**9 + (int(fraction[1].ljust(9, "0")) if fraction else 0)
    return time_ns if 0 <= time_ns < UNIX_TIMES_NS.stop else None


class Metadata:
    def __init__(self, region: Region) -> None:
        self._document = JsonObject(region)
        self.whole = _member(self._document, "global", Global)

    def captures(self) -> Iterator[tuple[Capture, int | None]]:
        """Yield each capture with its time, afresh from the file."""
        lists = (value for name, value in self._document.members() if name == "captures")
        entries = (entry for value in lists for entry in (value if isinstance(value, list) else [value]))
        for number, entry in enumerate(entries):
            try:
                capture = msgspec.convert(entry, Capture, strict=False)
                time_ns = unix_time_ns(capture.moment)
            except msgspec.ValidationError as error:
                raise _invalid(f"captures {number}", error) from error
            except ValueError as error:
                raise _invalid(f"captures {number} core:datetime", error) from error
            yield capture, time_ns


class _Stream(msgspec.Struct, frozen=True):
    name: str


class Collection(msgspec.Struct, frozen=True):
    streams: Annotated[list[_Stream | tuple[str, str]], Meta(min_length=1)] = field(name="core:streams")
    geometry: ElementGeometry | None = field(default=None, name="spatial:element_geometry")

    @classmethod
    def parse(cls, region: Region) -> "Collection":
        return _member(JsonObject(region), "collection", cls)

    @property
    def names(self) -> list[str]:
        return [stream.name if isinstance(stream, _Stream) else stream[0] for stream in self.streams]


def _member(document: JsonObject, wanted: str, kind: type[Fields]) -> Fields:
    for name, value in document.members():
        if name == wanted:
            try:
                return msgspec.convert(value, kind, strict=False)
            except msgspec.ValidationError as error:
                raise _invalid(wanted, error) from error
    raise ValueError(f"its metadata is not valid SigMF: it lacks {wanted!r}")


def _invalid(place: str, error: Exception) -> ValueError:
    problem, _, path = str(error).partition(" - at `$.")
    return ValueError(f"its metadata is not valid SigMF at {place} {path.rstrip('`')}".rstrip() + f": {problem}")
