"""The answer for one window, as it is published."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from doastream.dsp.flags import Flag
from doastream.service.messages.header import Frame


def topic(stream: str = "") -> bytes:
    """Return the prefix that subscribes to one stream's estimates, or to those of all streams."""
    return f"estimates/{stream}/".encode() if stream else b"estimates/"


class Source(BaseModel):
    """One source, measured in this window."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    track_id: int | None = Field(description="The same from window to window; null while the source has no track.")
    angle_deg: float = Field(description="From broadside, in this window alone. Positive reaches element 0 first.")
    std_deg: float = Field(description="The angle's standard deviation.")
    snr_db: float = Field(description="Per element, before coupling.")
    range_m: float | None = Field(
        None, description="From the array's centre; null if far, or if no frequency is known."
    )
    range_std_m: float | None = Field(None, description="The range's standard deviation.")
    range_wavelengths: float | None = Field(None, description="The range in wavelengths; null if far.")
    width_deg: float | None = Field(None, description="The RMS spread in angle, which only `pcsbl` measures.")
    smoothed_angle_deg: float | None = Field(None, description="The track's angle.")
    rate_deg_per_s: float | None = Field(None, description="The track's rate of turn.")
    onset_ns: int | None = Field(None, description="Unix time of the hop in which the source last came on the air.")
    azimuth_deg: float | None = Field(None, description="From broadside in the level plane, given an elevation.")
    bearing_deg: float | None = Field(None, description="The compass bearing, given a heading.")
    rear_bearing_deg: float | None = Field(None, description="The bearing behind the array that looks the same.")


class Coupling(BaseModel):
    """The first row of the coupling matrix, starting with 1."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    re: list[float] = Field(description="Each tap's real part.")
    im: list[float] = Field(description="Each tap's imaginary part.")
    std: list[float] = Field(description="Each complex tap's standard deviation.")


class EstimateMessage(BaseModel):
    """The sources and the coupling in one window of one stream."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    v: Literal[1] = Field(1, description="The format's version.")
    stream: str = Field(description="The stream's id. Sub-band b of stream s is s.b.")
    seq: int = Field(description="Counts the stream's windows, skipped ones included.")
    sample_index: int = Field(description="The window's first snapshot.")
    snapshots: int = Field(description="The window's length.")
    time_ns: int | None = Field(description="Unix time at which its first snapshot was captured; null if unknown.")
    published_ns: int | None = Field(None, description="Unix time at which the service took the window up.")
    sample_rate_hz: float | None = Field(None, description="The rate at which `sample_index` counts.")
    center_frequency_hz: float | None = Field(None, description="The centre of the band or sub-band.")
    bandwidth_hz: float | None = Field(None, description="The width of the band or sub-band.")
    spacing_wavelengths: float = Field(description="The distance between elements.")
    spacing_assumed: bool = Field(False, description="True if nobody stated the spacing.")
    sources: list[Source] = Field(description="By ascending angle; empty if nothing rises above the noise.")
    coupling: Coupling = Field(description="As pooled over the stream so far.")
    noise_db: float | None = Field(None, description="Per element, in dB of the input's units; null if all is zero.")
    misfit: float = Field(0.0, description="The share of the sources' power that the model does not explain.")
    flags: list[Flag] = Field(description="Each reason for distrust; empty on a healthy stream.")
    excluded_channels: list[int] = Field([], description="The inputs that were left out of the fit.")
    settings_number: int = Field(0, description="The settings that produced this estimate.")
    calibration: str | None = Field(None, description="The name of the calibration that was applied.")

    def encode(self) -> list[bytes]:
        return [topic(self.stream), self.__pydantic_serializer__.to_json(self)]

    @classmethod
    def decode(cls, frames: Sequence[Frame]) -> Self:
        return cls.model_validate_json(bytes(frames[1]))
