"""What the worker can tell about a stream when asked."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from doastream.dsp.results import ChannelDiagnostics, CouplingDiagnostics, CouplingKind, CouplingState, Spectrum
from doastream.service.messages.estimate import ArrayShape


class ArrayReport(BaseModel):
    """The array that the estimates assume. Each list is in the order of its elements."""

    shape: ArrayShape
    positions_wavelengths: list[tuple[float, float, float]] = Field(
        description="From the array's centre: x is broadside, y is left and z is up."
    )
    polarisations: list[int]
    axes: list[tuple[float, float, float]] = Field(
        description="Its own three. A line's angles grow towards the first, and a line or a flat array faces the last."
    )
    channels: list[int] = Field(description="The input that feeds each element.")
    wavelength_m: float | None
    heading_deg: float | None
    tilt_deg: float | None
    sector_deg: tuple[float, float] = Field(description="The azimuths that are reported.")
    elevation_sector_deg: tuple[float, float] | None = Field(description="Null on a line, which measures none.")
    beamwidth_deg: float = Field(description="From a beam's peak to its first null, where it is narrowest.")
    calibrated: bool = Field(description="Whether anything vouches for the channels' phases.")
    described_by: Literal["settings", "sender", "assumed"]


class CouplingHistory(BaseModel):
    """The taps as they stood earlier, oldest first."""

    snapshots: list[float] = Field(description="How many snapshots had been pooled at each entry.")
    re: list[list[float]] = Field(description="By entry, then by tap.")
    im: list[list[float]]


class CouplingReport(BaseModel):
    """The pooled coupling, and what it does to the array."""

    model_config = ConfigDict(allow_inf_nan=False)

    re: list[float] = Field(description="Each tap's real part, starting with 1.")
    im: list[float]
    std: list[float] = Field(description="Each complex tap's standard deviation.")
    state: CouplingState
    model: CouplingKind = Field(description="The one that the evidence has chosen.")
    magnitude_db: list[float]
    magnitude_std_db: list[float]
    phase_deg: list[float]
    phase_std_deg: list[float]
    determined: float = Field(description="From 0 to 1: how well the sources so far fix the worst mix of taps.")
    gain_angles_deg: list[float]
    gain_db: list[float] = Field(description="The coupled gain at each of `gain_angles_deg`.")
    blind_angles_deg: list[float] = Field(description="The deepest point of each dip below -10 dB.")
    condition_number: float = Field(description="Of the coupling matrix.")
    misfit: float = Field(description="The share of the newest window's source power that the model leaves out.")
    misfit_without_coupling: float
    history: CouplingHistory

    @classmethod
    def of(cls, found: CouplingDiagnostics) -> Self:
        history = {"snapshots": found.history_snapshots, "re": found.history.real, "im": found.history.imag}
        taps = {"re": found.coupling.real, "im": found.coupling.imag, "std": found.coupling_std}
        return cls.model_validate(_plain(vars(found) | taps) | {"history": _plain(history)})


class SpectrumReport(BaseModel):
    """Power against azimuth in the newest window: the highest over all elevations."""

    angles_deg: list[float]
    power_db: list[float] = Field(description="Over the noise. A lone source peaks at its SNR plus the array's gain.")

    @classmethod
    def of(cls, found: Spectrum) -> Self:
        return cls.model_validate(_plain(vars(found)))


class ChannelsReport(BaseModel):
    """Each element in the newest window, after calibration. Levels are in dB of the input's units."""

    channels: list[int] = Field(description="The input that feeds each element.")
    power_db: list[float]
    noise_db: list[float]
    excluded: list[bool] = Field(description="True for a dead or faulty channel, which is left out of the fit.")
    threshold_snr_db: float = Field(description="The SNR per element at which a new source is reported.")

    @classmethod
    def of(cls, found: ChannelDiagnostics, channels: list[int]) -> Self:
        return cls.model_validate(_plain(vars(found)) | {"channels": channels})


class TrackReport(BaseModel):
    track_id: int
    angle_deg: float = Field(description="Smoothed; a prediction while the track coasts.")
    rate_deg_per_s: float
    elevation_deg: float | None = Field(None, description="Smoothed; null where the array does not measure it.")
    elevation_rate_deg_per_s: float | None = None
    snr_db: float = Field(description="When it was last measured.")
    coasting: bool = Field(description="True if the newest window did not measure it.")
    age_s: float = Field(description="Capture time since it started.")
    silent_s: float = Field(description="Capture time since it was last measured.")


class TracksReport(BaseModel):
    """The tracks that are measured or held, oldest first."""

    tracks: list[TrackReport]


def _plain(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in fields.items()}
