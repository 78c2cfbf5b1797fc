"""The calibration file: each input's gain and phase, and the coupling that was found with them."""

import zlib
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from doastream.dsp.array import MAX_ELEMENTS, Complex
from doastream.dsp.options import MAX_TAPS
from doastream.dsp.results import CouplingKind
from doastream.service.durable import replace_file
from doastream.service.messages.estimate import Coupling
from doastream.service.messages.rejection import first_problem

MAX_FILE_BYTES = 2**20
MAX_COEFFICIENTS = 64  # Of an impedance model, with the leading 1.
MIN_REACH_HZ = 1e6  # A skew of 2 ns between channels turns the phase by 0.7° over this.
_SINCE_VERSION_2 = {"coupling_model", "reference_elevations_deg"}

Channel = Annotated[int, Field(ge=0, lt=MAX_ELEMENTS)]


class Calibration(BaseModel):
    """Describes the inputs as the radio sends them, so it outlives a change of channel order or IQ sense."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    v: Literal[1, 2] = Field(description="The format's version: 2 if it has an impedance model or elevations.")
    name: str = Field(
        pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,200}$", description="One line, repeated in each estimate that used it."
    )
    center_frequency_hz: float | None = Field(None, gt=0, description="Where it was measured.")
    bandwidth_hz: float | None = Field(None, gt=0, description="The width of the band that was measured.")
    channels: tuple[Channel, ...] = Field(max_length=MAX_ELEMENTS, description="The inputs that were measured.")
    gain_db: tuple[Annotated[float, Field(ge=-60, le=60)], ...] = Field(description="Each input's gain.")
    phase_deg: tuple[float, ...] = Field(description="Each input's phase.")
    injected_phase_deg: tuple[float, ...] | None = Field(
        None, description="The part of each phase that an injected signal sees."
    )
    coupling: Coupling | None = Field(None, description="Found with the gains, from sources at known angles.")
    coupling_model: CouplingKind = Field(
        CouplingKind.BANDED, description="Whose coefficients follow the coupling's leading 1."
    )
    reference_angles_deg: tuple[float, ...] | None = Field(None, description="The sources that gave the phases.")
    reference_elevations_deg: tuple[float, ...] | None = Field(None, description="Their elevations.")
    residual_db: float | None = Field(None, description="The power that the fit left unexplained, over the whole.")

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(set(self.channels)) < len(self.channels):
            raise ValueError("channels names an input twice")
        for name in ("gain_db", "phase_deg", "injected_phase_deg"):
            if (values := getattr(self, name)) is not None and len(values) != len(self.channels):
                raise ValueError(f"{name} needs one value for each of {len(self.channels)} channels, got {len(values)}")
        most = MAX_TAPS if self.coupling_model == CouplingKind.BANDED else MAX_COEFFICIENTS
        if (taps := self.coupling) and not 1 <= len(taps.re) == len(taps.im) == len(taps.std) <= most:
            raise ValueError(f"the coupling's re, im and std need the same length, from 1 to {most}")
        if self.v == 1 and (self.coupling_model != CouplingKind.BANDED or self.reference_elevations_deg):
            raise ValueError("an impedance model and reference_elevations_deg need v to be 2")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{path} is too large for a calibration; give the file that `doastream calibrate` wrote")
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig", errors="replace"))
        except ValidationError as error:
            raise ValueError(
                f"{path} is not a calibration from `doastream calibrate`: {first_problem(error)}"
            ) from None

    def save(self, path: Path) -> None:
        replace_file(
            path, self.model_dump_json(indent=1, exclude=_SINCE_VERSION_2 if self.v == 1 else None).encode() + b"\n"
        )

    @property
    def crc32(self) -> int:
        """Names the calibration in a saved coupling. Later fields stay out, so that old files still match."""
        return zlib.crc32(self.model_dump_json(exclude={"reference_angles_deg", *_SINCE_VERSION_2}).encode())

    @property
    def summary(self) -> str:
        parts = [f"{len(self.channels)} channels", f"gains {min(self.gain_db):+.1f} to {max(self.gain_db):+.1f} dB"]
        if self.center_frequency_hz:
            parts[0] += f" at {self.center_frequency_hz / 1e6:.6g} MHz"
        if self.coupling:
            banded = self.coupling_model == CouplingKind.BANDED
            parts.append(f"{len(self.coupling.re)} coupling taps" if banded else "mutual impedances")
        if self.residual_db is not None:
            parts.append(f"residual {self.residual_db:.0f} dB")
        return ", ".join(parts) + "."

    def gains(self, channels: list[int], inputs: int) -> Complex:
        """Return the complex gains of these channels, of a stream that has so many inputs."""
        if missing := sorted(set(channels) - set(self.channels)):
            raise ValueError(f"calibration {self.name!r} does not cover channel {missing[0]}; calibrate this array")
        if (last := max(self.channels, default=0)) >= inputs:
            raise ValueError(
                f"calibration {self.name!r} is of another array: it covers input {last}, "
                f"but the stream has 0 to {inputs - 1}; calibrate this array"
            )
        place = {channel: index for index, channel in enumerate(self.channels)}
        gains = 10 ** (np.array(self.gain_db) / 20) * np.exp(1j * np.radians(self.phase_deg))
        return np.asarray(gains[[place[channel] for channel in channels]])

    def reaches(self, center_frequency_hz: float | None) -> bool:
        """Tell whether this frequency is near enough to the one measured, as far as both are known."""
        if not center_frequency_hz or not self.center_frequency_hz:
            return True
        return abs(center_frequency_hz - self.center_frequency_hz) <= max(MIN_REACH_HZ, (self.bandwidth_hz or 0) / 2)
