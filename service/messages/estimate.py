"""The answer for one window, as it is published."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from doastream.dsp.flags import Flag
from doastream.service.messages.codec import decoder_for, to_json
from doastream.service.messages.header import Frame


def topic(stream: str = "") -> bytes:
    """Return the prefix that subscribes to one stream's estimates, or to those of all streams."""
    return f"estimates/{stream}/".encode() if stream else b"estimates/"


class Source(Struct, frozen=True, kw_only=True):
    """One source, measured in this window."""

    track_id: Annotated[
        int | None, Meta(description="The same from window to window; null while the source has no track.")
    ]
    angle_deg: Annotated[
        float, Meta(description="From broadside, in this window alone. Positive reaches element 0 first.")
    ]
    std_deg: Annotated[float, Meta(description="The angle's standard deviation.")]
    snr_db: Annotated[float, Meta(description="Per element, before coupling.")]
    range_m: Annotated[
        float | None, Meta(description="From the array's centre; null if far, or if no frequency is known.")
    ] = None
    range_std_m: Annotated[float | None, Meta(description="The range's standard deviation.")] = None
    range_wavelengths: Annotated[float | None, Meta(description="The range in wavelengths; null if far.")] = None
    width_deg: Annotated[float | None, Meta(description="The RMS spread in angle, which only `pcsbl` measures.")] = None
    smoothed_angle_deg: Annotated[float | None, Meta(description="The track's angle.")] = None
    rate_deg_per_s: Annotated[float | None, Meta(description="The track's rate of turn.")] = None
    onset_ns: Annotated[
        int | None, Meta(description="Unix time of the hop in which the source last came on the air.")
    ] = None
    azimuth_deg: Annotated[float | None, Meta(description="In the level plane, given an elevation.")] = None
    bearing_deg: Annotated[float | None, Meta(description="The compass bearing, given a heading.")] = None
    rear_bearing_deg: Annotated[float | None, Meta(description="The bearing's look-alike behind the array.")] = None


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
    spacing_wavelengths: Annotated[float, Meta(description="The distance between elements.")]
    spacing_assumed: Annotated[bool, Meta(description="True if nobody stated the spacing.")] = False
    sources: Annotated[list[Source], Meta(description="By ascending angle; empty if nothing rises above the noise.")]
    coupling: Annotated[Coupling, Meta(description="As pooled over the stream so far.")]
    noise_db: Annotated[
        float | None, Meta(description="Per element, in dB of the input's units; null if all is zero.")
    ] = None
    misfit: Annotated[float, Meta(description="The share of the sources' power that the model does not explain.")] = 0.0
    flags: Annotated[list[Flag], Meta(description="Each reason for distrust; empty on a healthy stream.")]
    excluded_channels: Annotated[list[int], Meta(description="The inputs that were left out of the fit.")] = []
    settings_number: Annotated[int, Meta(description="The settings that produced this estimate.")] = 0
    calibration: Annotated[str | None, Meta(description="The name of the calibration that was applied.")] = None

    def encode(self) -> list[bytes]:
        return [topic(self.stream), to_json(self)]

    @classmethod
    def decode(cls, frames: Sequence[Frame]) -> Self:
        return cls.from_json(frames[1])

    @classmethod
    def from_json(cls, text: Frame) -> Self:
        estimate: Self = decoder_for(cls).decode(text)
        return estimate
