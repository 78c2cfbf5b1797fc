"""The answer for one window, as it is published."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct
from msgspec.structs import replace

from doastream.dsp.flags import Flag, causes_first
from doastream.dsp.geometry import Geometry, Shape
from doastream.service.messages.header import Frame, decoder_for, to_json


def topic(stream: str = "") -> bytes:
    """Return the prefix that subscribes to one stream's estimates, or to those of all streams."""
    return f"estimates/{stream}/".encode() if stream else b"estimates/"


class ArrayShape(StrEnum):
    """What decides the angles that an array measures."""

    LINE = "line"  # The cone angle alone.
    PANEL = "panel"  # Azimuth and elevation, on the side that it faces.
    LEVEL = "level"  # Azimuth all round, and elevation well above the horizon.
    SOLID = "solid"  # Every direction.

    @classmethod
    def of(cls, geometry: Geometry) -> "ArrayShape":
        if geometry.shape == Shape.FLAT:
            return cls.LEVEL if geometry.is_level else cls.PANEL
        return cls.LINE if geometry.shape == Shape.LINE else cls.SOLID


class Source(Struct, frozen=True, kw_only=True):
    """One source, measured in this window."""

    track_id: Annotated[
        int | None, Meta(description="The same from window to window; null while the source has no track.")
    ]
    angle_deg: Annotated[
        float,
        Meta(description="The azimuth, clockwise from broadside, in this window alone. On a line, the cone angle."),
    ]
    std_deg: Annotated[float, Meta(description="The angle's standard deviation.")]
    snr_db: Annotated[float, Meta(description="Per element, before coupling.")]
    range_m: Annotated[
        float | None, Meta(description="From the array's centre; null if far, or if no frequency is known.")
    ] = None
    range_std_m: Annotated[float | None, Meta(description="The range's standard deviation.")] = None
    range_wavelengths: Annotated[float | None, Meta(description="The range in wavelengths; null if far.")] = None
    width_deg: Annotated[float | None, Meta(description="The RMS spread in angle; 0 for a point source.")] = None
    smoothed_angle_deg: Annotated[float | None, Meta(description="The track's angle.")] = None
    rate_deg_per_s: Annotated[float | None, Meta(description="The track's rate of turn.")] = None
    onset_ns: Annotated[
        int | None, Meta(description="Unix time of the hop in which the source last came on the air.")
    ] = None
    azimuth_deg: Annotated[float | None, Meta(description="In the level plane, given an elevation or a tilt.")] = None
    bearing_deg: Annotated[float | None, Meta(description="The compass bearing, given a heading.")] = None
    rear_bearing_deg: Annotated[float | None, Meta(description="The bearing's look-alike behind the array.")] = None
    elevation_deg: Annotated[float | None, Meta(description="Above the array's x-y plane; null if unmeasured.")] = None
    elevation_std_deg: Annotated[float | None, Meta(description="The elevation's standard deviation.")] = None
    smoothed_elevation_deg: Annotated[float | None, Meta(description="The track's elevation.")] = None
    elevation_rate_deg_per_s: Annotated[float | None, Meta(description="The track's rate of climb.")] = None
    horizon_elevation_deg: Annotated[float | None, Meta(description="Above the horizon, given a tilt.")] = None
    flags: Annotated[list[Flag], Meta(description="Each reason to doubt this bearing.")] = []


@dataclass(frozen=True, slots=True)
class Coupling:
    """The first row of the coupling matrix, starting with 1."""

    # A dataclass, because the calibration's pydantic model holds one too.
    re: Annotated[list[float], Meta(description="Each tap's real part.")]
    im: Annotated[list[float], Meta(description="Each tap's imaginary part.")]
    std: Annotated[list[float], Meta(description="Each complex tap's standard deviation.")]


class EstimateMessage(Struct, frozen=True, kw_only=True):
    """The sources and the coupling in one window of one stream."""

    v: Annotated[Literal[1], Meta(description="The format's version.")] = 1
    stream: Annotated[str, Meta(description="The stream's id. Sub-band b of stream s is s.b.")]
    seq: Annotated[int, Meta(description="Counts the stream's windows, skipped ones included.")]
    sample_index: Annotated[int, Meta(description="The window's first snapshot.")]
    snapshots: Annotated[int, Meta(description="The window's length.")]
    time_ns: Annotated[
        int | None, Meta(description="Unix time at which its first snapshot was captured; null if unknown.")
    ]
    published_ns: Annotated[int | None, Meta(description="Unix time at which the service took the window up.")] = None
    sample_rate_hz: Annotated[float | None, Meta(description="The rate at which `sample_index` counts.")] = None
    center_frequency_hz: Annotated[float | None, Meta(description="The centre of the band or sub-band.")] = None
    bandwidth_hz: Annotated[float | None, Meta(description="The width of the band or sub-band.")] = None
    array_shape: Annotated[ArrayShape, Meta(description="Which angles the array measures.")] = ArrayShape.LINE
    spacing_wavelengths: Annotated[float, Meta(description="The distance between the nearest elements.")]
    spacing_assumed: Annotated[bool, Meta(description="True if nobody stated the spacing.")] = False
    sources: Annotated[list[Source], Meta(description="By ascending angle; empty if nothing rises above the noise.")]
    coupling: Annotated[Coupling, Meta(description="As pooled over the stream so far.")]
    noise_db: Annotated[
        float | None, Meta(description="Per element, in dB of the input's units; null if all is zero.")
    ] = None
    misfit: Annotated[float, Meta(description="The share of the sources' power that the model does not explain.")] = 0.0
    flags: Annotated[list[Flag], Meta(description="Those of the window and of every source; empty if healthy.")]
    excluded_channels: Annotated[list[int], Meta(description="The inputs that were left out of the fit.")] = []
    settings_number: Annotated[int, Meta(description="The settings that produced this estimate.")] = 0
    calibration: Annotated[str | None, Meta(description="The name of the calibration that was applied.")] = None
    suggested_array: Annotated[str | None, Meta(description="With `wrong_geometry`, the shape that fits.")] = None
    suggested_spacing: Annotated[
        float | None, Meta(description="If that is a circle, its spacing in wavelengths for a source on the horizon.")
    ] = None

    def flagged(self, flag: Flag) -> Self:
        """Return the estimate with one more reason to doubt all its bearings."""
        sources = [replace(source, flags=causes_first([*source.flags, flag])) for source in self.sources]
        return replace(self, sources=sources, flags=causes_first([*self.flags, flag]))

    def encode(self) -> list[bytes]:
        return [topic(self.stream), to_json(self)]

    @classmethod
    def decode(cls, frames: Sequence[Frame]) -> Self:
        return cls.from_json(frames[1])

    @classmethod
    def from_json(cls, text: Frame) -> Self:
        estimate: Self = decoder_for(cls).decode(text)
        return estimate
