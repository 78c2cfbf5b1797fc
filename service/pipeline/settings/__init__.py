"""How each stream is processed: one frozen, numbered object that the worker owns and ingest copies."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import PydanticCustomError

from doastream.dsp.array import MAX_ELEMENTS, MIN_ELEMENTS
from doastream.dsp.description import (
    DESCRIPTION,
    LEAST_SPACING,
    MOST_SPACING,
    POSITIONS,
    SIZES,
    ShortForm,
    checked_size,
    geometry_of,
)
from doastream.dsp.geometry import Geometry
from doastream.dsp.options import MAX_SOURCES, MAX_TAPS, check_sectors
from doastream.service.messages.header import STREAM_PATTERN, check_stream_id
from doastream.service.messages.hop import MAX_HOP_SNAPSHOTS
from doastream.service.messages.rejection import first_problem
from doastream.service.pipeline.settings.calibration import Calibration, Channel
from doastream.service.pipeline.settings.positions_file import read_positions

DEFAULT_HOP_S = 0.01
NOMINAL_RATE_HZ = 256 / DEFAULT_HOP_S  # Stands in for an unknown sample rate.
DEFAULT_WINDOW_HOPS = 4
MAX_WINDOW_HOPS = 1024
MAX_SUBBANDS = 16

FILES = ("calibration", *POSITIONS)  # A user may type the name of a file in place of these.

Name = Annotated[str, Field(pattern=STREAM_PATTERN)]
Wavelengths = Annotated[float, Field(ge=LEAST_SPACING, le=MOST_SPACING)]
Metres = Annotated[float, Field(gt=0, le=1e9)]
Coordinate = Annotated[float, Field(ge=-1e9, le=1e9)]
Positions = Annotated[
    tuple[tuple[Coordinate, Coordinate, Coordinate], ...], Field(min_length=MIN_ELEMENTS, max_length=MAX_ELEMENTS)
]


def displaced_by(patch: Mapping[str, Any]) -> set[str]:
    """Return the settings of an earlier description of the array that this patch makes void."""
    given = {name for name in DESCRIPTION if patch.get(name) is not None}
    displaced = set(SIZES) if given.intersection(SIZES) else set()
    if "array" in given:
        displaced.update(POSITIONS, () if patch["array"] == "circle" else ["radius_m"])
    if given.intersection(POSITIONS):
        displaced.add("array")
    return displaced | {"polarisations"} if displaced else displaced


def check_names(table: Mapping[str, Any], known: Collection[str]) -> None:
    """Refuse an unknown setting before anything else, since it is the cause of the field that is then missing."""
    for name in table:
        if name not in known:
            close = difflib.get_close_matches(str(name).lower(), known, n=1)
            cure = f"did you mean {close[0]}?" if close else "check its spelling and the table that it is under"
            problem = PydanticCustomError("unknown_setting", "unknown setting; {cure}", {"cure": cure})
            raise ValidationError.from_exception_data("settings", [{"type": problem, "loc": (name,), "input": None}])


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, table: object) -> object:
        if isinstance(table, dict):
            check_names(table, cls.model_fields)
        return table


class Subband(_Table):
    """A part of the band that gets its own estimates."""

    offset_hz: float = Field(description="Of its centre, from the stream's centre frequency.")
    bandwidth_hz: float = Field(ge=1e-3, description="Between its -6 dB edges.")


class Gate(_Table):
    """Keeps the snapshots captured from `offset_s` to `offset_s + length_s` into each period."""

    period_s: float = Field(ge=1e-6, le=86400)
    offset_s: float = Field(0.0, ge=-86400, le=86400)
    length_s: float = Field(gt=0)

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.length_s >= self.period_s:
            raise ValueError(f"length_s must be less than period_s, got {self.length_s:g} and {self.period_s:g}")
        return self


class StreamSettings(_Table):
    """One stream's array, windows and choice of signal."""

    array: str | None = Field(None, description="line, circle, panel:ROWSxCOLUMNS or panel:ROWSxCOLUMNSx2.")
    spacing: Wavelengths | tuple[Wavelengths, Wavelengths] | None = Field(
        None, description="Between neighbours, in wavelengths; else 0.5. A panel may have two: across, and up."
    )
    spacing_m: Metres | tuple[Metres, Metres] | None = Field(
        None, description="The same in metres, so that it follows the centre frequency."
    )
    radius_m: Metres | None = Field(None, description="Of a circle, in place of its spacing.")
    positions_wavelengths: Positions | None = Field(None, description="Each element's x (forward), y (left), z (up).")
    positions_m: Positions | None = Field(None, description="The same in metres.")
    polarisations: tuple[Literal[0, 1], ...] | None = Field(None, description="0 or 1 for each position.")
    channels: tuple[Channel, ...] | None = Field(
        None, min_length=MIN_ELEMENTS, max_length=MAX_ELEMENTS, description="The input of each element, in order."
    )
    reverse_channels: bool = Field(False, description="Count the elements from the other end.")
    invert_iq: bool = Field(False, description="The radio swaps I and Q, or mirrors the spectrum.")
    sector_deg: tuple[float, float] | None = Field(None, description="The lowest and highest angle of a source.")
    elevation_sector_deg: tuple[float, float] | None = Field(None, description="The lowest and highest elevation.")
    heading_deg: float | None = Field(None, ge=-360, le=360, description="The compass bearing of broadside.")
    tilt_deg: float | None = Field(None, ge=-90, le=90, description="How far broadside is raised above the horizon.")
    elevation_deg: float | None = Field(None, gt=-90, lt=90, description="The sources' elevation, where unmeasured.")
    calibration: Calibration | None = Field(None, description="What `doastream calibrate` measured.")
    calibrated: bool | None = Field(
        None, description="The channels' phases are right. By default, if there is a calibration or the radio says so."
    )

    window: int | None = Field(None, ge=1, le=MAX_HOP_SNAPSHOTS, description="Snapshots per estimate; four hops.")
    hop: int | None = Field(None, ge=1, le=MAX_HOP_SNAPSHOTS, description="Snapshots between estimates; 10 ms.")
    sources: int | None = Field(None, ge=1, le=MAX_SOURCES, description="How many to report; else found from the data.")
    taps: int | None = Field(
        None, ge=1, le=MAX_TAPS, description="Coupling taps, 1 for none; else found from the data."
    )

    subbands: dict[Name, Subband] = Field({}, max_length=MAX_SUBBANDS, description="Parts of the band, by name.")
    gate: Gate | None = Field(None, description="The periodic slot of capture time to keep.")
    remove_dc: bool = Field(True, description="Remove the receiver's DC offset; without a sample rate, flag it.")
    full_scale: float | None = Field(None, gt=0, description="The size of I or Q at which the converter clips.")

    track_hold_s: float = Field(2.0, ge=0, le=86400, description="How long a silent track keeps its id.")
    track_gate_deg: float = Field(2.0, gt=0, le=180, description="How far from its track a source may appear.")

    @field_validator("calibration", mode="before")
    @classmethod
    def _refuse_a_path(cls, calibration: object) -> object:
        if isinstance(calibration, str):
            raise ValueError("expected the file's content, not its name: PUT the file to the stream's /calibration")
        return calibration

    @field_validator(*POSITIONS, mode="before")
    @classmethod
    def _refuse_a_file_name(cls, positions: object) -> object:
        if isinstance(positions, str):
            raise ValueError("expected a list of [x, y, z]; only a flag or a TOML file may name a CSV file")
        return positions

    @field_validator("array")
    @classmethod
    def _spell_short_form(cls, array: str | None) -> str | None:
        return None if array is None else str(ShortForm.parse(array))

    @field_validator("spacing", "spacing_m", mode="wrap")
    @classmethod
    def _read_one_or_two(cls, spacing: object, validate: Callable[[object], object], field: ValidationInfo) -> object:
        """Take a flag's text too, and give one reason where the union would give one for each of its members."""
        parts = re.split(r"[,x×]", spacing.strip("[]() ")) if isinstance(spacing, str) else [spacing]
        try:
            return validate(parts if len(parts) > 1 else parts[0])
        except ValidationError:
            size = f"{LEAST_SPACING:g} to {MOST_SPACING:g} wavelengths" if field.field_name == "spacing" else "metres"
            raise ValueError(
                f"expected a number greater than 0 ({size}), or two for a panel; got {spacing!a:.40}"
            ) from None

    @field_validator("channels")
    @classmethod
    def _check_channels(cls, channels: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if channels and len(set(channels)) < len(channels):
            raise ValueError(f"input {max(channels, key=channels.count)} is named twice")
        return channels

    @field_validator("sector_deg", "elevation_sector_deg")
    @classmethod
    def _check_sector(cls, sector: tuple[float, float] | None, field: ValidationInfo) -> tuple[float, float] | None:
        """Unless the settings describe a line, the sender may yet state an array that sees all round."""
        spaced = field.data.get("spacing") or field.data.get("spacing_m")
        is_line = (field.data.get("array") or (spaced and "line")) == "line"
        azimuths, elevations = (sector, None) if field.field_name == "sector_deg" else (None, sector)
        check_sectors(azimuths, elevations, is_line)
        return sector

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        checked_size(**self.description)
        if self.window and self.hop and (self.window % self.hop or self.window > MAX_WINDOW_HOPS * self.hop):
            raise ValueError(
                f"window must be a whole number of hops, from 1 to {MAX_WINDOW_HOPS}; "
                f"got window {self.window} and hop {self.hop}"
            )
        return self

    @property
    def spacing_assumed(self) -> bool:
        return all(getattr(self, name) is None for name in SIZES)

    @property
    def description(self) -> dict[str, Any]:
        """The settings that say where the elements are."""
        return {name: getattr(self, name) for name in DESCRIPTION}

    def geometry(self, elements: int | None, wavelength_m: float | None = None) -> Geometry:
        return geometry_of(elements, **self.description, wavelength_m=wavelength_m)

    @property
    def window_hops(self) -> int:
        if self.window is None:
            return DEFAULT_WINDOW_HOPS
        if self.hop is None:
            return max(hops for hops in range(1, DEFAULT_WINDOW_HOPS + 1) if self.window % hops == 0)
        return self.window // self.hop

    def hop_snapshots(self, sample_rate_hz: float | None) -> int:
        if self.window:
            return self.window // self.window_hops
        return self.hop or min(max(round(DEFAULT_HOP_S * (sample_rate_hz or NOMINAL_RATE_HZ)), 1), MAX_HOP_SNAPSHOTS)

    def patched(self, patch: Mapping[str, Any]) -> Self:
        """Return these settings with some replaced. None restores a default, and a new size replaces the old."""
        merged = {**dict(self), **dict.fromkeys(displaced_by(patch)), **patch}
        if "polarisations" not in patch and all(merged[name] is None for name in POSITIONS):
            merged["polarisations"] = None  # They go with the positions.
        return self.model_validate(
            {name: value for name, value in merged.items() if value is not None or name not in type(self).model_fields}
        )


class PipelineSettings(_Table):
    number: int = Field(0, ge=0, description="Raised by each change, and repeated in the estimates it produces.")
    defaults: StreamSettings = Field(StreamSettings(), description="For streams that have none of their own.")
    streams: dict[Name, StreamSettings] = {}

    @classmethod
    def from_tables(
        cls, defaults: Mapping[str, Any], streams: Mapping[str, Mapping[str, Any]], folder: Path = Path()
    ) -> Self:
        """Build settings from what a user typed, where each stream's table overrides the defaults.

        Only here may one of `FILES` be a path, relative to `folder`: settings that arrive over HTTP open no files.
        """

        def read(base: StreamSettings, table: Mapping[str, Any], place: str) -> StreamSettings:
            if isinstance(path := table.get("calibration"), str | Path):
                table = {**table, "calibration": Calibration.load(folder / Path(path).expanduser())}
            for name in POSITIONS:
                if isinstance(path := table.get(name), str | Path):
                    positions, polarisations = read_positions(folder / Path(path).expanduser(), name == "positions_m")
                    table = {"polarisations": polarisations, **table, name: positions}
            try:
                return base.patched(table)
            except ValidationError as error:
                raise ValueError(place + first_problem(error)) from None

        base = read(StreamSettings(), defaults, "")
        own = {check_stream_id(name): read(base, table, f"[streams.{name}] ") for name, table in streams.items()}
        return cls(defaults=base, streams=own)

    def for_stream(self, stream: str) -> StreamSettings:
        """Return a stream's settings, which its sub-bands share."""
        return self.streams.get(parent_stream(stream), self.defaults)

    def changed(self, stream: str, patch: Mapping[str, Any]) -> Self:
        streams = self.streams | {parent_stream(stream): self.for_stream(stream).patched(patch)}
        return type(self)(number=self.number + 1, defaults=self.defaults, streams=streams)

    def without(self, stream: str) -> Self:
        streams = {name: own for name, own in self.streams.items() if name != stream}
        return type(self)(number=self.number + 1, defaults=self.defaults, streams=streams)


class NumberedSettings(BaseModel):
    number: int = Field(description="Estimates made with these settings carry this as their `settings_number`.")
    settings: StreamSettings


def parent_stream(stream: str) -> str:
    return stream.partition(".")[0]
